package disruption

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// drainState is what a move knows of its drain.
type drainState struct {
	// closedAt is since when its Nodes have had the marks that close them to pods and to traffic.
	closedAt time.Time
	// excluded names the nodes that are to be out of the load balancers, and backedSince holds since when each Service of
	// its nodes has had a ready pod on one that stays. handover is a Service whose load balancer is still admitting that node.
	excluded    sets.Set[string]
	backedSince map[types.UID]time.Time
	handover    *corev1.Service
	// readmittedAt is when one of its nodes was last put back into the load balancers.
	readmittedAt time.Time

	evictions []eviction
	// cleared holds the pods that were evicted without a successor to follow, which the view may not show yet.
	cleared sets.Set[types.UID]
	// avoid names the nodes that have our soft taint. They keep it until the last pod has its node, which spares writes.
	avoid sets.Set[string]
	// proven counts the serving pods whose successors have become available, the last of them at provenAt.
	proven   int
	provenAt time.Time
	// left is how many pods and volumes were on its nodes at the last step.
	left       int
	hadVolumes bool
}

// settleLoops is how long the old nodes are kept once the last successor is available, in case that does not last.
const settleLoops = 3

// drain is the phases Draining and Deleting.
func (t turn) drain() {
	t.noteWorkloads()
	t.noteDepartures()
	switch {
	case !t.isClosed():
		t.closedAt = time.Time{}
		t.isWritten(t.move)
		return
	case t.closedAt.IsZero():
		t.closedAt = t.s.Now
	}
	if t.handover != nil {
		t.waitsFor = "the load balancer of Service " + t.handover.Namespace + "/" + t.handover.Name + " to admit another node"
		return
	}
	// A pod that was being bound when the taint came must show first, and the load balancers must see the label.
	if t.s.Now.Sub(t.closedAt) < t.s.AfterTaint {
		t.waitsFor = "the marks on its Nodes to take effect"
		return
	}
	t.noteWait()
	emptied := !slices.ContainsFunc(t.Sources, func(n *cluster.Node) bool { return len(n.LongLived()) > 0 })
	if emptied && t.unbound() == nil {
		clear(t.avoid)
	}
	if t.evictLeftovers() || t.evictNext() || !emptied || len(t.awaited()) > 0 {
		return
	}
	if t.proven > 0 {
		t.closeBreaker(t.move)
	}
	t.remove()
}

// noteWorkloads keeps the record complete, as a pod may come to a node just before it is closed, or while no daemon runs.
func (t turn) noteWorkloads() {
	for _, n := range t.Sources {
		for _, pod := range n.LongLived() {
			if uid := pod.Workload.UID; pod.Available() && !slices.Contains(t.record.Workloads, uid) {
				t.record.Workloads = append(slices.Clip(t.record.Workloads), uid)
			}
		}
	}
}

// Remaining returns the pods that keep a node from being deleted. One that is not ready can never confirm that a pod has ended.
func Remaining(r drain.Rules, n *cluster.Node) []*cluster.Pod {
	return slices.DeleteFunc(slices.Concat(n.Pods, n.Expendable), func(pod *cluster.Pod) bool { return pod.PerNode || !n.Ready() && !r.Counts(pod.Pod) })
}

// noteDepartures counts it as progress when a pod or a volume has left, and lets a pod take its whole grace period.
func (t turn) noteDepartures() {
	left := 0
	for _, n := range t.Sources {
		pods := Remaining(t.s.Rules, n)
		volumes := len(t.s.AttachedTo(n))
		left += len(pods) + volumes
		t.hadVolumes = t.hadVolumes || volumes > 0
		for _, pod := range pods {
			if pod.DeletionTimestamp != nil && n.Ready() {
				t.extend(t.move, pod.DeletionTimestamp.Time)
			} else if pod.DeletionTimestamp != nil {
				t.progress(t.move)
			}
		}
	}
	if left < t.left {
		t.progress(t.move)
	}
	t.left = left
}

// noteWait says what the next eviction waits for. The wait for a successor has its own limit, whichever move it is of.
func (t turn) noteWait() {
	switch own := t.awaited(); {
	case len(t.Jobs) > 0:
		t.stall("pod " + t.Jobs[0].String() + " to finish")
	case len(own) > 0:
		t.waitsFor = own[0].String() + " to be available"
		t.progress(t.move)
	case t.Stuck != "":
		t.stall("room, as " + t.Stuck)
	case t.next == nil && len(t.Blockers) > 0:
		t.stall("a change, as " + t.Blockers[0].String())
	case t.next == nil && slices.ContainsFunc(t.Sources, hasServingPod) && t.yields():
		t.waitsFor = "the pods of another move to be available"
		t.progress(t.move)
	default:
		t.waitsFor = "its next eviction"
	}
}

