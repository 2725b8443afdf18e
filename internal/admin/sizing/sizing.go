// Package sizing advises the requests of containers from what they use. It does no I/O.
package sizing

import (
	"cmp"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

const (
	// DaysToRaise is the data that it takes to advise a higher request.
	DaysToRaise = 2
	// DaysToLower is the same for a lower one, which must have seen each day of a week.
	DaysToLower = 7

	margin = 1.15
	// marginAfterKill is on the limit, as nothing shows how much more the container wanted.
	marginAfterKill = 1.25

	leastMilliCPU, leastMiB = 10, 32
	// A request is lowered only to this part of it or less, and by at least these amounts.
	mostKept                    = 0.8
	notableMilliCPU, notableMiB = 50, 64
)

// Finding is what is wrong with a request.
type Finding string

// The findings, the most urgent first.
const (
	OOMKilled Finding = "oom_killed"
	TooLow    Finding = "too_low"
	Missing   Finding = "missing"
	TooHigh   Finding = "too_high"
)

// Advice is the requests that a container should have. Scripts rely on its JSON names.
type Advice struct {
	usage.Key
	Finding Finding `json:"finding"`
	// MilliCPU and MemoryMiB are the new requests. Either is 0 if it should stay as it is.
	MilliCPU  int64 `json:"milliCPU,omitempty"`
	MemoryMiB int64 `json:"memoryMiB,omitempty"`
	// The limits are set where they must rise with the requests.
	LimitMilliCPU int64 `json:"limitMilliCPU,omitempty"`
	LimitMiB      int64 `json:"limitMemoryMiB,omitempty"`

	RequestedMilliCPU int64   `json:"requestedMilliCPU"`
	RequestedMiB      int64   `json:"requestedMemoryMiB"`
	UsedMilliCPU      int64   `json:"usedMilliCPU"`
	PeakMiB           int64   `json:"peakMemoryMiB"`
	Days              float64 `json:"days"`
	Replicas          int     `json:"replicas"`
	// Nodes is about how many the lower requests free, of the size that the replicas run on.
	Nodes float64 `json:"nodes,omitempty"`
	// Sidecar is set for an init container that keeps running.
	Sidecar bool `json:"sidecar,omitempty"`
}

// Findings is the advice for a cluster. A container can be in both lists, once for each resource.
type Findings struct {
	// Higher is in order of urgency, and Lower in order of name.
	Higher, Lower []Advice
	// TooFewDays counts the workloads of which a container has too little data for its request to be lowered.
	TooFewDays int
}

// Advise compares the requests of each workload that the user can edit with its use.
func Advise(c *survey.Cluster) (f Findings) {
	measured := map[usage.Key]usage.Container{}
	for _, container := range c.Usage.Containers {
		measured[container.Key] = container
	}
	managed := map[usage.Workload][]survey.Managed{}
	for _, m := range c.Managed {
		managed[m.Workload] = append(managed[m.Workload], m)
	}
	for _, w := range Workloads(c) {
		tooFew := false
		for _, container := range w.containers() {
			used := measured[container.Key]
			// The edges of the data fall within hours.
			days := (used.Hours + 1) / 24
			tooFew = tooFew || days < DaysToLower
			if days < DaysToRaise {
				continue
			}
			j := judged{container: container, used: w.withKills(used, c.Now), managed: managed[w.Workload]}
			if advice := j.higher(); advice.Finding != "" {
				f.Higher = append(f.Higher, advice)
			}
			if advice := j.lower(); advice.Finding != "" && days >= DaysToLower {
				f.Lower = append(f.Lower, advice)
			}
		}
		if tooFew {
			f.TooFewDays++
		}
	}
	urgency := []Finding{OOMKilled, TooLow, Missing}
	slices.SortStableFunc(f.Higher, func(a, b Advice) int {
		return cmp.Or(
			slices.Index(urgency, a.Finding)-slices.Index(urgency, b.Finding),
			cmp.Compare(b.PeakMiB-b.RequestedMiB, a.PeakMiB-a.RequestedMiB),
		)
	})
	return f
}

// judged is a container beside its use.
type judged struct {
	container
	used    usage.Container
	managed []survey.Managed
}

func (j judged) mayChange(name corev1.ResourceName) bool {
	return !slices.ContainsFunc(j.managed, func(m survey.Managed) bool { return m.Covers(j.Container, name) })
}

func (j judged) blank() Advice {
	a := j.Advice
	a.UsedMilliCPU = j.used.MilliCPU
	a.PeakMiB = j.used.PeakMiB
	a.Days = math.Round(j.used.Hours/24*10) / 10
	return a
}

func (j judged) neededMilliCPU() int64 {
	return roundUp(max(margin*float64(j.used.MilliCPU), leastMilliCPU), 5)
}

// neededMiB takes a container that was killed at an unknown limit to have had its present one.
func (j judged) neededMiB() int64 {
	needed := max(margin*float64(j.used.PeakMiB), leastMiB)
	if j.used.OOMKilled {
		needed = max(needed, marginAfterKill*float64(max(j.used.PeakMiB, cmp.Or(j.used.LimitMiB, j.limitMiB))))
	}
	return roundUp(needed, 16)
}

func roundUp(figure float64, step int64) int64 { return int64(math.Ceil(figure/float64(step))) * step }

// higher raises a request that the container's use exceeds, and gives one where there is none.
func (j judged) higher() Advice {
	a := j.blank()
	if j.mayChange(corev1.ResourceCPU) {
		switch {
		case a.RequestedMilliCPU == 0:
			a.Finding = Missing
		case a.UsedMilliCPU > a.RequestedMilliCPU+max(notableMilliCPU, a.RequestedMilliCPU/10):
			a.Finding = TooLow
		}
		if a.Finding != "" {
			a.MilliCPU = j.neededMilliCPU()
		}
	}
	if finding := j.lackOfMemory(); finding != "" && j.mayChange(corev1.ResourceMemory) {
		a.MemoryMiB = j.neededMiB()
		if finding != Missing || a.Finding == "" {
			a.Finding = finding
		}
	}
	if j.limitMilliCPU > 0 && a.MilliCPU > j.limitMilliCPU {
		a.LimitMilliCPU = a.MilliCPU
	}
	if j.limitMiB > 0 && a.MemoryMiB > j.limitMiB {
		a.LimitMiB = a.MemoryMiB
	}
	return a
}

func (j judged) lackOfMemory() Finding {
	switch {
	case j.used.OOMKilled && j.neededMiB() > j.RequestedMiB:
		return OOMKilled
	case j.RequestedMiB == 0:
		return Missing
	case j.used.PeakMiB > j.RequestedMiB:
		return TooLow
	}
	return ""
}

// lower leaves the limits as they are, and the memory of a container that has been killed for it.
func (j judged) lower() Advice {
	a := j.blank()
	isWorthIt := func(needed, requested, notable int64) bool {
		return float64(needed) <= mostKept*float64(requested) && requested-needed >= notable
	}
	if j.mayChange(corev1.ResourceCPU) && isWorthIt(j.neededMilliCPU(), a.RequestedMilliCPU, notableMilliCPU) {
		a.Finding = TooHigh
		a.MilliCPU = j.neededMilliCPU()
	}
	if j.mayChange(corev1.ResourceMemory) && !j.used.OOMKilled && isWorthIt(j.neededMiB(), a.RequestedMiB, notableMiB) {
		a.Finding = TooHigh
		a.MemoryMiB = j.neededMiB()
	}
	return a
}

// Merged returns some advice with one entry for each container, in the order in which they first come.
func Merged(all []Advice) []Advice {
	merged := []Advice{}
	at := map[usage.Key]int{}
	for _, a := range all {
		i, seen := at[a.Key]
		if !seen {
			at[a.Key] = len(merged)
			merged = append(merged, a)
			continue
		}
		first := &merged[i]
		first.MilliCPU = cmp.Or(first.MilliCPU, a.MilliCPU)
		first.MemoryMiB = cmp.Or(first.MemoryMiB, a.MemoryMiB)
		first.Nodes += a.Nodes
	}
	return merged
}

// Workloads returns those whose requests the user can edit, in order of name.
func Workloads(c *survey.Cluster) []*Workload {
	all := map[*cluster.Workload]*Workload{}
	for _, n := range c.Nodes {
		for _, pod := range n.Pods {
			// A pod's own resources take the place of its containers'.
			if !c.IsEditable(pod) || pod.DeletionTimestamp != nil || pod.Spec.Resources != nil {
				continue
			}
			if all[pod.Workload] == nil {
				all[pod.Workload] = &Workload{Workload: usage.WorkloadOf(pod)}
			}
			all[pod.Workload].Pods = append(all[pod.Workload].Pods, pod)
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b *Workload) int {
		return usage.Key{Workload: a.Workload}.Compare(usage.Key{Workload: b.Workload})
	})
}
