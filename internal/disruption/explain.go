package disruption

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/schedule"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Wait is the stable name of what a node waits for.
type Wait string

// The waits.
const (
	WillGo         Wait = "will_go"
	Unsettled      Wait = "unsettled"
	OutsideWindow  Wait = "outside_window"
	BackingOff     Wait = "resting"
	CircuitBreaker Wait = "circuit_breaker"
	OnHold         Wait = "on_hold"
	LoadChanging   Wait = "load_changing"
	SpareRoom      Wait = "spare"
)

// Reason says what becomes of a node in a consolidating pool. With neither a blocker nor a wait, no move of it is worth
// making.
type Reason struct {
	Blockers []rules.Blocker
	Wait     Wait
	// Message explains the wait. GoesAt is when the node is removed, if that is known.
	Message string
	GoesAt  time.Time
	// Unsearched is set if there was no time to look for a move, so that one may be worth making all the same.
	Unsearched bool
}

// explain takes a planner on which the moves under way and the unneeded nodes have had the first claim on the room.
func (d *decider) explain(ctx context.Context, p *moves.Planner, n *cluster.Node) Reason {
	s := d.s
	m := &d.Memory
	if m.spare.nodes.Has(n.Name) && m.moveOf(n.Name) == nil {
		return Reason{
			Wait:    SpareRoom,
			Message: "it is kept as spare capacity for new pods, because its pool has the tag spare",
		}
	}
	prospect := d.prospectOf(ctx, p, n)
	r := Reason{Blockers: prospect.Causes, Unsearched: prospect.Unsearched}
	whyOnHold := d.whyOnHold()
	worth := prospect.Kind.Benefit()
	opens := closedUntil(s, n)
	quietAt := d.quietAt[n.Name]
	last := d.backOffOf(n)
	trendHolds := d.whyTrendHolds(p, n, prospect.Kind)
	switch {
	case last != nil && last.record.Outage != nil:
		r.Wait = CircuitBreaker
		r.Message = d.whyOpen()
	case last != nil:
		r.Wait = BackingOff
		r.Message = last.whyBackingOff()
	case prospect.Kind == "":
	case whyOnHold != "":
		r.Wait = OnHold
		r.Message = worth + ", but " + whyOnHold
	case d.whyOpen() != "" && hasServingPod(n):
		r.Wait = CircuitBreaker
		r.Message = worth + ", but " + d.whyOpen()
	case !opens.IsZero():
		r.Wait = OutsideWindow
		r.Message = worth + ", but only in a window of the tag consolidate-during, and the next one opens on " +
			schedule.Moment(opens)
	case prospect.Kind == moves.ScaleDown:
		r.Wait = WillGo
		goesAt, unneededFor := d.removableAt(n)
		r.Message = fmt.Sprintf("it is removed once it has been unneeded for %s", unneededFor)
		r.GoesAt = goesAt
		if len(d.Started) > 0 && m.moveOf(n.Name) != nil {
			r.GoesAt = s.Now
		}
	case trendHolds != "" && m.moveOf(n.Name) == nil:
		r.Wait = LoadChanging
		r.Message = worth + ", but " + trendHolds
	case quietAt.After(s.Now):
		r.Wait = Unsettled
		r.Message = fmt.Sprintf("%s, but only once no pod has arrived on it for %s (consolidate-after), which is at %s",
			worth, *s.Status[n.Offering].Settings.ConsolidateAfter, spell(quietAt))
	case len(p.Blockers(n, prospect.Kind)) > 0:
		r.Wait = WillGo
		r.Message = worth + ", but the move waits, as " + p.Blockers(n, prospect.Kind)[0].String()
	default:
		r.Wait = WillGo
		r.Message = worth + ", and it is next after the moves that save more"
	}
	return r
}

// prospectOf lets a search take the nodes which have to wait, which shows whether only that keeps one.
func (d *decider) prospectOf(ctx context.Context, p *moves.Planner, n *cluster.Node) moves.Prospect {
	clear(p.Unsettled)
	clear(p.Closed)
	clear(p.Kept)
	clear(p.RepackOnly)
	prospect := moves.Prospect{Kind: moves.ScaleDown}
	_, isUnneeded := d.Memory.unneeded[n.Name]
	switch mv := d.Memory.moveOf(n.Name); {
	case mv != nil && !mv.isStopped():
		prospect.Kind = mv.Kind
	case isUnneeded:
	case d.in.Hurried != nil && d.in.Hurried():
		prospect = moves.Prospect{Causes: p.KnownBlockers(n), Unsearched: true}
	default:
		prospect = p.Prospect(ctx, n)
	}
	// A node that has only tasks is unneeded, and nobody knows when they end.
	blockers := p.Blockers(n, moves.ScaleDown)
	if prospect.Kind == moves.ScaleDown && len(blockers) > 0 && blockers[0].Cause == rules.RunningTask {
		return moves.Prospect{Causes: blockers[:1]}
	}
	return prospect
}

