//go:build e2e

package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// largeCluster is an API server that holds a running cluster's objects. Nothing else runs, so it is still while a
// command is timed.
type largeCluster struct {
	laptop       harness.Laptop
	cloud        *harness.Cloud
	kubeconfig   string
	emptiestNode string
	pods         []corev1.Pod
}

func startLargeCluster(t *testing.T, size clusterSize) largeCluster {
	cluster := harness.StartCluster(t, harness.ClusterOptions{APIServerOnly: true})
	cloud := harness.StartCloud(t)
	cluster.InstallStorage()
	const poolCount = 10
	var pools []dokstest.PoolState
	for i := range poolCount {
		pools = append(pools, cloud.AddPool(dokstest.PoolSpec{
			Name:  fmt.Sprint("pool-", i),
			Size:  []string{"s-8vcpu-16gb", "s-4vcpu-8gb", "g-8vcpu-32gb"}[i%3],
			Count: (size.nodes + i) / poolCount,
			Tags:  harness.Tags("enabled:true", "max:1000"),
		}).State())
	}
	hosts, apps := layOut(pools, size)
	byFullness := func(a, b *host) int { return cmp.Compare(a.full(), b.full()) }
	emptiest := slices.MinFunc(hosts, byFullness)
	fullest := slices.MaxFunc(hosts, byFullness)
	require.Less(t, fullest.full(), 1.0, "the fullest node")

	start := time.Now()
	store(t, cluster, hosts, apps)
	running, err := cluster.Client.CoreV1().
		Pods(metav1.NamespaceAll).
		List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase=Running"})
	require.NoError(t, err)
	require.Equal(t, size.pods, len(running.Items), "running pods") //nolint:testifylint // Len would print every pod
	t.Logf(
		"%d nodes that are %.0f to %.0f%% full, %d pods and %d budgets were stored in %v",
		len(hosts),
		100*emptiest.full(),
		100*fullest.full(),
		size.pods,
		size.budgets,
		time.Since(start).Round(time.Second),
	)
	return largeCluster{
		laptop:       cluster.Laptop(cloud, harness.Binary(t)),
		cloud:        cloud,
		kubeconfig:   cluster.Kubeconfig,
		emptiestNode: emptiest.node.Name,
		pods:         running.Items,
	}
}

// store writes what the kubelets, the scheduler and the controllers would have written.
func store(t *testing.T, cluster *harness.Cluster, hosts []*host, apps []placedApp) {
	config := rest.CopyConfig(cluster.Config)
	config.ContentType = runtime.ContentTypeProtobuf // JSON takes the server much longer
	client, err := kubernetes.NewForConfig(config)
	require.NoError(t, err)
	w := writer{client}

	system := workloads.SystemDaemonSet()
	daemons, err := client.AppsV1().
		DaemonSets(metav1.NamespaceSystem).
		Create(t.Context(), system.DaemonSets[0], metav1.CreateOptions{})
	require.NoError(t, err)
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(32)
	for i, h := range hosts {
		group.Go(func() error {
			if err := w.node(ctx, h); err != nil {
				return err
			}
			return w.pod(ctx, system.Sets()[0].Pod(i), ownedBy(daemons, "DaemonSet"), h)
		})
	}
	for _, app := range apps {
		group.Go(func() error { return w.app(ctx, app) })
	}
	require.NoError(t, group.Wait())
}

type writer struct{ kubernetes.Interface }

func ownedBy(owner metav1.Object, kind string) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
}

func (w writer) node(ctx context.Context, h *host) error {
	if _, err := w.CoreV1().Nodes().Create(ctx, harness.NewNode(h.pool, h.node), metav1.CreateOptions{}); err != nil {
		return err
	}
	_, err := w.StorageV1().CSINodes().Create(ctx, workloads.CSINode(h.node.Name), metav1.CreateOptions{})
	return err
}

func (w writer) app(ctx context.Context, app placedApp) error {
	objects := app.Objects()
	owners, err := w.controller(ctx, objects)
	if err != nil {
		return err
	}
	set := objects.Sets()[0]
	for i, h := range app.hosts {
		for _, claim := range set.Claims(i) {
			if err := w.claim(ctx, claim); err != nil {
				return err
			}
		}
		if err := w.pod(ctx, set.Pod(i), owners, h); err != nil {
			return err
		}
	}
	for _, budget := range objects.Budgets {
		if err := w.budget(ctx, budget, int32(app.Replicas)); err != nil {
			return err
		}
	}
	return nil
}

// controller stores an app's StatefulSet, or its Deployment and a ReplicaSet. It returns the owner of the pods.
func (w writer) controller(ctx context.Context, objects workloads.Objects) ([]metav1.OwnerReference, error) {
	if len(objects.StatefulSets) > 0 {
		set, err := w.AppsV1().
			StatefulSets(metav1.NamespaceDefault).
			Create(ctx, objects.StatefulSets[0], metav1.CreateOptions{})
		return ownedBy(set, "StatefulSet"), err
	}
	deployment, err := w.AppsV1().
		Deployments(metav1.NamespaceDefault).
		Create(ctx, objects.Deployments[0], metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	set, err := w.AppsV1().ReplicaSets(metav1.NamespaceDefault).Create(ctx, &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: deployment.Name, OwnerReferences: ownedBy(deployment, "Deployment")},
		Spec: appsv1.ReplicaSetSpec{
			Replicas: deployment.Spec.Replicas,
			Selector: deployment.Spec.Selector,
			Template: deployment.Spec.Template,
		},
	}, metav1.CreateOptions{})
	return ownedBy(set, "ReplicaSet"), err
}

func (w writer) claim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	claim, err := w.CoreV1().PersistentVolumeClaims(claim.Namespace).Create(ctx, claim, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return harness.Bind(ctx, w.CoreV1(), claim, workloads.StorageClasses()[0])
}

func (w writer) pod(ctx context.Context, pod *corev1.Pod, owners []metav1.OwnerReference, h *host) error {
	pod.OwnerReferences = owners
	pod.Spec.NodeName = h.node.Name
	pod, err := w.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	since := metav1.NewTime(h.node.OrderedAt)
	pod.Status.Phase = corev1.PodRunning
	pod.Status.StartTime = &since
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: since},
		{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: since},
	}
	_, err = w.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

func (w writer) budget(ctx context.Context, budget *policyv1.PodDisruptionBudget, pods int32) error {
	budget, err := w.PolicyV1().PodDisruptionBudgets(budget.Namespace).Create(ctx, budget, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	allowed := budget.Spec.MaxUnavailable.IntVal
	budget.Status = policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: budget.Generation,
		ExpectedPods:       pods,
		CurrentHealthy:     pods,
		DesiredHealthy:     pods - allowed,
		DisruptionsAllowed: allowed,
	}
	_, err = w.PolicyV1().PodDisruptionBudgets(budget.Namespace).UpdateStatus(ctx, budget, metav1.UpdateOptions{})
	return err
}
