package disruption

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// This file is the end of a drain: what a node waits for once its pods have moved, and its deletion.

// Remaining returns the pods that keep a node from being deleted.
func Remaining(r drain.Rules, n *cluster.Node) []*cluster.Pod {
	return slices.DeleteFunc(slices.Concat(n.Pods, n.Expendable), func(pod *cluster.Pod) bool {
		return pod.PerNode || isStranded(pod, n) || pod.DeletionTimestamp != nil && !isEnding(r, pod, n)
	})
}

// isEnding reports whether a terminating pod is still worth waiting for. A node that is not ready can never confirm
// that one has ended.
func isEnding(r drain.Rules, pod *cluster.Pod, n *cluster.Node) bool {
	return r.Counts(pod.Pod) && !r.Hangs(pod.Pod) && (n.Ready() || r.TerminatingFor(pod.Pod) < r.Loops(blockedLoops))
}

// isStranded reports whether a pod can only go with its node. It is down as long as that is, so its budget would never
// let it be evicted.
func isStranded(pod *cluster.Pod, n *cluster.Node) bool {
	return !n.Ready() && pod.DeletionTimestamp == nil && rules.BudgetRefusal(pod) != nil
}

// toEvict returns the pods of a node that a plan has to move.
func toEvict(n *cluster.Node) []*cluster.Pod {
	return slices.DeleteFunc(n.LongLived(), func(pod *cluster.Pod) bool { return isStranded(pod, n) })
}

// IsCutShort reports whether a node has pods that will not end before it goes. Only its deletion then frees its
// volumes, and a drain by DOKS would wait for those pods again.
func IsCutShort(r drain.Rules, n *cluster.Node) bool {
	return !n.Ready() ||
		slices.ContainsFunc(slices.Concat(n.Pods, n.Expendable), func(pod *cluster.Pod) bool {
			return r.Hangs(pod.Pod)
		})
}

// remove deletes a node by its id, once nothing is left on it.
func (t turn) remove() {
	for _, n := range t.Sources {
		pods := Remaining(t.s.Rules, n)
		volumes := t.s.AttachedTo(n)
		switch {
		case len(pods) > 0:
			t.waitsFor = "pod " + pods[0].String() + " to end"
		case len(volumes) > 0 && !IsCutShort(t.s.Rules, n):
			t.waitsFor = "volume " + volumes[0] + " to detach"
		case t.hadVolumes && !t.s.KnowsVolumes():
			t.waitsFor = "a fresh view of the volumes"
		case !t.excluded.Has(n.Name):
			t.stall("another node to take over the load balancers' traffic from node " + n.Name)
		case t.awaitsDeparture(n, t.allBalancers()):
		case t.s.Now.Sub(t.provenAt) < t.s.Loops(settleLoops):
			t.waitsFor = "the last replacement pod to stay available"
		case len(t.replacements) > 0:
			t.waitsFor = "node " + t.replacements[0] + " to be marked as a replacement"
		// A second delete could cost another node.
		case t.mayBeDeleted && t.s.Now.Sub(t.adoptedAt) < doks.MaxLag:
			t.waitsFor = "the pools to show whether the last leader has deleted node " + n.Name
			t.extend(t.move, t.adoptedAt.Add(doks.MaxLag))
		case t.evictPerNodePods(n):
		default:
			t.delete(n)
		}
		if t.busy != nil {
			return
		}
	}
}

func (t turn) delete(n *cluster.Node) {
	group := t.s.Offerings[n.Offering].ID
	t.record.Phase = Deleting
	t.waitsFor = "the deletion of node " + n.Name
	if t.command(t.move, Command{Action: Delete, Node: n.Node, Group: group, InPlace: t.InPlace}) && t.InPlace &&
		!n.Ready() {
		t.Memory.expectReplacement(n.Name, group, t.s.Now)
	}
}

func (d *decider) deleted(mv *move, r Result) {
	if r.Err != nil {
		mv.retryAt = d.s.Now.Add(d.s.Loops(3))
		return
	}
	mv.forget(r.Node.Name)
	d.Memory.deletedAt = d.s.Now
	d.progress(mv)
	if len(mv.Nodes) == 0 {
		d.finish(mv)
	}
}

// The pods that come with a node are evicted in waves, as each may need the next: an operator's, those of
// DaemonSets, and then the critical ones among these, which give the node its network and its volumes.
const (
	ofOperators = iota
	ofDaemonSets
	critical
	waves
)

func waveOf(pod *cluster.Pod) int {
	const leastCriticalPriority = 2_000_000_000
	switch {
	case !pod.Daemon:
		return ofOperators
	case ptr.Deref(pod.Spec.Priority, 0) < leastCriticalPriority:
		return ofDaemonSets
	}
	return critical
}

// evictPerNodePods gives the pods that come with a node the time to end, and reports whether the node must wait for
// that. Each controller's pod is evicted once, as it may be made again.
func (t turn) evictPerNodePods(n *cluster.Node) bool {
	t.warnedAt[n.Name] = cmp.Or(t.warnedAt[n.Name], t.s.Now)
	for wave := range waves {
		var due, ending []*cluster.Pod
		for _, pod := range slices.Concat(n.Pods, n.Expendable) {
			switch {
			case !pod.PerNode || waveOf(pod) != wave || pod.Spec.NodeName != n.Name:
			case pod.DeletionTimestamp != nil || t.cleared.Has(pod.UID):
				if t.mayFinish(pod, n) {
					ending = append(ending, pod)
				}
			case !t.warned.Has(perNodeKey(pod.Pod)) && t.isWarned(pod, n):
				due = append(due, pod)
			}
		}
		switch {
		case len(due) > 0:
			t.waitsFor = "the eviction of pod " + due[0].String()
			t.command(t.move, Command{Action: Clear, Pods: t.podsOf(due...)})
		case len(ending) > 0:
			t.waitsFor = "pod " + ending[0].String() + " to end"
			t.progress(t.move)
		default:
			continue
		}
		return true
	}
	return false
}

// perNode names the pod that a controller keeps on a node.
type perNode struct {
	node       string
	controller types.UID
}

func perNodeKey(pod *corev1.Pod) perNode {
	return perNode{pod.Spec.NodeName, cluster.ControllerOf(pod)}
}

// mayFinish waits for a pod's grace period, and for no longer than the autoscaler would grant it.
func (t turn) mayFinish(pod *cluster.Pod, n *cluster.Node) bool {
	over := pod.DeletionTimestamp != nil && t.s.Now.After(pod.DeletionTimestamp.Time)
	return n.Ready() && !over && t.s.Now.Sub(t.warnedAt[n.Name]) < t.s.MaxGraceful()
}

// isWarned reports whether a pod that comes with its node is evicted before that goes. An operator's must be. One of a
// DaemonSet is by the autoscaler's flags and annotation, and the node goes all the same if that keeps failing.
func (t turn) isWarned(pod *cluster.Pod, n *cluster.Node) bool {
	if !pod.Daemon {
		return n.Ready()
	}
	if pod.IsStatic() || t.refusal != "" && t.s.Now.Sub(t.warnedAt[n.Name]) >= t.s.Loops(blockedLoops) {
		return false
	}
	if asks, annotated := pod.Annotations[doksnode.EvictDaemonSetPod]; annotated {
		return asks == "true"
	}
	if t.record.Pods > 0 || t.hadOtherPods {
		return t.s.EvictsDaemonsOfOccupied
	}
	return t.s.EvictsDaemonsOfEmpty
}