// evictNext steers the scheduler, and evicts the move's next pod. It reports whether it has.
func (t turn) evictNext() bool {
	// Another move may have evicted a pod in this step.
	if t.next == nil || !t.mayEvict(t.next.Pod) {
		return false
	}
	pod := t.next.Pod
	to := t.next.To.Name
	avoid, steerable := t.next.Aim()
	if !steerable {
		t.stall(fmt.Sprintf("node %s to take pod %s", to, pod))
		return false
	}
	aim := steering{to: to, avoid: avoid, unsafe: t.next.Unsafe}
	if !t.steer(t.move, aim) || !t.command(t.move, Command{Action: Evict, Pods: podsOf(pod), MaySurge: maySurge(pod) && t.next.FitsBeside()}) {
		return false
	}
	t.evictions = append(t.evictions, eviction{
		pod: pod.Pod, workload: pod.Workload.UID, name: pod.Workload.String(), found: pod.Workload.Available(), serving: pod.Available(),
		steering: aim, evictedAt: t.s.Now, since: t.s.Now,
	})
	return true
}

// maySurge reports whether a pod is the only replica of a Deployment. Block storage is attached to one node at a time, so
// the successor of a pod with a claim could not start beside it.
func maySurge(pod *cluster.Pod) bool {
	w := pod.Workload
	return w.Kind == "Deployment" && len(w.Replicas) == 1 && pod.Available() && !pod.HasClaims() && pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != ""
}

// evictLeftovers evicts the pods that get no place in a plan: a replaced one once its successor is available, and at the
// end the expendable ones, and the Jobs of a node that is not ready. It reports whether it has.
func (t turn) evictLeftovers() bool {
	var last []*cluster.Pod
	for _, n := range t.Sources {
		emptied := len(n.LongLived()) == 0
		for _, pod := range slices.Concat(n.Pods, n.Expendable) {
			switch {
			case pod.PerNode || pod.DeletionTimestamp != nil || t.cleared.Has(pod.UID):
			case pod.Replaced:
				if isSucceeded(t.s, pod.Pod) && !t.isAnyFailing() {
					return t.command(t.move, Command{Action: Evict, Pods: podsOf(pod)})
				}
			case emptied && (pod.IsJob() && !n.Ready() || !pod.IsJob() && t.s.Expendable(pod.Pod)):
				last = append(last, pod)
			}
		}
	}
	return len(last) > 0 && t.command(t.move, Command{Action: Clear, Pods: podsOf(last...)})
}

// remove deletes a node by its id, once nothing is left on it.
func (t turn) remove() {
	for _, n := range t.Sources {
		pods := Remaining(t.s.Rules, n)
		volumes := t.s.AttachedTo(n)
		switch {
		case len(pods) > 0:
			t.waitsFor = "pod " + pods[0].String() + " to end"
		// Only its deletion frees the volumes of a node that is not ready.
		case len(volumes) > 0 && n.Ready():
			t.waitsFor = "volume " + volumes[0] + " to detach"
		case t.hadVolumes && !t.s.KnowsVolumes():
			t.waitsFor = "a fresh view of the volumes"
		case !t.excluded.Has(n.Name) || t.s.Now.Sub(t.closedAt) < t.s.Loops(balancerLoops):
			t.waitsFor = "the load balancers to drop node " + n.Name
		case t.s.Now.Sub(t.provenAt) < t.s.Loops(settleLoops):
			t.waitsFor = "the last successor to stay available"
		case len(t.replacements) > 0:
			t.waitsFor = "node " + t.replacements[0] + " to be marked as a replacement"
		// A second delete could cost another node.
		case t.mayBeDeleted && t.s.Now.Sub(t.adoptedAt) < doks.MaxLag:
			t.waitsFor = "the pools to show whether the last leader has deleted node " + n.Name
			t.progress(t.move)
		default:
			t.record.Phase = Deleting
			t.waitsFor = "the deletion of node " + n.Name
			t.command(t.move, Command{Action: Delete, Node: n.Node, Group: t.s.Offerings[n.Offering].ID})
			return
		}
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
