//go:build e2e

package inventory_test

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
)

func TestDoctorsFixesWorkAsPrinted(t *testing.T) {
	l := newLaptop(t)
	l.need("kubectl")
	web := l.addPool(dokstest.PoolSpec{
		Name:  "web",
		Count: 2,
		Tags:  harness.Tags("enabled:true", "min:0", "max:5", "scale-to-zero:true"),
	})
	l.addPool(dokstest.PoolSpec{Name: "typo", Count: 1, Tags: harness.Tags("enabled:true", "maxx:3")})
	l.deploy("kube-system", "cluster-autoscaler", stockImage, 1)
	l.deploy(namespace, "ours", ourImage, 1)
	_, err := l.cluster.Client.CoreV1().Pods(namespace).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "ours-1", Labels: map[string]string{"app": "ours"}},
		Spec: corev1.PodSpec{
			NodeName:   web.State().Nodes[0].Name,
			Containers: []corev1.Container{{Name: "main", Image: ourImage}},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	const doctor = "doks-autoscaler doctor --cluster sample"
	l.followAdvice(doctor, "", "tags", "autoscalers", "version", "own-pod")
	assert.Contains(
		t,
		l.succeed(doctor),
		"0 findings, 6 checks skipped.",
		"the two budgets are not set, and no daemon runs",
	)
	withFewRights := l.asReader().succeed(doctor)
	assert.Contains(t, withFewRights, "skip  own-pod: list Pods")
	assert.Regexp(t, "skip  replicas: .*forbidden", withFewRights)

	l.cloud.AddPool(dokstest.PoolSpec{ClusterID: l.cloud.AddCluster("staging"), Name: "web", Count: 1})
	out, status := l.shell("doks-autoscaler doctor --cluster staging")
	assert.Equal(t, 1, status)
	assert.Contains(t, out, "FAIL  kubeconfig:")
}

func TestDoctorsFixPutsReplicasApart(t *testing.T) {
	l := newLaptop(t)
	l.need("kubectl")
	web := l.cloud.AddPool(dokstest.PoolSpec{Name: "web", Count: 1})
	l.cluster.JoinNodes(l.cloud, harness.NodeOptions{})
	app := harness.Pods{Name: "shop", Count: 2, CPU: "100m", Memory: "64Mi"}
	l.cluster.Deploy(app)
	l.cluster.WaitForPods(app.Name, app.Count)
	web.Resize(2)

	const doctor = "doks-autoscaler doctor --cluster sample --skip=pools"
	harness.WaitFor(t, "the second node to have room", func() bool {
		out, _ := l.shell(doctor)
		return strings.Contains(out, "FAIL  replicas:") && !strings.Contains(out, "No other node")
	})
	l.followAdvice(doctor, "", "replicas")
	assert.Contains(t, l.succeed(doctor), "ok    replicas:")
	assert.Len(
		t,
		slices.Compact(strings.Fields(l.succeed("kubectl get pods -o jsonpath={.items[*].spec.nodeName}"))),
		2,
	)
	assert.NotContains(t, l.succeed("kubectl get nodes"), "SchedulingDisabled")
}

func TestDoctorsHelmFixesWorkAsPrinted(t *testing.T) {
	l := newLaptop(t)
	l.need("helm")
	l.addPool(dokstest.PoolSpec{Name: "web", Count: 2, Tags: harness.Tags("enabled:true", "max:5")})
	l.succeed("helm install doks-autoscaler ./charts/doks-autoscaler -n " + namespace +
		" --set image.repository=registry.example/x,autoscaler.version=1.35.2,token.value=old --set-json " +
		"cloudConfig.max_hourly_cost=0.01")

	doctor := "doks-autoscaler doctor --cloud-config " + l.cloud.WriteConfig("max_hourly_cost: 0.01")
	l.followAdvice(doctor, "", "cost-budget", "version")
	assert.Contains(
		t,
		l.succeed("helm get values doks-autoscaler -n "+namespace),
		"max_hourly_cost: 0.11",
		"enough for one more node",
	)
	assert.Contains(t, l.succeed("doks-autoscaler doctor --cluster sample"), "ok    version:")

	l.cloud.SetToken("new-token")
	inPod := "POD_NAME=pod POD_NAMESPACE=" + namespace + " DOKS_AUTOSCALER_CLOUD_CONFIG=" + l.cloud.WriteConfig()
	l.followAdvice(inPod+" doks-autoscaler doctor", "new-token", "token")
	secret, err := l.cluster.Client.CoreV1().Secrets(namespace).Get(t.Context(), "doks-autoscaler", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, "new-token", string(secret.Data["token"]))
}
