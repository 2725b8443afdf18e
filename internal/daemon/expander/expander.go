// Package expander is the expander "cheapest". It answers the autoscaler's gRPC expander protocol,
// and trims the order that follows to its plan.
//
// Requests hold whole pods, secrets included, so nothing of a pod is logged or kept.
package expander

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/doks-autoscaler/doks-autoscaler/internal/market"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/choice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

const (
	// mostOrders is how many loops a mix may take. The last order is always a whole option.
	mostOrders = 4
	// The autoscaler waits five seconds for the reply.
	planWithin, viewWithin = 2 * time.Second, time.Second
)

// Options is what an Expander needs.
type Options struct {
	market.Market
	// View may be nil, and may fail. DOKS's own DaemonSets are then assumed, and no order is put off.
	View       market.View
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
	// lastArrival is when ordered nodes were last seen to be on their way, or zero if nobody has looked since an order.
	lastArrival time.Time
}

// New registers the expander's metrics.
func New(o Options) *Expander { return &Expander{Options: o, metrics: newMetrics(o.Registerer)} }

// BestOptions replies with one option, or with none to put an order off. After an error the autoscaler goes on with all of them.
func (e *Expander) BestOptions(ctx context.Context, req *protos.BestOptionsRequest) (_ *protos.BestOptionsResponse, err error) {
	defer func() {
		// The provider shares this process, and must outlive whatever a pod can do to the planner.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the planner failed: %v", cause)
		}
	}()
	planning, cancel := context.WithTimeout(ctx, planWithin)
	defer cancel()
	e.mu.Lock()
	e.chosen, e.asked = nil, true
	ordersLeft := mostOrders - e.orders
	e.mu.Unlock()

	q, err := e.read(planning, req)
	if err != nil {
		return nil, err
	}
	if len(q.options) == 0 {
		return nil, errors.New("no option is for a known node group")
	}
	if e.alreadyOrdered(planning, q) {
		e.mu.Lock()
		e.orders = 0
		e.mu.Unlock()
		e.metrics.requests.WithLabelValues(putOff).Inc()
		e.Log.V(2).Info("Putting an order off, as nodes have been ordered for its pods", "pods", len(q.pods))
		return &protos.BestOptionsResponse{}, nil
	}
	c := choice.Make(planning, q.problem, q.options, ordersLeft)
	if ctx.Err() != nil {
		return nil, ctx.Err() // the autoscaler has chosen without us
	}
	id := q.groups[c.Option].GroupID
	e.mu.Lock()
	e.chosen = &order{group: id, asked: q.options[c.Option].Nodes, planned: c.Nodes}
	if c.Basis == choice.Planned {
		e.orders++
	} else {
		e.orders = 0
	}
	e.mu.Unlock()
	e.report(q, c)
	return &protos.BestOptionsResponse{Options: []*protos.Option{{NodeGroupId: id, NodeCount: int32(c.Nodes)}}}, nil
}

func (e *Expander) report(q question, c choice.Choice) {
	price := func(option, nodes int) string {
		return fmt.Sprintf("%.4f", float64(nodes)*q.problem.Sizes[option].Price)
	}
	nodesOf := func(option, nodes int) string { return fmt.Sprintf("%d x %s", nodes, q.groups[option].Size) }
	var mix []string
	for option, nodes := range c.Mix {
		if nodes > 0 {
			mix = append(mix, nodesOf(option, nodes))
		}
	}
	runnerUp, runnerUpPrice := "none", "none"
	if i := c.RunnerUp; i >= 0 {
		runnerUp, runnerUpPrice = nodesOf(i, q.options[i].Nodes), price(i, q.options[i].Nodes)
	}
	e.metrics.requests.WithLabelValues(string(c.Basis)).Inc()
	e.Log.Info("Chose nodes", "pool", q.groups[c.Option].Name, "order", nodesOf(c.Option, c.Nodes), "hourlyPrice", price(c.Option, c.Nodes),
		"basis", c.Basis, "pods", len(q.pods), "plan", strings.Join(mix, ", "), "planPrice", fmt.Sprintf("%.4f", c.Cost),
		"runnerUp", runnerUp, "runnerUpPrice", runnerUpPrice)
}
