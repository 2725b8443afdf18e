package sim

import (
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// briefly is how long a pod or a node may be unready without a move acting on that.
const briefly = 2 * time.Minute

// moveRecord is what the invariants read of a move's annotation.
type moveRecord struct {
	Phase   string                     `json:"phase"`
	Started time.Time                  `json:"started"`
	Outage  *struct{ Until time.Time } `json:"outage"`
	Kind    string                     `json:"kind"`
	Pods    int                        `json:"pods"`
	InPlace bool                       `json:"inPlace"`
}

// moveOn returns the zero value for a Node without a record that can be read.
func moveOn(node *corev1.Node) (r moveRecord) {
	_ = json.Unmarshal([]byte(node.Annotations[doksnode.Move]), &r)
	return r
}

// judgePause demands that nothing is evicted or deleted in a pause that had begun by some time.
func (w *World) judgePause(by time.Time, what string) {
	stored := w.configMaps.get(Namespace, stateConfigMap)
	var pause struct{ Since, Until time.Time }
	if stored == nil || json.Unmarshal([]byte(stored.Data["pause-v1.json"]), &pause) != nil {
		return
	}
	if pause.Since.Before(by) && (pause.Until.IsZero() || time.Now().Before(pause.Until)) {
		w.violate("pause", "%s %v after a pause had begun", what, time.Since(pause.Since))
	}
}

// judgeHaste demands that a move holds still while a pod or its node is unready for a short time.
func (w *World) judgeHaste(req *request, pod *corev1.Pod) {
	node := w.nodes.get("", pod.Spec.NodeName)
	rollingBack := slices.ContainsFunc(w.nodes.all(), func(n *corev1.Node) bool {
		return moveOn(n).Phase == "rolling_back"
	})
	if node == nil || rollingBack || isSurged(pod) || isExpendable(pod) || !occupies(pod) {
		return
	}
	if !doksnode.IsReady(node) {
		since := readiness(node).LastTransitionTime.Time
		if age := req.sent.Sub(since); since.After(moveOn(node).Started) && age > noticeWithin && age < briefly {
			w.violate("a move holds still", "%s was evicted %v after its node had stopped being ready", pod.Name, age)
		}
		return
	}
	c := w.containers[pod.UID]
	ready, since := cluster.Readiness(pod)
	failsProbes := c != nil && !ready && c.restarts == 0 && c.stage == started && time.Now().Before(c.unreadyUntil)
	if age := req.sent.Sub(since); failsProbes && isLongReady(node) && age > roundTrip && age < briefly {
		w.violate("a move holds still", "%s was evicted %v after it had begun to fail its probes", pod.Name, age)
	}
}

// judgeDryRuns demands that no serving pod is evicted where a dry run would have shown that to be in vain.
func (w *World) judgeDryRuns(req *request, pod *corev1.Pod) {
	knowable := w.rights["create pods"] && req.sent.Sub(w.refusesPodSince) > noticeWithin
	if knowable && w.refusesPod != nil && w.refusesPod(pod) && !isSurged(pod) {
		w.violate("dry runs", "%s was evicted, and admission refuses its replacement pod", pod.Name)
	}
	began := moveOn(w.nodes.get("", pod.Spec.NodeName)).Started.Add(-noticeWithin)
	if w.refusesEviction == nil || w.refusesEvictionSince.After(began) {
		return
	}
	for _, other := range w.podsOn(pod.Spec.NodeName) {
		wasThere := other.Status.StartTime != nil && other.Status.StartTime.Time.Before(began)
		if wasThere && isActive(other) && occupies(other) && !isTask(other) && w.refusesEviction(other) {
			w.violate(
				"dry runs",
				"%s was evicted, and admission refuses the eviction of its neighbour %s",
				pod.Name,
				other.Name,
			)
		}
	}
}

// judgeSecondOutage demands that the daemon leaves only one workload at a time without its only replica.
func (w *World) judgeSecondOutage(pod *corev1.Pod, of workload) {
	// In a rollout, a workload of one replica has two for a moment.
	isSecond := func(other *corev1.Pod) bool {
		return other.UID != pod.UID && AppOf(other) == AppOf(pod) && isActive(other) && w.isServing(other)
	}
	if of.wanted != 1 || isSurged(pod) || slices.ContainsFunc(w.pods.all(), isSecond) {
		return
	}
	for _, h := range w.handovers {
		if h.lone && !h.surged && h.workload != of.uid && time.Since(h.began) < stalledAfter {
			w.violate(
				"one workload at a time",
				"%s was evicted while %s had no available successor",
				pod.Name,
				h.pod.Name,
			)
		}
	}
}

// judgeRollback comes when a Node's record first says that its rollback is over. A successor that has failed must have
// been sent back by then, if the node has room for it.
func (w *World) judgeRollback(node *corev1.Node) {
	w.followWorkloads()
	for _, h := range w.handovers {
		// The daemon gives up after half an hour, as in a pause.
		if h.pod.Spec.NodeName != node.Name || h.surged || h.sentBack || h.successor == nil ||
			time.Since(h.began) > 25*time.Minute {
			continue
		}
		successor := w.pods.get(h.successor.Namespace, h.successor.Name)
		if successor == nil || successor.Spec.NodeName == "" || successor.Spec.NodeName == node.Name ||
			!isLongReady(node) {
			continue
		}
		s := cluster.New(w.set(), cluster.Options{})
		if !successor.DeletionTimestamp.IsZero() || !s.Judge(s.Parse(successor)).Fits(s.Node(node.Name)) {
			continue
		}
		w.violate(
			"rollback",
			"%s has failed on %s, and was not sent back to %s",
			successor.Name,
			successor.Spec.NodeName,
			node.Name,
		)
	}
}

// watchRollback comes before one of the daemon's writes, and the function that it returns comes after.
func (w *World) watchRollback(req *request) (follow func()) {
	isOver := func() bool {
		node := w.nodes.get("", req.name)
		return req.resource == "nodes" && node != nil && moveOn(node).Phase == "back_off" && moveOn(node).Outage != nil
	}
	before := isOver()
	return func() {
		if !before && isOver() {
			w.judgeRollback(w.nodes.get("", req.name))
		}
	}
}
