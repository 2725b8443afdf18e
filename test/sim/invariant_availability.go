package sim

import (
	"cmp"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// What the daemon cannot know yet is not held against it. Each time counts back from when its request was sent.
const (
	// roundTrip is for what it must read afresh before it writes.
	roundTrip = 2 * time.Second
	// noticeWithin is for what it may learn from a watch, or before it waits for a fresh read of a pool.
	noticeWithin = 30 * time.Second

	// A successor has clearly failed if it is not available this long after its first failed pull or its second crash.
	troubledFor = time.Minute
	// So has one that is not available this long after its predecessor left, whatever the cause.
	overdueAfter = 15 * time.Minute
)

// workload is a Deployment or a StatefulSet.
type workload struct {
	uid                     types.UID
	name                    string
	wanted, minReadySeconds int32
}

func ofDeployment(d *appsv1.Deployment) workload {
	return workload{d.UID, d.Name, *d.Spec.Replicas, d.Spec.MinReadySeconds}
}

func ofStatefulSet(s *appsv1.StatefulSet) workload {
	return workload{s.UID, s.Name, *s.Spec.Replicas, s.Spec.MinReadySeconds}
}

// workloadOf goes by the label that names a pod's app, which it keeps outside its ReplicaSet too.
func (w *World) workloadOf(pod *corev1.Pod) (workload, bool) {
	if d := w.deployments.get(pod.Namespace, AppOf(pod)); d != nil {
		return ofDeployment(d), true
	}
	if set := w.statefulSets.get(pod.Namespace, AppOf(pod)); set != nil {
		return ofStatefulSet(set), true
	}
	return workload{}, false
}

func (w *World) isServing(pod *corev1.Pod) bool {
	of, _ := w.workloadOf(pod)
	return w.isAvailable(pod, of.minReadySeconds)
}

// availability follows what the daemon's evictions do to the workloads.
type availability struct {
	// shortfalls holds the workloads that have fewer available replicas than they want. A surged pod is no replica.
	shortfalls map[types.UID]*shortfall
	handovers  []*handover
}

type shortfall struct {
	workload
	available int32
	since     time.Time
	// ours is set once the daemon has evicted a serving pod, and failedAt once a successor has clearly failed.
	ours     bool
	failedAt time.Time
}

// handover is a serving pod that the daemon has taken away, until its successor is first available.
type handover struct {
	pod                  *corev1.Pod
	workload, controller types.UID
	began                time.Time
	// successor is nil until the controller has made one.
	successor     *corev1.Pod
	troubledSince time.Time
	// lone is set if the pod was its workload's only replica, and surged if it runs on. sentBack is set once a
	// successor has been deleted.
	lone, surged, sentBack bool
}

func (h *handover) isTo(pod *corev1.Pod) bool {
	return h.successor != nil && h.successor.UID == pod.UID
}

// followWorkloads brings the shortfalls and the handovers up to date.
func (w *World) followWorkloads() {
	replicas := map[types.NamespacedName][]*corev1.Pod{}
	for _, pod := range w.pods.all() {
		if !isSurged(pod) {
			app := types.NamespacedName{Namespace: pod.Namespace, Name: AppOf(pod)}
			replicas[app] = append(replicas[app], pod)
		}
	}
	leftByRollouts := w.leftByStuckRollouts()
	before := w.shortfalls
	w.shortfalls = map[types.UID]*shortfall{}
	follow := func(namespace string, of workload) {
		pods := replicas[types.NamespacedName{Namespace: namespace, Name: of.name}]
		available := w.countAvailable(pods, of.minReadySeconds)
		of.wanted = min(of.wanted, cmp.Or(leftByRollouts[of.uid], of.wanted))
		if available < of.wanted {
			s := cmp.Or(before[of.uid], &shortfall{since: time.Now()})
			s.workload = of
			s.available = available
			w.shortfalls[of.uid] = s
		}
	}
	for _, d := range w.deployments.all() {
		follow(d.Namespace, ofDeployment(d))
	}
	for _, set := range w.statefulSets.all() {
		follow(set.Namespace, ofStatefulSet(set))
	}
	w.handovers = filter(w.handovers, w.followHandover)
}

// leftByStuckRollouts returns how many replicas can work, of each Deployment whose rollout cannot go on. A successor
// that fails is not left out, as that is the daemon's doing.
func (w *World) leftByStuckRollouts() map[types.UID]int32 {
	failing := map[types.UID]int32{}
	for _, pod := range w.pods.all() {
		if w.isPastHope(pod) && !slices.ContainsFunc(w.handovers, func(h *handover) bool { return h.isTo(pod) }) {
			failing[controllerUID(pod)]++
		}
	}
	left := map[types.UID]int32{}
	active := map[types.UID]int{}
	stuck := sets.New[types.UID]()
	for _, set := range filter(w.replicaSets.all(),
		func(set *appsv1.ReplicaSet) bool { return *set.Spec.Replicas > 0 }) {
		lost := failing[set.UID]
		if len(set.Status.Conditions) > 0 {
			lost += max(*set.Spec.Replicas-set.Status.Replicas, 0)
		}
		active[controllerUID(set)]++
		left[controllerUID(set)] += max(*set.Spec.Replicas-lost, 0)
		if lost > 0 {
			stuck.Insert(controllerUID(set))
		}
	}
	maps.DeleteFunc(left, func(uid types.UID, _ int32) bool { return active[uid] < 2 || !stuck.Has(uid) })
	return left
}

// judgeTwins demands that no serving pod is evicted while another of its ReplicaSet is down for good, as its successor
// may fail too.
func (w *World) judgeTwins(pod *corev1.Pod) {
	for _, twin := range w.pods.all() {
		ready, since := cluster.Readiness(twin)
		if !isSurged(pod) && controllerUID(twin) == controllerUID(pod) && isActive(twin) && !ready &&
			time.Since(since) > roundTrip &&
			w.isPastHope(twin) {
			w.violate("availability", "%s was evicted while %s of the same template kept failing", pod.Name, twin.Name)
		}
	}
}

// isPastHope reports whether a pod keeps failing, or has long been unready.
func (w *World) isPastHope(pod *corev1.Pod) bool {
	const failures, patience = 5, 10 * time.Minute
	ready, since := cluster.Readiness(pod)
	c := w.containers[pod.UID]
	return c != nil && c.failures >= failures && c.willCrash ||
		!ready && (time.Since(since) >= patience || c != nil && c.failures >= failures)
}

// followHandover reports whether a handover is still open.
func (w *World) followHandover(h *handover) bool {
	short := w.shortfalls[h.workload]
	if short == nil {
		return false
	}
	// If its node dies before a pod has ended, the pod is down through that, and a StatefulSet makes no other.
	if node := w.nodes.get("", h.pod.Spec.NodeName); h.successor == nil && node != nil && !doksnode.IsReady(node) {
		return false
	}
	if h.successor != nil {
		h.successor = w.firstBoundOfBatch(h.successor)
		switch c := w.containers[h.successor.UID]; {
		case w.isServing(w.pods.get(h.successor.Namespace, h.successor.Name)):
			return false
		// A node that is replaced in place must go before this pod can run. Its workload has another.
		case w.awaitsReplacement(h) && short.available > 0:
			return false
		case c != nil && (c.failures > 1 || c.failures == 1 && c.crashedAt.IsZero()):
			h.troubledSince = cmp.Or(h.troubledSince, time.Now())
		}
	}
	failed := w.reached(h.began.Add(overdueAfter)) || !h.troubledSince.IsZero() &&
		w.reached(h.troubledSince.Add(troubledFor))
	if failed && short.failedAt.IsZero() {
		short.failedAt = time.Now()
		w.note("the successor of %s has clearly failed", h.pod.Name)
	}
	return true
}

// firstBoundOfBatch returns a pod that has a node and that a ReplicaSet has made together with one that has none, or
// else that one. After a scale-out in the moment of an eviction, nothing tells which of the new pods is the successor.
func (w *World) firstBoundOfBatch(pod *corev1.Pod) *corev1.Pod {
	made := w.waits[pod.UID]
	if pod.GenerateName == "" || made == nil || !made.Until.IsZero() {
		return pod
	}
	for _, other := range w.pods.all() {
		isTaken := slices.ContainsFunc(w.handovers, func(h *handover) bool { return h.isTo(other) })
		together := controllerUID(other) == controllerUID(pod) && w.waits[other.UID] != nil &&
			w.waits[other.UID].From.Equal(made.From)
		if together && !isTaken && isActive(other) && other.Spec.NodeName != "" {
			return other
		}
	}
	return pod
}

func (w *World) awaitsReplacement(h *handover) bool {
	node := w.nodes.get("", h.pod.Spec.NodeName)
	return node != nil && moveOn(node).InPlace && isUnschedulable(w.pods.get(h.successor.Namespace, h.successor.Name))
}

// beginHandover takes the pod as it was before the daemon's write.
func (w *World) beginHandover(pod *corev1.Pod, surged bool) {
	if of, ok := w.workloadOf(pod); ok && w.isServing(pod) && !isSurged(pod) {
		w.handovers = append(w.handovers, &handover{
			pod:        pod,
			workload:   of.uid,
			controller: controllerUID(pod),
			began:      time.Now(),
			lone:       of.wanted == 1,
			surged:     surged,
		})
	}
}

// watchSurge comes before one of the daemon's writes. The function that it returns comes after, and begins a handover
// if the write has taken a pod out of its ReplicaSet.
func (w *World) watchSurge(req *request) (follow func()) {
	before := w.pods.get(req.namespace, req.name)
	return func() {
		if req.resource == "pods" && before != nil && isSurged(cmp.Or(w.pods.get(req.namespace, req.name), before)) {
			w.surgedAt[before.UID] = cmp.Or(w.surgedAt[before.UID], time.Now())
			w.beginHandover(before, true)
		}
	}
}

func (w *World) noteSuccessor(pod *corev1.Pod) {
	for _, h := range w.handovers {
		// A StatefulSet's successor has the name of its predecessor.
		if h.successor == nil && h.controller == controllerUID(pod) &&
			(pod.GenerateName != "" || pod.Name == h.pod.Name) {
			h.successor = pod
			w.judgeWebhooks(h)
			return
		}
	}
}

// noteComplete ends the handovers for which a controller that has all its pods has made no successor.
func (w *World) noteComplete(controller types.UID) {
	w.handovers = slices.DeleteFunc(w.handovers, func(h *handover) bool {
		return h.controller == controller && h.successor == nil
	})
}

// loseSuccessor leaves a handover to the next pod, as when a successor is sent back to the old node.
func (w *World) loseSuccessor(pod *corev1.Pod) {
	for _, h := range w.handovers {
		if h.isTo(pod) {
			h.successor = nil
			h.sentBack = true
		}
	}
}

// forgetSuccessor ends the handover to a pod that its workload no longer wants.
func (w *World) forgetSuccessor(pod *corev1.Pod) {
	w.handovers = slices.DeleteFunc(w.handovers, func(h *handover) bool { return h.isTo(pod) })
}

// judgeEviction comes before the daemon's eviction takes effect, and the function that it returns comes after.
func (w *World) judgeEviction(req *request, pod *corev1.Pod) (after func()) {
	w.judgeLeadership(req.process, req.sent, "evicted "+pod.Name)
	w.judgePause(req.sent.Add(-roundTrip), pod.Name+" was evicted")
	w.judgeProtection(pod)
	w.judgeHaste(req, pod)
	if isDaemon(pod) {
		w.judgeDaemonEviction(pod)
	}
	w.followWorkloads()
	of, ok := w.workloadOf(pod)
	if !ok || !w.isServing(pod) || isExpendable(pod) {
		return func() {}
	}
	if s := w.shortfalls[of.uid]; s != nil && (s.ours || req.sent.Sub(s.since) > roundTrip) && !w.isMadeUpFor(pod, s) {
		w.violate("availability", "%s was evicted while %s had %d of %d replicas available, and had been short for %v",
			pod.Name, of.name, s.available, of.wanted, time.Since(s.since))
	}
	for _, uid := range slices.Sorted(maps.Keys(w.shortfalls)) {
		if s := w.shortfalls[uid]; !s.failedAt.IsZero() && req.sent.After(s.failedAt) {
			w.violate("circuit breaker", "%s was evicted %v after a successor in %s had clearly failed",
				pod.Name, time.Since(s.failedAt), s.name)
		}
	}
	w.judgeTwins(pod)
	w.judgeDryRuns(req, pod)
	w.judgeSecondOutage(pod, of)
	w.beginHandover(pod, false)
	return func() {
		w.followWorkloads()
		if s := w.shortfalls[of.uid]; s != nil {
			s.ours = true
		}
	}
}

// isMadeUpFor reports whether a surged pod's successor is available, so that its workload lacks only replicas which
// were down before.
func (w *World) isMadeUpFor(pod *corev1.Pod, s *shortfall) bool {
	open := slices.ContainsFunc(w.handovers, func(h *handover) bool { return h.pod.UID == pod.UID })
	// A pod in a crash loop is ready for moments, so a shortfall may have begun anew between the move's start and the
	// surge.
	wasDownBefore := s.since.Before(moveOn(w.nodes.get("", pod.Spec.NodeName)).Started) ||
		s.since.Before(w.surgedAt[pod.UID])
	return isSurged(pod) && !open && s.available > 0 && wasDownBefore
}

// judgeProtection demands that the daemon leaves alone the pods that must not be disturbed, while they run.
func (w *World) judgeProtection(pod *corev1.Pod) {
	switch node := w.nodes.get("", pod.Spec.NodeName); {
	case node == nil || !isLongReady(node) || pod.Status.Phase != corev1.PodRunning:
	case isTask(pod) && controllerUID(pod) != "":
		w.violate("tasks", "%s was evicted while it ran", pod.Name)
	case pod.Annotations[doksnode.DoNotDisrupt] == "true":
		w.violate("do-not-disrupt", "%s was evicted", pod.Name)
	}
}

func isLongReady(node *corev1.Node) bool {
	return doksnode.IsReady(node) && time.Since(readiness(node).LastTransitionTime.Time) > noticeWithin
}

// judgeDeletion comes when the daemon sends the deletion of a node. The autoscaler answers for its own drains.
func (w *World) judgeDeletion(p *Process, node *corev1.Node) {
	if !w.machines[node.Name].leaving {
		w.judgePause(time.Now().Add(-2*noticeWithin), node.Name+" was deleted")
	}
	if w.machines[node.Name].leaving || doksnode.HasTaint(node, doksnode.TaintToBeDeleted) {
		return
	}
	// The library may have been waiting for a fresh read since the daemon last knew that it led.
	w.judgeLeadership(p, time.Now().Add(-noticeWithin), "deleted "+node.Name)
	if !isLongReady(node) {
		return
	}
	for _, pod := range w.podsOn(node.Name) {
		if moveOn(node).Kind == "repair" && hasHung(pod) {
			return
		}
		if occupies(pod) && !isExpendable(pod) {
			w.violate("no node goes under a pod", "%s was deleted under %s", node.Name, pod.Name)
		}
	}
	w.followWorkloads()
	for _, h := range w.handovers {
		if h.pod.Spec.NodeName == node.Name {
			w.violate("the old node stays", "%s was deleted, and no successor of %s has been available", node.Name,
				h.pod.Name)
		}
	}
	if slices.ContainsFunc(w.attachments.all(), func(a *storagev1.VolumeAttachment) bool {
		return a.Spec.NodeName == node.Name
	}) {
		w.violate("volumes detach first", "%s was deleted with a volume attached", node.Name)
	}
	w.judgeDeparture(node)
	w.judgeDrain(node)
}

// hasHung reports whether a pod has been terminating for over an hour.
func hasHung(pod *corev1.Pod) bool {
	if pod.DeletionTimestamp == nil {
		return false
	}
	return time.Since(pod.DeletionTimestamp.Time)+time.Duration(*pod.DeletionGracePeriodSeconds)*time.Second > time.Hour
}
