package why

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
)

// remembered returns what the daemon has published of a node.
func (q Question) remembered(n *cluster.Node) status.Node {
	return cmp.Or(q.Pools.Daemon.Document, &status.Document{}).Nodes[n.Name]
}

// consolidation answers for a node that a move would remove, with the daemon's own planner.
func (q Question) consolidation(ctx context.Context, n *cluster.Node, a *Answer) {
	planner := q.Planner()
	for i, pool := range q.Pool {
		if o := &q.Offerings[i]; pool.Owner != digitalocean.OwnerThis {
			o.Gain, o.Lose = 0, 0
		}
	}
	prospect := planner.Prospect(ctx, n)
	for _, b := range prospect.Causes {
		// The pool's own line says more about its min.
		if b.Cause != moves.AtMin || len(a.Lines) == 0 {
			a.Lines = append(a.Lines, Line{Reason: Verdict(b.Cause), Message: b.String() + "; " + moves.Remedy(b.Cause), fix: q.lift(n, b)})
		}
	}
	if r := moves.RecordOn(n.Node); r != nil && r.Failure.Until.After(q.Now) {
		a.Lines = append(a.Lines, Line{Reason: Resting, fix: q.Kubectl("annotate", "node", n.Name, doksnode.Move+"-"),
			Message: fmt.Sprintf("its last move did not finish, and none is tried before %s: %s", r.Failure.Until.UTC().Format(time.RFC3339), r.Failure.Why)})
	}
	if len(a.Lines) == 0 && prospect.Kind == "" {
		a.Lines = append(a.Lines, q.notWorthMoving(n))
	}
	if q.stays(n, a) {
		return
	}
	verdict, why := WillGo, fmt.Sprintf("nothing keeps it once it has been unneeded for %s", q.UnneededFor(n))
	if a.GoesAt = q.RemovableAt(n, cmp.Or(q.remembered(n).UnneededSince, q.Now)); prospect.Kind != moves.ScaleDown {
		why = fmt.Sprintf("a move (%s) is worth making", prospect.Kind)
		if a.GoesAt = slices.MaxFunc([]time.Time{q.QuietAt(n, q.remembered(n).PodLeft), q.Now}, time.Time.Compare); a.GoesAt.After(q.Now) {
			verdict, why = Unsettled, fmt.Sprintf("%s once its pods have been left alone for %s", why, *q.Pool[n.Offering].Settings.ConsolidateAfter)
		}
	}
	a.decide(verdict, a.goesAt(why), q.Self("pools", "--watch"))
}

func (q Question) notWorthMoving(n *cluster.Node) Line {
	const noneCheaper = "no cheaper nodes for its pods save enough"
	if used, of := q.Utilization(n); used >= q.Offerings[n.Offering].Threshold && n.Started() {
		return Line{Reason: Busy, Message: fmt.Sprintf("pods request %.0f%% of its %s, and %s", 100*used, of, noneCheaper), fix: q.Self("savings")}
	}
	return Line{Reason: NoRoom, Message: cmp.Or(q.noRoom(n), "the other nodes cannot take its pods") + ", and " + noneCheaper, fix: q.Self("savings")}
}
