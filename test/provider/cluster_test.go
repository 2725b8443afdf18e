package provider_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// kubernetes is a view with a ready Node for each node that has run, and a store.
type kubernetes struct {
	sim *dokstest.Simulator
	// edit may change a Node, and drops it by returning false.
	edit                   func(*corev1.Node) bool
	pods                   []*corev1.Pod
	err, storeErr, saveErr error
	stored                 []byte
	podReads               int
}

func (f *fixture) kubernetes() (*kubernetes, []nodepools.Option) {
	k := &kubernetes{sim: f.sim, edit: func(*corev1.Node) bool { return true }}
	return k, []nodepools.Option{nodepools.WithClusterView(k), nodepools.WithStore(k)}
}

func (k *kubernetes) Nodes(context.Context) ([]*corev1.Node, error) {
	var nodes []*corev1.Node
	for _, pool := range k.sim.Pools() {
		state := pool.State()
		for _, n := range state.In(dokstest.Running, dokstest.Draining, dokstest.Deleting) {
			node := &corev1.Node{Spec: corev1.NodeSpec{ProviderID: n.ProviderID()}}
			node.Name, node.Labels, node.CreationTimestamp.Time = n.Name, map[string]string{}, n.OrderedAt.Add(
				90*time.Second,
			)
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
			node.Status.Allocatable = corev1.ResourceList{
				corev1.ResourceCPU: *resource.NewMilliQuantity(int64(state.Size.AllocatableMilliCPU),
					resource.DecimalSI),
				corev1.ResourceMemory: *resource.NewQuantity(int64(state.Size.AllocatableMiB)<<20, resource.BinarySI),
				corev1.ResourcePods:   resource.MustParse("110"),
			}
			if k.edit(node) {
				nodes = append(nodes, node)
			}
		}
	}
	return nodes, k.err
}

func (k *kubernetes) Pods(context.Context) ([]*corev1.Pod, error) {
	k.podReads++
	return k.pods, k.err
}

func (k *kubernetes) Load(context.Context) ([]byte, error) { return k.stored, k.storeErr }

func (k *kubernetes) Save(_ context.Context, data []byte) error {
	if k.saveErr == nil {
		k.stored = data
	}
	return k.saveErr
}

// wait adds a pod that the scheduler has found no node for.
func (k *kubernetes) wait(name string, selector map[string]string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now()},
		Spec:       corev1.PodSpec{NodeSelector: selector},
		Status: corev1.PodStatus{
			Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}},
		},
	}
	k.pods = append(k.pods, pod)
	return pod
}

func TestNodesOutsideTheTargetHideNoOrder(t *testing.T) {
	simulate(t, func(f *fixture) {
		k, options := f.kubernetes()
		f.sim.SetTimings(dokstest.Timings{Listed: 30 * time.Second, Running: 90 * time.Second, Gone: 5 * time.Minute})
		f.sim.StartUpgrade(3)
		time.Sleep(2 * time.Hour)
		g := f.start(options...)
		assert.Equal(f, [3]int{6, 6, 13}, sizes(g))
		f.grow(g, 1)
		for range 12 {
			assert.Equal(f, 7, g.TargetSize(), "six Nodes, and one to come")
			f.run(loop)
		}
		assert.Equal(f, 4, f.status(f.p).Target)

		f.sim.FinishUpgrade()
		f.run(time.Minute)
		assert.Equal(f, [3]int{4, 7, 13}, sizes(g), "three are being drained")
		require.NoError(f, f.remove(g, ids(g)[6]))
		assert.Equal(f, 6, g.TargetSize())

		k.err = errors.New("stale")
		f.run(loop)
		assert.Equal(f, [3]int{1, 3, 10}, sizes(g))
		k.err = nil
		f.HasInstance("digitalocean://101")
		f.run(loop)
		assert.Equal(f, 3, g.TargetSize(), "an autoscaler that asks leaves them out itself")
	})
}

func TestANodeWithAReadinessTaintIsStillToCome(t *testing.T) {
	simulate(t, func(f *fixture) {
		k, options := f.kubernetes()
		f.p.SetTaints(dokstest.Taint{Key: "readiness.k8s.io/gpu", Effect: "NoSchedule"})
		k.edit = func(node *corev1.Node) bool {
			if time.Since(node.CreationTimestamp.Time) < time.Minute {
				node.Spec.Taints = []corev1.Taint{{Key: "readiness.k8s.io/gpu"}}
			}
			return true
		}
		g := f.start(options...)
		assert.Empty(f, f.template(f.p).Spec.Taints)
		f.grow(g, 1)
		f.run(150 * time.Second)
		assert.Equal(f, [3]int{5, 5, 11}, sizes(g), "until a loop after the taint has gone")
		f.run(loop)
		assert.Equal(f, [3]int{1, 4, 10}, sizes(g))
	})
}

