package prometheus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

const (
	memoryMetric = "container_memory_working_set_bytes"
	cpuMetric    = "container_cpu_usage_seconds_total"
	// ofContainers leaves out the totals of pods, and their sandboxes.
	ofContainers = `{container!="",container!="POD"}`

	day         = 24 * time.Hour
	hoursOfDay  = 24
	cpuStep     = 5 * time.Minute
	mostQueries = 4
)

// ofBusiest takes the highest of the pods whose names share a stem, and so also of the jobs that scrape the same pod.
func ofBusiest(expression string) string {
	return `max by (namespace, stem, container) (label_replace(` + expression + `, "stem", "$1", "pod", "(.+)-[^-]*"))`
}

// series is what is known of one container. Its days and hours count back from now.
type series struct {
	hours     [usage.Days * hoursOfDay]bool
	peakBytes float64
	milliCPU  map[int]int64
	kill      usage.Kill
}

// reading is one pass over the last days.
type reading struct {
	*Server
	owners Owners
	now    time.Time

	mu     sync.Mutex
	series map[usage.Key]*series
}

// Usage returns the use of the containers that have data of the last day. It asks for a day at a time, which keeps each
// query within Prometheus's limit on samples. The number of queries does not depend on the cluster. Its error reads on
// from the server's name.
func (s *Server) Usage(ctx context.Context, owners Owners, now time.Time) ([]usage.Container, error) {
	r := &reading{Server: s, owners: owners, now: now.Truncate(time.Second), series: map[usage.Key]*series{}}
	interval, err := r.scrapeInterval(ctx)
	if err == nil && interval == 0 {
		return nil, lacks(cpuMetric)
	}
	if err == nil {
		err = r.readAll(ctx, max(cpuStep, 3*interval))
	}
	if err != nil {
		return nil, s.explain(err)
	}
	all := r.containers()
	if len(all) == 0 {
		return nil, errors.New(
			"has no " + memoryMetric + " of the last day for any pod of this cluster; check that it scrapes this " +
				"cluster's kubelets",
		)
	}
	return all, nil
}

func lacks(metric string) error {
	return errors.New(
		"has no " + metric + " of the last day; let it scrape the kubelets' /metrics/cadvisor or /metrics/resource",
	)
}

// scrapeInterval returns the time between two samples, or 0 if the last day has none. A rate needs a window of several.
func (r *reading) scrapeInterval(ctx context.Context) (time.Duration, error) {
	samples, err := r.query(ctx, `max_over_time(max(count_over_time(`+cpuMetric+ofContainers+`[1h]))[1d:1h])`, r.now)
	if err != nil || len(samples) == 0 || !isPlausible(float64(samples[0].Value)) || samples[0].Value < 1 {
		return 0, err
	}
	return (time.Hour / time.Duration(samples[0].Value)).Round(time.Second) + time.Second, nil
}

func (r *reading) readAll(ctx context.Context, window time.Duration) error {
	if err := r.readReplicaSets(ctx); err != nil {
		return err
	}
	queries, ctx := errgroup.WithContext(ctx)
	queries.SetLimit(mostQueries)
	queries.Go(func() error { return r.readKills(ctx) })
	for daysAgo := range usage.Days {
		queries.Go(func() error { return r.readMemory(ctx, daysAgo) })
		queries.Go(func() error { return r.readCPU(ctx, daysAgo, window) })
	}
	return queries.Wait()
}

// readReplicaSets learns from kube-state-metrics, where that runs, whose the ReplicaSets were that have been deleted.
func (r *reading) readReplicaSets(ctx context.Context) error {
	sets, warnings, err := r.api.Series(
		ctx,
		[]string{`kube_replicaset_owner{owner_kind="Deployment"}`},
		r.now.Add(-usage.Days*day),
		r.now,
	)
	for _, set := range sets {
		r.owners.addReplicaSet(string(set["namespace"]), string(set["replicaset"]), string(set["owner_name"]))
	}
	return whole(warnings, err)
}

func (r *reading) readMemory(ctx context.Context, daysAgo int) error {
	end := r.now.Add(-time.Duration(daysAgo) * day)
	hours := v1.Range{Start: end.Add(time.Hour - day), End: end, Step: time.Hour}
	value, warnings, err := r.api.QueryRange(ctx, ofBusiest(`max_over_time(`+memoryMetric+ofContainers+`[1h])`), hours)
	matrix, _ := value.(model.Matrix)
	for _, stream := range matrix {
		r.edit(stream.Metric, string(stream.Metric["stem"]), func(s *series) {
			for _, point := range stream.Values {
				hoursAgo := int(r.now.Sub(point.Timestamp.Time()).Round(time.Hour).Hours())
				bytes := float64(point.Value)
				if hoursAgo >= 0 && hoursAgo < len(s.hours) && isPlausible(bytes/(1<<20)) {
					s.hours[hoursAgo] = true
					s.peakBytes = max(s.peakBytes, bytes)
				}
			}
		})
	}
	return whole(warnings, err)
}

func (r *reading) readCPU(ctx context.Context, daysAgo int, window time.Duration) error {
	rate := ofBusiest(fmt.Sprintf("rate(%s%s[%s])", cpuMetric, ofContainers, model.Duration(window)))
	query := fmt.Sprintf("quantile_over_time(%g, %s[1d:%s])", usage.CPUQuantile, rate, model.Duration(cpuStep))
	samples, err := r.query(ctx, query, r.now.Add(-time.Duration(daysAgo)*day))
	for _, sample := range samples {
		if milliCPU := math.Round(1000 * float64(sample.Value)); isPlausible(milliCPU) {
			r.edit(sample.Metric, string(sample.Metric["stem"]), func(s *series) {
				s.milliCPU[daysAgo] = max(s.milliCPU[daysAgo], int64(milliCPU))
			})
		}
	}
	return err
}

// isPlausible is false for NaN too.
func isPlausible(figure float64) bool { return figure >= 0 && figure <= usage.MostPlausible }

func (r *reading) query(ctx context.Context, query string, at time.Time) (model.Vector, error) {
	value, warnings, err := r.api.Query(ctx, query, at)
	vector, _ := value.(model.Vector)
	return vector, whole(warnings, err)
}

// edit changes the series of a container, if its workload is known.
func (r *reading) edit(labels model.Metric, stem string, change func(*series)) {
	workload, found := r.owners.find(string(labels["namespace"]), stem)
	if !found {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	key := usage.Key{Workload: workload, Container: string(labels["container"])}
	if r.series[key] == nil {
		r.series[key] = &series{milliCPU: map[int]int64{}}
	}
	change(r.series[key])
}

func (r *reading) containers() (all []usage.Container) {
	for _, key := range slices.SortedFunc(maps.Keys(r.series), usage.Key.Compare) {
		s := r.series[key]
		c := usage.Container{
			Key:      key,
			PeakMiB:  usage.MiB(int64(s.peakBytes)),
			MilliCPU: usage.BusyDay(slices.Collect(maps.Values(s.milliCPU))),
			Kill:     s.kill,
		}
		for hoursAgo, hasMemory := range s.hours {
			if _, hasCPU := s.milliCPU[hoursAgo/hoursOfDay]; hasMemory && hasCPU {
				c.Hours++
			}
		}
		if slices.Contains(s.hours[:hoursOfDay], true) {
			all = append(all, c)
		}
	}
	return all
}
