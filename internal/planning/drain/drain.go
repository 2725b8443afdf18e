package drain

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Rules judges nodes as one autoscaler would at one moment.
type Rules struct {
	Flags
	Now time.Time
}

// slack is how long after the end of its grace period a pod may take to go.
const slack = 30 * time.Second

func graceOf(p *corev1.Pod, granted *int64) time.Duration {
	return time.Duration(
		*cmp.Or(granted, p.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds))),
	) * time.Second
}

// Counts reports whether the autoscaler still counts a pod, which it does for a while after the pod should have ended.
func (r Rules) Counts(p *corev1.Pod) bool {
	return p.DeletionTimestamp == nil || !r.Now.After(p.DeletionTimestamp.Add(graceOf(p, nil)+slack))
}

// TerminatingFor returns how long ago a pod was deleted, or 0.
func (r Rules) TerminatingFor(p *corev1.Pod) time.Duration {
	if p.DeletionTimestamp == nil {
		return 0
	}
	return r.Now.Sub(p.DeletionTimestamp.Time) + graceOf(p, p.DeletionGracePeriodSeconds)
}

// Hangs reports whether a pod has been terminating for longer than any move waits, and its grace period still lets it.
func (r Rules) Hangs(p *corev1.Pod) bool {
	return r.TerminatingFor(p) > r.LongestWait()+slack && r.Now.Before(p.DeletionTimestamp.Time)
}

// Evicts returns the pods that the autoscaler must find other nodes for before it removes a node.
func (r Rules) Evicts(n *cluster.Node) []*cluster.Pod {
	return slices.DeleteFunc(slices.Clone(n.Pods), func(p *cluster.Pod) bool { return p.Daemon || !r.Counts(p.Pod) })
}

// LocalVolumes names the volumes of a pod that are on its node's disk.
func LocalVolumes(p *cluster.Pod) (names []string) {
	for _, v := range p.Spec.Volumes {
		if v.HostPath != nil || v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory {
			names = append(names, v.Name)
		}
	}
	return names
}

// Utilization returns the figure that the autoscaler holds against its threshold, and the resource that it is of.
func (r Rules) Utilization(n *cluster.Node) (share float64, of corev1.ResourceName) {
	all := n.Allocatable
	used := n.Allocatable.Add(n.Free, -1)
	for _, p := range n.Pods {
		if p.IsStatic() && r.IgnoreMirrorPods || !p.IsStatic() && p.Daemon && r.IgnoreDaemonSets {
			all = all.Add(p.Requests, -1)
			used = used.Add(p.Requests, -1)
		} else if !r.Counts(p.Pod) {
			used = used.Add(p.Requests, -1)
		}
	}
	return fullest(n, all, used)
}

// Requested returns the mean share of some nodes that pods request, by each node's fullest resource.
func Requested(nodes ...*cluster.Node) (share float64) {
	for _, n := range nodes {
		used := n.Allocatable.Add(n.Free, -1)
		for _, p := range n.Expendable {
			used = used.Add(p.Requests, 1)
		}
		part, _ := fullest(n, n.Allocatable, used)
		share += min(part, 1) / float64(len(nodes))
	}
	return share
}

// Scarce returns the resources by which a node counts as full. Those are its GPUs alone if it has any.
func Scarce(n *cluster.Node) []corev1.ResourceName {
	if brand := n.Labels[doksnode.LabelGPUBrand]; brand != "" {
		return []corev1.ResourceName{corev1.ResourceName(doksnode.GPUResource(brand))}
	}
	return []corev1.ResourceName{corev1.ResourceMemory, corev1.ResourceCPU}
}

func fullest(n *cluster.Node, all, used cluster.Resources) (share float64, of corev1.ResourceName) {
	names := Scarce(n)
	of = names[0]
	for _, name := range names {
		if part := float64(used.Get(name)) / float64(all.Get(name)); all.Get(name) > 0 && part > share {
			share = part
			of = name
		}
	}
	return share, of
}

// UnneededSince returns when the autoscaler marked a node as one that it can do without.
func UnneededSince(n *cluster.Node) (time.Time, bool) {
	for _, taint := range n.Spec.Taints {
		if taint.Key == doksnode.TaintCandidate {
			seconds, _ := strconv.ParseInt(taint.Value, 10, 64)
			return time.Unix(seconds, 0), true
		}
	}
	return time.Time{}, false
}
