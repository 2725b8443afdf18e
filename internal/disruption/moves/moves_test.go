package moves

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/clustertest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

const cheap, expensive = 0, 1

// wasteful has one small pod on a large node.
func wasteful() (*world, *corev1.Pod) {
	c := newWorld("s-2vcpu-4gb", "s-8vcpu-16gb")
	pod := c.app(1000, 1024)
	c.Node(expensive, pod)
	return c, pod
}

func TestKindsOfMove(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*world)
		kind   Kind
		want   map[int]int
	}{
		"one by a cheaper one": {func(*world) {}, Replace, map[int]int{cheap: 1, expensive: -1}},
		"one by two": {func(c *world) {
			c.Pods = append(c.Pods,
				c.Pods[1].DeepCopy())
			c.Pods[2].UID = "twin"
		}, Replace, map[int]int{cheap: 2, expensive: -1}},
		"onto another": {func(c *world) { c.Node(cheap, c.Pod("other", 100, 100)) }, Repack,
			map[int]int{expensive: -1}},
		"several by one": {func(c *world) {
			*c = *newWorld("s-4vcpu-8gb", "g-2vcpu-8gb")
			c.Offerings[cheap].Price, c.Offerings[expensive].Price = 0.07, 0.05
			for i := range 3 {
				c.Node(expensive, c.Pod(fmt.Sprint("app-", i), 1000, 1024))
			}
		}, Replace, map[int]int{cheap: 1, expensive: -3}},
		"back to a dearer pool": {func(c *world) {
			*c = *newWorld("s-2vcpu-4gb", "s-8vcpu-16gb")
			c.Offerings[expensive].Priority = 5
			c.Node(cheap, c.app(1000, 1024))
		}, Return, map[int]int{cheap: -1, expensive: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			w, _ := wasteful()
			c.change(w)
			m := w.best(t)
			require.NotNil(t, m)
			assert.Equal(t, c.kind, m.Kind)
			assert.Equal(t, c.want, w.change(m))
		})
	}
}

func TestWhatStopsAMove(t *testing.T) {
	type change func(*world, *corev1.Pod)
	annotate := func(key, value string) change {
		return func(_ *world, pod *corev1.Pod) { pod.Annotations = map[string]string{key: value} }
	}
	volume := func(source corev1.VolumeSource) change {
		return func(_ *world, pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
		}
	}
	for name, change := range map[string]change{
		"no tag": func(c *world, _ *corev1.Pod) { c.Offerings[expensive].Consolidates = false },
		"min":    func(c *world, _ *corev1.Pod) { c.Offerings[expensive].Lose = 0 },
		"max":    func(c *world, _ *corev1.Pod) { c.Offerings[cheap].Gain = 0 },
		"the budget": func(c *world, _ *corev1.Pod) {
			c.allowances = []cluster.Allowance{{Left: 0.03}}
			for _, g := range c.Offerings {
				c.allowances[0].Takes = append(c.allowances[0].Takes, g.Price)
			}
		},
		"a lower priority": func(c *world, _ *corev1.Pod) {
			c.Offerings[expensive].Priority = 1
			c.Node(cheap, c.app(10, 10))
			c.Offerings[cheap].Lose = 0
		},
		"a small saving":   func(c *world, _ *corev1.Pod) { c.Offerings[cheap].Price = 0.97 * c.Offerings[expensive].Price },
		"an unknown price": func(c *world, _ *corev1.Pod) { c.Offerings[cheap].Price = 0 },
		"recent change":    func(c *world, _ *corev1.Pod) { c.unsettled = true },
		"a cordon":         func(c *world, _ *corev1.Pod) { c.Nodes[0].Spec.Unschedulable = true },
		"a taint": func(c *world, _ *corev1.Pod) {
			c.Templates[cheap].Spec.Taints = []corev1.Taint{{Key: "db", Effect: "NoSchedule"}}
		},
		"a disabled node": func(c *world, _ *corev1.Pod) {
			c.Nodes[0].Annotations = map[string]string{doksnode.ScaleDownDisabled: "true"}
		},
		"a guarded node": func(c *world, _ *corev1.Pod) {
			c.Nodes[0].Annotations = map[string]string{doksnode.DoNotDisrupt: "true"}
		},
		"a guarded pod":     annotate(doksnode.DoNotDisrupt, "true"),
		"not safe to evict": annotate(doksnode.SafeToEvict, "false"),
		"local storage":     volume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}),
		"a claim":           func(c *world, pod *corev1.Pod) { c.Volume(pod) },
		"a resource claim":  func(_ *world, pod *corev1.Pod) { clustertest.ResourceClaim(pod) },
		"a successor that starts larger": func(c *world, pod *corev1.Pod) {
			set := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{UID: pod.OwnerReferences[0].UID}}
			set.Spec.Template.Spec = c.app(2000, 1024).Spec
			pod.Generation = 2
			c.ReplicaSets = append(c.ReplicaSets, set)
		},
		"an old system pod that is not safe to evict": func(_ *world, pod *corev1.Pod) {
			pod.Namespace = metav1.NamespaceSystem
			pod.Annotations = map[string]string{doksnode.SafeToEvict: "false"}
			pod.CreationTimestamp = metav1.NewTime(time.Now().Add(-2 * time.Hour))
		},
		"a memory limit": func(_ *world, pod *corev1.Pod) {
			pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("10Gi")}
		},
		"a bare pod":   func(_ *world, pod *corev1.Pod) { pod.OwnerReferences = nil },
		"a system pod": func(_ *world, pod *corev1.Pod) { pod.Namespace = metav1.NamespaceSystem },
		"a disruption budget": func(c *world, pod *corev1.Pod) {
			c.Budgets = []*policyv1.PodDisruptionBudget{{ObjectMeta: pod.ObjectMeta,
				Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}}}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, pod := wasteful()
			change(c, pod)
			assert.Nil(t, c.best(t))
		})
	}
}

