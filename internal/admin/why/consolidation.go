package why

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/schedule"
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
	prospect := q.prospect(ctx, n)
	for _, b := range prospect.Causes {
		// The pool's own line says more about its min.
		if b.Cause != moves.AtMin || len(a.Lines) == 0 {
			a.Lines = append(a.Lines, q.blocked(n, b, b.String()+"; "+q.Remedy(q.Cluster, n, b).Change))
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
	watch, worth := q.Self("pools", "--watch"), fmt.Sprintf("a move (%s) is worth making", prospect.Kind)
	switch quietAt := q.QuietAt(n, q.remembered(n).PodLeft); {
	case !q.ClosedUntil(n).IsZero():
		a.decide(OutsideWindow, fmt.Sprintf("%s once a window of consolidate-during opens, which is on %s", worth, schedule.Moment(q.ClosedUntil(n))), watch)
	case prospect.Kind == moves.ScaleDown:
		a.GoesAt = q.RemovableAt(n, cmp.Or(q.remembered(n).UnneededSince, q.Now))
		a.decide(WillGo, a.goesAt(fmt.Sprintf("nothing keeps it once it has been unneeded for %s", q.UnneededFor(n))), watch)
	case quietAt.After(q.Now):
		a.decide(Unsettled, fmt.Sprintf("%s once its pods have been left alone for %s, which is at %s", worth,
			*q.Pool[n.Offering].Settings.ConsolidateAfter, quietAt.UTC().Format(time.RFC3339)), watch)
	default:
		a.decide(WillGo, worth+", and should begin once those that save more are done", watch)
	}
}

// prospect goes in the daemon's order: the moves under way have the first claim on the room, and then the unneeded nodes.
func (q Question) prospect(ctx context.Context, n *cluster.Node) moves.Prospect {
	defer q.Fork()()
	planner, unneeded := q.Planner(), sets.New[string]()
	for i, pool := range q.Pool {
		if o := &q.Offerings[i]; pool.Owner != digitalocean.OwnerThis {
			o.Gain, o.Lose = 0, 0
		}
	}
	var underWay []*moves.Move
	for _, other := range q.Nodes {
		if r := moves.RecordOn(other.Node); r != nil && r.Failure == nil {
			underWay = append(underWay, &moves.Move{Kind: r.Kind, Nodes: []string{other.Name}, Began: r.Started, Baseline: r.Baseline})
		} else if !q.remembered(other).UnneededSince.IsZero() {
			unneeded.Insert(other.Name)
		}
	}
	planner.Resume(underWay...)
	if slices.ContainsFunc(planner.Unneeded(ctx, unneeded), func(m *moves.Move) bool { return m.Nodes[0] == n.Name }) {
		return moves.Prospect{Kind: moves.ScaleDown}
	}
	return planner.Prospect(ctx, n)
}

func (q Question) notWorthMoving(n *cluster.Node) Line {
	const noneCheaper = "no cheaper nodes for its pods save enough"
	if used, of := q.Utilization(n); used >= q.Offerings[n.Offering].Threshold && n.Started() {
		return Line{Reason: Busy, Message: fmt.Sprintf("pods request %.0f%% of its %s, and %s", 100*used, of, noneCheaper), fix: q.Self("savings")}
	}
	return Line{Reason: NoRoom, Message: cmp.Or(q.noRoom(n), "the other nodes cannot take its pods") + ", and " + noneCheaper, fix: q.Self("savings")}
}
