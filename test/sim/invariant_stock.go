package sim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// excusedFor is how long after a failed eviction a node may go without the evictions of its DaemonSets' pods, which are
// best effort.
const excusedFor = 15 * time.Minute

// judgeDrain demands of the daemon's drain of a ready node all that the autoscaler's would have done for its pods.
func (w *World) judgeDrain(node *corev1.Node) {
	if !node.Spec.Unschedulable {
		w.violate("no worse than the stock drain", "%s was deleted without a cordon", node.Name)
	}
	flags := parseFlags(w.options.Flags)
	byDefault := flags.evictsDaemons && moveOn(node).Pods > 0
	for _, pod := range w.podsOn(node.Name) {
		asks := pod.Annotations[EnableDaemonSetEviction]
		due := isDaemon(pod) && (asks == "true" || asks == "" && byDefault) &&
			time.Since(w.evictionFailedAt) > excusedFor
		// A pod that has only just come may not have shown yet.
		known := time.Since(pod.CreationTimestamp.Time) > 2*noticeWithin
		if known && (isStorageAgent(pod) || due && !w.machines[node.Name].warned[AppOf(pod)]) {
			w.violate("no worse than the stock drain", "%s was deleted, and %s was not evicted", node.Name, pod.Name)
		}
	}
}

// judgeDaemonEviction demands that the pods of DaemonSets go last.
func (w *World) judgeDaemonEviction(pod *corev1.Pod) {
	node := w.nodes.get("", pod.Spec.NodeName)
	if node == nil || !isLongReady(node) {
		return
	}
	for _, other := range w.podsOn(node.Name) {
		if occupies(other) && isActive(other) && time.Since(other.CreationTimestamp.Time) > noticeWithin {
			w.violate("DaemonSets go last", "%s was evicted before %s", pod.Name, other.Name)
		}
	}
}

// JudgeAgainstStock demands of a cluster at rest that the stock autoscaler could free none of its nodes without harm.
// It is for pools that may reach zero and have no window. A node that backs off after a failed move is left out.
func (w *World) JudgeAgainstStock() {
	status := w.Status()
	defer w.lock()()
	if slices.ContainsFunc(w.nodes.all(), isInOutage) {
		return
	}
	options := &protos.NodeGroupAutoscalingOptions{ScaleDownUtilizationThreshold: parseFlags(w.options.Flags).threshold}
	s := cluster.New(w.set(), cluster.Options{ExpendableBelow: expendableBelow})
	for _, n := range s.Nodes {
		judged := w.machines[n.Name].pool != systemPool && n.Annotations[doksnode.Move] == ""
		if judged && isUnderused(n, &group{options: options}) && w.goesWithoutHarm(s, n) {
			w.violate(
				"no more nodes than under the stock autoscaler",
				"%s stays, and the status is\n%s",
				n.Name,
				status,
			)
		}
	}
}

// isInOutage reports whether the least time for which a node's move has opened the circuit breaker is still running.
func isInOutage(node *corev1.Node) bool {
	outage := moveOn(node).Outage
	return outage != nil && time.Since(outage.Until) < backingOffFor
}

// goesWithoutHarm takes it for harm to cut a task short, to evict a pod that asks to stay, or to put all replicas on
// fewer than three nodes.
func (w *World) goesWithoutHarm(s *cluster.Snapshot, n *cluster.Node) bool {
	defer s.Fork()()
	pods := n.Movable()
	spread := map[*cluster.Workload]int{}
	for _, pod := range pods {
		if isTask(pod.Pod) && pod.Status.Phase == corev1.PodRunning || pod.Annotations[doksnode.DoNotDisrupt] != "" {
			return false
		}
		spread[pod.Workload] = min(pod.Workload.NodesBeside(nil), 3)
	}
	if !drainInSimulation(s, n) {
		return false
	}
	for workload, nodes := range spread {
		if workload.NodesBeside(nil) < nodes {
			return false
		}
	}
	return true
}

// judgeWebhooks comes when the successor of an evicted pod is made.
func (w *World) judgeWebhooks(successor *handover) {
	for _, h := range w.handovers {
		app := AppOf(h.pod)
		if h.lone && !h.surged && h.workload != successor.workload && w.webhooks.get("", app) != nil &&
			!w.answers(app) &&
			h.troubledSince.IsZero() {
			w.violate("webhooks", "the successor of %s was made while %s was being moved", successor.pod.Name, app)
		}
	}
}
