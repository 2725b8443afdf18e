package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// Workload is the pods that stand in for each other: those of a Deployment, or else those of one controller. A pod without
// a controller is a workload of its own. Only the nodes of its replicas follow the changes of a snapshot.
type Workload struct {
	UID                   types.UID
	Kind, Namespace, Name string
	// Wanted is how many replicas its controllers ask for, or nil if that is unknown.
	Wanted *int
	// Replicas holds its pods that have not ended and are not terminating, and Unready those of them that do not serve.
	Replicas, Unready []*corev1.Pod
	Terminating       int

	nodes tally
}

func (w *Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// Whole reports whether every replica that the workload should have is ready.
func (w *Workload) Whole() bool {
	return len(w.Unready) == 0 && len(w.Replicas) >= *cmp.Or(w.Wanted, new(len(w.Replicas)+w.Terminating))
}

// IsOn reports whether a node has one of the replicas.
func (w *Workload) IsOn(n *Node) bool { return w.nodes[n] > 0 }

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

func newWorkloads(o objects.Set) workloads {
	all := workloads{}
	want := func(set metav1.Object, kind string, replicas *int32) {
		owner := cmp.Or(metav1.GetControllerOfNoCopy(set), &metav1.OwnerReference{})
		if kind != "ReplicaSet" || owner.UID == "" {
			owner = &metav1.OwnerReference{Kind: kind, Name: set.GetName(), UID: set.GetUID()}
		}
		w := all.ownedBy(set.GetNamespace(), owner)
		if all[set.GetUID()] = w; replicas != nil {
			w.Wanted = new(*cmp.Or(w.Wanted, new(0)) + int(*replicas))
		}
	}
	for _, set := range o.ReplicaSets {
		want(set, "ReplicaSet", set.Spec.Replicas)
	}
	for _, set := range o.StatefulSets {
		want(set, "StatefulSet", set.Spec.Replicas)
	}
	return all
}

func (all workloads) ownedBy(namespace string, owner *metav1.OwnerReference) *Workload {
	if all[owner.UID] == nil {
		all[owner.UID] = &Workload{UID: owner.UID, Kind: owner.Kind, Namespace: namespace, Name: owner.Name, nodes: tally{}}
	}
	return all[owner.UID]
}

func (all workloads) of(pod *corev1.Pod) *Workload {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return all.ownedBy(pod.Namespace, owner)
	}
	return all.ownedBy(pod.Namespace, &metav1.OwnerReference{Kind: "Pod", Name: pod.Name, UID: cmp.Or(pod.UID, types.UID(pod.Namespace+"/"+pod.Name))})
}

// note counts a pod that has not ended, and reports whether it serves. Its node is nil if it has none.
func (all workloads) note(pod *corev1.Pod, n *Node) (ready bool) {
	w := all.of(pod)
	if pod.DeletionTimestamp != nil {
		w.Terminating++
		return false
	}
	// A pod's own condition outlasts its node's.
	ready = n != nil && n.Ready() && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	if w.Replicas = append(w.Replicas, pod); !ready {
		w.Unready = append(w.Unready, pod)
	}
	return ready
}

// Workload returns the workload that has a UID, or nil.
func (s *Snapshot) Workload(uid types.UID) *Workload { return s.workloads[uid] }

// Ready reports whether the pod served when the snapshot was made. One that was parsed later, to set room aside, did not.
func (p *Pod) Ready() bool { return p.ready }

// IsJob reports whether the pod belongs to a Job, and so ends by itself.
func (p *Pod) IsJob() bool { return p.Workload.Kind == "Job" }

// AsksToBeApart reports whether the pod has an anti-affinity or a spread, required or preferred, that selects pods like itself.
func (p *Pod) AsksToBeApart() bool {
	c := p.class
	return slices.ContainsFunc(c.terms, func(t *term) bool { return (t.kind == requiredAntiAffinity || t.weight < 0) && c.selectedBy(t.selects) }) ||
		slices.ContainsFunc(slices.Concat(c.hardSpread, c.softSpread), func(s spread) bool { return c.selectedBy(s.selects) })
}
