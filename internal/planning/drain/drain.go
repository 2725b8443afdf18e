package drain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Cause is the kind of a Blocker.
type Cause string

// The causes.
const (
	Disabled     Cause = "scale_down_disabled"
	NotSafe      Cause = "not_safe_to_evict"
	Bare         Cause = "bare_pod"
	System       Cause = "system_pod"
	LocalStorage Cause = "local_storage"
	Budget       Cause = "disruption_budget"
	DoNotDisrupt Cause = "do_not_disrupt"
)

// Blocker is an object that keeps a node. Detail reads on from its kind and name.
type Blocker struct {
	Cause                         Cause
	Kind, Namespace, Name, Detail string
}

func (b Blocker) String() string {
	return b.Kind + " " + strings.TrimPrefix(b.Namespace+"/", "/") + b.Name + " " + b.Detail
}

// Rules judges nodes as one autoscaler would at one moment.
type Rules struct {
	Flags
	Now time.Time
}

// Counts reports whether the autoscaler still counts a pod, which it does for a while after the pod should have ended.
func (r Rules) Counts(p *cluster.Pod) bool {
	const slack = 30 * time.Second
	if p.DeletionTimestamp == nil {
		return true
	}
	grace := *cmp.Or(p.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	return !r.Now.After(p.DeletionTimestamp.Add(time.Duration(grace)*time.Second + slack))
}

// Evicts returns the pods that the autoscaler must find other nodes for before it removes a node.
func (r Rules) Evicts(n *cluster.Node) []*cluster.Pod {
	return slices.DeleteFunc(slices.Clone(n.Pods), func(p *cluster.Pod) bool { return p.PerNode || !r.Counts(p) })
}

// Disables returns the blocker that a node's own annotation is, or the zero value.
func Disables(n *cluster.Node) Blocker {
	if n.Annotations[doksnode.ScaleDownDisabled] != "true" {
		return Blocker{}
	}
	return Blocker{Disabled, "node", "", n.Name, "has the annotation " + doksnode.ScaleDownDisabled}
}

// Blockers returns what keeps a node from being drained.
func (r Rules) Blockers(n *cluster.Node) []Blocker {
	var all []Blocker
	if b := Disables(n); b.Cause != "" {
		all = append(all, b)
	}
	for _, p := range r.Evicts(n) {
		if b := r.Blocker(p); b.Cause != "" && !slices.Contains(all, b) {
			all = append(all, b)
		}
	}
	return all
}

// Blocker returns what keeps a pod from being evicted, or the zero value. The rule for system pods has its place among the
// autoscaler's, which is before those that a pod can protect itself with.
func (r Rules) Blocker(p *cluster.Pod) Blocker {
	budgets, safe := p.Budgets(), p.Annotations[doksnode.SafeToEvict]
	// The API server enforces a budget even for a pod that is safe to evict.
	if i := slices.IndexFunc(budgets, func(b *policyv1.PodDisruptionBudget) bool { return b.Status.DisruptionsAllowed < 1 }); i >= 0 {
		return Blocker{Budget, "poddisruptionbudget", p.Namespace, budgets[i].Name, "allows no disruption"}
	}
	owner := metav1.GetControllerOfNoCopy(p.Pod)
	switch {
	case len(budgets) > 1:
		return ByPod(p, Budget, fmt.Sprintf("is under two disruption budgets, %s and %s, so Kubernetes refuses to evict it", budgets[0].Name, budgets[1].Name))
	case safe == "true":
	case safe == "on-completion", safe == "false" && !r.isSystemPod(p):
		return ByPod(p, NotSafe, "has the annotation "+doksnode.SafeToEvict+"="+safe)
	case owner == nil:
		return ByPod(p, Bare, "has no controller to recreate it")
	case r.SkipCustomPods && !slices.Contains([]string{"ReplicaSet", "StatefulSet", "Job", "ReplicationController"}, owner.Kind):
		return ByPod(p, Bare, "belongs to a "+owner.Kind+", a controller that the autoscaler does not know")
	case r.isOldSystemPod(p):
	case r.isSystemPod(p):
		return ByPod(p, System, "is a system pod without a disruption budget")
	default:
		return r.protection(p)
	}
	return Blocker{}
}

// ByPod returns the blocker that a pod is.
func ByPod(p *cluster.Pod, cause Cause, detail string) Blocker {
	return Blocker{cause, "pod", p.Namespace, p.Name, detail}
}

func (r Rules) isSystemPod(p *cluster.Pod) bool {
	return r.SkipSystemPods && p.Namespace == metav1.NamespaceSystem && len(p.Budgets()) == 0
}

// isOldSystemPod reports whether a system pod has stopped keeping its node for its age alone.
func (r Rules) isOldSystemPod(p *cluster.Pod) bool {
	return r.isSystemPod(p) && p.Annotations[doksnode.SafeToEvict] != "true" && !p.CreationTimestamp.IsZero() && r.Now.After(p.CreationTimestamp.Add(r.SystemPodTimeout))
}

// protection returns what a pod does to keep its node, if anything.
func (r Rules) protection(p *cluster.Pod) Blocker {
	if p.Annotations[doksnode.SafeToEvict] == "false" {
		return ByPod(p, NotSafe, "has the annotation "+doksnode.SafeToEvict+"=false")
	}
	safe := strings.Split(p.Annotations[doksnode.SafeLocalVolumes], ",")
	if atRisk := slices.DeleteFunc(LocalVolumes(p), func(name string) bool { return slices.Contains(safe, name) }); r.SkipLocalStorage && len(atRisk) > 0 {
		return ByPod(p, LocalStorage, "keeps data on the node, in the volume "+atRisk[0])
	}
	return Blocker{}
}

// Overridden returns what would keep a node, if it were not about a system pod that is old enough to be evicted anyway.
func (r Rules) Overridden(n *cluster.Node) (all []Blocker) {
	for _, p := range r.Evicts(n) {
		if b := r.protection(p); b.Cause != "" && r.isOldSystemPod(p) && r.Blocker(p).Cause == "" {
			all = append(all, b)
		}
	}
	return all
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

// Guard returns what asks for a node to be left alone by Karpenter's annotation, or the zero value. The autoscaler does not know that.
func Guard(n *cluster.Node) Blocker {
	const detail = "has the annotation " + doksnode.DoNotDisrupt
	asks := func(annotations map[string]string) bool {
		value := annotations[doksnode.DoNotDisrupt]
		return value != "" && value != "false"
	}
	if asks(n.Annotations) {
		return Blocker{DoNotDisrupt, "node", "", n.Name, detail}
	}
	for _, p := range slices.Concat(n.Pods, n.Expendable) {
		if asks(p.Annotations) && p.DeletionTimestamp == nil {
			return ByPod(p, DoNotDisrupt, detail)
		}
	}
	return Blocker{}
}

// Utilization returns the figure that the autoscaler holds against its threshold, and the resource that it is of.
func (r Rules) Utilization(n *cluster.Node) (share float64, of corev1.ResourceName) {
	all, used := n.Allocatable, n.Allocatable.Add(n.Free, -1)
	for _, p := range n.Pods {
		_, mirror := p.Annotations[corev1.MirrorPodAnnotationKey]
		if mirror && r.IgnoreMirrorPods || !mirror && p.PerNode && r.IgnoreDaemonSets {
			all, used = all.Add(p.Requests, -1), used.Add(p.Requests, -1)
		} else if !r.Counts(p) {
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
			share, of = part, name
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
