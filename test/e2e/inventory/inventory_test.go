//go:build e2e

package inventory_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/inventory"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

const (
	namespace  = "ops"
	stockImage = "registry.k8s.io/autoscaling/cluster-autoscaler:v1.33.6"
	ourImage   = "registry.example/doks-autoscaler:v1.34.1-doks.0.1.0"
)

// laptop has a token and a kubeconfig in its environment, and nothing else.
type laptop struct {
	t          *testing.T
	cluster    *harness.Cluster
	cloud      *harness.Cloud
	kubeconfig string
}

func newLaptop(t *testing.T) laptop {
	t.Helper()
	cluster := harness.StartCluster(t, harness.ClusterOptions{})
	cluster.CreateNamespace(namespace)
	return laptop{t: t, cluster: cluster, cloud: harness.StartCloud(t), kubeconfig: cluster.Kubeconfig}
}

// shell runs a command line, and returns its output and exit status.
func (l laptop) shell(line string) (string, int) {
	l.t.Helper()
	path := []string{filepath.Dir(harness.Binary(l.t)), os.Getenv("KUBEBUILDER_ASSETS"), os.Getenv("PATH")}
	cmd := exec.CommandContext(l.t.Context(), "sh", "-c", line)
	cmd.Env = []string{
		"PATH=" + strings.Join(path, string(os.PathListSeparator)), "HOME=" + l.t.TempDir(), "KUBECONFIG=" + l.kubeconfig,
		"DIGITALOCEAN_ACCESS_TOKEN=" + dokstest.Token, "DIGITALOCEAN_API_URL=" + l.cloud.URL,
	}
	var out bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &out
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		require.NoError(l.t, err)
	}
	return out.String(), cmd.ProcessState.ExitCode()
}

func (l laptop) succeed(line string) string {
	l.t.Helper()
	out, status := l.shell(line)
	require.Zero(l.t, status, "%s\n%s", line, out)
	return out
}

func (l laptop) deploy(namespace, name, image string, replicas int32) {
	labels := map[string]string{"app": name}
	_, err := l.cluster.Client.AppsV1().Deployments(namespace).Create(l.t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: image}}},
		}},
	}, metav1.CreateOptions{})
	require.NoError(l.t, err)
}

func (l laptop) register(nodes ...*corev1.Node) {
	var group errgroup.Group
	group.SetLimit(8)
	for _, node := range nodes {
		group.Go(func() error {
			_, err := l.cluster.Client.CoreV1().Nodes().Create(l.t.Context(), node, metav1.CreateOptions{})
			return err
		})
	}
	require.NoError(l.t, group.Wait())
}

func (l laptop) addPool(spec dokstest.PoolSpec) *dokstest.Pool {
	pool := l.cloud.AddPool(spec)
	state := pool.State()
	nodes := make([]*corev1.Node, len(state.Nodes))
	for i, node := range state.Nodes {
		nodes[i] = harness.NewNode(state, node)
	}
	l.register(nodes...)
	return pool
}

// saved returns the stored snapshot, and its node count by manager.
func (l laptop) saved() (inventory.Snapshot, map[inventory.Manager]int) {
	l.t.Helper()
	snapshot, err := inventory.Load(l.t.Context(), l.cluster.Client.CoreV1().ConfigMaps(namespace), inventory.ConfigMapName)
	require.NoError(l.t, err)
	counts := map[inventory.Manager]int{}
	for _, group := range snapshot.Groups {
		counts[group.Manager] += len(group.Nodes)
	}
	return snapshot, counts
}

// asReader returns the laptop of a service account that may list Nodes and Deployments, and write nothing.
func (l laptop) asReader() laptop {
	ctx, client, meta := l.t.Context(), l.cluster.Client, metav1.ObjectMeta{Name: "reader"}
	_, accountErr := client.CoreV1().ServiceAccounts(namespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: meta}, metav1.CreateOptions{})
	_, roleErr := client.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"", "apps"}, Resources: []string{"nodes", "deployments"}, Verbs: []string{"list"}},
	}}, metav1.CreateOptions{})
	_, bindingErr := client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: namespace, Name: meta.Name}},
	}, metav1.CreateOptions{})
	require.NoError(l.t, errors.Join(accountErr, roleErr, bindingErr))

	l.kubeconfig = l.cluster.ServiceAccountKubeconfig(namespace, meta.Name)
	harness.WaitFor(l.t, "the role to apply", func() bool {
		_, status := l.shell("doks-autoscaler inventory --cluster sample")
		return status == 0
	})
	return l
}