func TestAReplicaThatMayStillStartHoldsAMoveBack(t *testing.T) {
	c, _ := wasteful()
	assert.False(t, c.best(t).Held)
	c.Wait("app", 1, 99000, 1)
	assert.True(t, c.best(t).Held)
}

func TestAMoveTakesItsOwnNodeAlone(t *testing.T) {
	c, _ := wasteful()
	for i := range 5 {
		c.Node(expensive, c.Pod(fmt.Sprint("db-", i), 7000, 100, c.Volume))
	}
	m := c.best(t)
	require.NotNil(t, m)
	assert.Equal(t, []string{"node-0"}, m.Nodes)
}

func TestAVolumeMovesWithItsTag(t *testing.T) {
	c, pod := wasteful()
	c.Volume(pod)
	c.Offerings[expensive].MovesVolumes = true
	assert.NotNil(t, c.best(t))
}

func TestATightPlanIsSteered(t *testing.T) {
	c := newWorld("s-4vcpu-8gb", "g-8vcpu-32gb")
	// Two small nodes take these only as 2000 + 1300 and 1100 + 1100 + 1100.
	c.Node(
		expensive,
		c.Pod("a", 2000, 10),
		c.Pod("b", 1300, 10),
		c.Pod("c", 1100, 10),
		c.Pod("d", 1100, 10),
		c.Pod("e", 1100, 10),
	)
	m := c.best(t)
	require.NotNil(t, m)
	require.Equal(t, 2, c.change(m)[cheap])

	c.Node(cheap)
	c.Node(cheap)
	p := c.planner()
	m.Buys = nil
	revert := p.Fork()
	p.Claim(m)
	next := p.Resume(m).Next(func(pod *cluster.Pod) bool { return pod.Workload.Name != "a" })
	revert()
	avoid, ok := next.Aim()
	require.True(t, ok)
	assert.Equal(t, "b", next.Pod.Workload.Name)
	assert.Len(t, avoid, 1)
	assert.False(t, avoid.Has(next.To.Name))
}

func TestGuardsAreNamedWhenTheyStopAMove(t *testing.T) {
	for cause, arrange := range map[rules.Cause]func(*world){
		rules.NoRequest: func(c *world) { c.Node(expensive, c.Pod("tool", 0, 0)) },
		rules.MemoryLimit: func(c *world) {
			c.Node(expensive, c.app(100, 256, func(pod *corev1.Pod) {
				pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("10Gi")}
			}))
		},
		rules.Apart: func(c *world) {
			c.Offerings[expensive].Gain = 0
			c.Node(cheap, c.app(100, 100))
			c.Node(cheap, c.app(100, 100))
		},
	} {
		c := newWorld("s-2vcpu-4gb", "s-8vcpu-16gb")
		arrange(c)
		p := c.planner()
		require.Nil(t, p.Best(t.Context()), cause)
		require.Empty(t, p.Unneeded(t.Context(), p.Consolidates, nil), cause)
		causes := p.Prospect(t.Context(), p.Nodes[0]).Causes
		require.Len(t, causes, 1, cause)
		assert.Equal(t, cause, causes[0].Cause)
	}
}

func TestAClusterComesToRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		c := randomWorld(random, rapid.IntRange(1, 10).Draw(t, "nodes"), 12)
		levels := rapid.IntRange(1, 3).Draw(t, "priorities")
		for i := range c.Offerings {
			g := &c.Offerings[i]
			g.Priority, g.Gain, g.Consolidates = random.IntN(levels), random.IntN(8), random.IntN(5) > 0
		}
		// The bills of the priorities, lowest first, fall in dictionary order, so no state can come twice.
		bills := func(p *Planner) (all []int, pods int) {
			all = make([]int, levels)
			for _, g := range p.Offerings {
				all[g.Priority] += g.Count * int(g.Price*1e5)
			}
			for _, n := range p.Nodes {
				pods += len(n.Movable())
			}
			return all, pods
		}
		p := c.planner()
		for p.removeUnneeded(t.Context()); ; p.removeUnneeded(t.Context()) {
			before, pods := bills(p)
			offerings := slices.Clone(p.Offerings)
			if p.Best(t.Context()) == nil {
				return
			}
			p.Finish()
			for i, g := range offerings {
				change := p.Offerings[i].Count - g.Count
				require.True(t, change >= 0 && change <= g.Gain || change < 0 && g.Consolidates && -change <= g.Lose)
			}
			after, podsAfter := bills(p)
			require.Negative(t, slices.Compare(after, before))
			require.Equal(t, pods, podsAfter)
			for _, n := range p.Nodes {
				for _, pod := range n.Movable() {
					revert := p.Fork()
					p.Remove(pod, n)
					j := p.Judge(pod)
					j.Ignore = cluster.Spread // it held when the pod was placed, and need not afterwards
					require.Empty(t, j.Mismatches(n), "%s on %s", pod, n.Name)
					revert()
				}
			}
		}
	})
}

func BenchmarkBest(b *testing.B) {
	c := randomWorld(rand.New(rand.NewPCG(1, 0)), 1000, 12)
	for i := range c.Offerings {
		c.Offerings[i].Threshold = 0
	}
	for b.Loop() {
		require.NotNil(b, c.best(b))
	}
}

func TestAFloorLetsANodeBeReplacedAndNotRemoved(t *testing.T) {
	c, _ := wasteful()
	c.Node(cheap, c.app(100, 100))
	c.floors = []cluster.Floor{{Offerings: []int{cheap, expensive}, Nodes: 2}}
	m := c.best(t)
	require.NotNil(t, m)
	assert.Equal(t, map[int]int{cheap: 1, expensive: -1}, c.change(m))
}

func TestConstraintsDecideWhereAPodCanGo(t *testing.T) {
	for name, c := range map[string]struct {
		own, other func(*corev1.Pod)
		kind       Kind
	}{
		"a host port that is free":   {clustertest.HostPort, func(*corev1.Pod) {}, Repack},
		"one that is taken":          {clustertest.HostPort, clustertest.HostPort, Replace},
		"an anti-affinity to others": {clustertest.Shuns("db"), clustertest.Shuns("db"), Repack},
		"its own":                    {clustertest.Apart, func(*corev1.Pod) {}, Replace},
		"the other pod's":            {func(*corev1.Pod) {}, clustertest.Apart, Replace},
		"a spread beside the drained node": {clustertest.SpreadOver(corev1.LabelHostname), func(*corev1.Pod) {},
			Replace},
		"a resource claim next door": {func(*corev1.Pod) {}, clustertest.ResourceClaim, Repack},
	} {
		w := newWorld("s-2vcpu-4gb", "s-8vcpu-16gb")
		w.Node(expensive, w.app(1000, 1024, c.own))
		// The same labels make the rules apply, and another controller keeps the guards out of it.
		other := w.app(100, 100, c.other)
		other.OwnerReferences[0].UID = "other"
		w.Node(cheap, other)
		m := w.best(t)
		require.NotNil(t, m, name)
		assert.Equal(t, c.kind, m.Kind, name)
	}
}

// BenchmarkHasty simulates what `savings` does for one step in a large cluster.
func BenchmarkHasty(b *testing.B) {
	w := randomWorld(rand.New(rand.NewPCG(1, 0)), 300, 60)
	for b.Loop() {
		p := w.planner()
		p.Hasty = true
		for p.removeUnneeded(b.Context()); p.Best(b.Context()) != nil; {
			p.Finish()
		}
		b.ReportMetric(float64(len(p.Nodes)), "nodes")
	}
}

func TestASizeWithoutACapMustBeCheaperByTheMonth(t *testing.T) {
	for monthly, worth := range map[float64]bool{93 * 730: false, 93 * 672: true} {
		c := clustertest.New()
		c.Offer("capped", 100, 4000, 8000)
		c.Offer("other", 93, 4000, 8000)
		c.Offer("small", 1, 1000, 1000)
		c.Node(0, c.Pod("app", 2500, 100))
		c.Node(2, c.Pod("a", 10, 10), c.Pod("b", 10, 10)) // cheap pods, beside which 7% are worth a move
		s := c.Snapshot()
		s.Offerings[0].Monthly, s.Offerings[1].Monthly, s.Offerings[0].Consolidates = 100*672, monthly, true
		s.Offerings[2].Consolidates = false
		assert.Equal(
			t,
			worth,
			New(s, drain.Rules{Flags: drain.ParseFlags(nil), Now: time.Now()}).Best(t.Context()) != nil,
		)
	}
}
