package moves

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/fit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

const cheap, dear = 0, 1

// wasteful has one small pod on a large node.
func wasteful() (*Cluster, *corev1.Pod) {
	c, pod := newCluster("s-2vcpu-4gb", "s-8vcpu-16gb"), app(1000, 1024)
	c.add(dear, pod)
	return c, pod
}

func TestKindsOfMove(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Cluster)
		kind   Kind
		want   map[int]int
	}{
		"one by a cheaper one": {func(*Cluster) {}, Replace, map[int]int{cheap: 1, dear: -1}},
		"one by two":           {func(c *Cluster) { c.Nodes[0].Pods = append(c.Nodes[0].Pods, app(1000, 1024)) }, Replace, map[int]int{cheap: 2, dear: -1}},
		"onto another":         {func(c *Cluster) { c.add(cheap, app(100, 100)) }, Repack, map[int]int{dear: -1}},
		"several by one": {func(c *Cluster) {
			*c = *newCluster("s-4vcpu-8gb", "g-2vcpu-8gb")
			c.Groups[cheap].Price, c.Groups[dear].Price = 0.07, 0.05
			for range 3 {
				c.add(dear, app(1000, 1024))
			}
		}, Replace, map[int]int{cheap: 1, dear: -3}},
		"back to a dearer pool": {func(c *Cluster) {
			*c = *newCluster("s-2vcpu-4gb", "s-8vcpu-16gb")
			c.Groups[dear].Priority = 5
			c.add(cheap, app(1000, 1024))
		}, Return, map[int]int{cheap: -1, dear: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, _ := wasteful()
			c.change(cluster)
			m := New(*cluster).Best()
			require.NotNil(t, m)
			assert.Equal(t, c.kind, m.Kind)
			assert.Equal(t, c.want, m.Change)
		})
	}
}

func TestWhatStopsAMove(t *testing.T) {
	type change func(*Cluster, *corev1.Pod)
	annotate := func(key, value string) change {
		return func(_ *Cluster, pod *corev1.Pod) { pod.Annotations = map[string]string{key: value} }
	}
	volume := func(source corev1.VolumeSource) change {
		return func(_ *Cluster, pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
		}
	}
	for name, change := range map[string]change{
		"no tag": func(c *Cluster, _ *corev1.Pod) { c.Groups[dear].Consolidates = false },
		"min":    func(c *Cluster, _ *corev1.Pod) { c.Groups[dear].Lose = 0 },
		"max":    func(c *Cluster, _ *corev1.Pod) { c.Groups[cheap].Gain = 0 },
		"the budget": func(c *Cluster, _ *corev1.Pod) {
			c.Limits = []pack.Limit{{Left: 0.03}}
			for _, g := range c.Groups {
				c.Limits[0].Takes = append(c.Limits[0].Takes, g.Price)
			}
		},
		"a lower priority": func(c *Cluster, _ *corev1.Pod) {
			c.Groups[dear].Priority = 1
			c.add(cheap, app(10, 10))
			c.Groups[cheap].Lose = 0
		},
		"a small saving":   func(c *Cluster, _ *corev1.Pod) { c.Groups[cheap].Price = 0.97 * c.Groups[dear].Price },
		"an unknown price": func(c *Cluster, _ *corev1.Pod) { c.Groups[cheap].Price = 0 },
		"recent change":    func(c *Cluster, _ *corev1.Pod) { c.Nodes[0].Unsettled = true },
		"a cordon":         func(c *Cluster, _ *corev1.Pod) { c.Nodes[0].Spec.Unschedulable = true },
		"a taint": func(c *Cluster, _ *corev1.Pod) {
			c.Groups[cheap].Template.Spec.Taints = []corev1.Taint{{Key: "db", Effect: "NoSchedule"}}
		},
		"a disabled node": func(c *Cluster, _ *corev1.Pod) {
			c.Nodes[0].Annotations = map[string]string{doksnode.ScaleDownDisabled: "true"}
		},
		"a guarded node": func(c *Cluster, _ *corev1.Pod) {
			c.Nodes[0].Annotations = map[string]string{doksnode.DoNotDisrupt: "true"}
		},
		"a guarded pod":     annotate(doksnode.DoNotDisrupt, "true"),
		"not safe to evict": annotate(doksnode.SafeToEvict, "false"),
		"local storage":     volume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}),
		"a claim":           volume(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}),
		"a bare pod":        func(_ *Cluster, pod *corev1.Pod) { pod.OwnerReferences = nil },
		"a system pod":      func(_ *Cluster, pod *corev1.Pod) { pod.Namespace = metav1.NamespaceSystem },
		"a disruption budget": func(c *Cluster, pod *corev1.Pod) {
			c.Budgets = []*policyv1.PodDisruptionBudget{{ObjectMeta: pod.ObjectMeta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}}}}
		},
		"an emptier node that is guarded": func(c *Cluster, _ *corev1.Pod) {
			guarded := app(100, 100)
			guarded.Annotations = map[string]string{doksnode.DoNotDisrupt: "true"}
			c.add(dear, guarded)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, pod := wasteful()
			change(c, pod)
			assert.Nil(t, New(*c).Best())
		})
	}
}

