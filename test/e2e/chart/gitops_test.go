//go:build e2e

package chart

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/launcher"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// sync applies a render, as Argo CD does.
func (c cluster) sync(args ...string) {
	c.t.Helper()
	manifests := mustRun(c.t, "helm", append(args, "--kube-version=1.36.0")...)
	mustRun(
		c.t,
		"kubectl",
		"apply",
		"--validate=strict",
		"--kubeconfig",
		c.Kubeconfig,
		"-f",
		harness.WriteFile(c.t, "all.yaml", manifests),
	)
}

func TestTwoRendersKeepTheFirstInventory(t *testing.T) {
	c := startCluster(t, harness.ClusterOptions{})
	cloud := harness.StartCloud(t)
	pool := cloud.AddPool(dokstest.PoolSpec{Name: "legacy", Count: 1})
	c.JoinNodes(cloud, harness.NodeOptions{})
	c.CreateNamespace(name)
	for i, version := range []string{"1.35.2", "1.36.1"} {
		c.sync(
			chartArgs(
				t,
				"template",
				"inventory.enabled=true",
				"replicas=0",
				"cloudConfig.url="+cloud.URL,
				"autoscaler.version="+version,
			)...)
		jobs, err := c.Client.BatchV1().
			Jobs(name).
			List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/version=v" + version})
		require.NoError(t, err)
		require.Len(t, jobs.Items, 1)
		process := c.newPod(jobs.Items[0].Spec.Template.Spec).startProcess(0)
		require.Zero(t, process.Wait())
		assert.Contains(t, process.Log(), []string{"Saved", "Kept"}[i])
		pool.Rename("renamed")
	}
	assert.NotContains(t, c.configMap(name, name+"-inventory").Data["inventory.yaml"], "renamed")
}

const gitOpsValues = `
fullnameOverride: scaler
global: {imageRegistry: mirror.invalid}
image: {digest: "sha256:DIGEST"}
serviceAccount: {name: mine, annotations: {a: b}}
commonLabels: {team: platform}
podSecurityContext: {runAsUser: 1000}
securityContext: {privileged: false}
topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway}]
updateStrategy: {type: Recreate}
revisionHistoryLimit: 2
deploymentAnnotations: {owner: platform}
inventory: {enabled: true}
headroom: {enabled: true}
autoscaler: {version: 1.37.0, extraArgs: {nodes: "1:2:a", nodes_1: "0:3:b"}}
metrics: {enabled: true, alerts: {labels: {route: pager}}, dashboard: {enabled: true}}
extraObjects:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}-extra", namespace: doks-autoscaler, labels: {team: platform}}}
`

func TestTheValuesThatGitOpsUsersExpect(t *testing.T) {
	digest := strings.Repeat("ab", 32)
	args := append(
		chartArgs(t, "template"),
		"--values",
		harness.WriteFile(t, "values.yaml", strings.Replace(gitOpsValues, "DIGEST", digest, 1)),
	)
	objects := decode(t, mustRun(t, "helm", append(args, "--kube-version=1.37.0")...))
	for _, object := range objects {
		assert.Equal(t, "platform", object.GetLabels()["team"], id(object))
	}
	d := find[appsv1.Deployment](t, objects, "Deployment/scaler")
	pod := d.Spec.Template.Spec
	assert.Equal(t, "mirror.invalid/doks-autoscaler:v1.37.0-doks.0.1.0@sha256:"+digest, pod.Containers[0].Image)
	assert.Equal(
		t,
		"mirror.invalid/pause:3.10",
		find[appsv1.Deployment](t, objects, "Deployment/scaler-headroom").Spec.Template.Spec.Containers[0].Image,
	)
	assert.Equal(t, "mine", pod.ServiceAccountName)
	assert.Equal(t, "b", find[corev1.ServiceAccount](t, objects, "ServiceAccount/mine").Annotations["a"])
	assert.Equal(t, corev1.DNSDefault, pod.DNSPolicy)
	assert.EqualValues(t, 1000, *pod.SecurityContext.RunAsUser)
	assert.Equal(t, new(false), pod.Containers[0].SecurityContext.Privileged)
	assert.Len(t, pod.TopologySpreadConstraints, 1)
	assert.Equal(t, appsv1.RecreateDeploymentStrategyType, d.Spec.Strategy.Type)
	assert.EqualValues(t, 2, *d.Spec.RevisionHistoryLimit)
	assert.Equal(t, "platform", d.Annotations["owner"])
	parsed, err := launcher.Parse(pod.Containers[0].Args)
	require.NoError(t, err)
	assert.Equal(t, []string{"1:2:a", "0:3:b"}, parsed.NodeSpecs)
	assert.Equal(t, "1.37.0", parsed.AutoscalerVersion)
	rules := find[corev1.ConfigMap](t, objects, "ConfigMap/scaler-prometheus").Data["rules.yaml"]
	assert.Equal(t, strings.Count(rules, "alert: "), strings.Count(rules, "route: pager"))
	find[corev1.ConfigMap](t, objects, "ConfigMap/"+name+"-extra")

	c := startCluster(t, harness.ClusterOptions{})
	c.CreateNamespace(name)
	c.sync(args...)
}

func TestTheUsersOwnAccountAndMonitoringNamespace(t *testing.T) {
	for _, object := range render(t, "nameOverride=other", "rbac.create=false", "serviceAccount.create=false",
		"serviceAccount.name=mine", "inventory.enabled=true",
		"metrics.enabled=true", "metrics.serviceMonitor.enabled=true", "metrics.serviceMonitor.namespace=monitoring") {
		assert.NotRegexp(t, "Role|ServiceAccount", object.GetKind())
		assert.Contains(t, object.GetName(), name+"-other")
		assert.Equal(
			t,
			strings.HasPrefix(object.GetAPIVersion(), "monitoring"),
			object.GetNamespace() == "monitoring",
			id(object),
		)
	}
}

func TestAPackagedChartNamesItsImage(t *testing.T) {
	dist := t.TempDir()
	mustRun(t, "sh", "-c", `cd "$0" && hack/chart.sh 9.8.7 registry.invalid/mine "$1"`, harness.Root(), dist)
	assert.Contains(
		t,
		mustRun(
			t,
			"helm",
			"template",
			name,
			dist+"/doks-autoscaler-9.8.7.tgz",
			"--namespace",
			name,
			"--set=token.existingSecret=mine",
			"--kube-version=1.36.0",
		),
		"registry.invalid/mine:v1.36.1-doks.9.8.7",
	)
}
