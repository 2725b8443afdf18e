package usage

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

const (
	day = 24 * time.Hour
	// longestStep is the most time that one sample stands for.
	longestStep = 10 * time.Minute
	// mostBytes bounds a record as JSON, in which a series takes at most seriesBytes beside its names.
	mostBytes, seriesBytes = 900 << 10, 440
)

// Record is what the daemon has seen in metrics.k8s.io. It is not safe for concurrent use.
type Record struct {
	ClusterID string    `json:"clusterID"`
	At        time.Time `json:"at"`
	Series    []*Series `json:"containers"`
}

// Series is one container's part of a record. Its lists have an entry for each day in UTC, back from that of the
// record's time.
type Series struct {
	Key
	Since    time.Time `json:"since"`
	Seconds  []int64   `json:"seconds"`
	PeakMiB  []int64   `json:"peakMiB"`
	MilliCPU []int64   `json:"milliCPU"`
	// KilledAt is when it was last killed for its memory, and KilledAtMiB its limit then.
	KilledAt    time.Time `json:"killedAt,omitzero"`
	KilledAtMiB int64     `json:"killedAtLimitMiB,omitempty"`

	// cpuSamples counts those that this process has taken today, by their value. cpuBefore is today's figure from
	// before them.
	cpuSamples map[int64]int
	cpuBefore  int64
}

// Sample is what a container uses at one moment, in the replica of its workload that uses most.
type Sample struct {
	MiB, MilliCPU int64
	KilledAt      time.Time
	KilledAtMiB   int64
}

// WorkloadSample holds the samples of a workload's containers, by name.
type WorkloadSample struct {
	Workload
	Containers map[string]Sample
}

// Add takes in the samples of one moment. A full record admits no further workload, so the ones that matter most should
// come first.
func (r *Record) Add(now time.Time, samples []WorkloadSample) {
	if now.Before(r.At) {
		return // this clock is behind that of the last writer
	}
	step := min(now.Sub(r.At), longestStep)
	r.advance(now)
	known := make(map[Key]*Series, len(r.Series))
	room := mostBytes
	for _, s := range r.Series {
		known[s.Key] = s
		room -= s.bytes()
	}
	for _, sample := range samples {
		var fresh []*Series
		needed := 0
		for _, name := range slices.Sorted(maps.Keys(sample.Containers)) {
			key := Key{sample.Workload, name}
			if s := known[key]; s != nil {
				s.add(sample.Containers[name], step)
				continue
			}
			s := &Series{Key: key, Since: r.At, Seconds: []int64{0}, PeakMiB: []int64{0}, MilliCPU: []int64{0}}
			s.add(sample.Containers[name], 0)
			fresh = append(fresh, s)
			needed += s.bytes()
		}
		// Some of a pod's containers would pass for all of it.
		if needed <= room {
			r.Series = append(r.Series, fresh...)
			room -= needed
		}
	}
}

func (s *Series) bytes() int {
	return seriesBytes + len(s.Namespace) + len(s.Kind) + len(s.Name) + len(s.Container)
}

// advance begins the days up to a time, and drops the containers that are no longer seen. A record that is nearly full
// keeps only those of the last day.
func (r *Record) advance(now time.Time) {
	days := int(min(now.Truncate(day).Sub(r.At.Truncate(day))/day, Days))
	r.At = now.UTC().Truncate(time.Second)
	if days <= 0 {
		return
	}
	shift := func(values []int64) []int64 {
		values = append(make([]int64, days), values...)
		return values[:min(len(values), Days)]
	}
	size := 0
	for _, s := range r.Series {
		s.Seconds = shift(s.Seconds)
		s.PeakMiB = shift(s.PeakMiB)
		s.MilliCPU = shift(s.MilliCPU)
		s.cpuSamples = nil
		size += s.bytes()
	}
	kept := Days
	if size > mostBytes*9/10 {
		kept = days + 1
	}
	r.Series = slices.DeleteFunc(r.Series, func(s *Series) bool {
		return slices.Max(s.PeakMiB[:min(kept, len(s.PeakMiB))]) == 0
	})
}

func (s *Series) add(sample Sample, step time.Duration) {
	s.Seconds[0] += int64(step.Round(time.Second).Seconds())
	s.PeakMiB[0] = max(s.PeakMiB[0], sample.MiB)
	if s.cpuSamples == nil {
		s.cpuSamples = map[int64]int{}
		s.cpuBefore = s.MilliCPU[0]
	}
	s.cpuSamples[roundUpToTwoDigits(sample.MilliCPU)]++
	s.MilliCPU[0] = max(s.cpuBefore, quantile(s.cpuSamples, CPUQuantile))
	if sample.KilledAt.After(s.KilledAt) {
		s.KilledAt = sample.KilledAt.UTC()
		s.KilledAtMiB = sample.KilledAtMiB
	}
}

// roundUpToTwoDigits keeps the number of different samples small.
func roundUpToTwoDigits(n int64) int64 {
	unit := int64(1)
	for n > 100*unit {
		unit *= 10
	}
	return (n + unit - 1) / unit * unit
}

func quantile(counts map[int64]int, q float64) int64 {
	all := 0
	for _, count := range counts {
		all += count
	}
	rank := int(math.Ceil(q * float64(all)))
	for _, value := range slices.Sorted(maps.Keys(counts)) {
		rank -= counts[value]
		if rank <= 0 {
			return value
		}
	}
	return 0
}

// Peaks returns the memory that a pod of each workload has needed, taking its containers to peak together.
func (r *Record) Peaks() map[string]objects.Peak {
	peaks := map[string]objects.Peak{}
	for _, s := range r.Series {
		name := s.String()
		peak, known := peaks[name]
		if !known || s.Since.Before(peak.Since) {
			peak.Since = s.Since
		}
		peak.Bytes += slices.Max(s.PeakMiB) << 20
		peaks[name] = peak
	}
	return peaks
}

// Containers returns the use of each container in the days up to a time, to which it advances the record.
func (r *Record) Containers(now time.Time) []Container {
	if now.After(r.At) {
		r.advance(now)
	}
	var all []Container
	for _, s := range r.Series {
		c := Container{Key: s.Key, PeakMiB: slices.Max(s.PeakMiB)}
		var days []int64
		for i, seconds := range s.Seconds {
			c.Hours += float64(seconds) / time.Hour.Seconds()
			if seconds > 0 {
				days = append(days, s.MilliCPU[i])
			}
		}
		c.MilliCPU = BusyDay(days)
		if now.Sub(s.KilledAt) < Days*day {
			c.Kill = Kill{OOMKilled: true, LimitMiB: s.KilledAtMiB}
		}
		all = append(all, c)
	}
	return all
}
