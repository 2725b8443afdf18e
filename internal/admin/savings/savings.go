// Package savings tells what a cluster costs, and what it could. It only reads.
package savings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// hoursAMonth is where DigitalOcean caps a Droplet's bill.
const hoursAMonth = 672

// Report is the output of `savings`, in USD a month. Scripts rely on its JSON names.
type Report struct {
	Cluster string  `json:"cluster"`
	Monthly float64 `json:"monthly"`
	// Requested is the part of it that pods request.
	Requested float64  `json:"requested"`
	Pools     []Pool   `json:"pools"`
	Steps     []Step   `json:"steps"`
	Pins      []Pin    `json:"pins"`
	LeftOut   []string `json:"leftOut"`
}

// Pool is one pool's part of the bill.
type Pool struct {
	Name      string  `json:"name"`
	Size      string  `json:"size"`
	CPU       CPU     `json:"cpu"`
	Nodes     int     `json:"nodes"`
	Monthly   float64 `json:"monthly"`
	Requested float64 `json:"requested"`
}

// CPU is a class of sizes that are not to be compared by price with another.
type CPU string

// The classes.
const (
	Shared    CPU = "shared"
	Dedicated CPU = "dedicated"
	GPU       CPU = "gpu"
)

func cpuOf(slug string) CPU {
	switch {
	case doks.IsGPUSize(slug):
		return GPU
	case family.Of(slug) == "s":
		return Shared
	}
	return Dedicated
}

// Pin is a pod or a budget that keeps nodes, and the part of them that no pod requests.
type Pin struct {
	What    string  `json:"what"`
	Nodes   int     `json:"nodes"`
	Monthly float64 `json:"monthly"`
}

func monthly(hourly float64) float64 { return math.Round(hourly*hoursAMonth*100) / 100 }

// Make plays each step on the snapshot, which it changes, with the planner that the daemon uses.
func Make(ctx context.Context, c *survey.Cluster, invocation advice.Invocation) (Report, error) {
	r := Report{Cluster: c.DOKS.Name, Monthly: monthly(c.Bill()), Pools: []Pool{}, Pins: []Pin{}}
	if len(c.Sizes) == 0 {
		return r, errors.New("the prices cannot be read; check that the token has the scope sizes:read")
	}
	requested := 0.0
	for i, pool := range c.Pools.All {
		cost := float64(pool.Target) * pool.HourlyPrice
		nodes := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool { return n.Offering != i || n.Deleted })
		used := drain.Requested(nodes...) * float64(min(len(nodes), pool.Target)) * pool.HourlyPrice
		requested += used
		r.Pools = append(r.Pools, Pool{Name: pool.Name, Size: pool.Size, CPU: cpuOf(pool.Size), Nodes: pool.Target, Monthly: monthly(cost), Requested: monthly(used)})
		if pool.HourlyPrice == 0 {
			r.LeftOut = append(r.LeftOut, fmt.Sprintf("Pool %q, as size %s has no known price.", pool.Name, pool.Size))
		}
	}
	slices.SortStableFunc(r.Pools, func(a, b Pool) int { return cmp.Compare(b.Monthly, a.Monthly) })
	r.Requested = monthly(requested)

	steps, cutShort := play(ctx, c, invocation)
	r.Steps, r.Pins = steps, pins(c.State)
	if cutShort {
		r.LeftOut = append(r.LeftOut, "Further moves: the search was cut short in so large a cluster, so more can be saved.")
	}
	if len(c.Waiting) > 0 {
		r.LeftOut = append(r.LeftOut, fmt.Sprintf("The nodes that %d pending pods may need.", len(c.Waiting)))
	}
	r.LeftOut = append(r.LeftOut,
		"Everything but nodes: the control plane, volumes, load balancers, traffic, credits and tax.",
		"Real use: this goes by what pods request at this moment, and a move leaves a pod without a memory request the memory that it has beside it.",
		"Moves of pods with resource claims, and of those with volume claims off a node above the threshold, which take consolidate-volumes.",
		"The nodes that overlap during a move, and any max_hourly_cost.")
	return r, ctx.Err()
}

// pins ranks what keeps the nodes that are left at the end.
func pins(c *state.State) []Pin {
	const most = 5
	all, planner := []Pin{}, moves.New(c.Snapshot, c.Rules)
	for _, n := range c.Nodes {
		if n.Offering == cluster.NoOffering {
			continue
		}
		var causes []string
		if c.Offerings[n.Offering].Consolidates {
			for _, pin := range planner.Pins(n, false) {
				causes = append(causes, pin.String())
			}
		} else {
			for _, b := range c.Blockers(n) {
				causes = append(causes, b.String())
			}
		}
		for _, cause := range causes {
			at := slices.IndexFunc(all, func(p Pin) bool { return p.What == cause })
			if at < 0 {
				at, all = len(all), append(all, Pin{What: cause})
			}
			all[at].Nodes++
			all[at].Monthly += math.Round(monthly(c.Offerings[n.Offering].Price * (1 - drain.Requested(n))))
		}
	}
	all = slices.DeleteFunc(all, func(p Pin) bool { return p.Monthly == 0 })
	slices.SortStableFunc(all, func(a, b Pin) int { return cmp.Compare(b.Monthly, a.Monthly) })
	return all[:min(len(all), most)]
}