func TestAReadinessTaintThatTheAutoscalerKnowsIsNotCountedTwice(t *testing.T) {
	simulate(t, func(f *fixture) {
		k, options := f.kubernetes()
		f.options.StartupTaints.Prefixes = []string{"readiness.k8s.io/"}
		k.edit = func(node *corev1.Node) bool {
			node.Spec.Taints = []corev1.Taint{{Key: "readiness.k8s.io/gpu"}}
			return true
		}
		g := f.start(options...)
		f.grow(g, 1)
		f.run(150 * time.Second)
		assert.Equal(f, [3]int{1, 4, 10}, sizes(g))
	})
}

func TestADropletWithoutANodeIsReplacedOnlyAtMinAndOnGoodEvidence(t *testing.T) {
	lost := func(node *corev1.Node) bool { return node.Spec.ProviderID != "digitalocean://103" }
	for name, c := range map[string]struct {
		min      int
		edit     func(*corev1.Node) bool
		err      error
		replaced int
	}{
		"at min":          {3, lost, nil, 1},
		"above min":       {2, lost, nil, 0},
		"a stale view":    {3, lost, errors.New("stale"), 0},
		"no Nodes":        {3, func(*corev1.Node) bool { return false }, nil, 0},
		"another cluster": {3, func(node *corev1.Node) bool { node.Spec.ProviderID += "0"; return true }, nil, 0},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				k, options := f.kubernetes()
				k.edit = c.edit
				k.err = c.err
				f.p.SetTags(enabled(fmt.Sprint("min:", c.min))...)
				f.start(options...)
				f.run(14 * time.Minute)
				assert.Empty(f, f.sim.Writes())
				f.run(time.Hour)
				assert.Equal(f, dokstest.Tally{Replacement: c.replaced}, f.sim.Outcomes().Ordered)
				assert.Equal(f, c.replaced, f.deletes())
			})
		})
	}
}

func TestOptionsAreWithheldOnlyWhileANodeIsStarting(t *testing.T) {
	simulate(t, func(f *fixture) {
		_, options := f.kubernetes()
		f.p.SetTags(enabled("scale-down-unneeded-time:10s")...)
		g := f.start(options...)
		defaults := flags()
		defaults.OptionsZeroStartupTime = true
		sent := func() bool { _, ok := g.GetOptions(defaults); return ok }
		f.grow(g, 1)
		f.run(90 * time.Second)
		assert.False(f, sent(), "the autoscaler may have listed its Nodes just before this one was ready")
		f.run(loop)
		assert.True(f, sent())
	})
}

// inVain has P buy twice for a pod that selects a label of one old Node.
func (f *fixture) inVain() (*kubernetes, *adapter.NodeGroup) {
	k, options := f.kubernetes()
	k.edit = func(node *corev1.Node) bool {
		if node.Spec.ProviderID == "digitalocean://101" {
			node.Labels["disk"] = "fast"
		}
		return true
	}
	g := f.start(options...)
	k.wait("picky", map[string]string{"disk": "fast"})
	assert.Zero(f, k.podReads)
	for range 2 {
		f.grow(g, 1)
		f.run(2 * time.Minute)
	}
	return k, g
}

func TestAPoolThatBuysInVainPauses(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*fixture, *kubernetes, *adapter.NodeGroup)
		ends   bool
	}{
		"the nodes are removed": {func(f *fixture, _ *kubernetes,
			g *adapter.NodeGroup) {
			require.NoError(f, f.remove(g, ids(g)[3:]...))
		}, false},
		"a pod that fits no node": {func(_ *fixture, k *kubernetes, _ *adapter.NodeGroup) {
			k.wait("other", map[string]string{"no": "such"})
		}, false},
		"a pod that fits": {func(_ *fixture, k *kubernetes, _ *adapter.NodeGroup) { k.wait("other", nil) }, true},
		"a node is used": {func(f *fixture, k *kubernetes, _ *adapter.NodeGroup) {
			k.pods = append(k.pods, &corev1.Pod{Spec: corev1.PodSpec{NodeName: f.p.State().Nodes[4].Name}})
		}, true},
		"the pod goes": {func(_ *fixture, k *kubernetes, _ *adapter.NodeGroup) { k.pods = nil }, true},
		"the pool is mended": {func(f *fixture, _ *kubernetes, _ *adapter.NodeGroup) {
			f.p.SetLabels(map[string]string{"disk": "fast"})
		}, true},
		"the view is stale": {func(_ *fixture, k *kubernetes, _ *adapter.NodeGroup) { k.err = errors.New("stale") },
			true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				k, g := f.inVain()
				require.ErrorContains(f, g.IncreaseSize(f.Context(), 1), "selects the label disk=fast")
				c.change(f, k, g)
				f.run(time.Minute)
				assert.Equal(f, c.ends, g.MaxSize() == 10)
			})
		})
	}
}

