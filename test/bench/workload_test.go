//go:build e2e

package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// span is a range that includes both ends.
type span struct{ from, to int }

func (s span) draw(random *rand.Rand) int { return s.from + random.IntN(s.to-s.from+1) }

// appKind is the ranges that an app's replicas and requests are drawn from.
type appKind struct{ replicas, milliCPU, memoryMiB span }

// workload is apps that arrive in waves. They take the kinds in turn.
type workload struct {
	name               string
	seed               uint64
	waves, appsPerWave int
	kinds              []appKind
}

func workloads() []workload {
	web := appKind{span{8, 20}, span{100, 500}, span{128, 1024}}
	compute := appKind{span{3, 8}, span{1000, 3000}, span{512, 2048}}
	memory := appKind{span{2, 6}, span{250, 1000}, span{3072, 10240}}
	large := appKind{span{1, 3}, span{3000, 7000}, span{4096, 24576}}
	single := appKind{span{1, 2}, span{1000, 3000}, span{1024, 6144}}
	return []workload{
		{"web", 1, 4, 3, []appKind{web}},
		{"compute", 2, 4, 2, []appKind{compute}},
		{"memory", 3, 4, 2, []appKind{memory}},
		{"large", 4, 4, 2, []appKind{large}},
		{"mixed", 5, 4, 3, []appKind{web, compute, memory}},
		{"trickle", 6, 10, 1, []appKind{single}},
	}
}

// requests is an amount of CPU and memory.
type requests struct{ milliCPU, memoryMiB int }

// apps returns the workload's apps in their order of arrival, and what they request in all.
func (w workload) apps() (apps []harness.Pods, total requests) {
	random := rand.New(rand.NewPCG(w.seed, 0))
	for i := range w.waves * w.appsPerWave {
		kind := w.kinds[i%len(w.kinds)]
		replicas, cpu, memory := kind.replicas.draw(random), kind.milliCPU.draw(random), kind.memoryMiB.draw(random)
		apps = append(apps, harness.Pods{
			Name: fmt.Sprint("app-", i), Count: replicas, CPU: fmt.Sprintf("%dm", cpu), Memory: fmt.Sprintf("%dMi", memory),
		})
		total.milliCPU += replicas * cpu
		total.memoryMiB += replicas * memory
	}
	return apps, total
}

// lowerBound is the price of the cheapest nodes that together offer what is needed. It lets a pod
// be split between nodes, so no placement costs less.
func lowerBound(need requests, sizes []dokstest.Size) float64 {
	if need.milliCPU <= 0 && need.memoryMiB <= 0 {
		return 0
	}
	if len(sizes) == 0 {
		return math.Inf(1)
	}
	size, best := sizes[0], math.Inf(1)
	for cost := 0.0; cost < best; cost += size.HourlyPrice {
		best = min(best, cost+lowerBound(need, sizes[1:]))
		need.milliCPU -= size.AllocatableMilliCPU
		need.memoryMiB -= size.AllocatableMiB
	}
	return best
}

func TestLowerBound(t *testing.T) {
	sizes := []dokstest.Size{
		{AllocatableMilliCPU: 4000, AllocatableMiB: 1000, HourlyPrice: 3},
		{AllocatableMilliCPU: 1000, AllocatableMiB: 4000, HourlyPrice: 2},
	}
	for need, want := range map[requests]float64{{}: 0, {1, 1}: 2, {8000, 1}: 6, {5000, 5000}: 5, {5000, 5001}: 7} {
		assert.InDelta(t, want, lowerBound(need, sizes), 1e-9, "%+v", need)
	}
}
