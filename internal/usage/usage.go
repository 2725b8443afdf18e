// Package usage is what the containers of each workload really use: as Prometheus has it, or as the daemon has recorded
// it from metrics.k8s.io.
package usage

import (
	"cmp"
	"slices"
)

// Days is how far back usage is looked at.
const Days = 14

// CPUQuantile is the part of a day for which a container's CPU use is at most the figure of that day.
const CPUQuantile = 0.95

// Workload names a workload, and so stays the same across its rollouts.
type Workload struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
}

func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// Key names a container of a workload.
type Key struct {
	Workload
	Container string `json:"container"`
}

// Compare orders keys by namespace, name and container.
func (k Key) Compare(other Key) int {
	return cmp.Or(
		cmp.Compare(k.Namespace, other.Namespace),
		cmp.Compare(k.Name, other.Name),
		cmp.Compare(k.Kind, other.Kind),
		cmp.Compare(k.Container, other.Container),
	)
}

// Container is the use of a container in the busiest replica of its workload.
type Container struct {
	Key
	// Hours is for how long there is data.
	Hours float64 `json:"hours"`
	// PeakMiB is the largest working set.
	PeakMiB int64 `json:"peakMiB"`
	// MilliCPU is the high percentile of a busy day; see [BusyDay].
	MilliCPU int64 `json:"milliCPU"`
	Kill
}

// Kill says whether a container has been killed for its memory.
type Kill struct {
	OOMKilled bool `json:"oomKilled,omitempty"`
	// LimitMiB is the highest limit at which that happened. It is 0 if there was none, or if it is unknown.
	LimitMiB int64 `json:"killedAtLimitMiB,omitempty"`
}

// Measured is the usage of a cluster. Without any, Source is empty.
type Measured struct {
	// Source names where it is from, and reads on from "by".
	Source     string      `json:"source,omitempty"`
	Containers []Container `json:"containers,omitempty"`
	// Problem says why a source could not be used, and what to do about that.
	Problem string `json:"problem,omitempty"`
}

// BusyDay picks one of the figures of some days. From more than a week it takes the second highest, which a weekly peak
// reaches and a single incident does not.
func BusyDay(days []int64) int64 {
	const week = 7
	sorted := slices.Sorted(slices.Values(days))
	switch {
	case len(sorted) == 0:
		return 0
	case len(sorted) > week+1:
		return sorted[len(sorted)-2]
	}
	return sorted[len(sorted)-1]
}

// MiB rounds bytes up to mebibytes.
func MiB(bytes int64) int64 { return (bytes + 1<<20 - 1) >> 20 }
