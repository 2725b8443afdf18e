package workloads

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
)

// Curve is a load over time, with a sample for each minute. It is 0 at its lowest, and 1 at its peak.
type Curve []float64

// WorkingDay returns a day of three and a half hours: a morning, a ramp, a plateau, a fall and a night.
func WorkingDay() (day Curve) {
	for _, part := range []struct {
		minutes  int
		from, to float64
	}{{15, 0, 0}, {40, 0, 1}, {70, 1, 1}, {40, 1, 0}, {45, 0, 0}} {
		for minute := range part.minutes {
			day = append(day, part.from+(part.to-part.from)*float64(minute+1)/float64(part.minutes))
		}
	}
	return day
}

// ReadCurve reads the first week of a CSV file with a header, and a row of a time and a value for each minute.
// The lowest and the highest hundredth of the values are cut off.
func ReadCurve(r io.Reader) (Curve, error) {
	const week = 7 * 24 * 60
	reader := csv.NewReader(r)
	reader.FieldsPerRecord = 2
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, err
	}
	if len(rows) < 2 {
		return nil, errors.New("the curve has no values; give it a header, and a row for each minute")
	}
	var curve Curve
	for i, row := range rows[1:min(len(rows), week+1)] {
		value, err := strconv.ParseFloat(row[1], 64)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+2, err)
		}
		curve = append(curve, value)
	}
	sorted := slices.Sorted(slices.Values(curve))
	low := sorted[len(sorted)/100]
	high := sorted[len(sorted)-1-len(sorted)/100]
	for i, value := range curve {
		curve[i] = min(max(value-low, 0)/max(high-low, math.SmallestNonzeroFloat64), 1)
	}
	return curve, nil
}

// RescaleEvery is how long a [Stage] lasts.
const RescaleEvery = 5 * time.Minute

// Stage is what is wanted of a workload for a while.
type Stage struct {
	Objects
	// RollOut is the Deployment that gets a new version in the middle of the stage, or nil.
	RollOut *appsv1.Deployment
}

// Follow returns the stages of some objects under a load, as HorizontalPodAutoscalers and deploys would make them. Each
// Deployment has its replicas at the peak, and between a half and a third of those at the lowest. Its own load strays
// from the curve by up to a fifth. One of them is rolled out every quarter of an hour.
func (c Charts) Follow(peak Objects, curve Curve) (stages []Stage) {
	const strays = 0.2
	var apps []int
	lowest := map[int]float64{}
	for i, deployment := range peak.Deployments {
		if deployment.Namespace != monitoringNamespace {
			apps = append(apps, i)
			lowest[i] = 1 / (2 + c.random.Float64())
		}
	}
	for minute := 0; minute < len(curve); minute += int(RescaleEvery.Minutes()) {
		stage := Stage{Objects: peak}
		stage.Deployments = slices.Clone(peak.Deployments)
		for _, i := range apps {
			app := peak.Deployments[i].DeepCopy()
			load := curve[minute]
			share := (lowest[i] + (1-lowest[i])*load) * (1 + strays*(2*c.random.Float64()-1))
			*app.Spec.Replicas = max(int32(math.Round(share*float64(*app.Spec.Replicas))), minimumOf(app), 1)
			stage.Deployments[i] = app
		}
		if len(stages)%3 == 2 && len(apps) > 0 {
			stage.RollOut = peak.Deployments[apps[c.random.IntN(len(apps))]]
		}
		stages = append(stages, stage)
	}
	return stages
}
