package consolidation

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/logtest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/clustertest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// The sizes of the tests.
const small, large, huge = "s-2vcpu-4gb", "s-4vcpu-8gb", "g-8vcpu-32gb"

// world is a cluster in virtual time, with the default delays, and an autoscaler that only calls.
type world struct {
	*testing.T
	*Mover
	sim *dokstest.Simulator
	// kube holds the Nodes, and objects all else.
	kube    *fake.Clientset
	objects *clustertest.Cluster
	apps    []*app
	random  *rand.Rand
	log     logtest.Log

	role           Role
	flags          []string
	budget         *float64
	denied         []string
	viewErr        error
	storageIsStale bool
	// eachSecond runs after the cluster has taken its step.
	eachSecond func()

	listed    []*corev1.Node
	joined    map[string]bool
	evictions []*corev1.Pod
	deletions int
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			T: t, sim: dokstest.New(), kube: fake.NewSimpleClientset(), objects: clustertest.New(), random: rand.New(rand.NewPCG(1, 1)),
			role: Leader, denied: []string{"patch pods"}, joined: map[string]bool{}, eachSecond: func() {},
		}
		w.sim.AddPool(dokstest.PoolSpec{Name: "system", Count: 1, Taints: []dokstest.Taint{{Key: "system", Effect: "NoSchedule"}}})
		w.kube.PrependReactor("create", "selfsubjectaccessreviews", w.review)
		w.kube.PrependReactor("patch", "nodes", func(k8stesting.Action) (bool, runtime.Object, error) {
			w.listed = nil
			return false, nil, nil
		})
		w.kube.PrependReactor("*", "pods", w.servePods)
		w.kube.PrependReactor("list", "deployments", func(k8stesting.Action) (bool, runtime.Object, error) {
			list := &appsv1.DeploymentList{}
			for _, a := range w.apps {
				list.Items = append(list.Items, a.deployment())
			}
			return true, list, nil
		})
		defer func() { w.Provider.Cleanup() }()
		test(w)
		require.Zero(t, w.sim.Outcomes().Lost.API, "running nodes lost")
	})
}

// pool adds a pool that may reach zero. Its nodes have joined when it returns.
func (w *world) pool(name, size string, count int, settings ...string) *dokstest.Pool {
	pool := w.sim.AddPool(dokstest.PoolSpec{Name: name, Size: size, Count: count, Tags: tags(settings...)})
	w.joinNodes()
	return pool
}

func tags(settings ...string) (all []string) {
	for _, setting := range append(settings, "enabled:true", "min:0", "scale-to-zero:true") {
		all = append(all, pooltags.Prefix+setting)
	}
	return all
}

// restart kills the process, if there is one, and starts another.
func (w *world) restart() {
	if w.Mover != nil {
		w.Provider.Cleanup()
	}
	provider, err := digitalocean.New(digitalocean.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL, MaxHourlyCost: w.budget},
		digitalocean.WithTransport(w.sim.Transport()), digitalocean.WithLogger(w.log.Logger(0)), digitalocean.WithClusterView(watched{w}))
	require.NoError(w, err)
	w.Mover = New(Options{
		Provider: provider, View: watched{w}, Client: w.kube, Flags: drain.ParseFlags(w.flags), Events: &record.FakeRecorder{}, Record: func(d decision.Decision) { d.Log(w.log.Logger(0)) },
		Log: w.log.Logger(0), Upgrading: func(context.Context) (bool, error) { return w.sim.Pools()[0].State().Upgrading, nil },
	})
	require.NoError(w, provider.Refresh(w.Context()))
}

func (w *world) run(d time.Duration) { w.runUntil(d, func() bool { return false }) }

// runUntil reports whether a condition has come true within a time.
func (w *world) runUntil(d time.Duration, done func() bool) bool {
	if w.Mover == nil {
		w.restart()
	}
	for end := time.Now().Add(d); time.Now().Before(end) && !done(); time.Sleep(time.Second) {
		if time.Now().Unix()%10 == 0 {
			require.NoError(w, w.Provider.Refresh(w.Context()))
		}
		w.joinNodes()
		w.runPods()
		w.eachSecond()
		w.Step(w.Context(), w.role)
		w.kube.ClearActions()
		w.checkDeletions()
	}
	return done()
}

func (w *world) await(what string, done func() bool) {
	w.Helper()
	require.True(w, w.runUntil(time.Hour, done), "%s; the status is: %s", what, w.Status().Summary)
}

func (w *world) awaitLog(texts ...string) {
	w.Helper()
	w.await(texts[0], func() bool { return len(w.log.Lines(texts...)) > 0 })
}

func (w *world) review(action k8stesting.Action) (bool, runtime.Object, error) {
	review := action.(k8stesting.CreateAction).GetObject().(*authorizationv1.SelfSubjectAccessReview)
	review.Status.Allowed = !slices.Contains(w.denied, review.Spec.ResourceAttributes.Verb+" "+review.Spec.ResourceAttributes.Resource)
	return true, review, nil
}

