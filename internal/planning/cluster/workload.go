package cluster

import (
	"cmp"
	"slices"
	"time"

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
	// Replicas holds its pods that have not ended and are not terminating, and Unavailable those of them that
	// do not serve, or have not done so for MinReady.
	Replicas, Unavailable []*corev1.Pod
	Terminating           int
	MinReady              time.Duration

	nodes tally
}

func (w *Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// Whole reports whether every replica that the workload should have is available.
func (w *Workload) Whole() bool {
	return len(w.Unavailable) == 0 && len(w.Replicas) >= *cmp.Or(w.Wanted, new(len(w.Replicas)+w.Terminating))
}

// Available counts the replicas that are available.
func (w *Workload) Available() int { return len(w.Replicas) - len(w.Unavailable) }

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
	want := func(set metav1.Object, kind string, replicas *int32, minReadySeconds int32) {
		owner := cmp.Or(metav1.GetControllerOfNoCopy(set), &metav1.OwnerReference{})
		if kind != "ReplicaSet" || owner.UID == "" {
			owner = &metav1.OwnerReference{Kind: kind, Name: set.GetName(), UID: set.GetUID()}
		}
		w := all.ownedBy(set.GetNamespace(), owner)
		if all[set.GetUID()] = w; replicas != nil {
			w.Wanted = new(*cmp.Or(w.Wanted, new(0)) + int(*replicas))
		}
		if replicas == nil || *replicas > 0 {
			w.MinReady = max(w.MinReady, time.Duration(minReadySeconds)*time.Second)
		}
	}
	for _, set := range o.ReplicaSets {
		want(set, "ReplicaSet", set.Spec.Replicas, set.Spec.MinReadySeconds)
	}
	for _, set := range o.StatefulSets {
		want(set, "StatefulSet", set.Spec.Replicas, set.Spec.MinReadySeconds)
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

// note counts a pod that has not ended. Its node is nil if it has none.
func (all workloads) note(pod *corev1.Pod, n *Node, now time.Time) (ready, available bool) {
	w := all.of(pod)
	if pod.DeletionTimestamp != nil {
		w.Terminating++
		return false, false
	}
	w.Replicas = append(w.Replicas, pod)
	ready, available = health(pod, n, w.MinReady, now)
	if !available {
		w.Unavailable = append(w.Unavailable, pod)
	}
	return ready, available
}

// Workload returns the workload that has a UID, or nil.
func (s *Snapshot) Workload(uid types.UID) *Workload { return s.workloads[uid] }

// Ready reports whether the pod served when the snapshot was made. One that was parsed later, to set room aside, did not.
func (p *Pod) Ready() bool { return p.ready }

// Available reports whether the pod had served for its workload's minReadySeconds by then.
func (p *Pod) Available() bool { return p.available }

// IsJob reports whether the pod belongs to a Job, and so ends by itself.
func (p *Pod) IsJob() bool { return p.Workload.Kind == "Job" }

// AsksToBeApart reports whether the pod has an anti-affinity or a spread, required or preferred, that selects pods like itself.
func (p *Pod) AsksToBeApart() bool {
	c := p.class
	return slices.ContainsFunc(c.terms, func(t *term) bool { return (t.kind == requiredAntiAffinity || t.weight < 0) && c.selectedBy(t.selects) }) ||
		slices.ContainsFunc(slices.Concat(c.hardSpread, c.softSpread), func(s spread) bool { return c.selectedBy(s.selects) })
}
