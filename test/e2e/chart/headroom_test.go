//go:build e2e

package chart

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

func (c cluster) headroom() *appsv1.Deployment {
	c.t.Helper()
	deployment, err := c.Client.AppsV1().Deployments(name).Get(c.t.Context(), name+"-headroom", metav1.GetOptions{})
	require.NoError(c.t, err)
	return deployment
}

func TestAPodTakesTheHeadroomWhichIsBoughtBack(t *testing.T) {
	t.Parallel()
	harness.AutoscalerBinary(t)
	c := startCluster(t, harness.ClusterOptions{})
	cloud := harness.StartCloud(t)
	web := cloud.AddPool(dokstest.PoolSpec{Name: "web", Count: 1, Tags: harness.Tags("enabled:true", "max:5")})
	c.JoinNodes(cloud, harness.NodeOptions{})
	c.deploy("headroom.enabled=true", "replicas=0")
	held := func() bool { return c.headroom().Status.ReadyReplicas == 1 }
	harness.WaitFor(t, "the headroom", held)
	autoscaler := c.StartAutoscaler(cloud, harness.AutoscalerOptions{Provider: harness.Launched})

	web.Stall(1, dokstest.StuckProvisioning)
	start := time.Now()
	c.Deploy(harness.Pods{Name: "app", Count: 1, CPU: "1"})
	c.WaitForPods("app", 1)
	t.Logf("the pod ran after %v, with no new node", time.Since(start).Round(100*time.Millisecond))
	autoscaler.WaitFor("an order", func() bool { return web.State().Target == 2 })
	web.Unstall()
	autoscaler.WaitFor("the headroom to be back", held)
	assert.Equal(t, 1, cloud.Outcomes().Ordered.API)
}

func TestTheScheduleChangesTheHeadroom(t *testing.T) {
	c := startCluster(t, harness.ClusterOptions{})
	values := []string{"headroom.enabled=true", "headroom.count=null"}
	c.deploy(values...)
	c.requireRestricted(c.headroom().Spec.Template.Spec)
	c.create("examples/headroom-schedule.yaml")
	job, err := c.Client.BatchV1().CronJobs(name).Get(t.Context(), "headroom-morning", metav1.GetOptions{})
	require.NoError(t, err)
	pod := job.Spec.JobTemplate.Spec.Template.Spec
	mustRun(
		t,
		"kubectl",
		append(pod.Containers[0].Args, "--kubeconfig="+c.ServiceAccountKubeconfig(name, pod.ServiceAccountName))...)
	c.deploy(values...)
	assert.EqualValues(t, 4, *c.headroom().Spec.Replicas)
}
