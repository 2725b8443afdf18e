package disruption

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// history is how the cluster has changed, as far as that decides which moves begin.
type history struct {
	unneeded map[string]unneeded

	// surplus names the nodes that new pods are to avoid, so that they gather on those that must stay.
	surplus sets.Set[string]

	// loads and waits are by the id of a family. growing holds the ids of the groups whose load has been rising.
	loads   map[string]load
	waits   map[string]trendWait
	growing sets.Set[string]
	// expectedPods holds pods like which one more may soon come. roomFor holds those of them that moves leave room for.
	expectedPods, roomFor []*corev1.Pod
	spare                 spareState
	// recalled is set if all this is what a daemon has published, which a single snapshot cannot bring up to date.
	recalled bool

	// repairs says why each node that is to be replaced has to wait.
	repairs map[string]string
}

// unneeded holds since when scale-down could have removed a node. That time goes on through one search that missed it, which a pod on its way can cause.
type unneeded struct {
	since  time.Time
	missed bool
}

func (h *history) noteUnneeded(found []*moves.Move, now time.Time) {
	next := map[string]unneeded{}
	for name, u := range h.unneeded {
		if !u.missed {
			next[name] = unneeded{u.since, true}
		}
	}
	for _, mv := range found {
		next[mv.Nodes[0]] = unneeded{since: cmp.Or(h.unneeded[mv.Nodes[0]].since, now)}
	}
	h.unneeded = next
}

// shortestWait returns the lowest consolidate-after of our pools, and whether any has that tag.
func shortestWait(pools []digitalocean.PoolStatus) (wait time.Duration, found bool) {
	for _, pool := range pools {
		if after := pool.Settings.ConsolidateAfter; after != nil && pool.Owner == digitalocean.OwnerThis && (!found || *after < wait) {
			wait = *after
			found = true
		}
	}
	return wait, found
}

// quietAt returns when a node of a consolidating pool, and each of its long-lived pods, has been there for long enough.
func quietAt(s *state.State, n *cluster.Node) time.Time {
	return n.LastArrival().Add(*s.Status[n.Offering].Settings.ConsolidateAfter)
}

// removableAt returns when an unneeded node may be removed. The delay after a scale-up holds for the new node alone, so that
// growth elsewhere stops nothing. One that has become unready waits anew, as its pods may be back in a moment.
func (h *history) removableAt(s *state.State, n *cluster.Node) time.Time {
	since := cmp.Or(h.unneeded[n.Name].since, s.Now)
	wait := s.UnneededFor(n)
	return slices.MaxFunc([]time.Time{since.Add(wait), s.UnreadySince(n).Add(wait), n.CreationTimestamp.Add(s.AfterAdd)}, time.Time.Compare)
}
