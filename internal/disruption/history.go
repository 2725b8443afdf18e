package disruption

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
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

// shortestWait returns the lowest consolidate-after of our pools, and whether any has that tag.
func shortestWait(pools []nodepools.PoolStatus) (wait time.Duration, found bool) {
	for _, pool := range pools {
		after := pool.Settings.ConsolidateAfter
		if after != nil && pool.Owner == nodepools.OwnerThis && (!found || *after < wait) {
			wait = *after
			found = true
		}
	}
	return wait, found
}
