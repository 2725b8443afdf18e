//go:build e2e

package chart

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

const (
	priorityConfigMap = "cluster-autoscaler-priority-expander"
	auditPolicy       = `
apiVersion: audit.k8s.io/v1
kind: Policy
rules: [{level: Metadata, userGroups: ["system:serviceaccounts"]}]`
)

// world is a cluster as DOKS leaves it: the managed autoscaler holds its lease and owns its ConfigMaps.
type world struct {
	cluster
	cloud             *harness.Cloud
	web, big          *dokstest.Pool
	auditLog          string
	managedConfigMaps []*corev1.ConfigMap
	autoscalerAddress string
	providerAddress   string
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{
		auditLog:          filepath.Join(t.TempDir(), "audit.log"),
		autoscalerAddress: harness.FreeAddress(t),
		providerAddress:   harness.FreeAddress(t),
	}
	w.cluster = startCluster(t, harness.ClusterOptions{APIServerArgs: []string{
		"--audit-policy-file=" + harness.WriteFile(t, "policy.yaml", auditPolicy), "--audit-log-path=" + w.auditLog,
	}})
	w.cloud = harness.StartCloud(t)
	w.cloud.SetRateLimit(100_000, 0) // for its headers
	w.cloud.AddPool(dokstest.PoolSpec{
		ClusterID: w.cloud.AddCluster("other"),
		Name:      "web",
		Tags:      harness.Tags("enabled:true"),
	})
	w.web = w.cloud.AddPool(dokstest.PoolSpec{Name: "web", Count: 1, Tags: harness.Tags("enabled:true", "max:5")})
	w.big = w.cloud.AddPool(dokstest.PoolSpec{
		Name: "big",
		Size: "s-8vcpu-16gb",
		Tags: harness.Tags("enabled:true", "min:0", "scale-to-zero:true"),
	})
	w.cloud.AddPool(dokstest.PoolSpec{Name: "fixed"})
	w.JoinNodes(w.cloud, harness.NodeOptions{StartupTaintFor: 15 * time.Second})
	w.cloud.TrailWrites()

	_, err := w.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Create(t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "cluster-autoscaler"},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       new("managed"),
			LeaseDurationSeconds: new(int32(86400)),
			RenewTime:            new(metav1.NowMicro()),
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	for _, configMap := range []string{"cluster-autoscaler-status", priorityConfigMap} {
		w.managedConfigMaps = append(
			w.managedConfigMaps,
			w.createConfigMap(metav1.NamespaceSystem, configMap, map[string]string{"owner": "managed"}),
		)
	}
	return w
}

// install leaves out cluster_id, so the provider has to find its own among two clusters.
func (w *world) install() pod {
	w.t.Helper()
	w.deploy("cloudConfig.url="+w.cloud.URL, "cloudConfig.refresh_interval=1s")
	return w.newPod(w.deployment().Spec.Template.Spec)
}

func (w *world) autoscalerFlags() []string {
	return append(harness.FastFlags(), "--address="+w.autoscalerAddress)
}

func TestTheChartsArgumentsScale(t *testing.T) {
	t.Parallel()
	stock := harness.AutoscalerBinary(t)
	w := newWorld(t)
	w.exercise(
		w.install().
			startProcess(0, append(w.autoscalerFlags(), "--metrics-address="+w.providerAddress,
				"--autoscaler-binary="+stock)...),
	)
}

func TestTheImageScales(t *testing.T) {
	image := os.Getenv("DOKS_AUTOSCALER_IMAGE")
	if image == "" {
		t.Skip("needs a container engine: run make image, and set DOKS_AUTOSCALER_IMAGE to its name and tag")
	}
	w := newWorld(t)
	w.exercise(
		w.install().startContainer(image, append(w.autoscalerFlags(), "--metrics-address="+w.providerAddress)...),
	)
}

func TestTheExamples(t *testing.T) {
	c := startCluster(t, harness.ClusterOptions{})
	c.create("examples/manifests.yaml")
	c.requireRestricted(c.deployment().Spec.Template.Spec)
	c.requireRestricted(c.replaceWithSidecar())
}

func (c cluster) replaceWithSidecar() corev1.PodSpec {
	c.t.Helper()
	require.NoError(c.t, c.Client.AppsV1().Deployments(name).Delete(c.t.Context(), name, metav1.DeleteOptions{}))
	c.create("examples/sidecar.yaml")
	return c.deployment().Spec.Template.Spec
}

