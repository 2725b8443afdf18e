package sim

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

const (
	// roundsInVain is how often a pool may buy a node and remove it unused, one after the other, while nothing else
	// happens.
	roundsInVain = 3
	// An order that has not arrived after stalledAfter may be placed again.
	stalledAfter = 10 * time.Minute
	// A pod may be bought for until demandLasts after it has last needed a node.
	demandLasts = time.Minute
)

// purchases follows what is bought, and what for.
type purchases struct {
	// demand holds the pods and Nodes that could each justify a new node, with when that ended, or zero if it lasts.
	demand map[types.UID]time.Time
	// ordered is how many nodes had been ordered when that was last judged.
	ordered int
	// churn is by pool, since the last disturbance.
	churn map[string]churn
}

type churn struct {
	rounds    int
	removedAt time.Time
}

func newPurchases() purchases {
	return purchases{demand: map[types.UID]time.Time{}, churn: map[string]churn{}}
}

// followDemand counts a pod that is pending or is to be moved, and a Node that is to be replaced.
func (w *World) followDemand() {
	for uid, ended := range w.demand {
		if ended.IsZero() {
			w.demand[uid] = time.Now()
		} else if time.Since(ended) > stalledAfter+demandLasts {
			delete(w.demand, uid)
		}
	}
	moving := map[string]*corev1.Node{}
	for _, node := range w.nodes.all() {
		_, requested := node.Annotations[doksnode.Replace]
		if requested || isInMove(node) || readiness(node).Status == corev1.ConditionUnknown {
			moving[node.Name] = node
		}
	}
	empty := maps.Clone(moving)
	for _, pod := range w.pods.all() {
		if occupies(pod) && (isPending(pod) || moving[pod.Spec.NodeName] != nil) {
			w.demand[pod.UID] = time.Time{}
			delete(empty, pod.Spec.NodeName)
		}
	}
	for _, node := range empty {
		w.demand[node.UID] = time.Time{}
	}
}

// judgeCloud demands that no running node is lost, and that no more nodes are on order than could each get a pod.
func (w *World) judgeCloud() {
	outcomes := w.Cloud.Outcomes()
	if outcomes.Lost.API > 0 {
		w.violate("no running node is lost", "a lowered count or a deleted pool has removed %d", outcomes.Lost.API)
	}
	if outcomes.Ordered.API == w.ordered {
		return
	}
	w.ordered = outcomes.Ordered.API
	w.followDemand()
	coming, oldest := w.nodesOnOrder()
	justified := 0
	for _, ended := range w.demand {
		if ended.IsZero() || oldest.Sub(ended) < demandLasts {
			justified++
		}
	}
	if coming > justified {
		w.violate("nothing is bought twice", "%d nodes are on order for %d pods", coming, justified)
	}
}

// nodesOnOrder leaves out the nodes that a pool's tags ask for.
func (w *World) nodesOnOrder() (coming int, oldest time.Time) {
	oldest = time.Now()
	for _, handle := range w.Cloud.Pools() {
		pool := handle.State()
		if buysWithoutPods(pool) || w.hasSpareParent(pool) {
			continue
		}
		for _, n := range pool.In(dokstest.Unlisted, dokstest.Provisioning) {
			if !n.Surge && time.Since(n.OrderedAt) < stalledAfter {
				coming++
				oldest = earlier(oldest, n.OrderedAt)
			}
		}
	}
	return coming, oldest
}

func buysWithoutPods(pool dokstest.PoolState) bool {
	return slices.ContainsFunc(pool.Tags, func(tag string) bool {
		key, value, _ := strings.Cut(strings.TrimPrefix(tag, pooltags.Prefix), ":")
		return slices.Contains([]string{"min", "min-during", "family-min", "spare"}, key) && value != "0"
	})
}

func (w *World) hasSpareParent(pool dokstest.PoolState) bool {
	settings, _ := pooltags.Parse(pool.Tags)
	return settings.SiblingOf != nil && slices.ContainsFunc(w.Cloud.Pools(), func(handle *dokstest.Pool) bool {
		parent, _ := pooltags.Parse(handle.State().Tags)
		return handle.ID() == *settings.SiblingOf && parent.Spare != nil
	})
}

// judgeUse comes when a node has gone.
func (w *World) judgeUse(name string) {
	m := w.machines[name]
	c := w.churn[m.pool]
	if !m.bought || m.used || m.orderedAt.Before(c.removedAt) {
		return
	}
	// The next order may have been placed as soon as this node's deletion was.
	w.churn[m.pool] = churn{c.rounds + 1, time.Now().Add(-time.Minute)}
	// A pool that is held may try one more node each hour, or it would never find out that the cause has gone.
	if c.rounds >= roundsInVain && m.orderedAt.Sub(c.removedAt) < time.Hour {
		w.violate("nothing is bought in a loop", "pool %s has bought and removed an unused node %d times", m.pool,
			c.rounds+1)
	}
}

// isInMove reports whether a Node has the annotation of a move that has not failed.
func isInMove(node *corev1.Node) bool {
	record := node.Annotations[doksnode.Move]
	return record != "" && !strings.Contains(record, `"failure":`)
}
