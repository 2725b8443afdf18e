//go:build e2e

package scaling

import (
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

func TestThePriceExpanderPicksTheCheaperPool(t *testing.T) {
	t.Parallel()
	sizes := []string{large, large + "-amd"} // alike in all but price
	for cheap, size := range sizes {
		playAs(t, size, func(t *testing.T, s *scene) {
			s.cloud.SetPrice(sizes[cheap], 0.07)
			s.cloud.SetPrice(sizes[1-cheap], 0.09)
			pools := []*dokstest.Pool{s.pool("a", sizes[0], 0), s.pool("b", sizes[1], 0)}
			s.join()
			s.demand("app", 6)
			s.start("--expander=price")

			s.WaitForPods("app", 6)
			assert.Equal(t, 2, ordered(pools[cheap]))
			assert.Zero(t, ordered(pools[1-cheap]))
		})
	}
}

func TestSoldOutFallsBackWithinThreeLoops(t *testing.T) {
	play(t, func(s *scene) {
		for i := range 3 {
			s.pool(fmt.Sprint("preferred-", i), small, 0)
		}
		fallback := s.pool("fallback", "s-8vcpu-16gb", 0)
		s.cloud.SetSoldOut(small, true)
		s.join()
		s.start()

		var mu sync.Mutex
		var loops []int // of each write
		s.cloud.SetHooks(dokstest.Hooks{Before: func(r dokstest.Request) {
			if r.IsWrite() {
				mu.Lock()
				defer mu.Unlock()
				loops = append(loops, s.Loops())
			}
		}})
		s.demand("app", 2)
		s.WaitForPods("app", 2)

		writes := s.cloud.Writes()
		require.Len(t, writes, 2, "one refusal speaks for every pool of the size")
		assert.Equal(t, http.StatusUnprocessableEntity, writes[0].Status)
		assert.Equal(t, 1, ordered(fallback))
		mu.Lock()
		defer mu.Unlock()
		assert.Less(t, loops[1]-loops[0], 3)
		assert.Regexp(t, `(?i)sold.out`, s.providerLog())
	})
}

func TestAtTheDropletLimitWhatFitsIsBought(t *testing.T) {
	play(t, func(s *scene) {
		pool := s.pool("web", small, 1)
		s.cloud.SetDropletLimit(10, 6) // with the two nodes, room for two
		s.join()
		s.demand("app", 6)
		s.start()

		s.WaitForPods("app", 3)
		s.WaitLoops(2)
		writes := len(s.cloud.Writes())
		s.WaitLoops(settle)
		assert.Equal(t, 2, ordered(pool))
		assert.Equal(t, 3, pool.State().Target)
		assert.LessOrEqual(t, writes, 5)
		assert.Len(t, s.cloud.Writes(), writes, "no retry in each loop")
		assert.Regexp(t, `(?i)droplet.limit`, s.providerLog())
		assert.NotRegexp(t, `(?i)sold.out`, s.providerLog())
	})
}

func TestSimilarPoolsAreBalanced(t *testing.T) {
	play(t, func(s *scene) {
		used := s.pool("used", small, 1)
		empty := s.pool("empty", small, 0)
		s.join()
		s.demand("first", 1)
		s.start("--balance-similar-node-groups", "--balancing-ignore-label="+doksnode.LabelPool,
			"--balancing-ignore-label="+doksnode.LabelPoolID, "--balancing-ignore-label="+doksnode.LabelNodeID)
		s.WaitLoops(settle)
		s.demand("app", 7)
		s.WaitFor("eight nodes", func() bool { return used.State().Target+empty.State().Target >= 8 })
		s.WaitLoops(settle)
		assert.Equal(t, []int{4, 4}, []int{used.State().Target, empty.State().Target})
	})
}

func TestTheBudgetHoldsUnderABurst(t *testing.T) {
	play(t, func(s *scene) {
		const budget = 0.40
		// The twins are balanced, so one scale-up grows both at the same moment.
		pools := []*dokstest.Pool{s.pool("twin-a", small, 1), s.pool("twin-b", small, 1), s.pool("large", large, 1)}
		cost := func() (dollars float64) {
			for _, pool := range pools {
				state := pool.State()
				dollars += float64(state.Target) * state.Size.HourlyPrice
			}
			return dollars
		}
		s.join()
		s.demand("app", 30)
		s.startWith(
			[]string{fmt.Sprint("max_hourly_cost: ", budget)},
			"--expander=random",
			"--parallel-scale-up",
			"--balance-similar-node-groups",
			"--balancing-label=node.kubernetes.io/instance-type",
			// A pool that loses the race for the last of the budget is soon tried again.
			"--initial-node-group-backoff-duration=2s",
		)

		cheapest := pools[0].State().Size.HourlyPrice
		s.WaitFor("the budget to be used up", func() bool { return cost() > budget-cheapest })
		s.WaitLoops(settle)
		assert.Zero(t, s.cloud.Outcomes().Deleted)
		for _, write := range s.cloud.Writes() {
			assert.Greater(t, *write.Count, write.Before.Count, "the cost only rose, so it is now at its peak")
		}
		assert.LessOrEqual(t, cost(), budget)
	})
}
