package drain

import (
	"context"
	"encoding/json"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// A lone replica gets its successor first in this way. Its pod loses the one label by which its ReplicaSet knows it.
// The ReplicaSet makes another, while the Services go on selecting the old one. No object that Git holds is changed.

// surges reports whether a pod's successor is started first, which its Deployment's strategy must allow.
func (w worker) surges(ctx context.Context, pod disruption.Pod, c controller) (bool, error) {
	surge := 0
	if pod.Surge != rules.NoSurge && c.deployment != nil {
		d, err := w.deployment(ctx, pod.Namespace, *c.deployment)
		if err != nil {
			return false, err
		}
		if rolling := d.Spec.Strategy.RollingUpdate; rolling != nil {
			surge, _ = intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, 1, true) // an error gives no surge
		}
	}
	if surge == 0 && pod.Surge == rules.MustSurge {
		return false, errors.New(
			"it can go only after its replacement pod has started, and its Deployment allows no surge",
		)
	}
	return surge > 0, nil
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
func (w worker) patchPod(
	ctx context.Context,
	pod *corev1.Pod,
	label, annotation *string,
	dryRun []string,
	owners ...ownerPatch,
) error {
	var patch podPatch
	meta := &patch.Metadata
	meta.UID = pod.UID
	meta.Owners = owners
	meta.Labels = map[string]*string{appsv1.DefaultDeploymentUniqueLabelKey: label}
	meta.Annotations = map[string]*string{doksnode.Replaced: annotation}
	encoded, err := json.Marshal(patch)
	if err == nil {
		_, err = w.Client.CoreV1().
			Pods(pod.Namespace).
			Patch(ctx, pod.Name, types.StrategicMergePatchType, encoded, metav1.PatchOptions{DryRun: dryRun})
	}
	return err
}

// release takes a pod out of its ReplicaSet. The Deployment becomes its owner, so that it goes with that, and Argo CD
// does not prune it.
func (w worker) release(
	ctx context.Context,
	pod *corev1.Pod,
	deployment metav1.OwnerReference,
	dryRun ...string,
) error {
	return w.patchPod(
		ctx,
		pod,
		nil,
		new(pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]),
		dryRun,
		ownerPatch{
			APIVersion: appsv1.SchemeGroupVersion.String(),
			Kind:       deployment.Kind,
			Name:       deployment.Name,
			UID:        deployment.UID,
		},
		ownerPatch{UID: cluster.ControllerOf(pod), Directive: "delete"},
	)
}

func (w worker) surge(ctx context.Context, pod *corev1.Pod, deployment metav1.OwnerReference, why string) error {
	err := w.release(ctx, pod, deployment)
	if err == nil {
		w.reportPod(pod, "MoveReplacing", "Its replacement pod is started first, as "+why)
	}
	return err
}

// restore gives a pod back to its ReplicaSet, which then keeps the readier of the two.
func (w worker) restore(ctx context.Context, pod *corev1.Pod) {
	err := w.patchPod(ctx, pod, new(pod.Annotations[doksnode.Replaced]), nil, nil, ownerPatch{
		UID:       disruption.DeploymentOf(pod).UID,
		Directive: "delete",
	})
	if err != nil && !apierrors.IsNotFound(err) {
		w.Log.Info(
			"Warning: a pod cannot be given back to its ReplicaSet; doks-autoscaler doctor has the command",
			"pod", nameOf(pod),
			"err", err,
		)
	}
}

// restoreAllOn asks the API server itself, as the view may not show the last surge yet. If that fails, the next leader
// finds the pods.
func (w worker) restoreAllOn(ctx context.Context, node string) {
	pods, _ := w.podsOn(ctx, node)
	for _, pod := range pods {
		if cluster.IsReplaced(pod) && pod.DeletionTimestamp == nil {
			w.restore(ctx, pod)
		}
	}
}
