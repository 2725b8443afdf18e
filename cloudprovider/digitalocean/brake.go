package digitalocean

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/catalog"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/unused"
)

// brakes pauses the pools and the families that buy in vain.
type brakes struct {
	mu      *sync.Mutex
	roster  *roster
	kube    *kubeView
	limiter *limiter
	catalog *catalog.Catalog
}

// noteNewNodes hands a pool's new Nodes to its brake, once they can take pods or are no longer waited for.
func (b *brakes) noteNewNodes(pl *pool, now time.Time) {
	for _, in := range pl.ledger.Instances() {
		node := b.kube.nodes.now[in.ID]
		if node != nil && now.Sub(in.OrderedAt) < unused.Memory && in.State != ledger.Deleting && (hasStarted(node) || !b.kube.autoscaler.young(in, now)) {
			pl.head().brake.Arrived(node, pl.api.Size, in.OrderedAt, pl.scheduled.Nodes > 0)
		}
	}
}

// watches reports whether a pool's brake needs the pods. It does from an order on, as a short Job may be gone by the time
// that its node is seen.
func (pl *pool) watches() bool {
	now := time.Now()
	ordering := func(m *member) bool {
		return m.pool != nil && slices.ContainsFunc(m.pool.ledger.Instances(), func(in ledger.Instance) bool {
			return in.State == ledger.Pending && now.Sub(in.OrderedAt) < unused.Memory
		})
	}
	return pl.ours() && pl.head() == pl && (pl.brake.Watching(now) || slices.ContainsFunc(pl.kin(), ordering))
}

// kin returns the members of a pool's family, or the pool alone.
func (pl *pool) kin() []*member {
	if pl.family != nil {
		return pl.family.members
	}
	return []*member{pl.member}
}

// apply reads the pods only while a brake needs them.
func (b *brakes) apply(ctx context.Context) {
	b.mu.Lock()
	needed := b.kube.nodes.now != nil && slices.ContainsFunc(b.roster.pools, (*pool).watches)
	b.mu.Unlock()
	var pods *unused.Cluster
	if needed {
		pods = b.kube.readPods(ctx)
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	for m := range b.roster.members() {
		b.limiter.lift(m.scope(), ReasonUnusedNodes)
	}
	for _, pl := range b.roster.pools {
		if pods == nil || !pl.watches() {
			continue
		}
		members := pl.kin()
		if cause, until := pl.brake.Judge(*pods, b.samples(members), time.Now()); cause != "" {
			for _, m := range members {
				b.limiter.restrict(m.scope(), ReasonUnusedNodes, limits.Pause, limits.RefuseScaleUpAboveMin, until, cause)
			}
		}
	}
}

// samples returns, by size, what the autoscaler plans with: a group's template, or any of its Nodes.
func (b *brakes) samples(members []*member) map[string][]*corev1.Node {
	samples := map[string][]*corev1.Node{}
	for _, m := range members {
		nodes := []*corev1.Node{b.catalog.Template(m.id)}
		if m.pool != nil {
			for _, in := range m.pool.ledger.Instances() {
				nodes = append(nodes, b.kube.nodes.now[in.ID])
			}
		}
		samples[m.api.Size] = append(samples[m.api.Size], slices.DeleteFunc(nodes, func(node *corev1.Node) bool { return node == nil })...)
	}
	return samples
}
