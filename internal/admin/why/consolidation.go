package why

import (
	"cmp"
	"context"
	"fmt"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
)

// published returns what the daemon has published of its decisions.
func (q Question) published() disruption.Status {
	return cmp.Or(q.Pools.Daemon.Document, &status.Document{}).Status
}

// daemonsReasons asks the daemon's own decision about those of some nodes that are in a consolidating pool.
func (q Question) daemonsReasons(ctx context.Context, nodes []*cluster.Node) map[string]disruption.Reason {
	in := disruption.Input{Memory: disruption.Recall(q.published()), Hurried: q.hurried}
	for _, n := range nodes {
		if q.Consolidates(n) && !n.Deleted {
			in.Explain = append(in.Explain, n.Name)
		}
	}
	if len(in.Explain) == 0 {
		return nil
	}
	return disruption.Decide(ctx, q.State, in).Reasons
}

// consolidation answers for a node that a move would remove.
func (q Question) consolidation(n *cluster.Node, a *Answer) {
	r := q.reasons[n.Name]
	for _, b := range r.Blockers {
		// The pool's own line says more about its min.
		if b.Cause != rules.AtMin || len(a.Lines) == 0 {
			a.addBlocker(b, q.Remedy(q.Cluster, n, b))
		}
	}
	if r.Wait == disruption.BackingOff {
		a.Lines = append(a.Lines, Line{
			Reason:  Verdict(r.Wait),
			Message: r.Message,
			fix:     q.Kubectl("annotate", "node", n.Name, doksnode.Move+"-"),
		})
	}
	if len(a.Lines) == 0 && r.Wait == "" {
		a.Unsearched = r.Unsearched
		a.Lines = append(a.Lines, q.notWorthMoving(n))
	}
	if q.stays(n, a) {
		return
	}
	message := r.Message
	fix := q.Self("pools", "--watch")
	a.GoesAt = r.GoesAt
	if !a.GoesAt.IsZero() {
		message = a.goesAt(message, q.Now)
	}
	if r.Wait == disruption.CircuitBreaker {
		fix = q.Self("doctor")
	}
	a.decide(Verdict(r.Wait), message, fix)
}

func (q Question) notWorthMoving(n *cluster.Node) Line {
	const noneCheaper = "replacing it with cheaper nodes would not save enough"
	if used, of := q.Utilization(n); used >= q.Offerings[n.Offering].Threshold && n.Started() {
		return Line{
			Reason:  Busy,
			Message: fmt.Sprintf("pods request %.0f%% of its %s, and %s", 100*used, of, noneCheaper),
			fix:     q.Self("savings"),
		}
	}
	why := ""
	if !q.isHurried() {
		why = q.noRoom(n)
	}
	return Line{
		Reason:  NoRoom,
		Message: cmp.Or(why, "the other nodes cannot take its pods") + ", and " + noneCheaper,
		fix:     q.Self("savings"),
	}
}
