//go:build e2e

package moves

import (
	"cmp"
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

var realAutoscaler = flag.Bool("real-autoscaler", false, "run CLUSTER_AUTOSCALER_BIN in place of the stand-in")

const (
	small  = "s-2vcpu-4gb" // has room for 1.3 CPUs
	large  = "s-4vcpu-8gb" // has room for 3.3
	xlarge = "s-8vcpu-16gb"
	huge   = "g-8vcpu-32gb"

	// loop is the scan interval, in which the daemon counts all its waits.
	loop = 300 * time.Millisecond
	// patience is how many loops a move goes on without progress.
	patience = 60
	// settle is how many loops the daemon gets to do something wrong. It is well above the tags' and flags' times.
	settle = 20

	// onlyScaleDown leaves a pool no move but the plain scale-down, for as long as a test runs.
	onlyScaleDown = "consolidate-after:1h"
)

// scene is a cluster and a cloud for one test. Its Nodes are cordoned until launch, so that a test chooses where each
// pod starts.
type scene struct {
	*harness.Cluster
	*harness.Autoscaler // from launch on
	t                   *testing.T
	cloud               *harness.Cloud
	history             *harness.History // from launch on
	nodeOptions         harness.NodeOptions
	joined              bool
	// volumesMayMove lifts the invariant that no pod with a volume claim is evicted.
	volumesMayMove bool
	// standIn is the choice of autoscaler. A test sets it to read what the stand-in was told.
	standIn bool
}

// play runs a test beside others.
func play(t *testing.T, test func(*scene)) {
	t.Parallel()
	s := &scene{
		t:       t,
		Cluster: harness.StartCluster(t, harness.ClusterOptions{}),
		cloud:   harness.StartCloud(t),
		standIn: !*realAutoscaler,
	}
	s.cloud.AddSystemPool()
	s.cloud.SetBehavior(dokstest.Behavior{OrdersOutliveNodes: true}) // a lower count would cost a running node
	s.cloud.SetTimings(dokstest.Timings{Droplet: loop, Running: time.Second, Gone: time.Second})
	// This is deferred because a clean-up would run after the test's context has ended.
	defer s.checkInvariants()
	test(s)
}

func playAs(t *testing.T, name string, test func(*testing.T, *scene)) {
	t.Run(name, func(t *testing.T) { play(t, func(s *scene) { test(t, s) }) })
}

// tags returns those of a pool that consolidates and may go to zero, unless the settings say otherwise.
func tags(settings ...string) []string {
	for _, usual := range []string{"enabled:true", "min:0", "max:10", "scale-to-zero:true", "consolidate-after:2s"} {
		key, _, _ := strings.Cut(usual, ":")
		if !slices.ContainsFunc(settings, func(s string) bool { return strings.HasPrefix(s, key+":") }) {
			settings = append(settings, usual)
		}
	}
	return harness.Tags(settings...)
}

func (s *scene) pool(name, size string, count int, settings ...string) *dokstest.Pool {
	return s.cloud.AddPool(dokstest.PoolSpec{Name: name, Size: size, Count: count, Tags: tags(settings...)})
}

// spareNode adds a node that has room for any test's pods, and that no move removes.
func (s *scene) spareNode() {
	s.cloud.AddPool(dokstest.PoolSpec{
		Name:  "spare",
		Size:  huge,
		Count: 1,
		Tags:  harness.Tags("enabled:true", "min:1", "max:1"),
	})
}

// wasteful runs an app that fits a small node on a huge one. It returns that node, and the empty pool of small ones.
func (s *scene) wasteful(app harness.Pods) (old string, cheap *dokstest.Pool) {
	old = nodesOf(s.pool("dear", huge, 1))[0]
	cheap = s.pool("cheap", small, 0)
	app.Name = "app"
	app.Count = cmp.Or(app.Count, 2)
	app.CPU = "400m"
	app.Memory = "256Mi"
	s.deploy(app, old)
	return old, cheap
}

func nodesOf(pool *dokstest.Pool) (names []string) {
	for _, node := range pool.State().In(dokstest.Running) {
		names = append(names, node.Name)
	}
	return names
}

// join registers the Nodes of the pools that were added so far.
func (s *scene) join() {
	if s.joined {
		return
	}
	s.joined = true
	s.nodeOptions.Edit = func(node *corev1.Node) {
		// Only the Nodes that were there before the test have been ready for long.
		old := time.Since(node.Status.Conditions[0].LastTransitionTime.Time) > time.Hour
		node.Spec.Unschedulable = old && node.Labels[harness.PoolLabel] != harness.SystemPool
	}
	s.JoinNodes(s.cloud, s.nodeOptions)
}

func (s *scene) deploy(set harness.Pods, nodes ...string) {
	s.join()
	s.Deploy(set)
	s.place(set, nodes...)
	s.waitForReady(set.Name, set.Count)
}

func (s *scene) deployStateful(set harness.Pods, nodes ...string) {
	s.join()
	s.DeployStateful(set)
	s.place(set, nodes...)
	s.waitForReady(set.Name, set.Count)
}

// place deals the pods of a set that have no node out to the nodes, in turn.
func (s *scene) place(set harness.Pods, nodes ...string) {
	s.t.Helper()
	var pods []corev1.Pod
	harness.WaitFor(s.t, "the pods of "+set.Name+" to be created", func() bool {
		pods = s.pods(set.Name)
		return len(pods) == set.Count
	})
	for i, pod := range slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" }) {
		require.NoError(s.t, s.Client.CoreV1().Pods(pod.Namespace).Bind(s.t.Context(), &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{
				Name: pod.Name,
			},
			Target: corev1.ObjectReference{Kind: "Node", Name: nodes[i%len(nodes)]},
		}, metav1.CreateOptions{}))
	}
}

