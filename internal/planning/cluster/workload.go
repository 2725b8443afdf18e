package cluster

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// Workload is the pods that stand in for each other: those of a Deployment, or else those of one controller. A pod
// without a controller is a workload of its own. Only the nodes of its replicas follow the changes of a snapshot.
type Workload struct {
	UID                   types.UID
	Kind, Namespace, Name string
	// Wanted is how many replicas its controllers ask for, or nil if that is unknown.
	Wanted *int
	// Desired is the replicas of a Deployment, which is fewer than Wanted in a rollout, and MaxSurge how many pods a
	// rollout may add. MaxReplicas is that of its HorizontalPodAutoscaler. Each is 0 where it does not apply.
	Desired, MaxSurge, MaxReplicas int
	// Replicas holds its pods that have not ended and are not terminating, and Unavailable those of them that
	// do not serve, or have not done so for MinReady. Broken holds those of these that are past hope.
	Replicas, Unavailable, Broken []*corev1.Pod
	Terminating                   int
	MinReady                      time.Duration

	// refused counts the pods that admission keeps its ReplicaSets from making.
	refused int
	nodes   tally
}

func (w *Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

func (w *Workload) wanted() int { return *cmp.Or(w.Wanted, new(len(w.Replicas)+w.Terminating)) }

// Whole reports whether every replica that the workload should have is available.
func (w *Workload) Whole() bool { return w.Down() == 0 }

// Down counts the replicas that are missing, or not available.
func (w *Workload) Down() int { return max(w.wanted(), len(w.Replicas)) - w.Available() }

// DownInStuckRollout counts the broken pods of a template that has no available pod, while another template has one.
// They show that the template is wrong, and not that pods cannot start.
func (w *Workload) DownInStuckRollout() (pods int) {
	working := map[types.UID]bool{}
	for _, pod := range w.Replicas {
		if !slices.Contains(w.Unavailable, pod) {
			working[ControllerOf(pod)] = true
		}
	}
	for _, pod := range w.Broken {
		if len(working) > 0 && !working[ControllerOf(pod)] {
			pods++
		}
	}
	return pods
}

// AwaitsPods reports whether its controllers have yet to make a replica.
func (w *Workload) AwaitsPods() bool { return len(w.Replicas)+w.refused < w.wanted() }

// Settled reports whether every replica is available, or is not going to be.
func (w *Workload) Settled() bool { return len(w.Unavailable) == len(w.Broken) && !w.AwaitsPods() }

// Recovers reports whether the workload lacks a replica that may soon be available.
func (w *Workload) Recovers() bool {
	return len(w.Unavailable) > len(w.Broken) || w.AwaitsPods() && w.Terminating > 0
}

// Available counts the replicas that are available.
func (w *Workload) Available() int { return len(w.Replicas) - len(w.Unavailable) }

// IsOn reports whether a node has one of the replicas.
func (w *Workload) IsOn(n *Node) bool { return w.nodes[n] > 0 }

// Placed counts the replicas that are on a node.
func (w *Workload) Placed() (pods int) {
	for _, count := range w.nodes {
		pods += count
	}
	return pods
}

// NodesBeside counts the nodes that have a replica, without some.
func (w *Workload) NodesBeside(without []*Node) int {
	count := len(w.nodes)
	for _, n := range without {
		if w.IsOn(n) {
			count--
		}
	}
	return count
}

// workloads holds each workload under its own UID, and under that of each of its ReplicaSets.
type workloads map[types.UID]*Workload

func newWorkloads(o objects.Set, options Options) workloads {
	all := workloads{}
	want := func(set metav1.Object, kind string, replicas *int32, minReadySeconds int32) {
		owner := cmp.Or(metav1.GetControllerOfNoCopy(set), &metav1.OwnerReference{})
		if kind != "ReplicaSet" || owner.UID == "" {
			owner = &metav1.OwnerReference{Kind: kind, Name: set.GetName(), UID: set.GetUID()}
		}
		w := all.ownedBy(set.GetNamespace(), owner)
		all[set.GetUID()] = w
		if replicas != nil {
			w.Wanted = new(*cmp.Or(w.Wanted, new(0)) + int(*replicas))
		}
		if replicas == nil || *replicas > 0 {
			w.MinReady = max(w.MinReady, options.bounded(time.Duration(minReadySeconds)*time.Second))
		}
	}
	for _, set := range o.ReplicaSets {
		want(set, "ReplicaSet", set.Spec.Replicas, set.Spec.MinReadySeconds)
		all[set.UID].noteStrategy(set)
		if isRefused(set) {
			all[set.UID].refused += int(max(ptr.Deref(set.Spec.Replicas, 0)-set.Status.Replicas, 0))
		}
	}
	for _, set := range o.StatefulSets {
		want(set, "StatefulSet", set.Spec.Replicas, set.Spec.MinReadySeconds)
	}
	return all
}

// noteStrategy reads what a Deployment has written on a ReplicaSet that has pods.
func (w *Workload) noteStrategy(set *appsv1.ReplicaSet) {
	desired, desiredErr := strconv.Atoi(set.Annotations[objects.DesiredReplicas])
	most, mostErr := strconv.Atoi(set.Annotations[objects.MaxReplicas])
	if desiredErr == nil && mostErr == nil && ptr.Deref(set.Spec.Replicas, 0) > 0 {
		w.Desired = max(w.Desired, desired)
		w.MaxSurge = max(w.MaxSurge, min(most-desired, desired))
	}
}

// NoteAutoscalers gives the workloads the maxima of their HorizontalPodAutoscalers.
func (s *Snapshot) NoteAutoscalers(autoscalers []*autoscalingv2.HorizontalPodAutoscaler) {
	if len(autoscalers) == 0 {
		return
	}
	byName := map[string]*Workload{}
	for _, w := range s.workloads {
		byName[w.String()] = w
	}
	for _, a := range autoscalers {
		target := Workload{Kind: a.Spec.ScaleTargetRef.Kind, Namespace: a.Namespace, Name: a.Spec.ScaleTargetRef.Name}
		if w := byName[target.String()]; w != nil {
			w.MaxReplicas = int(a.Spec.MaxReplicas)
		}
	}
}

// isRefused reports whether a ReplicaSet fails to create its pods.
func isRefused(set *appsv1.ReplicaSet) bool {
	return slices.ContainsFunc(set.Status.Conditions, func(c appsv1.ReplicaSetCondition) bool {
		return c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue
	})
}

func (all workloads) ownedBy(namespace string, owner *metav1.OwnerReference) *Workload {
	if all[owner.UID] == nil {
		all[owner.UID] = &Workload{
			UID:       owner.UID,
			Kind:      owner.Kind,
			Namespace: namespace,
			Name:      owner.Name,
			nodes:     tally{},
		}
	}
	return all[owner.UID]
}

func (all workloads) of(pod *corev1.Pod) *Workload {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return all.ownedBy(pod.Namespace, owner)
	}
	return all.ownedBy(pod.Namespace, &metav1.OwnerReference{
		Kind: "Pod",
		Name: pod.Name,
		UID:  cmp.Or(pod.UID, types.UID(pod.Namespace+"/"+pod.Name)),
	})
}

