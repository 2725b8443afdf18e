package advice

import (
	"fmt"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Floor returns the fewest nodes that any advice leaves a pool and its siblings, and what needs them.
func Floor(c *survey.Cluster, head survey.Pool) (nodes int, why string) {
	spread := map[*cluster.Workload]int{}
	for _, n := range c.Nodes {
		if n.Offering == cluster.NoOffering || n.Offering >= len(c.Pool) || c.Head(n.Offering).GroupID != head.GroupID {
			continue
		}
		counted := map[*cluster.Workload]bool{}
		for _, pod := range n.LongLived() {
			w := pod.Workload
			if !counted[w] {
				counted[w] = true
				spread[w]++
			}
			if apart := min(spread[w], rules.LeastNodes(pod)); apart > max(nodes, 1) {
				nodes = apart
				why = fmt.Sprintf("the replicas of %s should stay on %d nodes", w, apart)
			} else if nodes == 0 && c.IsOwn(pod) {
				nodes = 1
				why = "the autoscaler's own pod runs there"
			}
		}
	}
	return nodes, why
}

// WithinDroplets lowers the maxima that may be adjusted, node by node, in whichever pool has the most room to grow. No
// max goes below a pool's size or min; if that leaves too little to take, the pools are returned as they were.
func WithinDroplets(
	before []survey.Pool,
	droplets int,
	adjustable func(survey.Pool) bool,
) (pools []survey.Pool, ok bool) {
	room := func(pool survey.Pool) int {
		if !adjustable(pool) {
			return 0
		}
		return pool.ConfiguredMax - max(pool.ConfiguredMin, pool.Target+pool.SiblingNodes, 1)
	}
	pools = slices.Clone(before)
	for range Largest(pools) - droplets {
		roomiest := &pools[0]
		for i := range pools {
			if room(pools[i]) > room(*roomiest) {
				roomiest = &pools[i]
			}
		}
		if room(*roomiest) <= 0 {
			return before, false
		}
		roomiest.ConfiguredMax--
	}
	return pools, true
}

// Largest returns the most nodes that some pools can have.
func Largest(pools []survey.Pool) (nodes int) {
	for _, pool := range pools {
		nodes += pool.Largest()
	}
	return nodes
}
