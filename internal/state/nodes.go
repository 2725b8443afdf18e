package state

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// UnneededFor returns how long a node must be unneeded before it is removed.
func (s *State) UnneededFor(n *cluster.Node) time.Duration {
	settings := s.Status[n.Offering].Settings
	if !n.Started() {
		return *cmp.Or(settings.ScaleDownUnreadyTime, &s.Unready)
	}
	return *cmp.Or(settings.ScaleDownUnneededTime, &s.Unneeded)
}

// UnneededForIfQuiet is the shorter time of a node whose pods a repack could move, as it is not to outlast the fuller
// nodes. A pool's own unneeded time, or a flag above its default, asks to keep it all the same.
func (s *State) UnneededForIfQuiet(n *cluster.Node) time.Duration {
	const partOfConsolidateAfter, leastLoops = 5, 6
	settings := s.Status[n.Offering].Settings
	if !n.Started() || settings.ConsolidateAfter == nil || settings.ScaleDownUnneededTime != nil ||
		s.Unneeded > drain.DefaultUnneeded {
		return s.UnneededFor(n)
	}
	return min(s.Unneeded, max(*settings.ConsolidateAfter/partOfConsolidateAfter, s.Loops(leastLoops)))
}

// IsStarting reports whether a new node has yet to take its first pod. One that has broken down since is not starting.
func (s *State) IsStarting(n *cluster.Node) bool {
	return n.Offering != cluster.NoOffering && s.Status[n.Offering].Young > 0 && s.IsYoung(n) && !n.Started() &&
		!BrokeDown(n)
}

// BrokeDown reports whether a node has stopped being ready. One that has never been ready has had that condition since
// it registered.
func BrokeDown(n *cluster.Node) bool {
	const skew = 5 * time.Second
	return doksnode.HasTaint(n.Node, corev1.TaintNodeUnreachable) ||
		slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue &&
				(c.Status == corev1.ConditionUnknown || c.LastTransitionTime.After(n.CreationTimestamp.Add(skew)))
		})
}

// UnreadySince returns since when a node has not been ready. It is zero for one that is, or is still starting, or is
// being deleted.
func (s *State) UnreadySince(n *cluster.Node) time.Time {
	if n.Ready() || n.Deleted || s.IsStarting(n) {
		return time.Time{}
	}
	return n.ReadinessChanged()
}

// Widespread reports whether so many of a cluster's nodes are unready that the cause lies outside them.
func Widespread(unready, nodes int) bool { return unready > max(nodes/5, 1) }
