//go:build e2e

package chart

import (
	"os"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/rollout"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

const configKey = "cloud-config.yaml"

// newReplica returns the watcher of a pod that starts now, with the rights that the chart gives it.
func (c cluster) newReplica() *rollout.Watcher {
	c.t.Helper()
	conn, err := kube.Connect(kube.Options{Kubeconfig: c.ServiceAccountKubeconfig(name, name)})
	require.NoError(c.t, err)
	return rollout.New(rollout.Options{
		Client:          conn.Client,
		Namespace:       name,
		Deployment:      name,
		Log:             logr.Discard(),
		CloudConfigPath: "/etc/doks-autoscaler/config/" + configKey,
		CloudConfig:     []byte(c.configMap(name, name).Data[configKey]),
	})
}

func (c cluster) editConfigMap(configMapName string, edit func(*corev1.ConfigMap)) {
	c.t.Helper()
	configMap := c.configMap(name, configMapName)
	edit(configMap)
	_, err := c.Client.CoreV1().ConfigMaps(name).Update(c.t.Context(), configMap, metav1.UpdateOptions{})
	require.NoError(c.t, err)
}

func (c cluster) createConfigMap(namespace, configMapName string, data map[string]string) *corev1.ConfigMap {
	c.t.Helper()
	c.CreateNamespace(namespace)
	created, err := c.Client.CoreV1().ConfigMaps(namespace).Create(c.t.Context(),
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: configMapName}, Data: data}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	return created
}

func TestRollout(t *testing.T) {
	c := startCluster(t, harness.ClusterOptions{})
	c.createConfigMap(name, "proxy", map[string]string{"NO_PROXY": "a"})
	values := []string{"replicas=2", "extraEnvFrom[0].configMapRef.name=proxy"}
	c.deploy(values...)
	require.True(t, apierrors.IsForbidden(c.newReplica().Check(t.Context())), "the rights exist though rollout is off")

	values = append(values, "rollout.enabled=true")
	c.deploy(values...)
	replicas := []*rollout.Watcher{c.newReplica(), c.newReplica()}
	harness.WaitFor(t, "the new rights", func() bool { return replicas[0].Check(t.Context()) == nil })
	// rollouts has all replicas look at once, twice over, and returns how often they changed the Deployment.
	rollouts := func() int64 {
		before := c.deployment().Generation
		var group sync.WaitGroup
		for _, replica := range replicas {
			group.Go(func() {
				assert.NoError(t, replica.Check(t.Context()))
				assert.NoError(t, replica.Check(t.Context()))
			})
		}
		group.Wait()
		return c.deployment().Generation - before
	}
	assert.Zero(t, rollouts(), "at start")

	c.editConfigMap("proxy", func(m *corev1.ConfigMap) { m.Labels = map[string]string{"team": "a"} })
	assert.Zero(t, rollouts(), "after an edit of metadata")

	c.editConfigMap("proxy", func(m *corev1.ConfigMap) { m.Data["NO_PROXY"] = "b" })
	assert.EqualValues(t, 1, rollouts(), "after an edit of content")
	replicas = append(replicas, c.newReplica())
	assert.Zero(t, rollouts(), "once a new pod has started")

	rolled := c.deployment().Spec.Template
	require.Contains(t, rolled.Annotations, rollout.Annotation)
	c.deploy(values...)
	assert.Equal(t, rolled, c.deployment().Spec.Template, "an upgrade without changes disturbed our annotation")

	replicas = replicas[2:]
	c.deploy(append(values, "cloudConfig.max_hourly_cost=5")...)
	assert.Zero(t, rollouts(), "after a change by Helm, which rolls the pods itself")

	before := c.deployment().Generation
	c.editConfigMap(name, func(m *corev1.ConfigMap) { m.Data[configKey] = "max_hourly_cost: [" })
	require.ErrorContains(t, replicas[0].Check(t.Context()), "cloud config is invalid")
	assert.Equal(t, before, c.deployment().Generation)
	c.editConfigMap(name, func(m *corev1.ConfigMap) { m.Data[configKey] = "max_hourly_cost: 7" })
	assert.EqualValues(t, 1, rollouts(), "once the cloud config is mended")
}

func TestRunRollsOutAnExistingConfigMap(t *testing.T) {
	c := startCluster(t, harness.ClusterOptions{})
	cloud := harness.StartCloud(t)
	cloud.AddPool(dokstest.PoolSpec{Name: "web", Count: 1, Tags: harness.Tags("enabled:true")})
	c.JoinNodes(cloud, harness.NodeOptions{})
	c.createConfigMap(name, "mine", map[string]string{"doks": "url: " + cloud.URL + "\n"})
	c.deploy("existingConfigMap.name=mine", "existingConfigMap.key=doks", "rollout.enabled=true")
	child := harness.WriteFile(t, "idle", "#!/bin/sh\nexec /bin/sleep 3600\n")
	require.NoError(t, os.Chmod(child, 0o700))

	before := c.deployment()
	run := c.newPod(before.Spec.Template.Spec).
		startProcess(0, "--autoscaler-binary="+child, "--metrics-address="+harness.FreeAddress(t))
	run.WaitForLog("Watching ConfigMaps")
	run.WaitForLog("Starting the autoscaler")

	c.editConfigMap("mine", func(m *corev1.ConfigMap) { m.Data["doks"] += "refresh_interval: soon\n" })
	run.WaitForLog("cloud config is invalid")
	assert.Equal(t, before.Generation, c.deployment().Generation)

	c.editConfigMap("mine", func(m *corev1.ConfigMap) { m.Data["doks"] = "refresh_interval: 1m\nurl: " + cloud.URL })
	run.WaitForLog("Rolling out")
	assert.Equal(t, before.Generation+1, c.deployment().Generation)
}
