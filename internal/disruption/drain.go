package disruption

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// drainState is what a move knows of its drain.
type drainState struct {
	// closedAt is since when its Nodes have had the marks that close them to pods and to traffic.
	closedAt time.Time
	// excluded names the nodes that are to be out of the load balancers, and backends holds since when each node that
	// stays has passed the health checks of those that send to the move's nodes.
	excluded sets.Set[string]
	backends map[backend]time.Time
	handover handover
	// readmittedAt is when one of its nodes was last put back into the load balancers.
	readmittedAt time.Time

	evictions []eviction
	// cleared holds the pods that were evicted without a successor to follow, which the view may not show yet.
	cleared sets.Set[types.UID]
	// warned holds the pods that come with its nodes and have been evicted, and warnedAt when that began on each node.
	warned   sets.Set[perNode]
	warnedAt map[string]time.Time
	// hadOtherPods is set once it has evicted an operator's agent. To the autoscaler, a node with one is not empty.
	hadOtherPods bool
	// avoid names the nodes that have our soft taint. They keep it until the last pod has its node, which spares
	// writes.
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
	if service := t.handover.service; service != nil {
		t.waitsFor = "the load balancer of Service " + service.Namespace + "/" + service.Name + " to admit another node"
		t.extend(t.move, t.handover.until)
		return
	}
	// A pod that was being bound when the taint came must show first, and the load balancers must see the label.
	if t.s.Now.Sub(t.closedAt) < t.s.AfterTaint {
		t.waitsFor = "its Nodes to be tainted"
		return
	}
	if t.sendsToPodsThatMove() {
		return
	}
	t.noteWait()
	emptied := !slices.ContainsFunc(t.Sources, func(n *cluster.Node) bool { return len(toEvict(n)) > 0 })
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

// noteWorkloads keeps the record complete, as a pod may come to a node just before it is closed, or while no daemon
// runs.
func (t turn) noteWorkloads() {
	for _, n := range t.Sources {
		for _, pod := range n.LongLived() {
			w := pod.Workload
			if pod.Available() && !slices.Contains(t.record.Workloads, w.UID) {
				t.record.Workloads = append(slices.Clip(t.record.Workloads), w.UID)
			}
			if pod.Available() && w.Settled() && !t.isMoving(w) && w.Down() != t.record.Down[w.UID] {
				down := map[types.UID]int{}
				maps.Copy(down, t.record.Down)
				down[w.UID] = w.Down()
				t.record.Down = down
			}
		}
	}
}

// noteDepartures counts it as progress when a pod or a volume has left, and lets a pod take its time to end. [isEnding]
// bounds that.
func (t turn) noteDepartures() {
	left := 0
	for _, n := range t.Sources {
		pods := Remaining(t.s.Rules, n)
		volumes := len(t.s.AttachedTo(n))
		left += len(pods) + volumes
		t.hadVolumes = t.hadVolumes || volumes > 0
		for _, pod := range pods {
			if pod.DeletionTimestamp != nil {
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
	case len(t.Tasks) > 0:
		t.stall("pod " + t.Tasks[0].String() + " to finish")
	case len(own) > 0:
		t.waitsFor = own[0].String() + " to be available"
		t.progress(t.move)
	case t.Stuck != "":
		t.stall("room on other nodes, as " + t.Stuck)
	case t.next == nil && len(t.Blockers) > 0:
		t.stall("this to change: " + t.Blockers[0].String())
		// A replica that is starting gets its own time, after which it counts as broken.
		if b := t.Blockers[0]; b.Passing && !b.EndsInDrain && t.s.Now.Sub(t.Began) < t.s.LongestWait() {
			t.progress(t.move)
		}
	case t.isHeldUp(), t.next == nil && slices.ContainsFunc(t.Sources, hasServingPod) && t.yields():
		t.waitsFor = "the pods of another move to be available"
		t.progress(t.move)
	case t.next == nil && t.HasLeft(func(pod *cluster.Pod, _ *cluster.Node) bool { return t.isMoving(pod.Workload) }):
		t.waitsFor = "another replica of its next pod, which another move has evicted, to be available"
	default:
		t.waitsFor = cmp.Or(t.refusal, "its next eviction")
	}
}

// evictNext steers the scheduler, and evicts the move's next pod. It reports whether it has.
func (t turn) evictNext() bool {
	// Another move may have evicted a pod in this step.
	if t.next == nil || !t.mayEvict(t.next.Pod) {
		return false
	}
	pod := t.next.Pod
	c := Command{Action: Evict, Pods: t.podsOf(pod)}
	var aim steering
	if !t.next.Waits {
		avoid, steerable := t.next.Aim()
		c.FitsBeside = t.next.FitsBeside()
		if !steerable || c.Pods[0].Surge == rules.MustSurge && !c.FitsBeside {
			t.stall(fmt.Sprintf("node %s to take pod %s", t.next.To.Name, pod))
			return false
		}
		aim = steering{to: t.next.To.Name, avoid: avoid, unsafe: t.next.Unsafe}
		if !t.steer(t.move, aim) {
			return false
		}
	}
	if !t.command(t.move, c) {
		return false
	}
	t.evictions = append(t.evictions, eviction{
		pod:       pod.Pod,
		workload:  pod.Workload.UID,
		name:      pod.Workload.String(),
		found:     pod.Workload.Available(),
		serving:   pod.Available(),
		alone:     pod.Available() && t.goesAlone(pod.Pod, pod.Workload),
		steering:  aim,
		evictedAt: t.s.Now,
		since:     t.s.Now,
	})
	return true
}

// evictLeftovers evicts the pods that get no place in a plan: a replaced one once its successor is available, and at
// the end the expendable ones, and the tasks that are not waited for. It reports whether it has.
func (t turn) evictLeftovers() bool {
	var last []*cluster.Pod
	for _, n := range t.Sources {
		emptied := len(toEvict(n)) == 0
		for _, pod := range Remaining(t.s.Rules, n) {
			switch {
			case pod.DeletionTimestamp != nil || t.cleared.Has(pod.UID):
			case pod.Replaced:
				if isSucceeded(t.s, pod.Pod, t.Began) && !t.isAnyFailing() {
					return t.command(t.move, Command{Action: Evict, Pods: t.podsOf(pod)})
				}
			case emptied && t.isLeftover(pod, n):
				last = append(last, pod)
			}
		}
	}
	return len(last) > 0 && !t.isHeldUp() && t.command(t.move, Command{Action: Clear, Pods: t.podsOf(last...)})
}

func (t turn) isLeftover(pod *cluster.Pod, n *cluster.Node) bool {
	if pod.IsTask() {
		return !n.Ready() || t.Consent.Forces(pod)
	}
	return t.s.Expendable(pod.Pod)
}
