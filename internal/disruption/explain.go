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

// Reason says what becomes of a node in a consolidating pool. With neither a blocker nor a wait, no move of it is worth making.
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
		return Reason{Wait: SpareRoom, Message: "it is kept as room for the next pods, as its pool's tag spare asks"}
	}
	prospect := d.prospectOf(ctx, p, n)
	r := Reason{Blockers: prospect.Causes, Unsearched: prospect.Unsearched}
	standstill := d.standstill()
	worth := fmt.Sprintf("a move (%s) is worth making", prospect.Kind)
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
	case standstill != "":
		r.Wait = OnHold
		r.Message = worth + ", but " + standstill
	case d.whyOpen() != "" && hasServingPod(n):
		r.Wait = CircuitBreaker
		r.Message = worth + ", but " + d.whyOpen()
	case !opens.IsZero():
		r.Wait = OutsideWindow
		r.Message = worth + " once a window of consolidate-during opens, which is on " + schedule.Moment(opens)
	case prospect.Kind == moves.ScaleDown:
		r.Wait = WillGo
		goesAt, unneededFor := d.removableAt(n)
		r.Message = fmt.Sprintf("nothing keeps it once it has been unneeded for %s", unneededFor)
		r.GoesAt = goesAt
		if len(d.Started) > 0 && m.moveOf(n.Name) != nil {
			r.GoesAt = s.Now
		}
	case trendHolds != "" && m.moveOf(n.Name) == nil:
		r.Wait = LoadChanging
		r.Message = worth + ", but " + trendHolds
	case quietAt.After(s.Now):
		r.Wait = Unsettled
		r.Message = fmt.Sprintf("%s once its pods have been left alone for %s, which is at %s",
			worth, *s.Status[n.Offering].Settings.ConsolidateAfter, spell(quietAt))
	case len(p.Blockers(n, prospect.Kind)) > 0:
		r.Wait = WillGo
		r.Message = worth + ", and waits, as " + p.Blockers(n, prospect.Kind)[0].String()
	default:
		r.Wait = WillGo
		r.Message = worth + ", and should begin once those that save more are done"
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
		prospect = moves.Prospect{Causes: p.Obstacles(n), Unsearched: true}
	default:
		prospect = p.Prospect(ctx, n)
	}
	// A node that has only tasks is unneeded, and nobody knows when they end.
	if blockers := p.Blockers(n, moves.ScaleDown); prospect.Kind == moves.ScaleDown && len(blockers) > 0 && blockers[0].Cause == rules.RunningTask {
		return moves.Prospect{Causes: blockers[:1]}
	}
	return prospect
}

// whyTrendHolds says why a kind of move of a node waits for a trend to end, or is empty if it does not.
func (d *decider) whyTrendHolds(p *moves.Planner, n *cluster.Node, kind moves.Kind) string {
	switch trend := d.Memory.awaitedTrend(d.s, n); {
	case trend == Rising && (kind == moves.Repack || kind == moves.Replace):
		return "the requests in its pool have risen recently and are still near their peak, so the room would soon be bought again"
	case trend == Falling && kind == moves.Replace:
		return "the requests in its pool are falling, so the nodes that it would buy could soon be too large"
	case trend == Falling && kind == moves.Repack && p.Crowded().Has(n.Name):
		return "the requests in its pool are falling, and it has many pods for its price, of which some may soon leave by themselves"
	}
	return ""
}

func spell(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func (mv *move) whyBackingOff() string {
	return fmt.Sprintf("its last move did not finish, and none is tried before %s: %s", spell(mv.record.Failure.Until), mv.record.Failure.Why)
}

// summarize says why no move begins, by the most wasteful nodes that something keeps. It names each kind of cause once.
func (d *decider) summarize(ctx context.Context, p *moves.Planner) string {
	const mostAsked, mostNamed = 10, 2
	s := d.s
	nodes := slices.DeleteFunc(slices.Clone(s.Nodes), func(n *cluster.Node) bool {
		return !s.Consolidates(n) || n.Deleted || n.Spec.ProviderID == "" || s.IsStarting(n) || p.Waste(n) <= moves.LeastShare*s.Offerings[n.Offering].Price
	})
	slices.SortStableFunc(nodes, func(a, b *cluster.Node) int { return cmp.Compare(p.Waste(b), p.Waste(a)) })
	var texts, causes []string
	for _, n := range nodes[:min(len(nodes), mostAsked)] {
		r := d.explain(ctx, p, n)
		cause := string(r.Wait)
		text := "for node " + n.Name + ", " + r.Message
		if !r.GoesAt.IsZero() {
			text = "node " + n.Name + " is unneeded, and goes from " + spell(r.GoesAt)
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
		texts = append(texts, "no move is worth making")
	}
	if roomFor := d.Memory.roomFor; len(roomFor) > 0 {
		texts = append(texts, "moves leave room for one more pod like "+roomFor[0].Namespace+"/"+roomFor[0].Name+", as such pods have come lately")
	}
	if len(s.Waiting) > 0 {
		texts = append(texts, "no move buys a node that a waiting pod would take")
	}
	return strings.Join(texts, ". Also, ")
}
