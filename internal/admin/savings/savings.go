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
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/sizing"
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
	// Requested is the part of it that pods request.
	Requested float64 `json:"requested"`
	Pools     []Pool  `json:"pools"`

	// Steps are the safe changes, and Saves what they take off the bill together.
	Steps []Step  `json:"steps"`
	Saves float64 `json:"saves"`
	// Moves holds those that follow from them.
	Moves     []Move      `json:"moves"`
	Terraform []Terraform `json:"terraform"`

	// Pins are the further changes, each of which has a risk. Pinned is what they save together.
	Pins   []Pin   `json:"pins"`
	Pinned float64 `json:"pinned"`
	// PinsNeed is for taking a pin without those before it. It holds the safe commands among theirs, which save nothing
	// alone.
	PinsNeed []string `json:"pinsNeed"`

	// Requests holds the advice of the steps and the pins that rests on real usage, with one entry for each container.
	Requests []sizing.Advice `json:"requests"`
	Usage    Usage           `json:"usage"`
	// Notes says what else keeps nodes, for which there is nothing to do.
	Notes   []string `json:"notes"`
	LeftOut []string `json:"leftOut"`

	// Before and After are the nodes as they are, and after all changes.
	Before []Node `json:"-"`
	After  []Node `json:"-"`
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

// Usage says what the advice on requests rests on.
type Usage struct {
	// Source is empty if there is no usage, and Problem says why one could not be used.
	Source  string `json:"source,omitempty"`
	Problem string `json:"problem,omitempty"`
	// TooFewDays counts the workloads that have too little data for a request to be lowered.
	TooFewDays int `json:"workloadsWithTooFewDays,omitempty"`
}

// Node is one node, with the parts of it that pods request.
type Node struct {
	// Pool is the name of the pool whose tags count for it.
	Pool, Size           string
	Monthly, CPU, Memory float64
}

// Terraform holds the lines to add for one pool.
type Terraform struct {
	Pool  string   `json:"pool"`
	Lines []string `json:"lines"`
}

// Options says how to search, and how to spell commands.
type Options struct {
	advice.Invocation
	// SearchTime bounds all searches together. With zero, it goes by the size of the cluster.
	SearchTime time.Duration
}

var errNoPrices = errors.New("the prices cannot be read; check that the token has the scope sizes:read")

// Make simulates each change on the snapshot, which it changes, with the planner that the daemon uses.
func Make(ctx context.Context, c *survey.Cluster, o Options) (Report, error) {
	if len(c.Sizes) == 0 {
		return Report{}, errNoPrices
	}
	r := present(c)
	waiting := len(c.Pending)
	findings := sizing.Advise(c)
	if r.Usage.Source != "" {
		r.Usage.TooFewDays = findings.TooFewDays
	}
	p := newSimulation(c, o.Invocation)
	r.Before = p.nodes()
	p.end = time.Now().Add(searchTime(ctx, o.SearchTime, len(c.Nodes)))
	// A system pod keeps its node only while it is young.
	p.SystemPodTimeout = -time.Second
	if !c.Installed {
		p.install()
	}
	steps := p.takeSteps(ctx, &r, findings.Higher)
	r.Saves = invoice.Cents(r.Monthly - r.Steps[len(r.Steps)-1].Monthly)
	if advice.Terraformed(c.DOKS.Pools) {
		for _, head := range steps.chosen.heads() {
			r.Terraform = append(r.Terraform, Terraform{
				Pool:  c.Pool[head].Name,
				Lines: advice.Terraform(c.Pool[head].API, p.settings(steps.chosen, head)),
			})
		}
	}
	p.listPins(ctx, &r, steps, findings.Lower)
	r.After = p.nodes()
	r.Notes = append(r.Notes, p.whatStays()...)
	r.Requests = r.advisedRequests()
	r.addLeftOut(p.cutShort, waiting)
	return r, ctx.Err()
}

func (r *Report) advisedRequests() []sizing.Advice {
	var all []sizing.Advice
	for _, step := range r.Steps {
		all = append(all, step.Requests...)
	}
	for _, pin := range r.Pins {
		all = append(all, pin.Requests...)
	}
	return sizing.Merged(all)
}

func (r *Report) addLeftOut(cutShort bool, waiting int) {
	if cutShort {
		r.LeftOut = append(
			r.LeftOut,
			"Further moves: the search was cut short, so more can be saved. A longer --search-time finds it.",
		)
	}
	if waiting > 0 {
		r.LeftOut = append(r.LeftOut, fmt.Sprintf(
			"Today's bill has no nodes for %s. The steps buy them where they can.",
			output.Count(waiting, "pending pod"),
		))
	}
	r.LeftOut = append(
		r.LeftOut,
		"Everything but nodes: the control plane, volumes, load balancers, traffic, credits and tax.",
		"Busier and quieter hours: the figures are for the pods that run now. To cover a whole week, install a dry "+
			"run.",
		"The month of the change, which costs a little more: old and new nodes overlap, and a node that runs for "+
			"only part of a month does not reach DigitalOcean's monthly cap.",
	)
}

// present returns the cost of the cluster as it is.
func present(c *survey.Cluster) Report {
	r := Report{
		Cluster:   c.DOKS.Name,
		At:        c.Now.UTC().Truncate(time.Second),
		Usage:     Usage{Source: c.Usage.Source, Problem: c.Usage.Problem},
		Pools:     []Pool{},
		Moves:     []Move{},
		Terraform: []Terraform{},
		Pins:      []Pin{},
		PinsNeed:  []string{},
		Notes:     []string{},
	}
	for i, pool := range c.Pools.All {
		nodes := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool {
			return n.Offering != i || n.Deleted
		})
		cost := float64(pool.Target) * c.Offerings[i].Monthly
		used := drain.Requested(nodes...) * float64(min(len(nodes), pool.Target)) * c.Offerings[i].Monthly
		r.Monthly = invoice.Cents(r.Monthly + cost)
		r.Requested = invoice.Cents(r.Requested + used)
		r.Pools = append(r.Pools, Pool{
			Name:      pool.Name,
			Size:      pool.Size,
			CPU:       c.Sizes[pool.Size].Class(),
			Nodes:     pool.Target,
			Monthly:   invoice.Cents(cost),
			Requested: invoice.Cents(used),
		})
		if pool.HourlyPrice == 0 {
			r.LeftOut = append(r.LeftOut, fmt.Sprintf("Pool %q, as size %s has no known price.", pool.Name, pool.Size))
		}
	}
	slices.SortStableFunc(r.Pools, func(a, b Pool) int { return cmp.Compare(b.Monthly, a.Monthly) })
	return r
}

// nodes describes those of the snapshot as it stands, by pool and with the most expensive first.
func (p *simulation) nodes() (all []Node) {
	for _, n := range p.Nodes {
		if n.Offering == cluster.NoOffering {
			continue
		}
		o := p.Offerings[n.Offering]
		cpu, memory := n.RequestedShares()
		all = append(all, Node{
			Pool:    p.Pool[p.heads[n.Offering]].Name,
			Size:    o.Size,
			Monthly: o.Monthly,
			CPU:     cpu,
			Memory:  memory,
		})
	}
	slices.SortStableFunc(all, func(a, b Node) int {
		return cmp.Or(
			cmp.Compare(a.Pool, b.Pool),
			cmp.Compare(b.Monthly, a.Monthly),
			cmp.Compare(max(b.CPU, b.Memory), max(a.CPU, a.Memory)),
		)
	})
	return all
}
