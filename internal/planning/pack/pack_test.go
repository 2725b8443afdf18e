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
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

func list(milliCPU, mib, pods int) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(milliCPU), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(mib)<<20, resource.BinarySI),
		corev1.ResourcePods:   *resource.NewQuantity(int64(pods), resource.DecimalSI),
	}
}

// draw returns sizes that are priced about as real ones, and pods that may go to most of them.
func draw(random *rand.Rand, sizes, classes, perClass int) pack.Problem {
	var p pack.Problem
	for range sizes {
		cores := 2 << random.IntN(4)
		gib := cores << random.IntN(4)
		price := (0.009*float64(cores) + 0.0045*float64(gib)) * (1 + random.Float64()/2)
		p.Sizes = append(p.Sizes, pack.Size{Price: price, Room: list(cores*1000-630, gib*870-900, 105), Max: 10_000})
	}
	for range classes {
		class := pack.Class{Count: 1 + random.IntN(perClass), Requests: list(50+random.IntN(3000), 64+random.IntN(6000), 1)}
		for s := range sizes {
			if random.IntN(5) > 0 {
				class.Sizes = append(class.Sizes, s)
			}
		}
		p.Classes = append(p.Classes, class)
	}
	return p
}

func holds(p pack.Problem, size int, pods []pack.Share) bool {
	for name, room := range p.Sizes[size].Room {
		left := room.MilliValue()
		for _, share := range pods {
			class := p.Classes[share.Class]
			if left -= int64(share.Count) * class.Requests.Name(name, "").MilliValue(); left < 0 || !slices.Contains(class.Sizes, size) {
				return false
			}
		}
	}
	return true
}

// check requires a plan to be possible, within the limits, and to account for every pod.
func check(t require.TestingT, p pack.Problem, plan pack.Plan) {
	cost, placed, counts := 0.0, make([]int, len(p.Classes)), plan.Counts(len(p.Sizes))
	for _, node := range plan.Nodes {
		require.True(t, holds(p, node.Size, node.Pods))
		require.LessOrEqual(t, counts[node.Size], p.Sizes[node.Size].Max)
		cost += p.Sizes[node.Size].Price
		for _, share := range node.Pods {
			placed[share.Class] += share.Count
		}
	}
	left := 0
	for c, class := range p.Classes {
		require.LessOrEqual(t, placed[c], class.Count)
		left += class.Count - placed[c]
	}
	require.Equal(t, left, plan.Left)
	require.InDelta(t, cost, plan.Cost, 1e-9)
	for _, limit := range p.Limits {
		taken := 0.0
		for _, node := range plan.Nodes {
			taken += limit.Takes[node.Size]
		}
		require.LessOrEqual(t, taken, limit.Left+1e-6)
	}
}

// exact tries every way to part the pods among nodes. It is infinite if a pod fits none.
func exact(p pack.Problem) float64 {
	var pods []pack.Share
	for c, class := range p.Classes {
		pods = append(pods, slices.Repeat([]pack.Share{{Class: c, Count: 1}}, class.Count)...)
	}
	best := make([]float64, 1<<len(pods))
	for set := 1; set < len(best); set++ {
		var members []pack.Share
		for i, pod := range pods {
			if set>>i&1 == 1 {
				members = append(members, pod)
			}
		}
		best[set] = math.Inf(1)
		for s, size := range p.Sizes {
			if holds(p, s, members) {
				best[set] = min(best[set], size.Price)
			}
		}
		for part := (set - 1) & set; part > 0; part = (part - 1) & set {
			best[set] = min(best[set], best[part]+best[set^part])
		}
	}
	return best[len(best)-1]
}

func TestAgainstAnExactSearch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var sum, worst float64
	var solvable, optimal int
	for range 600 {
		p := draw(random, 5, 4, 2)
		plan, best := pack.Cheapest(p), exact(p)
		check(t, p, plan)
		require.Equal(t, plan, pack.Cheapest(p), "it is deterministic")
		require.Equal(t, math.IsInf(best, 1), plan.Left > 0)
		if plan.Left == 0 {
			ratio := plan.Cost / best
			require.GreaterOrEqual(t, ratio, 1-1e-9)
			if solvable, sum, worst = solvable+1, sum+ratio, max(worst, ratio); ratio < 1+1e-9 {
				optimal++
			}
		}
	}
	t.Logf("%d of %d are optimal; the mean is %.4f times the best, and the worst %.3f", optimal, solvable, sum/float64(solvable), worst)
	assert.Less(t, sum/float64(solvable), 1.01)
	assert.Less(t, worst, 1.3)
}

func TestLimitsHold(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 300 {
		p := draw(random, 6, 6, 10)
		p.Sizes[0].Max = random.IntN(3)
		var prices []float64
		for _, size := range p.Sizes {
			prices = append(prices, size.Price)
		}
		p.Limits = []pack.Limit{
			{Takes: []float64{1, 1, 1, 0, 0, 0}, Left: float64(random.IntN(8))},
			{Takes: []float64{prices[0], prices[1], prices[2], 0, 0, 0}, Left: 2 * random.Float64()},
			{Takes: prices, Left: 3*random.Float64() + 1e-3},
		}
		check(t, p, pack.Cheapest(p))
	}
}

func TestALimitOnNodesLeadsToLargerOnes(t *testing.T) {
	plan := pack.Cheapest(pack.Problem{
		Sizes:   []pack.Size{{Price: 1, Room: list(1000, 1000, 100), Max: 99}, {Price: 6, Room: list(4000, 4000, 100), Max: 99}},
		Classes: []pack.Class{{Count: 12, Requests: list(1000, 100, 1), Sizes: []int{0, 1}}},
		Limits:  []pack.Limit{{Takes: []float64{1, 1}, Left: 3}},
	})
	assert.Equal(t, []int{0, 3}, plan.Counts(2))
}

// BenchmarkCheapest plans 5,000 pods over 30 sizes: a few large apps, many small ones, and no two pods alike.
func BenchmarkCheapest(b *testing.B) {
	for _, classes := range []int{50, 500, 5000} {
		b.Run(fmt.Sprint(classes, " classes"), func(b *testing.B) {
			p := draw(rand.New(rand.NewPCG(3, 3)), 30, classes, 1)
			for c := range p.Classes {
				p.Classes[c].Count = 5000 / classes
			}
			var plan pack.Plan
			for b.Loop() {
				plan = pack.Cheapest(p)
			}
			check(b, p, plan)
			b.ReportMetric(plan.Cost, "USD/h")
		})
	}
}
