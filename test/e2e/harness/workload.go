package harness

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// Apply creates the objects, and their namespaces if need be.
func (c *Cluster) Apply(objects workloads.Objects) {
	c.t.Helper()
	apps := c.Client.AppsV1()
	create(c, objects.Budgets, c.Client.PolicyV1().PodDisruptionBudgets)
	create(c, objects.DaemonSets, apps.DaemonSets)
	create(c, objects.StatefulSets, apps.StatefulSets)
	create(c, objects.Deployments, apps.Deployments)
	create(c, objects.Jobs, c.Client.BatchV1().Jobs)
}

type creator[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
}

func create[T metav1.Object, API creator[T]](c *Cluster, objects []T, in func(namespace string) API) {
	c.t.Helper()
	for _, object := range objects {
		c.CreateNamespace(object.GetNamespace())
		_, err := in(object.GetNamespace()).Create(c.t.Context(), object, metav1.CreateOptions{})
		require.NoError(c.t, err)
	}
}

// ScaleTo gives the Deployments and StatefulSets, which must exist, the replicas that the objects have.
func (c *Cluster) ScaleTo(objects workloads.Objects) {
	c.t.Helper()
	ctx := c.t.Context()
	apps := c.Client.AppsV1()
	patch := func(replicas *int32) []byte { return fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, *replicas) }
	for _, d := range objects.Deployments {
		_, err := apps.Deployments(d.Namespace).
			Patch(ctx, d.Name, types.MergePatchType, patch(d.Spec.Replicas), metav1.PatchOptions{})
		require.NoError(c.t, err)
	}
	for _, s := range objects.StatefulSets {
		_, err := apps.StatefulSets(s.Namespace).
			Patch(ctx, s.Name, types.MergePatchType, patch(s.Spec.Replicas), metav1.PatchOptions{})
		require.NoError(c.t, err)
	}
}

// AddHPAs creates HorizontalPodAutoscalers. Their controller does not run, so they scale nothing.
func (c *Cluster) AddHPAs(all []*autoscalingv2.HorizontalPodAutoscaler) {
	c.t.Helper()
	create(c, all, c.Client.AutoscalingV2().HorizontalPodAutoscalers)
}

// RollOut gives a Deployment a new template, as `kubectl rollout restart` does.
func (c *Cluster) RollOut(d *appsv1.Deployment) {
	c.t.Helper()
	patch := fmt.Appendf(
		nil,
		`{"spec":{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":%q}}}}}`,
		time.Now().Format(time.RFC3339Nano),
	)
	_, err := c.Client.AppsV1().
		Deployments(d.Namespace).
		Patch(c.t.Context(), d.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(c.t, err)
}

// Runs reports whether each controller has just the pods that it wants, all running. A Job must have ended instead.
func (c *Cluster) Runs(objects workloads.Objects) bool {
	c.t.Helper()
	return !slices.ContainsFunc(objects.Sets(), func(set workloads.Set) bool { return !c.setRuns(set) })
}

// WaitToRun waits until [Cluster.Runs] is true.
func (c *Cluster) WaitToRun(objects workloads.Objects) {
	c.t.Helper()
	for _, set := range objects.Sets() {
		WaitFor(c.t, fmt.Sprintf("the pods of %s %s/%s to run", set.Kind, set.Namespace, set.Name), func() bool {
			return c.setRuns(set)
		})
	}
	WaitFor(c.t, "all pods to run at once", func() bool { return c.Runs(objects) })
}

func (c *Cluster) setRuns(set workloads.Set) bool {
	c.t.Helper()
	ctx := c.t.Context()
	switch set.Kind {
	case workloads.Job:
		job, err := c.Client.BatchV1().Jobs(set.Namespace).Get(ctx, set.Name, metav1.GetOptions{})
		require.NoError(c.t, err)
		return slices.ContainsFunc(job.Status.Conditions, func(condition batchv1.JobCondition) bool {
			return (condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed) &&
				condition.Status == corev1.ConditionTrue
		})
	case workloads.DaemonSet:
		daemons, err := c.Client.AppsV1().DaemonSets(set.Namespace).Get(ctx, set.Name, metav1.GetOptions{})
		require.NoError(c.t, err)
		return daemons.Status.ObservedGeneration == daemons.Generation &&
			daemons.Status.NumberReady == daemons.Status.DesiredNumberScheduled
	default:
		list, err := c.Client.CoreV1().
			Pods(set.Namespace).
			List(ctx, metav1.ListOptions{LabelSelector: setLabel + "=" + set.Name})
		require.NoError(c.t, err)
		return len(list.Items) == set.Replicas && !slices.ContainsFunc(list.Items, func(pod corev1.Pod) bool {
			return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil
		})
	}
}
