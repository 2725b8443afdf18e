// Package expander is the expander "cheapest". It answers the autoscaler's gRPC expander protocol,
// and sets the order that follows to its plan.
//
// Requests hold whole pods, secrets included, so nothing of a pod is logged, or kept but a hash of its name.
package expander

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/choice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

const (
	// mostOrders is how many loops a mix may take. The last order is for all the pods that are left.
	mostOrders = 4
	// The autoscaler waits five seconds for the reply.
	planWithin, viewWithin = 2 * time.Second, time.Second
)

// Options is what an Expander needs.
type Options struct {
	Provider *adapter.Provider
	Flags    drain.Flags
	// MayRaise is set if the autoscaler is known to have no limit of its own, which a larger order than it asks for
	// could pass.
	MayRaise bool
	// Levels, if set, sorts groups by their ids into priorities, the highest first.
	Levels func(context.Context, []string) ([][]string, error)
	// IsGrowing, if set, reports whether the load of a group's family has been rising.
	IsGrowing func(group string) bool
	// View may be nil, and may fail. DOKS's own DaemonSets are then assumed, and no order is put off.
	View       state.View
	Record     func(decision.Decision)
	Registerer prometheus.Registerer
	Log        logr.Logger
}

// Expander is safe for concurrent use.
type Expander struct {
	protos.UnimplementedExpanderServer
	Options
	metrics metrics

	mu sync.Mutex
	// chosen is this loop's choice, until its order comes.
	chosen *order
	// asked is set once the autoscaler has called in this loop, and orders counts those of the mix under way.
	asked  bool
	orders int
	mix    mix
	// awaited counts the loops in a row that have waited for a better option.
	awaited int
	// arrivals holds when each young node was first seen to take pods.
	arrivals map[string]time.Time
	// useless keeps the warning about options that cannot work to one in a row.
	useless bool
}

// New registers the expander's metrics.
func New(o Options) *Expander { return &Expander{Options: o, metrics: newMetrics(o.Registerer)} }

// BestOptions replies with one option, or with none to put an order off. After an error the autoscaler goes on with all
// of them.
func (e *Expander) BestOptions(
	ctx context.Context,
	req *protos.BestOptionsRequest,
) (_ *protos.BestOptionsResponse, err error) {
	defer func() {
		// The provider shares this process, and must outlive whatever a pod can do to the planner.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the planner failed: %v", cause)
		}
	}()
	planning, cancel := context.WithTimeout(ctx, planWithin)
	defer cancel()
	e.mu.Lock()
	e.chosen = nil
	e.asked = true
	ordersLeft := mostOrders - e.orders
	before := e.mix
	e.mix.rest = nil
	e.mu.Unlock()

	r, err := e.read(planning, req)
	if err != nil {
		return nil, err
	}
	if len(r.options) == 0 {
		return nil, errors.New("no option is for a known node group")
	}
	d, err := e.decide(planning, r, before, ordersLeft)
	if err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, ctx.Err() // the autoscaler has chosen without us
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	e.orders++
	if !d.found || d.Basis != choice.Planned {
		e.orders = 0
	}
	if !d.found {
		e.reportNone(r, d.pods)
		return &protos.BestOptionsResponse{}, nil
	}
	id := d.request.groups[d.Option].GroupID
	e.chosen = &order{
		group:   id,
		asked:   d.request.options[d.Option].Nodes,
		planned: d.Nodes,
		mix:     before.after(d.request, d.Choice),
	}
	e.useless = false
	e.report(d.request, d.Choice, r.passedOver(d))
	return &protos.BestOptionsResponse{Options: []*protos.Option{{NodeGroupId: id, NodeCount: int32(d.Nodes)}}}, nil
}

// reportNone says why nothing is ordered, given the pods that have no node coming.
func (e *Expander) reportNone(r *request, pods []*cluster.Pod) {
	if len(pods) == 0 {
		e.metrics.requests.WithLabelValues(putOff).Inc()
		e.Log.V(2).
			Info("Delaying an order, as its pods will get room on nodes that have been ordered, or from pods that "+
				"are ending", "pods", len(r.pods.all))
		return
	}
	e.metrics.requests.WithLabelValues(noFit).Inc()
	if !e.useless {
		e.Log.Info(
			"Warning: ordering nothing, as the pods would not fit the nodes that the autoscaler proposes",
			"pods", len(pods),
			"fix", "doks-autoscaler why pod NAME",
		)
	}
	e.useless = true
}

func (e *Expander) report(r *request, c choice.Choice, passedOver string) {
	nodesOf := func(option, nodes int) string { return fmt.Sprintf("%d x %s", nodes, r.groups[option].Size) }
	var mix []string
	for option, nodes := range c.Mix {
		if nodes > 0 {
			mix = append(mix, nodesOf(option, nodes))
		}
	}
	g := r.groups[c.Option]
	details := &decision.ChoiceDetails{
		Order:     nodesOf(c.Option, c.Nodes),
		Plan:      strings.Join(mix, ", "),
		PlanPrice: c.Cost,
		Pods:      len(r.pods.all),
	}
	details.PassedOver = passedOver
	d := decision.Decision{
		Kind:         decision.Choice,
		Outcome:      decision.Outcome(c.Basis),
		Pool:         g.Name,
		PoolID:       g.GroupID,
		Choice:       details,
		HourlyChange: float64(c.Nodes) * r.offers[c.Option].Price,
		What:         fmt.Sprintf("Chose %s in pool %s", details.Order, g.Name),
		Why: fmt.Sprintf(
			"the plan for %s is %s",
			output.Count(details.Pods, "pending pod"),
			cmp.Or(details.Plan, details.Order),
		),
	}
	if i := c.RunnerUp; i >= 0 {
		details.RunnerUp = nodesOf(i, r.options[i].Nodes)
		details.RunnerUpPrice = float64(r.options[i].Nodes) * r.offers[i].Price
		d.Why += fmt.Sprintf(
			" (the next best option was %s for $%.4f an hour)",
			details.RunnerUp,
			details.RunnerUpPrice,
		)
	}
	if passedOver != "" {
		d.Why += "; " + passedOver
	}
	e.metrics.requests.WithLabelValues(string(d.Outcome)).Inc()
	e.Record(d)
}
