package expander

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/choice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// schedulerBackoff outlasts the scheduler's longest wait before it tries a pod again.
const schedulerBackoff = 15 * time.Second

// answer is a choice among the options of a request, if one was found for the pods that have no node coming.
type answer struct {
	choice.Choice
	found   bool
	request *request
	pods    []*cluster.Pod
}

func (e *Expander) decide(ctx context.Context, r *request, before mix, ordersLeft int) (d answer, err error) {
	if rest := before.remainder(r, state.Allowances(r.allowances, r.groups)); rest != nil {
		return answer{Choice: r.question(r.queue).Continue(rest), found: true, request: r}, nil
	}
	levels := [][]string{nil}
	for _, g := range r.groups {
		levels[0] = append(levels[0], g.GroupID)
	}
	if e.Levels != nil && len(r.groups) > 1 {
		if levels, err = e.Levels(ctx, levels[0]); err != nil {
			return d, err
		}
	}
	revert := r.Fork()
	d = e.choose(ctx, r, levels, r.unprovided(ctx, e.justArrived(r.State), before.earmarks(r)), ordersLeft)
	// The pod that our packing leaves over may have no option, where the one that the autoscaler's left over has.
	if !d.found &&
		slices.ContainsFunc(d.pods, func(p *cluster.Pod) bool { return !r.pods.has(p) && !p.NeedsCompany() }) {
		revert()
		d = e.choose(
			ctx,
			r,
			levels,
			slices.DeleteFunc(slices.Clone(r.queue), func(p *cluster.Pod) bool { return !r.pods.has(p) }),
			ordersLeft,
		)
	}
	if e.awaitsBetterOption(r, d) {
		return answer{}, nil
	}
	return d, nil
}

// awaitsBetterOption reports whether to put an order off for a few loops. The autoscaler offers only the sizes that
// suit the pods that it has left over, and draws those anew in each loop. So a cheaper size for the pod that we have
// left over may be among its next options.
func (e *Expander) awaitsBetterOption(r *request, d answer) bool {
	const mostLoops = 5
	unasked := slices.DeleteFunc(slices.Clone(d.pods), r.pods.has)
	better := d.found && r.Demand(unasked, func(i int) bool {
		o := r.Offerings[i]
		return o.Gain > 0 && o.Price < d.request.offers[d.Option].Price &&
			!slices.ContainsFunc(r.groups, func(g nodepools.PoolStatus) bool { return g.GroupID == o.ID })
	}) != nil && len(unasked) == len(d.pods)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.awaited++
	if !better || e.awaited > mostLoops {
		e.awaited = 0
	}
	return e.awaited > 0
}

// choose gives a lower priority its turn only if no option of a higher one can work.
func (e *Expander) choose(
	ctx context.Context,
	r *request,
	levels [][]string,
	pods []*cluster.Pod,
	ordersLeft int,
) (d answer) {
	for d.pods = pods; len(levels) > 0 && !d.found; levels = levels[1:] {
		d.request = r.only(levels[0])
		q := d.request.question(pods)
		q.Orders = ordersLeft
		q.MayRaise = e.MayRaise
		d.Choice, d.found = q.Make(ctx)
	}
	return d
}

// justArrived returns the young nodes that the scheduler may not have filled yet. After that, a pod that still waits
// shows that our figures are wrong.
func (e *Expander) justArrived(s *state.State) (nodes []*cluster.Node) {
	const most = 100
	e.mu.Lock()
	defer e.mu.Unlock()
	before := e.arrivals
	e.arrivals = map[string]time.Time{}
	for _, n := range s.Nodes {
		if s.IsYoung(n) && n.Usable() {
			e.arrivals[n.Name] = cmp.Or(before[n.Name], s.Now)
			if s.Now.Sub(e.arrivals[n.Name]) < schedulerBackoff && len(nodes) < most {
				nodes = append(nodes, n)
			}
		}
	}
	return nodes
}