func TestTheSidecarExampleScales(t *testing.T) {
	t.Parallel()
	harness.AutoscalerBinary(t)
	w := newWorld(t)
	w.create("examples/manifests.yaml")
	w.editConfigMap(name, func(m *corev1.ConfigMap) {
		m.Data[configKey] += "refresh_interval: 1s\nurl: " + w.cloud.URL
	})
	_, err := w.Client.CoreV1().Secrets(name).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "digitalocean"}, StringData: map[string]string{"token": dokstest.Token},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	spec := w.replaceWithSidecar()
	if autoscaler := &spec.Containers[0]; !harness.KnowsTaintPrefixes(t) {
		// The example's comment says so.
		autoscaler.Args = slices.DeleteFunc(autoscaler.Args, func(arg string) bool {
			return strings.HasPrefix(arg, "--startup-taint-prefix")
		})
	}
	pod := w.newPod(spec)
	pod.startProcess(0, "--metrics-address="+w.providerAddress).WaitFor("the provider", w.ready)
	w.exercise(pod.startProcess(1, w.autoscalerFlags()...))
}

func (w *world) ready() bool {
	_, ok := harness.Get(w.providerAddress, "/readyz")
	return ok
}

// exercise takes a running autoscaler through its duties, and stops it.
func (w *world) exercise(autoscaler *harness.Process) {
	t := w.t
	autoscaler.WaitFor("the probes to pass", func() bool {
		_, alive := harness.Get(w.autoscalerAddress, "/health-check")
		return alive && w.ready()
	})
	autoscaler.WaitFor("the lease", func() bool {
		lease, err := w.Client.CoordinationV1().Leases(name).Get(t.Context(), "cluster-autoscaler", metav1.GetOptions{})
		return err == nil && lease.Spec.HolderIdentity != nil
	})

	t.Log("One pending pod buys one node, though that node keeps its start-up taint for many loops.")
	w.CreatePods(harness.Pods{Name: "app", Count: 2, CPU: "1"})
	w.WaitForPods("app", 2)
	require.Len(t, w.cloud.Writes(), 1)
	require.Equal(t, 2, w.web.State().Target, "the cheaper pool should have grown")

	t.Log("A node that is no longer needed is drained and removed.")
	for _, node := range w.web.State().Nodes {
		w.CreatePods(harness.Pods{Name: "small", Count: 1, CPU: "10m", Node: node.Name})
	}
	w.DeletePods("app")
	autoscaler.WaitFor("the scale-down", func() bool { return len(w.web.State().Nodes) == 1 })
	require.Len(t, w.RunningPods("small"), 1)

	t.Log("A priority tag beats the price.")
	w.big.SetTags(append(w.big.State().Tags, harness.Tags("priority:10")...)...)
	time.Sleep(2 * harness.ListLag) // until no read shows the old tags
	autoscaler.WaitFor("the priorities", func() bool {
		_, err := w.Client.CoreV1().ConfigMaps(name).Get(t.Context(), priorityConfigMap, metav1.GetOptions{})
		return err == nil
	})
	w.CreatePods(harness.Pods{Name: "app", Count: 2, CPU: "1"})
	autoscaler.WaitFor("a scale-up", func() bool { return w.web.State().Target+w.big.State().Target > 1 })
	require.Equal(t, 1, w.big.State().Target)

	t.Log("A raised min grows its pool.")
	w.WaitForPods("app", 2)
	w.web.SetTags(harness.Tags("enabled:true", "min:3", "max:5")...)
	autoscaler.WaitFor("the new min", func() bool { return len(w.web.State().In(dokstest.Running)) == 3 })
	assert.Equal(t, dokstest.Tally{API: 4}, w.cloud.Outcomes().Bought)
	assert.Zero(t, w.cloud.Outcomes().Lost)

	w.web.SetTags()
	autoscaler.WaitFor("the loss of the tags to show", func() bool {
		page, _ := harness.Get(w.providerAddress, "/metrics")
		return strings.Contains(page, `doks_autoscaler_pool_tags_lost{pool="web"`)
	})
	w.checkAlertsHaveTheirMetrics()
	assert.Zero(t, autoscaler.Stop())
	assert.NotContains(t, autoscaler.Log(), dokstest.Token)
	w.checkRights()
}

func (w *world) checkAlertsHaveTheirMetrics() {
	page, _ := harness.Get(w.providerAddress, "/metrics")
	for _, metric := range regexp.MustCompile(`doks_autoscaler_\w+`).FindAllString(readFile(w.t, harness.Root(),
		"charts", name, "alerts.yaml"), -1) {
		assert.Contains(w.t, page, "# TYPE "+metric+" ")
	}
}

func (w *world) checkRights() {
	requests := readFile(w.t, w.auditLog)
	require.Contains(w.t, requests, `"subresource":"eviction"`)
	for request := range strings.Lines(requests) {
		assert.NotContains(w.t, request, `"authorization.k8s.io/decision":"forbid"`)
	}
	for _, before := range w.managedConfigMaps {
		assert.Equal(w.t, before, w.configMap(before.Namespace, before.Name))
	}
}