func TestAPauseForAnUnmodelledReasonNamesItAndSparesMin(t *testing.T) {
	simulate(t, func(f *fixture) {
		k, options := f.kubernetes()
		g := f.start(options...)
		k.wait("db", nil).Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device"}}
		for range 2 {
			f.grow(g, 1)
			f.run(2 * time.Minute)
		}
		require.ErrorContains(f, g.IncreaseSize(f.Context(), 1), "look at its resource claims")
		f.p.SetTags(enabled("min:6")...)
		f.grow(g, 1)
	})
}

func TestABurstIsNeverSlowed(t *testing.T) {
	simulate(t, func(f *fixture) {
		k, options := f.kubernetes()
		g := f.start(options...)
		k.wait("early", nil)
		// The scheduler is slow: no node has a pod yet when the next order comes.
		for _, wait := range []time.Duration{loop, loop, 2 * time.Minute, loop, loop} {
			f.grow(g, 1)
			f.run(wait)
			assert.Equal(f, 10, g.MaxSize())
		}
	})
}

func TestWhatNodesGetOutlastsThemAndARestart(t *testing.T) {
	simulate(t, func(f *fixture) {
		k, options := f.kubernetes()
		k.edit = func(node *corev1.Node) bool {
			node.Labels["nvidia.com/gpu.product"] = "H100"
			node.Status.Allocatable["example.com/fuse"] = resource.MustParse("2")
			return true
		}
		f.start(options...)
		f.run(loop)
		f.p.Resize(0)
		f.p.SetLabels(map[string]string{"team": "a"})
		f.run(5 * time.Minute)

		stored := string(k.stored)
		k.storeErr = errors.New("outage")
		f.add("Q", small, 1)
		f.start(options...)
		f.run(time.Minute)
		assert.Equal(f, stored, string(k.stored), "a store that cannot be read is not replaced")
		k.storeErr = nil
		f.run(time.Minute)
		assert.Subset(f, f.template(f.p).Labels, map[string]string{"nvidia.com/gpu.product": "H100", "team": "a"})
		assert.EqualValues(f, 2, f.template(f.p).Status.Allocatable.Name("example.com/fuse", "").Value())
	})
}

func TestTemplatesEqualTheNodesThatArrive(t *testing.T) {
	for _, behavior := range []dokstest.Behavior{{}, {TemplateIsGross: true},
		{FixedTemplateStatus: http.StatusNotFound}} {
		simulate(t, func(f *fixture) {
			f.sim.SetBehavior(behavior)
			for _, size := range f.sim.Sizes() {
				f.add(size.Slug, size.Slug, 0, "min:0", "scale-to-zero:true")
			}
			f.start()
			for _, pool := range f.sim.Pools() {
				size := pool.State().Size
				got := f.template(pool).Status.Allocatable
				assert.InDelta(f, size.AllocatableMilliCPU, got.Cpu().MilliValue(), 1, size.Slug)
				// What is derived errs low, as real nodes of one size differ.
				if memory := int(got.Memory().Value() >> 20); behavior.FixedTemplateStatus == 0 {
					assert.Equal(f, size.AllocatableMiB, memory, size.Slug)
				} else {
					assert.Less(f, memory, size.AllocatableMiB, size.Slug)
					assert.Greater(f, memory, size.AllocatableMiB*97/100-150, size.Slug)
				}
			}
		})
	}
}

func TestPoolsThatCannotServeSayWhy(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.AddSize(dokstest.Size{Slug: nvidiaSize + "-spot", VCPUs: 20, MemoryMiB: 240 << 10, HourlyPrice: 2})
		f.sim.TurnOffGPUPlugins("amd")
		spot := f.add("spot", nvidiaSize+"-spot", 2)
		amd := f.add("amd", amdSize, 0, "min:0", "scale-to-zero:true")
		k, options := f.kubernetes()
		f.start(options...)
		assert.Equal(f, [3]int{1, 2, 2}, sizes(f.NodeGroup(spot.ID())))
		require.ErrorContains(f, f.NodeGroup(spot.ID()).IncreaseSize(f.Context(), 1), "(spot)")
		assert.Equal(f, []nodepools.Reason{nodepools.ReasonGPUPluginOff}, reasons(f.status(amd).Notes))
		assert.NotContains(f, f.template(amd).Status.Allocatable, corev1.ResourceName("amd.com/gpu"))

		k.edit = func(node *corev1.Node) bool {
			node.Status.Allocatable["amd.com/gpu"] = resource.MustParse("8")
			return true
		}
		amd.Resize(1)
		f.run(10 * time.Minute)
		assert.Empty(f, f.status(amd).Notes, "the user's own plugin has been seen")
		assert.Contains(f, f.template(amd).Status.Allocatable, corev1.ResourceName("amd.com/gpu"))
	})
}
