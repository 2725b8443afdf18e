package pack_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/clustertest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

func problemOf(c *clustertest.Cluster) pack.Problem {
	s := c.Snapshot()
	p := pack.Problem{Snapshot: s, Pods: s.Pending}
	for _, o := range s.Offerings {
		p.Offers = append(p.Offers, pack.Offer{Template: o.Template, Price: o.Price, Max: o.Gain})
	}
	return p
}

func cheapest(tb testing.TB, p pack.Problem) pack.Plan {
	return pack.New(p).Cheapest(tb.Context(), math.MaxInt)
}

// shape is what a drawn problem is like. With constrained, every third app has a constraint.
type shape struct {
	sizes, apps int
	replicas    func() int
	constrained bool
}

// draw returns sizes that are priced about as real ones, and pods that may go to most of them.
func draw(random *rand.Rand, s shape) pack.Problem {
	c := clustertest.New()
	for i := range s.sizes {
		cores := 2 << random.IntN(4)
		gib := cores << random.IntN(4)
		c.Offer(
			fmt.Sprint("size-", i),
			(0.009*float64(cores)+0.0045*float64(gib))*(1+random.Float64()/2),
			cores*1000-108,
			gib*870-206,
		)
	}
	constraints := []func(*corev1.Pod){
		clustertest.Apart,
		c.Volume,
		clustertest.SpreadOver(corev1.LabelHostname),
		clustertest.HostPort,
		clustertest.Shuns("app-1"),
	}
	excluded := map[string][]bool{}
	for i := range s.apps {
		app := fmt.Sprint("app-", i)
		edit := func(*corev1.Pod) {}
		if s.constrained && i%3 == 0 {
			edit = constraints[random.IntN(len(constraints))]
		}
		c.Wait(app, s.replicas(), 50+random.IntN(3000), 64+random.IntN(6000), edit)
		for range s.sizes {
			excluded[app] = append(excluded[app], random.IntN(5) == 0)
		}
	}
	c.Node(0) // it holds the lowest count of every spread at zero
	p := problemOf(c)
	p.Excludes = func(pod *cluster.Pod, offer int) bool { return excluded[pod.OwnerReferences[0].Name][offer] }
	return p
}

// place puts some pods on a new node, and reports whether they fit.
func place(p pack.Problem, offer int, pods []*cluster.Pod) bool {
	n := p.Snapshot.Add(p.Offers[offer].Template)
	return !slices.ContainsFunc(pods, func(pod *cluster.Pod) bool {
		return p.Excludes != nil && p.Excludes(pod, offer) || p.Snapshot.Schedule(pod, []*cluster.Node{n}) == nil
	})
}

// check requires a plan to be possible, within the limits, and to account for every pod.
func check(t require.TestingT, p pack.Problem, plan pack.Plan) {
	defer p.Snapshot.Fork()()
	cost := 0.0
	seen := map[*cluster.Pod]bool{}
	counts := plan.Counts(len(p.Offers))
	pods := slices.Clone(plan.Left)
	for _, node := range plan.Nodes {
		require.True(t, place(p, node.Offer, node.Pods))
		require.LessOrEqual(t, counts[node.Offer], p.Offers[node.Offer].Max)
		cost += p.Offers[node.Offer].Price
		pods = append(pods, node.Pods...)
	}
	for _, pod := range pods {
		seen[pod] = true
	}
	require.Equal(t, [2]int{len(p.Pods), len(p.Pods)}, [2]int{len(pods), len(seen)})
	require.InDelta(t, cost, plan.Cost, 1e-9)
	for _, a := range p.Allowances {
		taken := 0.0
		for _, node := range plan.Nodes {
			taken += a.Takes[node.Offer]
		}
		require.LessOrEqual(t, taken, a.Left+1e-6)
	}
}

// exact tries every way to part the pods among nodes. It is infinite if a pod fits none.
func exact(p pack.Problem) float64 {
	best := make([]float64, 1<<len(p.Pods))
	for set := 1; set < len(best); set++ {
		var members []*cluster.Pod
		for i, pod := range p.Pods {
			if set>>i&1 == 1 {
				members = append(members, pod)
			}
		}
		best[set] = math.Inf(1)
		for o, offer := range p.Offers {
			revert := p.Snapshot.Fork()
			if place(p, o, members) {
				best[set] = min(best[set], offer.Price)
			}
			revert()
		}
		for part := (set - 1) & set; part > 0; part = (part - 1) & set {
			best[set] = min(best[set], best[part]+best[set^part])
		}
	}
	return best[len(best)-1]
}