// whyTrendHolds says why a kind of move of a node waits for a trend to end, or is empty if it does not.
func (d *decider) whyTrendHolds(p *moves.Planner, n *cluster.Node, kind moves.Kind) string {
	switch trend := d.Memory.awaitedTrend(d.s, n); {
	case trend == Rising && (kind == moves.Repack || kind == moves.Replace):
		return "its pool's requests have risen recently and are still near their peak, so the node would probably be " +
			"bought again soon"
	case trend == Falling && kind == moves.Replace:
		return "its pool's requests are falling, so the replacement nodes could soon be too large"
	case trend == Falling && kind == moves.Repack && p.Crowded().Has(n.Name):
		return "its pool's requests are falling, and moving its many pods now would evict some that are about to be " +
			"scaled down anyway"
	}
	return ""
}

// whyMove names the one cause for which a move begins.
func (d *decider) whyMove(mv *moves.Move) string {
	switch {
	case mv.Kind == moves.Repack:
		return "the pods fit on the other nodes"
	case mv.Kind == moves.Replace:
		return "cheaper nodes can hold the pods"
	case mv.Kind == moves.Return:
		return "a pool of higher priority can take the pods"
	case mv.Kind == moves.Repair && isRequested(d.s.Node(mv.Nodes[0]).Node):
		return "someone has asked for the node to be replaced"
	case mv.Kind == moves.Repair:
		return "the node has been unready for longer than the tag repair-after allows"
	}
	return mv.Why // the planner has said why it is unneeded
}

func spell(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func (mv *move) whyBackingOff() string {
	return fmt.Sprintf(
		"its last move did not finish, and the next attempt is not before %s: %s",
		spell(mv.record.Failure.Until),
		mv.record.Failure.Why,
	)
}

// summarize says why no move begins, by the most wasteful nodes that something keeps. It names each kind of cause once.
func (d *decider) summarize(ctx context.Context, p *moves.Planner) string {
	const mostAsked, mostNamed = 10, 2
	s := d.s
	nodes := slices.DeleteFunc(slices.Clone(s.Nodes), func(n *cluster.Node) bool {
		return !s.Consolidates(n) || n.Deleted || n.Spec.ProviderID == "" || s.IsStarting(n) ||
			p.Waste(n) <= moves.LeastShare*s.Offerings[n.Offering].Price
	})
	slices.SortStableFunc(nodes, func(a, b *cluster.Node) int { return cmp.Compare(p.Waste(b), p.Waste(a)) })
	var texts, causes []string
	for _, n := range nodes[:min(len(nodes), mostAsked)] {
		r := d.explain(ctx, p, n)
		cause := string(r.Wait)
		text := "for node " + n.Name + ", " + r.Message
		if !r.GoesAt.IsZero() {
			text = "node " + n.Name + " is unneeded, and can be removed from " + spell(r.GoesAt)
		} else if r.Wait == "" && len(r.Blockers) > 0 {
			cause = string(r.Blockers[0].Cause)
			text = fmt.Sprintf("node %s stays, as %s; %s", n.Name, r.Blockers[0], r.Blockers[0].Remedy())
		}
		if cause != "" && !slices.Contains(causes, cause) {
			texts = append(texts, text)
			causes = append(causes, cause)
		}
		if len(texts) == mostNamed {
			break
		}
	}
	if len(texts) == 0 {
		texts = append(texts, "no move would save enough to be worth making")
	}
	if roomFor := d.Memory.roomFor; len(roomFor) > 0 {
		texts = append(
			texts,
			"moves leave room for one more pod like "+roomFor[0].Namespace+"/"+roomFor[0].Name+
				", as such pods have been added recently",
		)
	}
	if len(s.Pending) > 0 {
		texts = append(texts, "moves buy no nodes while pending pods need them")
	}
	return strings.Join(texts, ". Also, ")
}
