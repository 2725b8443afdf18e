//go:build e2e

package harness_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

func startWithNodes(t *testing.T, nodes int) *harness.Cluster {
	cluster := harness.StartCluster(t, harness.ClusterOptions{})
	cloud := harness.StartCloud(t)
	cloud.AddSystemPool()
	cloud.AddPool(dokstest.PoolSpec{Name: "apps", Size: "g-8vcpu-32gb", Count: nodes})
	cluster.JoinNodes(cloud, harness.NodeOptions{})
	return cluster
}

func TestEveryChartRunsAndShrinks(t *testing.T) {
	cluster := startWithNodes(t, 6)
	c := workloads.NewCharts(1, 0)
	peak := workloads.Join(
		c.Ingress("public", workloads.HostPorts),
		c.Prometheus(),
		c.Postgres("db"),
		c.Redis("cache"),
		c.Web("soft", workloads.SoftSpread),
		c.Web("hard", workloads.HardSpread),
		c.WithoutRequests("tools"),
		c.Job("once", 0),
	)
	cluster.Apply(peak)
	cluster.WaitToRun(peak)

	job, err := cluster.Client.BatchV1().Jobs(peak.Jobs[0].Namespace).Get(t.Context(), "once", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, *job.Spec.Completions, job.Status.Succeeded)

	dns, err := cluster.Client.CoreV1().
		Pods(metav1.NamespaceSystem).
		List(t.Context(), metav1.ListOptions{LabelSelector: "app=coredns"})
	require.NoError(t, err)
	require.Len(t, dns.Items, 2)
	for _, pod := range dns.Items {
		node, err := cluster.Client.CoreV1().Nodes().Get(t.Context(), pod.Spec.NodeName, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, harness.SystemPool, node.Labels[harness.PoolLabel])
	}

	assert.False(t, cluster.Runs(peak.Shrunk()))
	cluster.ScaleTo(peak.Shrunk())
	cluster.WaitToRun(peak.Shrunk())
}

func TestANodeTakesFifteenVolumes(t *testing.T) {
	cluster := startWithNodes(t, 1)
	cluster.DeployStateful(harness.Pods{Name: "db", Count: 16})
	cluster.WaitForPods("db", 15)
	harness.WaitFor(t, "the scheduler to refuse the last pod", func() bool {
		pods, err := cluster.Client.CoreV1().
			Pods(metav1.NamespaceDefault).
			List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName="})
		require.NoError(t, err)
		return len(pods.Items) == 1 &&
			slices.ContainsFunc(pods.Items[0].Status.Conditions, func(c corev1.PodCondition) bool {
				return strings.Contains(c.Message, "max volume count")
			})
	})
	assert.Len(t, cluster.RunningPods("db"), 15)
}

func TestAnEphemeralVolumeGoesWithItsPod(t *testing.T) {
	cluster := startWithNodes(t, 1)
	volumes := func() []corev1.PersistentVolume {
		list, err := cluster.Client.CoreV1().PersistentVolumes().List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		return list.Items
	}
	claim := workloads.ClaimTemplate("scratch", 1).Spec
	claim.StorageClassName = nil
	cluster.CreatePods(harness.Pods{Name: "build", Count: 1, Edit: func(spec *corev1.PodSpec) {
		spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{
			Ephemeral: &corev1.EphemeralVolumeSource{
				VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claim},
			},
		}}}
	}})
	cluster.WaitForPods("build", 1)
	require.Len(t, volumes(), 1)
	assert.Equal(t, workloads.DefaultStorageClass, volumes()[0].Spec.StorageClassName)

	cluster.DeletePods("build")
	harness.WaitFor(t, "the volume to go", func() bool { return len(volumes()) == 0 })
}
