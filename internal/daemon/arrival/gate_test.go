package arrival_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/arrival"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/logtest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/clustertest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// world has ordered a small node for the pod api, and a large one for the pod cache. Neither node takes both.
type world struct {
	*testing.T
	kube         *fake.Clientset
	provider     *adapter.Provider
	small, large *dokstest.Pool
	api          *corev1.Pod
	log          logtest.Log
	leading      atomic.Bool
	// stop ends the gate as a shutdown does.
	stop func()
}

func inWorld(t *testing.T, cacheMiB int, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		sim := dokstest.New()
		pods := clustertest.New()
		tags := []string{
			pooltags.Prefix + "enabled:true",
			pooltags.Prefix + "min:0",
			pooltags.Prefix + "scale-to-zero:true",
		}
		w := &world{
			T:     t,
			api:   pods.Pod("api", 1000, 2048),
			small: sim.AddPool(dokstest.PoolSpec{Name: "small", Size: "s-2vcpu-4gb", Tags: tags}),
			large: sim.AddPool(dokstest.PoolSpec{Name: "large", Size: "m-2vcpu-16gb", Tags: tags}),
		}
		w.kube = fake.NewSimpleClientset(w.api, pods.Pod("cache", 1000, cacheMiB))
		var err error
		w.provider, err = adapter.New(
			nodepools.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL},
			adapter.Options{},
			nodepools.WithTransport(sim.Transport()),
			nodepools.WithLogger(logr.Discard()),
		)
		require.NoError(t, err)
		require.NoError(t, w.provider.Refresh(t.Context()))
		for _, g := range w.provider.NodeGroups() {
			g.GetOptions(adapter.Flags{})
			require.NoError(t, g.IncreaseSize(t.Context(), 1))
		}
		time.Sleep(5 * time.Minute)
		require.NoError(t, w.provider.Refresh(t.Context()))
		w.leading.Store(true)
		w.start()
		defer func() { w.stop() }()
		test(w)
	})
}

func (w *world) start() {
	gate := &arrival.Gate{
		Provider: w.provider,
		View:     view.Once(w.kube),
		Nodes:    w.kube.CoreV1().Nodes(),
		Flags:    drain.ParseFlags(nil),
		Log:      w.log.Logger(0),
	}
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	running.Go(func() { gate.Run(ctx, w.leading.Load) })
	w.stop = func() { cancel(); running.Wait() }
}

// register adds a pool's Node with some taints.
func (w *world) register(pool *dokstest.Pool, taints ...string) {
	node, err := w.provider.NodeGroup(pool.ID()).TemplateNodeInfo()
	require.NoError(w, err)
	node.Name, node.Spec.ProviderID, node.CreationTimestamp = pool.State().Name, pool.State().Nodes[0].ProviderID(),
		metav1.Now()
	for _, key := range taints {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	require.NoError(w, w.kube.Tracker().Add(node))
	time.Sleep(time.Second)
}

func (w *world) node(pool *dokstest.Pool) *corev1.Node {
	node, err := w.kube.CoreV1().Nodes().Get(w.Context(), pool.State().Name, metav1.GetOptions{})
	require.NoError(w, err)
	return node
}

// boot registers a pool's Node as DOKS does, and lifts its start-up taint a second later.
func (w *world) boot(pool *dokstest.Pool) {
	startup := doksnode.StartupTaints()[0]
	w.register(pool, startup)
	node := w.node(pool)
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == startup })
	_, err := w.kube.CoreV1().Nodes().Update(w.Context(), node, metav1.UpdateOptions{})
	require.NoError(w, err)
	time.Sleep(time.Second)
}

func (w *world) held(pool *dokstest.Pool) bool { return len(w.node(pool).Spec.Taints) > 0 }

func TestALargeNodeWaitsUntilTheSmallOneHasItsPod(t *testing.T) {
	inWorld(t, 12<<10, func(w *world) {
		w.boot(w.large)
		time.Sleep(30 * time.Second)
		w.boot(w.small)
		assert.Equal(w, [2]bool{false, true}, [2]bool{w.held(w.small), w.held(w.large)})

		w.api.Spec.NodeName = "small"
		_, err := w.kube.CoreV1().Pods(w.api.Namespace).Update(w.Context(), w.api, metav1.UpdateOptions{})
		require.NoError(w, err)
		time.Sleep(time.Second)
		assert.False(w, w.held(w.large))
	})
}

func TestNoNodeIsHeldInVainOrOnceItTakesPods(t *testing.T) {
	inWorld(t, 2048, func(w *world) {
		w.boot(w.large)
		assert.False(w, w.held(w.large), "either pod fits either node")
	})
	inWorld(t, 12<<10, func(w *world) {
		w.register(w.large)
		assert.False(w, w.held(w.large))
	})
}

func TestAHoldAlwaysEnds(t *testing.T) {
	for name, end := range map[string]func(*world){
		"the small node does not come": func(*world) { time.Sleep(time.Minute) },
		"a shutdown":                   func(w *world) { w.stop() },
		"the lease is lost":            func(w *world) { w.leading.Store(false); time.Sleep(time.Second) },
		"the view fails": func(w *world) {
			w.stop()
			w.kube.PrependReactor("list", "pods",
				func(k8stesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("no route") })
			require.NoError(w, w.kube.CoreV1().Nodes().Delete(w.Context(), "large", metav1.DeleteOptions{}))
			w.register(w.large, doksnode.TaintHeld) // as a leader that was killed leaves it
			w.start()
			time.Sleep(62 * time.Second)
		},
	} {
		inWorld(t, 12<<10, func(w *world) {
			w.boot(w.large)
			require.True(w, w.held(w.large), name)
			end(w)
			assert.False(w, w.held(w.large), name)
		})
	}
}

func TestWithoutTheRightToPatchItWarnsAndHoldsNothing(t *testing.T) {
	inWorld(t, 12<<10, func(w *world) {
		w.stop()
		w.kube.PrependReactor("patch", "nodes", func(k8stesting.Action) (bool, runtime.Object, error) {
			return true, nil, errors.New("forbidden")
		})
		w.start()
		w.boot(w.large)
		time.Sleep(5 * time.Minute)
		assert.False(w, w.held(w.large))
		assert.Len(w, w.log.Lines("Warning", "patch nodes"), 1)
	})
}
