package drain

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
)

// check finds out by dry runs whether each pod's eviction would be accepted, and whether each serving pod's successor
// could be made.
func (w worker) check(ctx context.Context, r *disruption.Result) error {
	tried := sets.New[types.UID]()
	for _, pod := range r.Pods {
		r.Culprit = pod.Spec.NodeName
		err := w.postEviction(ctx, pod.Pod, []string{metav1.DryRunAll})
		if isGone(err) {
			continue
		}
		// The rules have judged the budget, which a surge or an operator may yet give room. Admission comes before it.
		if apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) {
			err = nil
		}
		owner := metav1.GetControllerOfNoCopy(pod.Pod)
		if err == nil && pod.Serving && owner != nil && !tried.Has(owner.UID) {
			tried.Insert(owner.UID)
			err = w.checkSuccessor(ctx, pod)
		}
		if err != nil {
			return about("a dry run of the eviction of pod "+nameOf(pod.Pod)+" has failed", err)
		}
	}
	return nil
}

func (w worker) checkSuccessor(ctx context.Context, pod disruption.Pod) error {
	c, err := w.controllerOf(ctx, pod.Pod)
	if err != nil {
		return err
	}
	if err := w.trySuccessor(ctx, pod.Pod, c); err != nil {
		return err
	}
	surges, err := w.surges(ctx, pod, c)
	if surges {
		err = w.release(ctx, pod.Pod, *c.deployment, metav1.DryRunAll)
	}
	if apierrors.IsForbidden(err) {
		return fmt.Errorf(
			"its replacement pod cannot be started first; allow the ServiceAccount to patch pods, as the chart does, "+
				"or pass --surge=false: %w",
			err,
		)
	}
	return err
}

// trySuccessor passes the pod that a controller would make through admission, which knows its ServiceAccount, its
// priority class, the quotas, the policies and the webhooks. A StatefulSet's has the old pod's name, which is checked
// last.
func (w worker) trySuccessor(ctx context.Context, pod *corev1.Pod, c controller) error {
	if c.successor == nil || w.rights.skipsSuccessors {
		return nil
	}
	_, err := w.Client.CoreV1().
		Pods(pod.Namespace).
		Create(ctx, c.successor, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return about("its replacement pod could not be made", err)
}

func successorOf(pod *corev1.Pod, template corev1.PodTemplateSpec) *corev1.Pod {
	owner := metav1.GetControllerOf(pod)
	owner.BlockOwnerDeletion = nil // to set it takes a right on the owner
	return &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, GenerateName: owner.Name + "-", OwnerReferences: []metav1.OwnerReference{*owner},
		Labels: labels.Merge(pod.Labels, template.Labels), Annotations: template.Annotations,
	}}
}

func statefulSuccessorOf(pod *corev1.Pod, set *appsv1.StatefulSet) *corev1.Pod {
	next := successorOf(pod, set.Spec.Template)
	next.Name = pod.Name
	next.Spec.Hostname = pod.Name
	next.Spec.Subdomain = set.Spec.ServiceName
	for _, claim := range set.Spec.VolumeClaimTemplates {
		others := slices.DeleteFunc(next.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name })
		source := corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + pod.Name},
		}
		next.Spec.Volumes = slices.Concat(others, []corev1.Volume{{Name: claim.Name, VolumeSource: source}})
	}
	return next
}
