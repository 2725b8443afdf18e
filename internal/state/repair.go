package state

import (
	"fmt"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
)

// probation is how long a node that has replaced a broken one must last. If it fails sooner, the node was not the cause.
const probation = 24 * time.Hour

// UnreadySince returns since when a node has not been ready. It is zero for one that is, or is still starting, or is being deleted.
func (s *State) UnreadySince(n *cluster.Node) time.Time {
	if n.Ready() || n.Deleted || s.IsStarting(n) {
		return time.Time{}
	}
	return n.ReadinessChanged()
}

// Widespread reports whether so many of a cluster's nodes are unready that the cause lies outside them.
func Widespread(unready, nodes int) bool { return unready > max(nodes/5, 1) }

// RepairAt returns when repair-after is due for a node, and why it must not act then, if so. The time is zero if the tag does not apply.
func (s *State) RepairAt(n *cluster.Node) (at time.Time, refusal string) {
	since := s.UnreadySince(n)
	if since.IsZero() || n.Offering == cluster.NoOffering || s.Status[n.Offering].Settings.RepairAfter == nil {
		return time.Time{}, ""
	}
	unready := len(slices.DeleteFunc(slices.Clone(s.Nodes), func(other *cluster.Node) bool { return s.UnreadySince(other).IsZero() }))
	if before := n.Annotations[doksnode.Replacement]; before != "" && since.Sub(n.CreationTimestamp.Time) < probation {
		refusal = fmt.Sprintf("it came in place of node %s and has failed within a day, so another node is unlikely to help", before)
	} else if Widespread(unready, len(s.Nodes)) {
		refusal = fmt.Sprintf("%d of %d nodes are unready, which new nodes will not mend", unready, len(s.Nodes))
	}
	return since.Add(*s.Status[n.Offering].Settings.RepairAfter), refusal
}

// Repair plans the replacement of a node, or returns what stops it. One that is not ready may have been stood in for: the
// autoscaler has bought for its pods since, in any pool, or an earlier repair has.
func (s *State) Repair(p *moves.Planner, n *cluster.Node) (*moves.Move, []drain.Blocker) {
	g, since := s.Status[n.Offering], s.UnreadySince(n)
	orderedSince := func(pool digitalocean.PoolStatus) bool { return pool.OrderedAt.After(since) }
	move, causes := p.Repair(n, !since.IsZero() && slices.ContainsFunc(s.Status, orderedSince))
	for i, b := range causes {
		if note, stopped := StopsGrowth(g); b.Cause == moves.AtMax && stopped {
			causes[i].Detail += ", as " + note.Message
		} else if b.Cause == moves.AtMax && g.Target >= g.ConfiguredMax {
			causes[i].Detail += fmt.Sprintf(", as it is at its max of %d and needs %d for a while", g.ConfiguredMax, g.Target+1)
		}
	}
	return move, causes
}
