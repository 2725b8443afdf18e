package consolidation

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/logtest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// world has one small pod on a dear node, and an autoscaler with the default flags that buys up to min and never drains.
type world struct {
	*testing.T
	*Mover
	sim         *dokstest.Simulator
	dear, cheap *dokstest.Pool
	kube        *fake.Clientset
	log         logtest.Log
	leading     bool
	budget      *float64
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, sim: dokstest.New(), kube: fake.NewSimpleClientset(), leading: true}
		s := pooltags.Settings{Enabled: new(true), Min: new(0), ScaleToZero: new(true)}
		w.cheap = w.sim.AddPool(dokstest.PoolSpec{Name: "cheap", Tags: s.Tags(pooltags.Prefix)})
		s.ConsolidateAfter = new(5 * time.Minute)
		w.dear = w.sim.AddPool(dokstest.PoolSpec{Name: "dear", Size: "g-8vcpu-32gb", Count: 1, Tags: s.Tags(pooltags.Prefix)})
		w.restart()
		w.addPod("app", nil)
		test(w)
	})
}

func (w *world) addPod(name string, annotations map[string]string) {
	require.NoError(w, w.kube.Tracker().Add(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Namespace: "shop", Annotations: annotations, CreationTimestamp: metav1.Now(), OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: w.dear.State().Nodes[0].Name, Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("500m")}},
		}}},
	}))
}

func (w *world) restart() {
	provider, err := digitalocean.New(digitalocean.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL, MaxHourlyCost: w.budget},
		digitalocean.WithTransport(w.sim.Transport()), digitalocean.WithLogger(w.log.Logger(0)))
	require.NoError(w, err)
	require.NoError(w, provider.Refresh(w.Context()))
	w.Mover = New(Options{
		Provider: provider, View: view.Once(w.kube), Nodes: w.kube.CoreV1().Nodes(),
		Flags: drain.ParseFlags([]string{"--enforce-node-group-min-size"}), Events: &record.FakeRecorder{}, Registerer: prometheus.NewRegistry(), Log: w.log.Logger(0),
		Upgrading: func(context.Context) (bool, error) { return w.dear.State().Upgrading, nil },
	})
	w.Step(w.Context(), false)
}

func (w *world) group(pool *dokstest.Pool) *digitalocean.NodeGroup {
	return w.Provider.NodeGroup(pool.ID())
}

func (w *world) run(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(10 * time.Second) {
		require.NoError(w, w.Provider.Refresh(w.Context()))
		for _, pool := range w.sim.Pools() {
			g := w.group(pool)
			if short := g.MinSize() - g.TargetSize(); short > 0 && w.leading {
				_ = g.IncreaseSize(w.Context(), short)
			}
			for _, n := range pool.State().In(dokstest.Running) {
				node, err := g.TemplateNodeInfo()
				require.NoError(w, err)
				node.Name, node.Spec.ProviderID = n.Name, n.ProviderID()
				_ = w.kube.Tracker().Add(node) // it may have joined before
			}
		}
		w.Step(w.Context(), w.leading)
	}
}

// threshold is the one that the autoscaler gets for the dear pool.
func (w *world) threshold() float64 {
	options, _ := w.group(w.dear).GetOptions(digitalocean.Defaults{ScaleDown: digitalocean.ScaleDownOptions{UnneededTime: 10 * time.Minute}})
	return options.UtilizationThreshold
}

func (w *world) fail(verb, kind string) {
	w.kube.PrependReactor(verb, kind, func(k8stesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("forbidden") })
}

func TestAMoveBuysOnceAndThenExposesItsNodeAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.run(4 * time.Minute)
		w.addPod("another", nil)
		w.run(4 * time.Minute)
		assert.Empty(t, w.sim.Writes(), "the pods have not been left alone")

		w.run(2 * time.Minute)
		assert.Equal(t, 1, w.group(w.dear).MinSize())
		assert.Zero(t, w.threshold(), "the new node is not ready")
		for range 6 {
			w.restart()
			w.run(30 * time.Second)
		}
		assert.Equal(t, 1, w.sim.Outcomes().Ordered.API)
		assert.Equal(t, [2]int{0, 1}, [2]int{w.group(w.dear).MinSize(), w.group(w.cheap).MinSize()})
		assert.InDelta(t, 0.13, w.threshold(), 0.01)

		w.dear.Resize(0)
		w.run(2 * time.Minute)
		assert.Len(t, w.log.Lines("Finished a move"), 1)
		assert.Zero(t, w.group(w.cheap).MinSize())
	})
}

func TestNoMoveStarts(t *testing.T) {
	for name, cause := range map[string]func(*world){
		"on a standby":               func(w *world) { w.leading = false },
		"on a stale view":            func(w *world) { w.fail("list", "pods") },
		"without the right":          func(w *world) { w.fail("patch", "nodes") },
		"in an upgrade":              func(w *world) { w.sim.StartUpgrade(0) },
		"while the API fails":        func(w *world) { w.sim.Inject(dokstest.Fault{}) },
		"if the overlap is too dear": func(w *world) { w.budget = new(0.4); w.restart() },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				cause(w)
				w.run(20 * time.Minute)
				assert.Empty(w, w.sim.Writes())
				assert.Empty(w, w.log.Lines("Starting a move"))
			})
		})
	}
}

func TestAMoveThatIsNotDrainedFailsAndRests(t *testing.T) {
	inWorld(t, func(w *world) {
		w.run(45 * time.Minute)
		assert.Len(t, w.log.Lines("a move failed", "did not drain"), 1)
		assert.Zero(t, w.group(w.cheap).MinSize(), "the autoscaler may remove the new node")
		w.cheap.Resize(0)
		w.restart()
		w.run(45 * time.Minute)
		assert.Contains(t, w.State(), "rests until")
		assert.Len(t, w.log.Lines("Starting a move"), 1)
		w.run(15 * time.Minute)
		assert.Len(t, w.log.Lines("Starting a move"), 2)
	})
}

func TestAMoveEndsWhenItsReasonsDo(t *testing.T) {
	for why, cause := range map[string]func(*world){
		doksnode.DoNotDisrupt: func(w *world) { w.addPod("job", map[string]string{doksnode.DoNotDisrupt: "true"}) },
		doksnode.SafeToEvict:  func(w *world) { w.addPod("job", map[string]string{doksnode.SafeToEvict: "false"}) },
		"upgraded":            func(w *world) { w.sim.StartUpgrade(0) },
		"tags":                func(w *world) { w.dear.SetTags(pooltags.Prefix + "enabled:true") },
	} {
		inWorld(t, func(w *world) {
			w.run(10 * time.Minute)
			require.Positive(t, w.threshold())
			cause(w)
			w.run(2 * time.Minute)
			assert.Len(t, w.log.Lines("Called off", why), 1, why)
			assert.Zero(t, w.threshold(), why)
		})
	}
}

func TestASoldOutTargetFailsTheMoveAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.sim.SetSoldOut(w.cheap.State().Size.Slug, true)
		w.run(30 * time.Minute)
		assert.Len(t, w.log.Lines("a move failed", "sold out"), 1)
		assert.Len(t, w.sim.Writes(), 1)
	})
}
