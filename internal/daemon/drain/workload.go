package drain

import (
	"cmp"
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// controller is what makes a pod's successor. Of one that we do not know, or may not read, only the selector is set,
// and matches all pods.
type controller struct {
	selector string
	// successor is the pod that it would make.
	successor  *corev1.Pod
	deployment *metav1.OwnerReference
	// statefulSet is set if it is one.
	statefulSet *appsv1.StatefulSet
}

// owned reads a controller by a list, which is the right that the view has too.
func owned[T interface {
	metav1.Object
	runtime.Object
}, List runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error),
	owner metav1.OwnerReference) (found T, err error) {
	missing := fmt.Errorf("its %s %s is being deleted, and would create no replacement pod", owner.Kind, owner.Name)
	err = kube.Each(ctx, list, metav1.ListOptions{FieldSelector: "metadata.name=" + owner.Name}, func(object T) {
		if object.GetUID() == owner.UID && object.GetDeletionTimestamp() == nil {
			found = object
			missing = nil
		}
	})
	return found, cmp.Or(err, missing)
}

func (w worker) deployment(
	ctx context.Context,
	namespace string,
	owner metav1.OwnerReference,
) (*appsv1.Deployment, error) {
	return owned[*appsv1.Deployment](ctx, w.Client.AppsV1().Deployments(namespace).List, owner)
}

func (w worker) controllerOf(ctx context.Context, pod *corev1.Pod) (c controller, err error) {
	var selector *metav1.LabelSelector
	switch owner := *cmp.Or(metav1.GetControllerOfNoCopy(pod), new(disruption.DeploymentOf(pod))); {
	case owner.APIVersion != appsv1.SchemeGroupVersion.String():
	case owner.Kind == "Deployment":
		var d *appsv1.Deployment
		d, err = w.deployment(ctx, pod.Namespace, owner)
		if err == nil {
			selector = d.Spec.Selector
		}
	case owner.Kind == "ReplicaSet":
		var set *appsv1.ReplicaSet
		set, err = owned[*appsv1.ReplicaSet](ctx, w.Client.AppsV1().ReplicaSets(pod.Namespace).List, owner)
		if err == nil {
			selector = set.Spec.Selector
			c.deployment = metav1.GetControllerOf(set)
			c.successor = successorOf(pod, set.Spec.Template)
			// The pods of a Deployment's other ReplicaSets count too.
			delete(selector.MatchLabels, appsv1.DefaultDeploymentUniqueLabelKey)
		}
	case owner.Kind == "StatefulSet":
		c.statefulSet, err = owned[*appsv1.StatefulSet](ctx, w.Client.AppsV1().StatefulSets(pod.Namespace).List, owner)
		if err == nil {
			selector = c.statefulSet.Spec.Selector
			c.successor = statefulSuccessorOf(pod, c.statefulSet)
		}
	}
	if selector != nil {
		c.selector = metav1.FormatLabelSelector(selector)
	}
	if apierrors.IsForbidden(err) {
		return c, nil
	}
	return c, err
}

// readWorkload returns a state with the view's Nodes and budgets, and with one controller's pods and ReplicaSets as
// they are at this moment.
func (w worker) readWorkload(ctx context.Context, namespace string, c controller) (*state.State, error) {
	o, err := w.View.Objects(ctx)
	if err != nil {
		return nil, err
	}
	o.Pods = nil
	o.ReplicaSets = nil
	o.StatefulSets = nil
	options := metav1.ListOptions{LabelSelector: c.selector}
	if c.statefulSet != nil {
		o.StatefulSets = []*appsv1.StatefulSet{c.statefulSet}
	} else if c.selector != "" {
		err = kube.Each(ctx, w.Client.AppsV1().ReplicaSets(namespace).List, options, func(set *appsv1.ReplicaSet) {
			o.ReplicaSets = append(o.ReplicaSets, set)
		})
	}
	if err == nil {
		err = kube.Each(ctx, w.Client.CoreV1().Pods(namespace).List, options, func(pod *corev1.Pod) {
			o.Pods = append(o.Pods, pod)
		})
	}
	return state.New(&o, w.Flags, time.Now()), err
}
