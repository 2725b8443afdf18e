package savings

import (
	"fmt"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// Cause is the stable name of a pin.
type Cause string

// The causes.
const (
	Minimum         Cause = "min"
	Cordoned        Cause = "cordoned"
	UnreadyReplicas Cause = "replica_not_ready"
	NoMemoryRequest Cause = "no_memory_request"
	UnusedRequests  Cause = "unused_requests"
	EmptyDirs       Cause = "empty_dirs"
	Budgets         Cause = "disruption_budget"
	CPULimits       Cause = "cpu_limit"
	MemoryLimits    Cause = "memory_limit"
	Volumes         Cause = "volume_claim"
	Annotations     Cause = "annotation"
	LocalVolumes    Cause = "local_storage"
	BarePods        Cause = "bare_pod"
)

// wording is how a cause is told. Each sentence lacks its last full stop, apart from the risk.
type wording struct {
	cause              Cause
	what, change, risk string
}

// wordings has the least risky cause first.
func wordings() []wording {
	return []wording{
		{
			cause:  Minimum,
			what:   "Pools are kept at a minimum size",
			change: "Lower the minimum as far as still keeps replicas on different nodes",
			risk:   "With fewer idle nodes, a new pod more often waits for a node to boot.",
		},
		{
			cause:  Cordoned,
			what:   "Cordoned nodes are left alone",
			change: "Uncordon them",
			risk:   "New pods may then be put on them.",
		},
		{
			cause:  UnreadyReplicas,
			what:   "Workloads that lack a ready replica are not moved",
			change: "Get every replica ready",
		},
		{
			cause: NoMemoryRequest,
			what:  "Pods without a memory request keep the free memory on their nodes from being used",
			change: fmt.Sprintf(
				"Give each container a memory request. The saving assumes %d MiB, so replace that with what each one "+
					"really uses",
				assumedMiB,
			),
			risk: "A container that uses more than it requests can run its node out of memory, once the nodes are " +
				"full.",
		},
		{
			cause:  UnusedRequests,
			what:   "Requests are far above what the pods use",
			change: "Lower them, and leave the limits as they are",
			risk: "If the load rises above that of the measured days, the pods have less headroom. A pod whose " +
				"requests fall below its limits is no longer Guaranteed.",
		},
		{
			cause:  EmptyDirs,
			what:   "Pods with emptyDirs are not moved",
			change: "Let moves evict them",
		},
		{
			cause:  Budgets,
			what:   "Disruption budgets allow no eviction",
			change: "Let each budget allow one eviction",
			risk: "One pod is then down while it moves, unless its replacement pod can start first. Give a " +
				"workload with one replica a second one.",
		},
		{
			cause:  CPULimits,
			what:   "CPU limits far above the requests keep pods off smaller nodes",
			change: "Lower or remove those limits",
			risk:   "On a smaller node, a pod has fewer CPUs for a burst.",
		},
		{
			cause:  MemoryLimits,
			what:   "Memory limits far above the requests keep pods off smaller nodes",
			change: "Lower those limits to what the pods use at most",
			risk:   "A container that reaches its limit is killed.",
		},
		{
			cause:  Volumes,
			what:   "Pods with volume claims are not moved",
			change: "Let moves take them, one replica at a time",
			risk:   "Each pod that moves is " + advice.VolumeRisk + ".",
		},
		{
			cause:  Annotations,
			what:   "Annotations ask that pods or nodes stay",
			change: "Remove those annotations",
			risk:   "The pods are then restarted at each move. Whoever added the annotation wanted to prevent that.",
		},
		{
			cause:  LocalVolumes,
			what:   "Pods that keep data on their node are not moved",
			change: "Name those volumes in the annotation " + doksnode.SafeLocalVolumes,
			risk:   "What a pod keeps in them is lost at each move.",
		},
		{
			cause:  BarePods,
			what:   "Pods without a controller are not moved",
			change: "Mark them as safe to evict",
			risk:   "Such a pod does not come back once it is evicted.",
		},
	}
}

func (c cause) wording() wording {
	all := wordings()
	w := all[slices.IndexFunc(all, func(w wording) bool { return w.cause == c.name })]
	if c.name == EmptyDirs {
		w.risk = advice.EmptyDirRisk(pooltags.EvictTemporary)
		if slices.ContainsFunc(c.parts, func(p part) bool {
			return p.tags.Set[pooltags.EvictLocalStorage] == string(pooltags.EvictAll)
		}) {
			w.risk = advice.EmptyDirRisk(pooltags.EvictAll)
		}
	}
	return w
}

// causeOf is empty for a blocker that the user cannot end, or need not.
func causeOf(r advice.Remedy) Cause {
	switch {
	case r.Fix == advice.ByHand && (r.Cause == rules.Unavailable || r.Cause == rules.Budget):
		return UnreadyReplicas
	case r.Fix == advice.ByHand, r.Fix == advice.ByWaiting, r.Fix == advice.NotTheUsers:
		return ""
	case r.Fix == advice.ByTag && r.Cause == rules.LocalStorage:
		return EmptyDirs
	}
	return map[rules.Cause]Cause{
		rules.Cordoned:     Cordoned,
		rules.Budget:       Budgets,
		rules.Volume:       Volumes,
		rules.NotSafe:      Annotations,
		rules.DoNotDisrupt: Annotations,
		rules.Disabled:     Annotations,
		rules.LocalStorage: LocalVolumes,
		rules.Bare:         BarePods,
	}[r.Cause]
}
