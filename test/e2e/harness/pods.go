package harness

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// Pods describes a set of like pods in the default namespace.
type Pods struct {
	Name                 string // names the set
	Count                int
	CPU, Memory, Storage string // requests; empty for none
	// an extended resource such as "nvidia.com/gpu": one each, with its taint tolerated
	GPU         string
	Pool        string            // the name of the only pool that will do
	Selector    map[string]string // or any other node selector
	Node        string            // binds the pods without the scheduler
	Claim       string            // a PersistentVolumeClaim to mount
	Annotations map[string]string
	ReadyAfter  time.Duration // how long a pod runs before it is ready; see also [Cluster.HoldReadiness]
	StopsAfter  time.Duration // how long it takes to end once it is deleted, within its grace period
	// Edit changes anything else.
	Edit func(*corev1.PodSpec)
}

const setLabel = workloads.SetLabel

func (set Pods) template() corev1.PodTemplateSpec {
	needs := corev1.ResourceRequirements{Requests: corev1.ResourceList{}}
	for name, amount := range map[corev1.ResourceName]string{
		corev1.ResourceCPU: set.CPU, corev1.ResourceMemory: set.Memory, corev1.ResourceEphemeralStorage: set.Storage,
	} {
		if amount != "" {
			needs.Requests[name] = resource.MustParse(amount)
		}
	}
	spec := corev1.PodSpec{NodeName: set.Node, NodeSelector: set.Selector}
	if set.Pool != "" {
		spec.NodeSelector = map[string]string{PoolLabel: set.Pool}
	}
	if set.GPU != "" {
		needs.Limits = corev1.ResourceList{corev1.ResourceName(set.GPU): resource.MustParse("1")}
		spec.Tolerations = []corev1.Toleration{
			{Key: set.GPU, Operator: corev1.TolerationOpExists},
			{Key: "nvidia.com/gpu", Operator: corev1.TolerationOpExists},
		}
	}
	spec.Containers = []corev1.Container{{Name: "main", Image: "never-pulled.invalid/app", Resources: needs}}
	if set.Claim != "" {
		spec.Volumes = []corev1.Volume{{Name: "claim", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: set.Claim},
		}}}
	}
	if set.Edit != nil {
		set.Edit(&spec)
	}
	annotations := map[string]string{}
	maps.Copy(annotations, set.Annotations)
	for key, delay := range map[string]time.Duration{ReadyAfter: set.ReadyAfter, StopsAfter: set.StopsAfter} {
		if delay > 0 {
			annotations[key] = delay.String()
		}
	}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Annotations: annotations, Labels: map[string]string{setLabel: set.Name}},
		Spec:       spec,
	}
}

// CreatePods creates pods without a controller, which the autoscaler may evict all the same unless they have
// annotations.
func (c *Cluster) CreatePods(set Pods) {
	c.t.Helper()
	template := set.template()
	template.GenerateName = set.Name + "-"
	if set.Annotations == nil {
		template.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "true"
	}
	for range set.Count {
		_, err := c.Client.CoreV1().
			Pods(metav1.NamespaceDefault).
			Create(c.t.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec},
				metav1.CreateOptions{})
		require.NoError(c.t, err)
	}
}

// Deploy creates a Deployment of the pods.
func (c *Cluster) Deploy(set Pods) {
	c.t.Helper()
	template := set.template()
	_, err := c.Client.AppsV1().Deployments(metav1.NamespaceDefault).Create(c.t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: set.Name},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(set.Count)),
			Selector: &metav1.LabelSelector{MatchLabels: template.Labels},
			Template: template,
		},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

// DeployStateful creates a StatefulSet of the pods, which start together. Each has a claim of its own, named
// data-NAME-ORDINAL.
func (c *Cluster) DeployStateful(set Pods) {
	c.t.Helper()
	template := set.template()
	c.Apply(workloads.Objects{StatefulSets: []*appsv1.StatefulSet{{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: set.Name},
		Spec: appsv1.StatefulSetSpec{
			Replicas:             new(int32(set.Count)),
			Selector:             &metav1.LabelSelector{MatchLabels: template.Labels},
			Template:             template,
			PodManagementPolicy:  appsv1.ParallelPodManagement,
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{workloads.ClaimTemplate("data", 1)},
		},
	}}})
}

// RunJob creates a Job of the pods, which fails if one of them is lost. They succeed after runsFor.
func (c *Cluster) RunJob(set Pods, runsFor time.Duration) {
	c.t.Helper()
	template := set.template()
	template.Annotations[workloads.RunsFor] = runsFor.String()
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	_, err := c.Client.BatchV1().Jobs(metav1.NamespaceDefault).Create(c.t.Context(), &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: set.Name},
		Spec: batchv1.JobSpec{
			Parallelism:  new(int32(set.Count)),
			Completions:  new(int32(set.Count)),
			BackoffLimit: new(int32(0)),
			Template:     template,
		},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

// Scale sets the replicas of a Deployment.
func (c *Cluster) Scale(name string, replicas int) {
	c.t.Helper()
	_, err := c.Client.AppsV1().Deployments(metav1.NamespaceDefault).
		Patch(c.t.Context(), name, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas),
			metav1.PatchOptions{})
	require.NoError(c.t, err)
}

// Protect gives a set a disruption budget.
func (c *Cluster) Protect(name string, maxUnavailable int32) {
	c.t.Helper()
	_, err := c.Client.PolicyV1().
		PodDisruptionBudgets(metav1.NamespaceDefault).
		Create(c.t.Context(), &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: policyv1.PodDisruptionBudgetSpec{
				MaxUnavailable: new(intstr.FromInt32(maxUnavailable)),
				Selector:       &metav1.LabelSelector{MatchLabels: map[string]string{setLabel: name}},
			},
		}, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

// AllRun reports whether the default namespace has just the pods of the sets, all running.
func (c *Cluster) AllRun(sets []Pods) bool {
	c.t.Helper()
	list, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).List(c.t.Context(), metav1.ListOptions{})
	require.NoError(c.t, err)
	wanted := 0
	for _, set := range sets {
		wanted += set.Count
	}
	return len(list.Items) == wanted && !slices.ContainsFunc(list.Items, func(pod corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil
	})
}

// RunningPods returns the pods of a set that run on a node.
func (c *Cluster) RunningPods(name string) []corev1.Pod {
	c.t.Helper()
	list, err := c.Client.CoreV1().
		Pods(metav1.NamespaceDefault).
		List(c.t.Context(), metav1.ListOptions{LabelSelector: setLabel + "=" + name})
	require.NoError(c.t, err)
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
}

// WaitForPods waits until at least n pods of a set run.
func (c *Cluster) WaitForPods(name string, n int) {
	c.t.Helper()
	WaitFor(c.t, fmt.Sprintf("%d pods of %s to run", n, name), func() bool { return len(c.RunningPods(name)) >= n })
}

// DeletePods deletes a set.
func (c *Cluster) DeletePods(name string) {
	c.t.Helper()
	require.NoError(c.t, c.Client.CoreV1().Pods(metav1.NamespaceDefault).DeleteCollection(c.t.Context(),
		metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
		}, metav1.ListOptions{LabelSelector: setLabel + "=" + name}),
	)
}