// note counts a pod that has not ended. Its node is nil if it has none.
func (all workloads) note(pod *corev1.Pod, n *Node, options Options) health {
	w := all.of(pod)
	if pod.DeletionTimestamp != nil {
		w.Terminating++
		return health{}
	}
	w.Replicas = append(w.Replicas, pod)
	h := options.healthOf(pod, n, w.MinReady)
	if !h.available {
		w.Unavailable = append(w.Unavailable, pod)
	}
	if h.broken {
		w.Broken = append(w.Broken, pod)
	}
	return h
}

// Workload returns the workload that has a UID, or nil.
func (s *Snapshot) Workload(uid types.UID) *Workload { return s.workloads[uid] }

// Ready reports whether the pod served when the snapshot was made. One that was parsed later, to set room aside, did
// not.
func (p *Pod) Ready() bool { return p.health.ready }

// Available reports whether the pod had served for its workload's minReadySeconds by then.
func (p *Pod) Available() bool { return p.health.available }

// Broken reports whether the pod was past hope by then.
func (p *Pod) Broken() bool { return p.health.broken }

// IsTask reports whether the pod ends by itself, and would lose its work if it were evicted: that of a Job, a CI runner
// or a workflow step.
func (p *Pod) IsTask() bool { return p.runsOnce && !p.PerNode && !p.health.broken }

// CanBeMadeAgain reports whether the pod belongs to a ReplicaSet whose pods admission accepts.
func (p *Pod) CanBeMadeAgain() bool { return p.template.set != nil && !isRefused(p.template.set) }

// StrategySurges reports whether the pod's Deployment allowed a surge when it last scaled the pod's ReplicaSet.
func (p *Pod) StrategySurges() bool {
	set := p.template.set
	return set != nil && set.Annotations[objects.MaxReplicas] != set.Annotations[objects.DesiredReplicas]
}

// TemplateNamesNode reports whether the pod's controller would put its successor on the same node.
func (p *Pod) TemplateNamesNode() bool {
	return p.template.PodTemplateSpec != nil && p.template.Spec.NodeName != ""
}

// AsksToBeApart reports whether the pod has an anti-affinity or a spread, required or preferred, that selects pods like
// itself.
func (p *Pod) AsksToBeApart() bool {
	c := p.class
	return slices.ContainsFunc(c.terms, func(t *term) bool {
		return (t.kind == requiredAntiAffinity || t.weight < 0) && c.selectedBy(t.selects)
	}) ||
		slices.ContainsFunc(slices.Concat(c.hardSpread, c.softSpread), func(s spread) bool {
			return c.selectedBy(s.selects)
		})
}
