package consolidation

import (
	"context"
	"encoding/json"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// A lone replica gets its successor first in this way. Its pod loses the one label by which its ReplicaSet knows it. The
// ReplicaSet makes another, while the Services go on selecting the old one. No object that Git holds is changed.

// mayOverlap reports whether a pod is the only replica of a Deployment that lets two run at once.
func (m *Mover) mayOverlap(ctx context.Context, pod *cluster.Pod) (bool, error) {
	w := pod.Workload
	// Block storage is attached to one node at a time, so the successor of a pod with a claim could not start.
	if !m.rights.overlaps || w.Kind != "Deployment" || len(w.Replicas) != 1 || !pod.Ready() || pod.HasClaims() || pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == "" {
		return false, nil
	}
	list, err := m.Client.AppsV1().Deployments(w.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + w.Name})
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(list.Items, func(d appsv1.Deployment) bool {
		rolling := d.Spec.Strategy.RollingUpdate
		if d.UID != w.UID || rolling == nil {
			return false
		}
		surge, _ := intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, 1, true) // an error gives no surge
		return surge > 0
	}), nil
}

// podPatch is a strategic merge patch of a pod's metadata. With the UID, it fails on another pod of that name.
type podPatch struct {
	Metadata struct {
		UID         types.UID          `json:"uid"`
		Labels      map[string]*string `json:"labels"`
		Annotations map[string]*string `json:"annotations"`
		Owners      []ownerPatch       `json:"ownerReferences,omitempty"`
	} `json:"metadata"`
}

type ownerPatch struct {
	APIVersion string    `json:"apiVersion,omitempty"`
	Kind       string    `json:"kind,omitempty"`
	Name       string    `json:"name,omitempty"`
	UID        types.UID `json:"uid"`
	Directive  string    `json:"$patch,omitempty"`
}

// patchPod moves the template hash to the label or to our annotation. The other is nil, and is removed.
func (m *Mover) patchPod(ctx context.Context, pod *corev1.Pod, label, annotation *string, owners ...ownerPatch) error {
	var patch podPatch
	meta := &patch.Metadata
	meta.UID, meta.Owners = pod.UID, owners
	meta.Labels, meta.Annotations = map[string]*string{appsv1.DefaultDeploymentUniqueLabelKey: label}, map[string]*string{doksnode.Replaced: annotation}
	encoded, err := json.Marshal(patch)
	if err == nil {
		_, err = m.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, encoded, metav1.PatchOptions{})
	}
	return err
}

// replace takes a pod out of its ReplicaSet. The Deployment becomes its owner, so that it goes with that, and Argo CD does not prune it.
func (m *Mover) replace(ctx context.Context, mv *move, pod *cluster.Pod) error {
	w := pod.Workload
	mv.replaced = append(mv.replaced, replacedPod{pod.Pod, pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey], w.UID})
	err := m.patchPod(ctx, pod.Pod, nil, new(pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]),
		ownerPatch{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: w.Kind, Name: w.Name, UID: w.UID}, ownerPatch{UID: metav1.GetControllerOfNoCopy(pod.Pod).UID, Directive: "delete"})
	if err == nil {
		m.reportPod(pod.Pod, "MoveReplacing", "Its successor is started first, as "+mv.String())
	}
	return err
}

// replacedPod is a pod outside its ReplicaSet, with what it takes to put it back.
type replacedPod struct {
	*corev1.Pod
	hash       string
	deployment types.UID
}

func asReplaced(pod *corev1.Pod) replacedPod {
	r := replacedPod{Pod: pod, hash: pod.Annotations[doksnode.Replaced]}
	if i := slices.IndexFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "Deployment" }); i >= 0 {
		r.deployment = pod.OwnerReferences[i].UID
	}
	return r
}

// isSucceeded reports whether a replaced pod's Deployment has its replicas ready without it.
func isSucceeded(s *state.State, pod *corev1.Pod) bool {
	w := s.Workload(asReplaced(pod).deployment)
	return w != nil && w.Wanted != nil && w.Whole()
}

// restore gives a pod back to its ReplicaSet, which then keeps the readier of the two.
func (m *Mover) restore(ctx context.Context, r replacedPod) {
	if err := m.patchPod(ctx, r.Pod, &r.hash, nil, ownerPatch{UID: r.deployment, Directive: "delete"}); err != nil && !apierrors.IsNotFound(err) {
		m.Log.Info("Warning: a pod cannot be given back to its ReplicaSet; doks-autoscaler doctor has the command", "pod", nameOf(r.Pod), "err", err)
	}
}

func (m *Mover) restorePods(ctx context.Context, mv *move) {
	for _, r := range mv.replaced {
		m.restore(ctx, r)
	}
	mv.replaced = nil
}

// noteReplaced keeps a move's list of the pods on its nodes that are outside their ReplicaSets, which may be the last leader's doing.
func (st stage) noteReplaced() {
	st.replaced = slices.DeleteFunc(st.replaced, func(r replacedPod) bool {
		return !slices.ContainsFunc(st.flights, func(f *flight) bool { return f.pod.UID == r.UID && !f.landed })
	})
	for _, n := range st.Sources {
		for _, pod := range n.Pods {
			if pod.Replaced && pod.DeletionTimestamp == nil && !slices.ContainsFunc(st.replaced, func(r replacedPod) bool { return r.UID == pod.UID }) {
				st.replaced = append(st.replaced, asReplaced(pod.Pod))
			}
		}
	}
}

// restoreStrays gives back the replaced pods that no move looks after, as a process that was killed may leave one.
func (m *Mover) restoreStrays(ctx context.Context, s *state.State) {
	for _, n := range s.Nodes {
		for _, pod := range n.Pods {
			if r := asReplaced(pod.Pod); pod.Replaced && pod.DeletionTimestamp == nil && m.rights.overlaps && r.deployment != "" && !m.drains(n.Name) {
				m.restore(ctx, r)
			}
		}
	}
}
