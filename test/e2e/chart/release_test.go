//go:build e2e

package chart

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// existing returns the ids of those of the objects that the API server has.
func (c cluster) existing(objects []*unstructured.Unstructured) []string {
	c.t.Helper()
	var ids []string
	resource := c.resources()
	for _, object := range objects {
		_, err := resource(object).Get(c.t.Context(), object.GetName(), metav1.GetOptions{})
		if !apierrors.IsNotFound(err) {
			require.NoError(c.t, err)
			ids = append(ids, id(object))
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// requireRestricted has the API server judge a pod by the strictest Pod Security Standard.
func (c cluster) requireRestricted(spec corev1.PodSpec) {
	c.t.Helper()
	ctx := c.t.Context()
	namespace, err := c.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "restricted-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	_, err = c.Client.CoreV1().
		Pods(namespace.Name).
		Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec},
			metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(c.t, err)
}

func TestInstallUpgradeToggleUninstall(t *testing.T) {
	const metrics, operator = "metrics.enabled=true", "metrics.serviceMonitor.enabled=true"
	possible := slices.Concat(render(t, metrics), render(t, metrics, operator))
	c := startCluster(t, harness.ClusterOptions{})
	c.create("test/e2e/chart/testdata/crds.yaml")
	harness.WaitFor(t, "the CRDs", func() bool {
		list, err := c.Client.Discovery().ServerResourcesForGroupVersion("monitoring.coreos.com/v1")
		return err == nil && len(list.APIResources) == 2
	})
	requireObjects := func(extra ...string) {
		t.Helper()
		require.ElementsMatch(t, append(
			extra,
			"ServiceAccount/"+name,
			"Role/"+name,
			"RoleBinding/"+name,
			"ClusterRole/"+name+":"+name,
			"ClusterRoleBinding/"+name+":"+name,
			"ConfigMap/"+name,
			"Secret/"+name,
			"Deployment/"+name,
			"PodDisruptionBudget/"+name,
			"ValidatingAdmissionPolicy/"+name+"."+name,
			"ValidatingAdmissionPolicyBinding/"+name+"."+name,
		), c.existing(possible))
	}

	notes := c.deploy("autoscaler.version=1.35.0")
	assert.Contains(t, notes, "Their minor versions should match")
	c.deploy()
	requireObjects()
	first := c.deployment()
	c.requireRestricted(first.Spec.Template.Spec)

	c.deploy(metrics)
	requireObjects("Service/"+name, "ConfigMap/"+name+"-prometheus")
	c.deploy(metrics, operator)
	requireObjects("Service/"+name, "ServiceMonitor/"+name, "PrometheusRule/"+name)
	c.deploy(operator)
	requireObjects()
	assert.Equal(t, first.Generation, c.deployment().Generation, "toggling metrics restarted the pods")

	for _, change := range []string{"cloudConfig.max_hourly_cost=5", "token.value=another"} {
		c.deploy(change)
		assert.NotEqual(
			t,
			first.Spec.Template.Annotations["checksum/config"],
			c.deployment().Spec.Template.Annotations["checksum/config"],
			change,
		)
	}

	mustRun(t, "helm", "uninstall", name, "--namespace", name, "--kubeconfig", c.Kubeconfig)
	assert.Empty(t, c.existing(possible))
}

func TestInventoryAtInstall(t *testing.T) {
	c := startCluster(t, harness.ClusterOptions{})
	cloud := harness.StartCloud(t)
	cloud.AddPool(dokstest.PoolSpec{Name: "legacy", Count: 2, AutoScale: true, MinNodes: 1, MaxNodes: 3})
	c.JoinNodes(cloud, harness.NodeOptions{})
	values := []string{"inventory.enabled=true", "cloudConfig.url=" + cloud.URL}

	// Nothing runs the Job here, and the install succeeds without it.
	c.deploy(values...)
	job, err := c.Client.BatchV1().Jobs(name).Get(t.Context(), name+"-inventory", metav1.GetOptions{})
	require.NoError(t, err)
	c.requireRestricted(job.Spec.Template.Spec)

	pod := c.newPod(job.Spec.Template.Spec)
	process := pod.startProcess(0)
	require.Zero(t, process.Wait())
	assert.NotContains(t, process.Log(), "Warning")

	c.deploy(values...)
	assert.NotContains(t, c.existing(render(t, values...)), "Job/"+job.Name)
	record, err := c.Client.CoreV1().ConfigMaps(name).Get(t.Context(), job.Name, metav1.GetOptions{})
	require.NoError(t, err)
	require.Len(t, record.Data, 1)
	for _, snapshot := range record.Data {
		assert.Contains(t, snapshot, "legacy")
		assert.Contains(t, snapshot, dokstest.ClusterName)
	}

	// The upgrade took the Job's rights away, so this run fails.
	process = pod.startProcess(0)
	assert.Zero(t, process.Wait())
	assert.Contains(t, process.Log(), "Warning")
}
