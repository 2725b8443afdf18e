package disruption

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// rollBack is the phase RollingBack. The move's nodes are open again, so a successor that has no node yet can go back
// by itself, and so can a replaced pod. One that has failed on its new node is evicted, once, and steered to the old
// one.
func (d *decider) rollBack(mv *move) {
	for _, e := range mv.evictions {
		if e.failure != "" {
			d.openBreaker(mv, e)
		}
	}
	var kept []eviction
	for _, e := range mv.awaited() {
		if e.failure == "" || d.sendBack(mv, &e) {
			kept = append(kept, e)
		}
	}
	mv.evictions = kept
	if mv.unbound() == nil && !slices.ContainsFunc(kept, func(e eviction) bool { return e.failure != "" }) {
		clear(mv.avoid)
	}
	mv.backOffIfDone()
}

func (mv *move) backOffIfDone() {
	if len(mv.awaited()) == 0 {
		mv.record.Phase = BackOff
		mv.record.Workloads = nil
		mv.evictions = nil
		clear(mv.avoid)
	}
}

// sendBack reports whether there is still a hope of getting a failed successor back to its old node.
func (d *decider) sendBack(mv *move, e *eviction) bool {
	next := e.successor(d.s.Workload(e.workload))
	if e.surged || e.sentBack || next == nil || next.Spec.NodeName == "" ||
		slices.Contains(mv.Nodes, next.Spec.NodeName) {
		return false
	}
	pod := d.s.Parse(next)
	home := d.homeOf(mv, e, pod)
	if home == nil || d.s.Now.After(mv.record.Outage.Until) {
		return false
	}
	aim := steering{to: home.Name, avoid: sets.New(next.Spec.NodeName)}
	for _, n := range d.s.Nodes {
		if n != home && n.CouldTake(pod) {
			aim.avoid.Insert(n.Name)
		}
	}
	mv.waitsFor = e.String() + " to go back to node " + home.Name
	// A pod in a crash loop serves for a part of each round.
	serves, _ := cluster.Readiness(next)
	if d.in.Halt == "" && mv.busy == nil && !serves && home.Usable() &&
		!doksnode.HasTaint(home.Node, corev1.TaintNodeUnschedulable) &&
		d.steer(mv, aim) &&
		d.command(mv, Command{Action: Clear, Pods: []Pod{{Pod: next}}}) {
		e.successorUID = next.UID
		e.steering = aim
	}
	return true
}

// homeOf returns the node that a pod has come from, if that could take it back. After a restart, any node of the move
// will do.
func (d *decider) homeOf(mv *move, e *eviction, pod *cluster.Pod) *cluster.Node {
	for _, name := range mv.Nodes {
		if n := d.s.Node(name); n != nil && (e.pod == nil || e.pod.Spec.NodeName == name) && d.fitsOnceOpen(pod, n) {
			return n
		}
	}
	return nil
}

// again returns the eviction that follows the pod which replaces a successor that has been sent back.
func (e eviction) again(sent *corev1.Pod, now time.Time) eviction {
	return eviction{
		pod:       sent,
		workload:  e.workload,
		name:      e.name,
		found:     e.found,
		serving:   true,
		before:    e.before.Union(sets.New(e.successorUID)),
		steering:  e.steering,
		evictedAt: now,
		since:     now,
		sentBack:  true,
		alone:     e.alone,
	}
}

// isSucceeded reports whether a replaced pod's Deployment does as well without it as it did before a move began.
func isSucceeded(s *state.State, pod *corev1.Pod, began time.Time) bool {
	w := s.Workload(DeploymentOf(pod).UID)
	if w == nil || w.Wanted == nil {
		return false
	}
	return w.Whole() ||
		w.Settled() && w.Available() > 0 && !slices.ContainsFunc(w.Broken, func(other *corev1.Pod) bool {
			return other.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == pod.Annotations[doksnode.Replaced] &&
				!other.CreationTimestamp.Time.Before(began)
		})
}

// DeploymentOf returns the Deployment that owns a replaced pod, or the zero value.
func DeploymentOf(pod *corev1.Pod) metav1.OwnerReference {
	for _, owner := range pod.OwnerReferences {
		if owner.Kind == "Deployment" {
			return owner
		}
	}
	return metav1.OwnerReference{}
}

// restoreStrays gives back the replaced pods that no drain looks after, whether a move has stopped or a process was
// killed.
func (d *decider) restoreStrays() {
	if d.s.Now.Sub(d.Memory.restoredAt) < d.s.Scan {
		return
	}
	var strays []*cluster.Pod
	for _, n := range d.s.Nodes {
		for _, pod := range n.Pods {
			if !pod.Replaced || pod.DeletionTimestamp != nil || DeploymentOf(pod.Pod).UID == "" {
				continue
			}
			if mv := d.Memory.moveOf(n.Name); mv == nil || !mv.isDraining() {
				strays = append(strays, pod)
			}
		}
	}
	if len(strays) > 0 {
		d.Memory.restoredAt = d.s.Now
		d.Commands = append(d.Commands, Command{Action: Restore, Pods: d.podsOf(strays...)})
	}
}