func TestAgainstAnExactSearch(t *testing.T) {
	for _, constrained := range []bool{false, true} {
		random := rand.New(rand.NewPCG(1, 1))
		var sum, worst float64
		var solvable, optimal int
		for range 300 {
			p := draw(random, shape{5, 4, func() int { return 1 + random.IntN(2) }, constrained})
			plan := cheapest(t, p)
			best := exact(p)
			check(t, p, plan)
			require.Equal(t, plan.Counts(len(p.Offers)), cheapest(t, p).Counts(len(p.Offers)), "it is deterministic")
			require.Equal(t, math.IsInf(best, 1), len(plan.Left) > 0)
			if len(plan.Left) == 0 {
				ratio := plan.Cost / best
				require.GreaterOrEqual(t, ratio, 1-1e-9)
				solvable++
				sum += ratio
				worst = max(worst, ratio)
				if ratio < 1+1e-9 {
					optimal++
				}
			}
		}
		t.Logf(
			"with constraints %t: %d of %d are optimal; the mean is %.4f times the best, and the worst %.3f",
			constrained,
			optimal,
			solvable,
			sum/float64(solvable),
			worst,
		)
		assert.Less(t, sum/float64(solvable), 1.01)
		assert.Less(t, worst, 1.3)
	}
}

func TestLimitsHold(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 300 {
		p := draw(random, shape{6, 6, func() int { return 1 + random.IntN(10) }, true})
		p.Offers[0].Max = random.IntN(3)
		var prices []float64
		for _, offer := range p.Offers {
			prices = append(prices, offer.Price)
		}
		p.Allowances = []cluster.Allowance{
			{Takes: []float64{1, 1, 1, 0, 0, 0}, Left: float64(random.IntN(8))},
			{Takes: []float64{prices[0], prices[1], prices[2], 0, 0, 0}, Left: 2 * random.Float64()},
			{Takes: prices, Left: 3*random.Float64() + 1e-3},
		}
		check(t, p, cheapest(t, p))
	}
}

// twoSizes has a small size with room for 1 CPU at a price of 1, and a large one for 4 CPUs.
func twoSizes(largePrice float64) *clustertest.Cluster {
	c := clustertest.New()
	c.Offer("small", 1, 1522, 64000)
	c.Offer("large", largePrice, 4522, 64000)
	return c
}

func TestALimitOnNodesLeadsToLargerOnes(t *testing.T) {
	c := twoSizes(6)
	c.Wait("app", 12, 1000, 100)
	p := problemOf(c)
	p.Allowances = []cluster.Allowance{{Takes: []float64{1, 1}, Left: 3}}
	assert.Equal(t, []int{0, 3}, cheapest(t, p).Counts(2))
}

func TestConstraintsShapeThePlan(t *testing.T) {
	byHost := clustertest.SpreadOver(corev1.LabelHostname)
	for name, c := range map[string]struct {
		arrange func(*clustertest.Cluster)
		want    []int
		left    int
	}{
		"anti-affinity": {func(c *clustertest.Cluster) { c.Wait("db", 3, 100, 10, clustertest.Apart) }, []int{3, 0}, 0},
		"a host port": {func(c *clustertest.Cluster) {
			c.Wait("a", 1, 10, 10, clustertest.HostPort)
			c.Wait("b", 1, 10, 10, clustertest.HostPort)
		}, []int{2, 0}, 0},
		"volumes":             {func(c *clustertest.Cluster) { c.Wait("db", 28, 10, 10, c.Volume) }, []int{2, 0}, 0},
		"spread from nothing": {func(c *clustertest.Cluster) { c.Wait("web", 8, 500, 10, byHost) }, []int{0, 1}, 0},
		"spread beside a full node without such a pod": {func(c *clustertest.Cluster) {
			c.Node(0, c.Pod("full", 1000, 10))
			c.Wait("web", 4, 100, 10, byHost)
		}, []int{4, 0}, 0},
		"spread beside a full node with two": {func(c *clustertest.Cluster) {
			c.Node(0, c.Pod("web", 500, 10), c.Pod("web", 500, 10))
			c.Wait("web", 6, 100, 10, byHost)
		}, []int{2, 0}, 0},
		"spread over pools": {func(c *clustertest.Cluster) {
			c.Node(0, c.Pod("full", 1000, 10))
			c.Node(1, c.Pod("full", 4000, 10))
			c.Wait("web", 6, 100, 10, clustertest.SpreadOver(doksnode.LabelPool))
		}, []int{1, 1}, 0},
		"spread over zones, which no node has": {func(c *clustertest.Cluster) {
			c.Wait("web", 2, 100, 10, clustertest.SpreadOver(corev1.LabelTopologyZone))
		}, []int{0, 0}, 2},
		"pods that must be together": {func(c *clustertest.Cluster) {
			c.Wait("mpi", 2, 1000, 10,
				clustertest.Follows("mpi"))
		}, []int{0, 1}, 0},
		"a pod that follows another": {func(c *clustertest.Cluster) {
			c.Wait("web", 1, 1000, 10, clustertest.Follows("cache"))
			c.Wait("cache", 1, 1000, 10)
		}, []int{0, 1}, 0},
		"a pod that follows one on a full node": {func(c *clustertest.Cluster) {
			c.Node(0, c.Pod("cache", 1000, 10))
			c.Wait("web", 1, 100, 10, clustertest.Follows("cache"))
		}, []int{0, 0}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := twoSizes(3)
			c.arrange(cluster)
			plan := cheapest(t, problemOf(cluster))
			assert.Equal(t, c.want, plan.Counts(2))
			assert.Len(t, plan.Left, c.left)
		})
	}
}

