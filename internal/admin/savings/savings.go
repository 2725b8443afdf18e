// Package savings tells what a cluster costs, and what it could. It only reads.
package savings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/invoice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// Report is the output of `savings`, in USD a month. Scripts rely on its JSON names.
type Report struct {
	Cluster string    `json:"cluster"`
	At      time.Time `json:"at"`
	Monthly float64   `json:"monthly"`
	// Requested is the part of it that pods request, and Saves what all steps take off it.
	Requested float64 `json:"requested"`
	Saves     float64 `json:"saves"`
	Pools     []Pool  `json:"pools"`
	Steps     []Step  `json:"steps"`
	// Moves holds those that follow once all commands are pasted.
	Moves     []Move      `json:"moves"`
	Terraform []Terraform `json:"terraform"`
	Pins      []Pin       `json:"pins"`
	// Pinned is what all pins hold together. Their prices assume PinsNeed, the commands that save nothing without them.
	Pinned   float64  `json:"pinned"`
	PinsNeed []string `json:"pinsNeed"`
	LeftOut  []string `json:"leftOut"`
}

// Pool is one pool's part of the bill.
type Pool struct {
	Name      string        `json:"name"`
	Size      string        `json:"size"`
	CPU       doks.CPUClass `json:"cpu"`
	Nodes     int           `json:"nodes"`
	Monthly   float64       `json:"monthly"`
	Requested float64       `json:"requested"`
}

// Terraform holds the lines to add for one pool.
type Terraform struct {
	Pool  string   `json:"pool"`
	Lines []string `json:"lines"`
}

var errNoPrices = errors.New("the prices cannot be read; check that the token has the scope sizes:read")

// Make simulates each step on the snapshot, which it changes, with the planner that the daemon uses.
func Make(ctx context.Context, c *survey.Cluster, invocation advice.Invocation) (Report, error) {
	if len(c.Sizes) == 0 {
		return Report{}, errNoPrices
	}
	r := present(c)
	installed, waiting := c.Installed(), len(c.Waiting)
	p := newSimulation(c, invocation)
	// A system pod keeps its node only while it is young.
	p.end, p.SystemPodTimeout = time.Now().Add(searchTime(ctx, len(c.Nodes))), -time.Second
	if !installed {
		p.install(ctx)
	}
	chosen, end := p.takeSteps(ctx, &r)
	r.Saves = invoice.Cents(r.Monthly - r.Steps[len(r.Steps)-1].Monthly)
	if p.pricePins(ctx, &r, chosen, end); advice.Terraformed(c.DOKS.Pools) {
		for _, head := range chosen.heads() {
			r.Terraform = append(r.Terraform, Terraform{Pool: c.Pool[head].Name, Lines: advice.Terraform(c.Pool[head].API, p.settings(chosen, head))})
		}
	}
	if p.cutShort {
		r.LeftOut = append(r.LeftOut, "Further moves: the search was cut short in so large a cluster, so more can be saved.")
	}
	if waiting > 0 {
		r.LeftOut = append(r.LeftOut, fmt.Sprintf("The first figure has no nodes for %s. The steps buy them where they can.", output.Count(waiting, "pending pod")))
	}
	if !installed {
		r.LeftOut = append(r.LeftOut, "Where the autoscaler's own pod lands, which keeps its node: of the scheduler's likely choices, the steps take the dearest.")
	}
	r.LeftOut = append(r.LeftOut,
		"Everything but nodes: the control plane, volumes, load balancers, traffic, credits and tax.",
		"Peaks and real use: this goes by what pods request at this moment. A dry run shows a week.",
		"The month of the change, which is not capped for a node that changes pool, and the nodes that overlap during a move.")
	return r, ctx.Err()
}

// present returns the cost of the cluster as it is.
func present(c *survey.Cluster) Report {
	r := Report{Cluster: c.DOKS.Name, At: c.Now.UTC().Truncate(time.Second), Pools: []Pool{}, Moves: []Move{}, Terraform: []Terraform{}, Pins: []Pin{}, PinsNeed: []string{}}
	for i, pool := range c.Pools.All {
		nodes := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool { return n.Offering != i || n.Deleted })
		cost, used := float64(pool.Target)*c.Offerings[i].Monthly, drain.Requested(nodes...)*float64(min(len(nodes), pool.Target))*c.Offerings[i].Monthly
		r.Monthly, r.Requested = invoice.Cents(r.Monthly+cost), invoice.Cents(r.Requested+used)
		r.Pools = append(r.Pools, Pool{Name: pool.Name, Size: pool.Size, CPU: c.Sizes[pool.Size].Class(), Nodes: pool.Target, Monthly: invoice.Cents(cost), Requested: invoice.Cents(used)})
		if pool.HourlyPrice == 0 {
			r.LeftOut = append(r.LeftOut, fmt.Sprintf("Pool %q, as size %s has no known price.", pool.Name, pool.Size))
		}
	}
	slices.SortStableFunc(r.Pools, func(a, b Pool) int { return cmp.Compare(b.Monthly, a.Monthly) })
	return r
}