// launch starts `run`, after it has opened the Nodes to the scheduler and begun the history.
func (s *scene) launch(flags ...string) {
	s.join()
	for _, node := range s.nodes() {
		s.EditNode(node.Name, func(node *corev1.Node) { node.Spec.Unschedulable = false })
	}
	s.history = s.Record(s.cloud)
	s.Autoscaler = s.StartAutoscaler(s.cloud, harness.AutoscalerOptions{
		Provider: harness.Launched, StandIn: s.standIn, Config: []string{"refresh_interval: 1s"},
		Flags: append([]string{"--scan-interval=" + loop.String(), "--scale-down-unneeded-time=2s"}, flags...),
	})
}

// asAccount returns the flag for a daemon that may read everything and write its own records, and has further rights.
func (s *scene) asAccount(rights ...rbacv1.PolicyRule) string {
	s.t.Helper()
	ctx := s.t.Context()
	named := metav1.ObjectMeta{Name: "daemon"}
	_, err := s.Client.CoreV1().
		ServiceAccounts(metav1.NamespaceDefault).
		Create(ctx, &corev1.ServiceAccount{ObjectMeta: named}, metav1.CreateOptions{})
	require.NoError(s.t, err)
	_, err = s.Client.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: named, Rules: append(rights,
		rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch"}},
		right("nodes", "patch", "update"), right("events", "create", "patch"), right("configmaps", "create", "update"),
	)}, metav1.CreateOptions{})
	require.NoError(s.t, err)
	_, err = s.Client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: named,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: named.Name},
		Subjects: []rbacv1.Subject{
			{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceDefault, Name: named.Name},
		},
	}, metav1.CreateOptions{})
	require.NoError(s.t, err)
	return "--kubeconfig=" + s.ServiceAccountKubeconfig(metav1.NamespaceDefault, named.Name)
}

func right(resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{resource}, Verbs: verbs}
}

func (s *scene) annotate(node, key, value string) {
	s.join()
	s.EditNode(node, func(node *corev1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, value) })
}
