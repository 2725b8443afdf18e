package state

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
)

// QuietAt returns when a node of a consolidating pool has been left alone for long enough. Its pods' ages show when the
// last one came, and podLeft is when the last one left, if that is known.
func (s *State) QuietAt(n *cluster.Node, podLeft time.Time) time.Time {
	changes := []time.Time{n.CreationTimestamp.Time, podLeft}
	for _, pod := range n.LongLived() {
		changes = append(changes, pod.CreationTimestamp.Time)
	}
	return slices.MaxFunc(changes, time.Time.Compare).Add(*s.Status[n.Offering].Settings.ConsolidateAfter)
}

// UnneededFor returns how long a node must be unneeded before it is removed.
func (s *State) UnneededFor(n *cluster.Node) time.Duration {
	settings := s.Status[n.Offering].Settings
	if !n.Started() {
		return *cmp.Or(settings.ScaleDownUnreadyTime, &s.Unready)
	}
	return *cmp.Or(settings.ScaleDownUnneededTime, &s.Unneeded)
}

// RemovableAt returns when a move may remove a node that has been unneeded since a time. The delay
// after a scale-up holds for the new node alone, so that growth elsewhere stops nothing.
func (s *State) RemovableAt(n *cluster.Node, since time.Time) time.Time {
	return slices.MaxFunc([]time.Time{since.Add(s.UnneededFor(n)), n.CreationTimestamp.Add(s.AfterAdd)}, time.Time.Compare)
}

// IsStarting reports whether a new node has yet to take its first pod. One that has broken down since is not starting.
func (s *State) IsStarting(n *cluster.Node) bool {
	return n.Offering != cluster.NoOffering && s.Status[n.Offering].Young > 0 && s.IsYoung(n) && !n.Started() && !BrokeDown(n)
}

// BrokeDown reports whether a node has stopped being ready. One that has never been ready has had that condition since it registered.
func BrokeDown(n *cluster.Node) bool {
	const skew = 5 * time.Second
	return doksnode.HasTaint(n.Node, corev1.TaintNodeUnreachable) || slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue && (c.Status == corev1.ConditionUnknown || c.LastTransitionTime.After(n.CreationTimestamp.Add(skew)))
	})
}

// Planner returns the planner of moves. It counts the nodes that are coming, which do not yet make up for one that goes.
func (s *State) Planner() *moves.Planner {
	p := moves.New(s.Snapshot, s.Rules)
	p.Coming = make([]int, len(s.Offerings))
	for i, g := range s.Status {
		p.Coming[i] = g.Target - g.Failed
	}
	for _, n := range s.Nodes {
		if s.IsStarting(n) {
			p.Excluded.Insert(n.Name)
		} else if n.Offering != cluster.NoOffering && !n.Deleted {
			p.Coming[n.Offering]--
		}
	}
	for i, g := range s.Status {
		o := &s.Offerings[i]
		p.Coming[i] = max(p.Coming[i], 0)
		if o.Lose = max(o.Lose-p.Coming[i]-g.Failed, 0); g.Open+g.Failed > 0 {
			o.Gain, o.Capped = 0, false // its order would go to nodes that have failed to come
		}
	}
	return p
}

// ClosedUntil returns when the next window of consolidate-during opens, if a move must wait for that to take a node. It need not
// if it would disturb no pod: Jobs are left to finish, and the pods of a node that is not ready are down already.
func (s *State) ClosedUntil(n *cluster.Node) time.Time {
	if !n.Ready() || len(n.LongLived()) == 0 {
		return time.Time{}
	}
	return s.Status[n.Offering].MovesFrom
}