// nodes lists the Nodes again only after a change, which makes the tests several times faster.
func (w *world) nodes() (all []*corev1.Node) {
	if w.listed != nil {
		return slices.Clone(w.listed)
	}
	defer func() { w.listed = slices.Clone(all) }()
	list, err := w.kube.Tracker().List(nodesResource(), corev1.SchemeGroupVersion.WithKind("Node"), "")
	require.NoError(w, err)
	for _, node := range list.(*corev1.NodeList).Items {
		all = append(all, &node)
	}
	return all
}

func (w *world) editNode(name string, edit func(*corev1.Node)) {
	node, err := w.kube.CoreV1().Nodes().Get(w.Context(), name, metav1.GetOptions{})
	require.NoError(w, err)
	edit(node)
	w.listed = nil
	require.NoError(w, w.kube.Tracker().Update(nodesResource(), node, ""))
}

// marked names the Nodes that have a taint or a label of ours.
func (w *world) marked() (names []string) {
	for _, node := range w.nodes() {
		if k := marksOn(node); k != (marks{record: k.record}) {
			names = append(names, node.Name)
		}
	}
	return names
}

// joinNodes stands in for the kubelets and the cloud controller.
func (w *world) joinNodes() {
	exists := map[string]bool{}
	for _, pool := range w.sim.Pools() {
		state := pool.State()
		for _, n := range state.In(dokstest.Running, dokstest.Draining, dokstest.Deleting) {
			if exists[n.Name] = true; !w.joined[n.Name] {
				node := newNode(state, n)
				require.NoError(w, w.kube.Tracker().Add(node))
				w.listed = nil
				system := w.objects.Pod("system", 0, 0)
				system.Spec, system.OwnerReferences[0].Kind = *w.objects.DaemonSets[0].Spec.Template.Spec.DeepCopy(), "DaemonSet"
				system.Spec.NodeName, system.Status.Conditions = n.Name, readyCondition()
				w.objects.Pods, w.joined[n.Name] = append(w.objects.Pods, system), true
			}
		}
	}
	for name := range w.joined {
		if !exists[name] {
			require.NoError(w, w.kube.Tracker().Delete(nodesResource(), "", name))
			delete(w.joined, name)
			w.listed = nil
			w.objects.Pods = slices.DeleteFunc(w.objects.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == name })
		}
	}
}

func newNode(pool dokstest.PoolState, n dokstest.Node) *corev1.Node {
	shape := clustertest.New(pool.Size.Slug).Templates[0]
	shape.Name, shape.UID, shape.CreationTimestamp, shape.Spec.ProviderID = n.Name, types.UID(n.ID), metav1.Now(), n.ProviderID()
	shape.Labels[corev1.LabelHostname], shape.Labels[doksnode.LabelPool], shape.Labels[doksnode.LabelPoolID] = n.Name, pool.Name, pool.ID
	shape.Status.Capacity = shape.Status.Allocatable
	for _, taint := range pool.Taints {
		shape.Spec.Taints = append(shape.Spec.Taints, corev1.Taint{Key: taint.Key, Effect: corev1.TaintEffect(taint.Effect)})
	}
	return shape
}

func nodesResource() schema.GroupVersionResource {
	return corev1.SchemeGroupVersion.WithResource("nodes")
}

// checkDeletions demands of each node that has just been deleted that it was empty, detached and out of the load balancers.
func (w *world) checkDeletions() {
	if w.deletions == w.sim.Outcomes().Deleted {
		return
	}
	w.deletions = w.sim.Outcomes().Deleted
	for _, pool := range w.sim.Pools() {
		for _, n := range pool.State().In(dokstest.Draining, dokstest.Deleting) {
			node, err := w.kube.CoreV1().Nodes().Get(w.Context(), n.Name, metav1.GetOptions{})
			require.NoError(w, err)
			require.Contains(w, node.Labels, corev1.LabelNodeExcludeBalancers)
			if isReady(node) {
				require.Empty(w, w.podsOn(n.Name))
				require.False(w, slices.ContainsFunc(w.objects.Storage.Attachments, func(a *storagev1.VolumeAttachment) bool { return a.Spec.NodeName == n.Name }))
			}
		}
	}
}

func isReady(node *corev1.Node) bool { return node.Status.Conditions[0].Status == corev1.ConditionTrue }

// watched is the world as a view has it.
type watched struct{ w *world }

func (v watched) Nodes(context.Context) ([]*corev1.Node, error) { return v.w.nodes(), v.w.viewErr }

func (v watched) Pods(context.Context) ([]*corev1.Pod, error) {
	return slices.Clone(v.w.objects.Pods), v.w.viewErr
}

func (v watched) Objects(context.Context) (objects.Set, error) {
	o := v.w.objects.Set
	o.Nodes, o.Pods = v.w.nodes(), slices.Clone(o.Pods)
	for _, a := range v.w.apps {
		a.addController(&o)
	}
	if v.w.storageIsStale {
		o.Storage = nil
	}
	return o, v.w.viewErr
}

func (v watched) LocalServices(context.Context) (services []*corev1.Service, err error) {
	for _, a := range v.w.apps {
		if a.localBalancer {
			services = append(services, &corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: a.name, UID: types.UID(a.name)}, Spec: corev1.ServiceSpec{Selector: map[string]string{"app": a.name}},
			})
		}
	}
	return services, nil
}

var errStale = errors.New("the watch is down")
