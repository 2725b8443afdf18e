//go:build e2e

package scaling

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/why"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

func TestAMixEndsAtItsPlanThoughTheLargeNodeComesFirst(t *testing.T) {
	play(t, func(s *scene) {
		s.pool("large", "m-2vcpu-16gb", 0)
		s.pool("small", small, 0).SetTimings(dokstest.Timings{Droplet: time.Second, Running: 20 * time.Second})
		s.JoinNodes(s.cloud, harness.NodeOptions{StartupTaintFor: 3 * time.Second})
		apps := []harness.Pods{
			{Name: "api", Count: 1, CPU: "1", Memory: "2Gi"},
			{Name: "cache", Count: 1, CPU: "1", Memory: "12Gi"},
		}
		for _, app := range apps {
			s.Deploy(app)
			time.Sleep(time.Second) // the scheduler tries the older pod first
		}
		s.launch()
		s.WaitFor("the pods to run", func() bool { return s.AllRun(apps) })
		s.WaitLoops(settle)
		assert.Equal(t, "1 x m-2vcpu-16gb, 1 x s-2vcpu-4gb", s.cloud.Mix())
		assert.Equal(t, 2, s.cloud.Outcomes().Ordered.API)
	})
}

func TestOneMorePodWithAConstraintAddsOneSmallNodeAtMost(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(*corev1.PodSpec){
		"a host port": func(spec *corev1.PodSpec) {
			spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
		},
		"a spread": func(spec *corev1.PodSpec) {
			spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				TopologyKey: corev1.LabelHostname, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule,
				LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "odd"}},
			}}
		},
	} {
		playAs(t, name, func(t *testing.T, s *scene) {
			s.pool("web", "s-8vcpu-16gb", 0, "size-family:s", "size:m-2vcpu-16gb")
			s.join()
			s.cloud.SetTimings(dokstest.Timings{Droplet: time.Second, Running: time.Hour})
			s.Deploy(harness.Pods{Name: "web", Count: 28, CPU: "300m", Memory: "600Mi"})
			s.Deploy(harness.Pods{Name: "worker", Count: 8, CPU: "2200m", Memory: "2Gi"})
			s.Deploy(harness.Pods{Name: "cache", Count: 4, CPU: "500m", Memory: "11Gi"})
			s.launch()
			s.WaitFor("an order", func() bool { return s.cloud.Bill() > 0 })
			s.WaitLoops(2 * settle)
			before := s.cloud.Bill()

			s.Deploy(harness.Pods{Name: "odd", Count: 1, CPU: "50m", Edit: edit})
			s.WaitLoops(3 * settle)
			assert.LessOrEqual(t, s.cloud.Bill(), before+0.018, s.cloud.Mix())
		})
	}
}

func TestADaemonSetWithOnlyALimitBuysNoUselessNode(t *testing.T) {
	play(t, func(s *scene) {
		s.pool("web", small, 0, "size-family:s")
		s.join()
		labels := map[string]string{"app": "agent"}
		limits := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("700m")}
		s.Apply(workloads.Objects{DaemonSets: []*appsv1.DaemonSet{
			{
				ObjectMeta: metav1.ObjectMeta{Name: "agent", Namespace: metav1.NamespaceSystem},
				Spec: appsv1.DaemonSetSpec{
					Selector: &metav1.LabelSelector{MatchLabels: labels},
					Template: corev1.PodTemplateSpec{
						ObjectMeta: metav1.ObjectMeta{Labels: labels},
						Spec: corev1.PodSpec{
							Containers: []corev1.Container{
								{
									Name:      "main",
									Image:     "never-pulled.invalid/agent",
									Resources: corev1.ResourceRequirements{Limits: limits},
								},
							},
						},
					},
				},
			},
		}})
		s.demand("app", 1)
		s.launch()
		s.WaitForPods("app", 1)
		assert.Equal(t, "1 x "+large, s.cloud.Mix())
		assert.Equal(t, 1, s.cloud.Outcomes().Ordered.API)
	})
}

func TestPodsWithVolumesGetTheirNodesInOneOrder(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string][]string{"a family": {"size-family:s"}, "the only pool": nil} {
		playAs(t, name, func(t *testing.T, s *scene) {
			s.pool("data", large, 0, settings...)
			s.join()
			s.DeployStateful(harness.Pods{Name: "db", Count: 28, CPU: "10m", Memory: "10Mi"})
			harness.WaitFor(t, "the claims to be bound", func() bool {
				volumes, err := s.Client.CoreV1().PersistentVolumes().List(t.Context(), metav1.ListOptions{})
				return err == nil && len(volumes.Items) == 28
			})
			s.launch()
			s.WaitForPods("db", 28)
			assert.Len(t, s.cloud.Writes(), 1)
			assert.Equal(t, 2, s.cloud.Outcomes().Ordered.API)
		})
	}
}

func TestAnExistingPoolGrowsBeforeASiblingOfItsSizeIsMade(t *testing.T) {
	play(t, func(s *scene) {
		s.pool("web", "s-8vcpu-16gb", 0, "size:"+small)
		other := s.pool("other", small, 0)
		s.join()
		s.demand("app", 1)
		s.launch()
		s.WaitForPods("app", 1)
		assert.Equal(t, 1, ordered(other))
		assert.Len(t, s.cloud.Writes(), 1)
	})
}

func TestAnOldSystemPodsAnnotationDoesNotKeepItsNode(t *testing.T) {
	play(t, func(s *scene) {
		s.cloud.AddPool(dokstest.PoolSpec{Name: "fixed", Size: large, Count: 1})
		pool := s.pool("web", small, 1, "min:0", "scale-to-zero:true")
		s.join()
		node := pool.State().Nodes[0].Name
		owner, err := s.Client.CoreV1().
			ConfigMaps(metav1.NamespaceSystem).
			Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owner"}}, metav1.CreateOptions{})
		require.NoError(t, err)
		_, err = s.Client.CoreV1().Pods(metav1.NamespaceSystem).Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name:        "addon",
				Annotations: map[string]string{doksnode.SafeToEvict: "false"},
				OwnerReferences: []metav1.OwnerReference{
					*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap")),
				},
			},
			Spec: corev1.PodSpec{
				NodeName:   node,
				Containers: []corev1.Container{{Name: "main", Image: "never-pulled.invalid/addon"}},
			},
		}, metav1.CreateOptions{})
		require.NoError(t, err)
		s.launch(
			"--skip-nodes-with-custom-controller-pods=false",
			"--blocking-system-pod-distruption-timeout=1s",
			"--scale-down-unneeded-time=20s",
		)
		assert.Contains(t, s.waitForVerdict("node", node, why.WillGo).Caveats[0], "This does not keep the node")
		s.waitForTarget(pool, 0)
	})
}
