//go:build e2e

package chart

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/launcher"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/listeners"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

func id(object *unstructured.Unstructured) string { return object.GetKind() + "/" + object.GetName() }

func find[T any](t *testing.T, objects []*unstructured.Unstructured, wanted string) *T {
	t.Helper()
	index := slices.IndexFunc(objects, func(o *unstructured.Unstructured) bool { return id(o) == wanted })
	require.GreaterOrEqual(t, index, 0, "no %s", wanted)
	typed := new(T)
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(objects[index].Object, typed))
	return typed
}

func TestMistakesAreRefused(t *testing.T) {
	for flag, want := range map[string]string{
		"--set=replicaCount=2":                      "replicaCount",
		"--set=metrics.enable=true":                 "enable",
		"--set=cloudConfig.clusterID=x":             "clusterID",
		"--set=cloudConfig.cluster_id=production":   "cluster_id",
		"--set=cloudConfig.max_hourly_cost=$5":      "max_hourly_cost",
		"--set=autoscaler.version=1.34.5":           "1.35",
		"--set=autoscaler.expander=cheap":           "expander",
		"--set=autoscaler.extraArgs.--v=2":          "--v",
		"--set=autoscaler.extraArgs.cloud_config=x": "remove autoscaler.extraArgs.cloud_config",
		"--set=image.repository=":                   "make push",
		"--set=image.repository=host/image:tag":     "repository",
		"--set=token.value=":                        "exactly one of",
		"--set=token.existingSecret=mine":           "exactly one of",
		"--namespace=kube-system":                   "holds the lease",

		"--set=existingConfigMap.name=mine,cloudConfig.max_hourly_cost=5": "would be ignored",
	} {
		out, err := tool(t, "helm", append(chartArgs(t, "template"), "--kube-version=1.36.0", flag)...)
		require.Error(t, err, flag)
		assert.Contains(t, out, want, flag)
	}
}

func TestValuesReachTheProgram(t *testing.T) {
	objects := render(
		t,
		"cloudConfig.cluster_id="+dokstest.ClusterID,
		"cloudConfig.max_hourly_cost=2.5",
		"cloudConfig.refresh_interval=0s",
		"autoscaler.version=1.35.2",
		"autoscaler.extraArgs.nodes={1:2:a,0:3:b}",
		"autoscaler.extraArgs.leader-elect=false",
	)

	cfg, warnings, err := nodepools.ParseConfig(
		[]byte(find[corev1.ConfigMap](t, objects, "ConfigMap/"+name).Data["cloud-config.yaml"]),
	)
	require.NoError(t, err)
	assert.Empty(t, warnings)
	assert.Equal(t, dokstest.ClusterID, cfg.ClusterID)
	assert.Equal(t, new(2.5), cfg.MaxHourlyCost)
	require.NotNil(t, cfg.RefreshInterval)
	assert.Zero(t, *cfg.RefreshInterval)

	container := find[appsv1.Deployment](t, objects, "Deployment/"+name).Spec.Template.Spec.Containers[0]
	assert.Contains(t, container.Image, ":v1.35.2-doks.")
	assert.Contains(t, container.Args, "--leader-elect=false")
	args, err := launcher.Parse(container.Args)
	require.NoError(t, err)
	assert.Equal(t, []string{"1:2:a", "0:3:b"}, args.NodeSpecs)
}

func TestTheChartDeploysTheImageThatMakeBuilds(t *testing.T) {
	image := find[appsv1.Deployment](t, render(t), "Deployment/"+name).Spec.Template.Spec.Containers[0].Image
	repository, tag, _ := strings.Cut(image, ":")

	assert.Contains(t, mustRun(t, "make", "-n", "-C", harness.Root(), "image", "IMAGE="+repository), " "+image+" ")
	for _, file := range []string{"sidecar.yaml", "upstream-chart-values.yaml"} {
		assert.Contains(t, readFile(t, harness.Root(), "examples", file), tag)
	}
	version, _, _ := strings.Cut(strings.TrimPrefix(tag, "v"), "-")
	assert.Contains(t, readFile(t, harness.Root(), "Dockerfile"), "ARG AUTOSCALER_VERSION="+version+"\n")
}

func TestTheSidecarExampleHasTheFlagsOfRun(t *testing.T) {
	objects := decode(t, readFile(t, harness.Root(), "examples", "sidecar.yaml"))
	args, err := launcher.Parse([]string{"--namespace=" + name, "--expander=priority,cheapest"})
	require.NoError(t, err)
	args.BinaryVersion = "1.36.1"

	assert.ElementsMatch(t, args.ChildArgs(append(
		listeners.ProviderFlags("/etc/client/client.yaml"),
		"--grpc-expander-url=unix:///run/provider/expander.sock",
		"--grpc-expander-cert=/run/provider/expander.crt",
	)...),
		find[appsv1.Deployment](t, objects, "Deployment/"+name).Spec.Template.Spec.Containers[0].Args)
}

func TestPrometheusAcceptsTheConfigAndTheAlertsFire(t *testing.T) {
	dir := t.TempDir()
	files := find[corev1.ConfigMap](t, render(t, "metrics.enabled=true"), "ConfigMap/"+name+"-prometheus").Data
	files["cases.yaml"] = readFile(t, "testdata", "alerts.yaml")
	for file, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600))
	}

	mustRun(t, "promtool", "check", "config", filepath.Join(dir, "scrape.yaml"))
	mustRun(t, "promtool", "check", "rules", filepath.Join(dir, "rules.yaml"))
	mustRun(t, "promtool", "test", "rules", filepath.Join(dir, "cases.yaml"))
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}
