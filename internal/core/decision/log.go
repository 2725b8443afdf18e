package decision

import (
	"cmp"
	"fmt"

	"github.com/go-logr/logr"
)

// Log writes the one line that a decision gets.
func (d Decision) Log(log logr.Logger) {
	switch {
	case d.Write != nil:
		d.logWrite(log.WithValues("pool", d.Pool, "poolID", d.PoolID))
	case d.Pause != nil && d.PoolID == "":
		log.Info(d.What, "why", d.Why)
	case d.Pause != nil:
		d.logPause(log.WithValues("pool", d.Pool, "poolID", d.PoolID))
	case d.Choice != nil:
		d.logChoice(log)
	case d.Kind == Breaker && d.Outcome == Started:
		log.Info(
			"Warning: the circuit breaker has opened, so no healthy pod is moved until the workload recovers",
			"nodes", d.Nodes,
			"why", d.Why,
		)
	case d.Kind == Breaker:
		log.Info("The circuit breaker has closed", "why", d.Why)
	case d.Move != nil:
		d.logMove(log.WithValues("kind", d.Move.Kind, "nodes", d.Nodes))
	case d.Kind == Tags:
		log.Info("Warning: the pool has lost its tags", "pool", d.Pool, "poolID", d.PoolID, "why", d.Why)
	default:
		log.Info("Dry run", "what", d.What, "nodes", d.Nodes, "why", d.Why, "hourlyChange", d.HourlyChange)
	}
}

func (d Decision) logWrite(log logr.Logger) {
	w := d.Write
	log = log.WithValues("operation", w.Operation, "outcome", d.Outcome)
	if w.NodeID != "" {
		log = log.WithValues("nodeID", w.NodeID, "nodes", d.Nodes)
	}
	if w.Err == nil {
		log.Info("Changed the pool", "before", w.Before, "after", w.After, "why", w.Cause)
	} else {
		log.Info(
			"Warning: a write failed, so the pool may not have the wanted size",
			"before", w.Before,
			"wanted", w.After,
			"why", w.Cause,
			"err", w.Err,
		)
	}
}

func (d Decision) logPause(log logr.Logger) {
	switch {
	case d.Outcome == Ended:
		log.Info("A restriction on the pool has ended", "reason", d.Pause.Reason)
	case d.Pause.Failure:
		log.Info("Warning: the pool is restricted", "reason", d.Pause.Reason, "why", d.Why)
	default:
		log.Info("The pool is restricted", "reason", d.Pause.Reason, "why", d.Why)
	}
}

func (d Decision) logChoice(log logr.Logger) {
	price := func(hourly float64) string { return fmt.Sprintf("%.4f", hourly) }
	c := d.Choice
	runnerUpPrice := "none"
	if c.RunnerUp != "" {
		runnerUpPrice = price(c.RunnerUpPrice)
	}
	if c.PassedOver != "" {
		log = log.WithValues("passedOver", c.PassedOver)
	}
	log.Info(
		"Chose nodes",
		"pool", d.Pool,
		"order", c.Order,
		"hourlyPrice", price(d.HourlyChange),
		"basis", d.Outcome,
		"pods", c.Pods,
		"plan", c.Plan,
		"planPrice", price(c.PlanPrice),
		"runnerUp", cmp.Or(c.RunnerUp, "none"),
		"runnerUpPrice", runnerUpPrice,
	)
}

func (d Decision) logMove(log logr.Logger) {
	switch m := d.Move; d.Outcome {
	case Started:
		log.Info("Starting a move", "pods", m.Pods, "buys", m.Buys, "hourlySaving", 0-d.HourlyChange)
	case Finished:
		log.Info("Finished a move", "took", m.Took, "hourlySaving", 0-d.HourlyChange)
	case CalledOff:
		log.Info("Called off a move", "took", m.Took, "why", d.Why, "backOffUntil", m.BackOffUntil)
	default:
		log.Info("Warning: a move failed", "took", m.Took, "why", d.Why, "backOffUntil", m.BackOffUntil)
	}
}
