//go:build e2e

package inventory_test

import (
	"bytes"
	"errors"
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
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/inventory"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

const (
	namespace  = "ops"
	stockImage = "registry.k8s.io/autoscaling/cluster-autoscaler:v1.33.6"
	ourImage   = "registry.example/doks-autoscaler:v1.35.2-doks.0.1.0"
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
	cmd := exec.CommandContext(l.t.Context(), "bash", "-c", line)
	cmd.Dir = harness.Root()
	cmd.Env = []string{
		"PATH=" + strings.Join(path, string(os.PathListSeparator)),
		"HOME=" + l.t.TempDir(),
		"KUBECONFIG=" + l.kubeconfig,
		"DIGITALOCEAN_ACCESS_TOKEN=" + dokstest.Token,
		"DIGITALOCEAN_API_URL=" + l.cloud.URL,
	}
	var out bytes.Buffer
	cmd.Stdout = &out
	cmd.Stderr = &out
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

func (l laptop) need(tool string) {
	if _, status := l.shell("command -v " + tool); status != 0 {
		l.t.Skipf("needs %s, in KUBEBUILDER_ASSETS or on PATH", tool)
	}
}

// followAdvice runs the commands that a doctor's command line prints, with text typed at each.
func (l laptop) followAdvice(doctor, typed string, checks ...string) {
	l.t.Helper()
	out, status := l.shell(doctor)
	require.Equal(l.t, 1, status, out)
	for _, check := range checks {
		assert.Contains(l.t, out, "FAIL  "+check+":")
	}
	for line := range strings.Lines(out) {
		// There is no registry to push an image to.
		command, ok := strings.CutPrefix(strings.TrimSpace(line), "$ ")
		if ok && !strings.HasPrefix(command, "make push") {
			l.succeed("{ " + command + "; } <<< '" + typed + "'")
		}
	}
}

func (l laptop) deploy(namespace, name, image string, replicas int32) {
	labels := map[string]string{"app": name}
	_, err := l.cluster.Client.AppsV1().Deployments(namespace).Create(l.t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas,
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: image}}},
			},
		},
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
	snapshot, err := inventory.Load(
		l.t.Context(),
		l.cluster.Client.CoreV1().ConfigMaps(namespace),
		inventory.ConfigMapName,
	)
	require.NoError(l.t, err)
	counts := map[inventory.Manager]int{}
	for _, group := range snapshot.Groups {
		counts[group.Manager] += len(group.Nodes)
	}
	return snapshot, counts
}

// asReader returns the laptop of a service account that may list Nodes and Deployments, and write nothing.
func (l laptop) asReader() laptop {
	ctx := l.t.Context()
	client := l.cluster.Client
	meta := metav1.ObjectMeta{Name: "reader"}
	_, accountErr := client.CoreV1().
		ServiceAccounts(namespace).
		Create(ctx, &corev1.ServiceAccount{ObjectMeta: meta}, metav1.CreateOptions{})
	_, roleErr := client.RbacV1().
		ClusterRoles().
		Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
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
