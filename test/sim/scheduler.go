package sim

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

func (w *World) schedule() {
	pending := filter(w.pods.all(), isPending)
	if len(pending) == 0 {
		return
	}
	set := w.set()
	set.Pods = filter(set.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
	s := cluster.New(set, cluster.Options{ExpendableBelow: math.MinInt32})
	var queue []*cluster.Pod
	for _, pod := range pending {
		queue = append(queue, s.Parse(pod))
	}
	shuffle(w.luck, queue)
	slices.SortStableFunc(queue, cluster.InQueueOrder)
	for _, pod := range queue {
		if n := w.chooseNode(s, pod); n != nil {
			s.Place(pod, n)
			w.bind(pod.Pod, n.Name)
			continue
		}
		w.markUnschedulable(pod.Pod, w.preempt(s, pod))
	}
}

// chooseNode adds noise to the scores, as the scheduler's score for images is one that no plan knows.
func (w *World) chooseNode(s *cluster.Snapshot, pod *cluster.Pod) *cluster.Node {
	if name := w.takePlacement(pod.Pod); name != "" {
		return s.Node(name)
	}
	judge := s.Judge(pod)
	fitting := filter(candidatesFor(s, pod), judge.Fits)
	if len(fitting) == 0 {
		return nil
	}
	shuffle(w.luck, fitting)
	scores := judge.Scores(fitting)
	for i := range scores {
		scores[i] += w.luck.Int64N(w.options.ScoreNoise)
	}
	return fitting[slices.Index(scores, slices.Max(scores))]
}

func candidatesFor(s *cluster.Snapshot, pod *cluster.Pod) []*cluster.Node {
	only := daemonNode(pod.Pod)
	return filter(s.Nodes, func(n *cluster.Node) bool { return only == "" || n.Name == only })
}

// preempt makes room on the first node where pods of lower priority can, holds that room, and returns the node's name.
func (w *World) preempt(s *cluster.Snapshot, pod *cluster.Pod) string {
	if policy := pod.Spec.PreemptionPolicy; policy != nil && *policy == corev1.PreemptNever {
		return ""
	}
	for _, n := range candidatesFor(s, pod) {
		victims := victimsOn(s, n, pod)
		if len(victims) == 0 {
			continue
		}
		for _, victim := range victims {
			w.deletePod(victim.Pod)
		}
		s.Place(pod, n)
		return n.Name
	}
	return ""
}

// victimsOn takes the terminating pods first, so that a pod that waits for its victims picks no more.
func victimsOn(s *cluster.Snapshot, n *cluster.Node, pod *cluster.Pod) []*cluster.Pod {
	lower := filter(n.Pods, func(other *cluster.Pod) bool { return *other.Spec.Priority < *pod.Spec.Priority })
	rank := func(p *cluster.Pod) int32 {
		if p.DeletionTimestamp != nil {
			return math.MinInt32
		}
		return *p.Spec.Priority
	}
	slices.SortStableFunc(lower, func(a, b *cluster.Pod) int { return cmp.Compare(rank(a), rank(b)) })
	defer s.Fork()()
	for i, victim := range lower {
		s.Remove(victim, n)
		if s.Judge(pod).Fits(n) {
			return lower[:i+1]
		}
	}
	return nil
}

func (w *World) bind(pod *corev1.Pod, node string) {
	w.endWait(pod)
	w.pods.edit(pod, func(pod *corev1.Pod) {
		pod.Spec.NodeName = node
		pod.Status.NominatedNodeName = ""
		setCondition(pod, corev1.PodScheduled, true, "")
	})
	if occupies(pod) {
		w.machines[node].used = true
		w.note("%s is bound to %s", pod.Name, node)
	}
}

func (w *World) markUnschedulable(pod *corev1.Pod, nominated string) {
	if isUnschedulable(pod) && pod.Status.NominatedNodeName == nominated {
		return
	}
	w.pods.edit(pod, func(pod *corev1.Pod) {
		pod.Status.NominatedNodeName = nominated
		setCondition(pod, corev1.PodScheduled, false, corev1.PodReasonUnschedulable)
	})
	w.note("%s is unschedulable", pod.Name)
	for _, p := range w.processes {
		signal(p.podPending)
	}
}

func isUnschedulable(pod *corev1.Pod) bool {
	return isPending(pod) && conditionOf(pod, corev1.PodScheduled) != nil
}
