package unused

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

const (
	// churnRounds nodes that were bought one after another, and removed unused within churnWindow, hold a pool.
	churnRounds = 3
	churnWindow = 6 * time.Hour
	// podPatience is how long a pod waits before that hold gives way. Until then it may find room on another node.
	podPatience = time.Minute
)

// churn counts the nodes that were removed unused since a new node was last used.
type churn struct {
	removals []removal
	// waitingJobs holds the pods that waited at the last look, and may finish and be deleted before the next.
	waitingJobs []types.UID
	// jobGoneAt is when one last was, so that it may have run on any node that had joined by then.
	jobGoneAt time.Time
}

type removal struct {
	node *corev1.Node
	at   time.Time
}

// followJobs comes before the removals of the same look are noted.
func (h *churn) followJobs(c Cluster, now time.Time) {
	if slices.ContainsFunc(h.waitingJobs, func(uid types.UID) bool { return c.jobs[uid] == nil }) {
		h.jobGoneAt = now
	}
	h.waitingJobs = nil
	for uid, pod := range c.jobs {
		if objects.IsUnschedulable(pod) {
			h.waitingJobs = append(h.waitingJobs, uid)
		}
	}
}

// mayFinish reports whether a pod is not of a kind that runs until it is stopped.
func mayFinish(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner == nil || owner.Kind != "ReplicaSet" && owner.Kind != "StatefulSet"
}

// noteRemoval counts the nodes that were on order together as one.
func (h *churn) noteRemoval(n *newNode, now time.Time) {
	h.removals = slices.DeleteFunc(h.removals, func(r removal) bool { return now.Sub(r.at) >= churnWindow })
	together := slices.ContainsFunc(h.removals, func(r removal) bool {
		return !r.node.CreationTimestamp.Time.Before(n.orderedAt)
	})
	if !together && !n.scheduled && !h.jobGoneAt.After(n.CreationTimestamp.Time) {
		h.removals = append(h.removals, removal{node: n.Node, at: now})
	}
}

// heldUntil is zero if there has been no churn.
func (h *churn) heldUntil() time.Time {
	if len(h.removals) < churnRounds {
		return time.Time{}
	}
	return h.removals[len(h.removals)-1].at.Add(Memory)
}

// judge returns why the pool must not grow, or "". It never keeps a pod from a node for long.
func (h *churn) judge(c Cluster, samples map[string][]*corev1.Node, now time.Time) string {
	if !now.Before(h.heldUntil()) {
		return ""
	}
	for pod := range c.sizesFor(samples) {
		if now.Sub(pod.CreationTimestamp.Time) >= podPatience {
			return ""
		}
	}
	return fmt.Sprintf(
		"a node was bought and removed unused %d times in a row, last %s; doks-autoscaler report says why",
		len(h.removals),
		h.removals[len(h.removals)-1].node.Name,
	)
}