func TestAPlanMustNotDependOnTheOrderOfItsPods(t *testing.T) {
	c := newCluster("s-4vcpu-8gb", "g-8vcpu-32gb")
	// Two small nodes take these only as 2000 + 1300 and 1100 + 1100 + 1100.
	c.add(dear, app(2000, 10), app(1300, 10), app(1100, 10), app(1100, 10), app(1100, 10))
	m := New(*c).Best()
	require.NotNil(t, m)
	assert.Equal(t, 3, m.Change[cheap])
}

func TestAClusterComesToRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		c := randomCluster(random, rapid.IntRange(1, 10).Draw(t, "nodes"))
		levels := rapid.IntRange(1, 3).Draw(t, "priorities")
		for i := range c.Groups {
			g := &c.Groups[i]
			g.Priority, g.Gain, g.Consolidates = random.IntN(levels), random.IntN(8), random.IntN(5) > 0
		}
		// The bills of the priorities, lowest first, fall in dictionary order, so no state can come twice.
		bills := func(p *Planner) (all []int, pods int) {
			all = make([]int, levels)
			for _, g := range p.Groups {
				all[g.Priority] += g.Count * int(g.Price*1e5)
			}
			for _, h := range p.hosts {
				pods += len(h.movers)
			}
			return all, pods
		}
		p := New(*c)
		for p.ScaleDown(t.Context()); ; p.ScaleDown(t.Context()) {
			before, pods := bills(p)
			m := p.Best()
			if m == nil {
				return
			}
			require.Equal(t, m.Change, New(p.Cluster).Best().Change, "the search is deterministic")
			for i, change := range m.Change {
				g := p.Groups[i]
				require.True(t, change > 0 && change <= g.Gain || change < 0 && g.Consolidates && -change <= g.Lose)
			}
			p.Apply(m)
			after, podsAfter := bills(p)
			require.Negative(t, slices.Compare(after, before))
			require.Equal(t, pods, podsAfter)
			for _, n := range p.Nodes {
				for name, left := range fit.Free(n.Node, n.Pods) {
					require.GreaterOrEqual(t, left.Sign(), 0, "%s of %s", name, n.Name)
				}
			}
		}
	})
}

func BenchmarkBest(b *testing.B) {
	c := randomCluster(rand.New(rand.NewPCG(1, 0)), 1000)
	for i := range c.Groups {
		c.Groups[i].Threshold = 0
	}
	for b.Loop() {
		require.NotNil(b, New(*c).Best())
	}
}

func TestComingNodesProvideForAllWaitingPodsOrNone(t *testing.T) {
	c := newCluster("s-2vcpu-4gb", "m-2vcpu-16gb")
	c.Waiting = []*corev1.Pod{app(1000, 2048), app(1000, 12<<10), app(64000, 1)}
	assert.Equal(t, c.Waiting[:2], c.Provided([]int{1, 1}, time.Now()))
	assert.Empty(t, c.Provided([]int{0, 1}, time.Now()))
	c.Waiting[0].Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}}
	assert.Empty(t, c.Provided([]int{1, 1}, time.Now()))
}

func TestALostNodeIsNotComing(t *testing.T) {
	c, _ := wasteful()
	c.Groups[dear].Count = 3
	assert.Equal(t, 1, c.Coming(dear, 1, time.Now()))
	c.Nodes[0].CreationTimestamp = metav1.Now()
	assert.Zero(t, c.Coming(dear, 1, time.Now()), "the young one has arrived")
}

func TestAFloorLetsANodeBeReplacedAndNotRemoved(t *testing.T) {
	c, _ := wasteful()
	c.add(cheap, app(100, 100))
	c.Floors = []Floor{{Groups: []int{cheap, dear}, Nodes: 2}}
	m := New(*c).Best()
	require.NotNil(t, m)
	assert.Equal(t, map[int]int{cheap: 1, dear: -1}, m.Change)
}