func TestAtLeastCountsWholePods(t *testing.T) {
	c := twoSizes(3)
	c.Wait("db", 30, 1, 1, c.Volume, c.Volume)
	c.Wait("huge", 1, 9000, 1)
	p := problemOf(c)
	assert.Equal(t, 5, pack.AtLeast(p.Offers[0].Template, p.Pods), "seven such pods go on a node")
}

func TestComingNodesTakeWhatTheyCan(t *testing.T) {
	c := clustertest.New("s-2vcpu-4gb", "m-2vcpu-16gb")
	c.Wait("api", 1, 1000, 2048, clustertest.HostPort)
	c.Wait("cache", 1, 1000, 12<<10)
	c.Wait("huge", 1, 64000, 1)
	s := c.Snapshot()
	placed, crowdedOut := pack.Provide(t.Context(), s, pack.Supply{Coming: []int{1, 1}}, s.Pending)
	require.Len(t, placed, 2)
	assert.Equal(t, [2]int{0, 1}, [2]int{placed[s.Pending[0]].Offering, placed[s.Pending[1]].Offering})
	assert.Empty(t, crowdedOut)

	s = c.Snapshot()
	_, crowdedOut = pack.Provide(t.Context(), s, pack.Supply{Coming: []int{0, 1}}, s.Pending)
	assert.Equal(t, map[*cluster.Pod]bool{s.Pending[0]: true}, crowdedOut, "the pod that is cheaper to buy for is left")
}

// BenchmarkBest plans 5,000 pods over 30 sizes, a third of them with constraints: a few large apps, many small ones,
// and no two pods alike.
func BenchmarkBest(b *testing.B) {
	for _, kinds := range []int{50, 500, 5000} {
		b.Run(fmt.Sprint(kinds, " kinds"), func(b *testing.B) {
			p := draw(rand.New(rand.NewPCG(3, 3)), shape{30, kinds, func() int { return 5000 / kinds }, true})
			var plan pack.Plan
			for b.Loop() {
				plan = pack.New(p).Best(b.Context(), 4)
			}
			check(b, p, plan)
			b.ReportMetric(plan.Cost, "USD/h")
			if kinds == 50 {
				b.ReportMetric(200e6, "target-ns/op")
			}
		})
	}
}

func TestTheBestPlanAllowsForTheScheduler(t *testing.T) {
	for name, c := range map[string]struct {
		arrange        func(*clustertest.Cluster)
		cheapest, best []int
	}{
		// The scheduler gives each node one of the older, small pods, and the large one then fits neither.
		"it would not find the packing": {func(c *clustertest.Cluster) {
			c.Offer("half", 1, 2522, 64000)
			c.Offer("whole", 2.1, 4522, 64000)
			c.Wait("a", 2, 1000, 10)
			c.Wait("b", 1, 2000, 10)
		}, []int{2, 0}, []int{0, 1}},
		"a little more buys much more room": {func(c *clustertest.Cluster) {
			c.Offer("tight", 1, 1522, 9000)
			c.Offer("roomy", 1.1, 8522, 16000)
			c.Wait("db", 1, 1000, 4000)
		}, []int{1, 0}, []int{0, 1}},
		"but room alone is not bought": {func(c *clustertest.Cluster) {
			c.Offer("small", 1, 1522, 3000)
			c.Offer("large", 4, 8522, 16000)
			c.Wait("api", 1, 1000, 2000)
		}, []int{1, 0}, []int{1, 0}},
	} {
		cluster := clustertest.New()
		c.arrange(cluster)
		packer := pack.New(problemOf(cluster))
		assert.Equal(t, c.cheapest, packer.Cheapest(t.Context(), 4).Counts(2), name)
		assert.Equal(t, c.best, packer.Best(t.Context(), 4).Counts(2), name)
	}
}