func TestInventoryOfAThousandNodes(t *testing.T) {
	l := newLaptop(t)
	for i := range 10 {
		l.addPool(dokstest.PoolSpec{Name: fmt.Sprintf("web-%d", i), Count: 99, Tags: harness.Tags("enabled:true", "max:100")})
	}
	l.addPool(dokstest.PoolSpec{Name: "system", Count: 3})
	l.addPool(dokstest.PoolSpec{Name: "legacy", Count: 4, AutoScale: true, MinNodes: 1, MaxNodes: 5})
	l.register(
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "karp", Labels: map[string]string{"karpenter.sh/nodepool": "default"}}},
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "by-hand"}, Spec: corev1.NodeSpec{ProviderID: "digitalocean://1"}},
		&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "metal"}, Spec: corev1.NodeSpec{ProviderID: "metal://a"}},
	)
	l.deploy("kube-system", "scaler", stockImage, 0)
	l.deploy(namespace, "ours", ourImage, 1)
	l.deploy(namespace, "shop", "shop:1", 1)

	const save = "doks-autoscaler inventory --cluster sample --save -n " + namespace
	assert.Contains(t, l.succeed(save), "Cluster sample: 1000 Nodes")
	snapshot, counts := l.saved()
	assert.Equal(t, map[inventory.Manager]int{
		inventory.ThisAutoscaler: 990, inventory.DOKSAutoscaler: 4, inventory.FixedPool: 3, inventory.Karpenter: 1, inventory.Standalone: 1, inventory.Unknown: 1,
	}, counts)
	assert.Equal(t, []inventory.Autoscaler{
		{Namespace: "kube-system", Name: "scaler", Version: "v1.33.6", Image: stockImage},
		{Namespace: namespace, Name: "ours", Replicas: 1, Running: true, Version: "v1.34.1-doks.0.1.0", Image: ourImage, Ours: true},
	}, snapshot.Autoscalers)

	l.succeed("doks-autoscaler pools set legacy --adopt --cluster sample")
	assert.Regexp(t, `doks-managed +legacy`, l.succeed("doks-autoscaler inventory --saved -n "+namespace))

	reader := l.asReader()
	out, status := reader.shell(save)
	assert.Equal(t, 2, status)
	assert.Contains(t, out, "forbidden")
	assert.Contains(t, reader.succeed(save+" --best-effort"), "Warning: cannot save")

	l.succeed(save)
	_, counts = l.saved()
	assert.Equal(t, 994, counts[inventory.ThisAutoscaler], "a second save updates the record")
}

func TestDoctorsFixesWorkAsPrinted(t *testing.T) {
	l := newLaptop(t)
	if _, status := l.shell("command -v kubectl"); status != 0 {
		t.Skip("needs kubectl, in KUBEBUILDER_ASSETS or on PATH")
	}
	web := l.addPool(dokstest.PoolSpec{Name: "web", Count: 2, Tags: harness.Tags("enabled:true", "min:0", "max:5", "scale-to-zero:true")})
	l.addPool(dokstest.PoolSpec{Name: "typo", Count: 1, Tags: harness.Tags("enabled:true", "maxx:3")})
	l.deploy("kube-system", "cluster-autoscaler", stockImage, 1)
	l.deploy(namespace, "ours", ourImage, 1)
	_, err := l.cluster.Client.CoreV1().Pods(namespace).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "ours-1", Labels: map[string]string{"app": "ours"}},
		Spec:       corev1.PodSpec{NodeName: web.State().Nodes[0].Name, Containers: []corev1.Container{{Name: "main", Image: ourImage}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	const doctor = "doks-autoscaler doctor --cluster sample"
	out, status := l.shell(doctor)
	require.Equal(t, 1, status, out)
	for _, check := range []string{"tags", "autoscalers", "version", "own-pod"} {
		assert.Contains(t, out, "FAIL  "+check+":")
	}
	for line := range strings.Lines(out) {
		// There is no registry to push an image to.
		if command, ok := strings.CutPrefix(strings.TrimSpace(line), "$ "); ok && !strings.HasPrefix(command, "make push") {
			l.succeed(command)
		}
	}
	assert.Contains(t, l.succeed(doctor), "0 findings, 2 checks skipped.", "the two budgets are not set")
	assert.Contains(t, l.asReader().succeed(doctor), "skip  own-pod: list Pods")

	l.cloud.AddCluster("staging")
	out, status = l.shell("doks-autoscaler doctor --cluster staging")
	assert.Equal(t, 1, status)
	assert.Contains(t, out, "FAIL  kubeconfig:")
}
