package choice_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/choice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/clustertest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

// question offers a small size with room for 1 CPU at a price of 1, and a large one for 4 CPUs at 3, with the
// autoscaler's count of each.
func question(arrange func(*clustertest.Cluster), small, large int) choice.Question {
	c := clustertest.New()
	c.Offer("small", 1, 1522, 64000)
	c.Offer("large", 3, 4522, 64000)
	arrange(c)
	s := c.Snapshot()
	problem := pack.Problem{
		Snapshot: s,
		Pods:     slices.DeleteFunc(slices.Clone(s.Pending), func(p *cluster.Pod) bool { return p.Unmodelled != "" }),
	}
	for _, o := range s.Offerings {
		problem.Offers = append(problem.Offers, pack.Offer{Template: o.Template, Price: o.Price, Max: 99})
	}
	return choice.Question{
		Packer:   pack.New(problem),
		Options:  []choice.Option{{Nodes: small, Pods: s.Pending}, {Nodes: large, Pods: s.Pending}},
		Orders:   4,
		MayRaise: true,
	}
}

func TestMake(t *testing.T) {
	nine := func(c *clustertest.Cluster) { c.Wait("app", 9, 1000, 1) }
	volumes := func(c *clustertest.Cluster) { c.Wait("db", 28, 10, 1, c.Volume) }
	for name, c := range map[string]struct {
		question choice.Question
		change   func(*choice.Question)
		want     choice.Choice
	}{
		"a mix": {question(nine, 9, 3), nil,
			choice.Choice{Option: 1, Nodes: 2, Basis: choice.Planned, Mix: []int{1, 2}, Cost: 7}},
		"the last order": {question(nine, 9, 3), func(q *choice.Question) { q.Orders = 1 },
			choice.Choice{Option: 1, Nodes: 3, Basis: choice.Whole, Mix: []int{0, 3}, Cost: 9}},
		"nodes are coming": {question(nine, 9, 3), func(q *choice.Question) { q.Options[0].InFlight = 4 },
			choice.Choice{Nodes: 4, Basis: choice.InFlight, Mix: []int{4, 0}, Cost: 4, RunnerUp: 1}},
		"a size to avoid": {question(nine, 9, 3), func(q *choice.Question) { q.Options[1].Avoid = true },
			choice.Choice{Nodes: 9, Basis: choice.Whole, Mix: []int{9, 0}, Cost: 9, RunnerUp: 1}},
		"for unlike pods, the small nodes come first": {
			question(func(c *clustertest.Cluster) { c.Wait("a", 1, 1000, 1); c.Wait("b", 2, 4000, 1) }, 1, 3), nil,
			choice.Choice{Nodes: 1, Basis: choice.Planned, Mix: []int{1, 2}, Cost: 7, RunnerUp: 1},
		},
		"volumes raise the order": {question(volumes, 1, 1), nil,
			choice.Choice{Nodes: 2, Basis: choice.Planned, Mix: []int{2, 0}, Cost: 2, RunnerUp: 1}},
		"unless the autoscaler may have a limit": {
			question(volumes, 1, 1), func(q *choice.Question) { q.MayRaise = false },
			choice.Choice{Nodes: 1, Basis: choice.Whole, Mix: []int{2, 0}, Cost: 2, RunnerUp: 1},
		},
		"a resource claim changes no other pod's plan": {
			question(func(c *clustertest.Cluster) { nine(c); c.Wait("gpu", 1, 1, 1, clustertest.ResourceClaim) }, 10,
				3), nil,
			choice.Choice{Option: 1, Nodes: 2, Basis: choice.Planned, Mix: []int{1, 2}, Cost: 7},
		},
		"alone, it keeps the autoscaler's count": {
			question(func(c *clustertest.Cluster) { c.Wait("gpu", 4, 1, 1, clustertest.ResourceClaim) }, 4, 1), nil,
			choice.Choice{Option: 1, Nodes: 1, Basis: choice.Whole, Mix: []int{0, 1}, Cost: 3},
		},
	} {
		if c.change != nil {
			c.change(&c.question)
		}
		got, _ := c.question.Make(t.Context())
		got.Plan = nil
		assert.Equal(t, c.want, got, name)
	}
}

func TestNoOptionIsChosenThatCannotWork(t *testing.T) {
	_, found := question(func(c *clustertest.Cluster) { c.Wait("app", 1, 4100, 1) }, 1, 1).Make(t.Context())
	assert.False(t, found)
}
