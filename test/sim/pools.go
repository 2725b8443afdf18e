package sim

import (
	"slices"
	"strings"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
)

const systemPool = "system"

// Pool is a node pool.
type Pool struct{ *dokstest.Pool }

// AddPool adds a pool that is ours to scale, with settings such as "consolidate-after:5m". Its nodes have joined long
// ago.
func (w *World) AddPool(name, size string, nodes int, settings ...string) Pool {
	defer w.disturb("pool %s has %d x %s, with %v", name, nodes, size, settings)()
	pool := w.Cloud.AddPool(dokstest.PoolSpec{Name: name, Size: size, Count: nodes, Tags: Tags(settings...)})
	w.syncCloud()
	return Pool{pool}
}

// AddFixedPool adds a pool that nothing scales. Its nodes have joined long ago.
func (w *World) AddFixedPool(spec dokstest.PoolSpec) Pool {
	defer w.disturb("pool %s has %d x %s", spec.Name, spec.Count, spec.Size)()
	pool := w.Cloud.AddPool(spec)
	w.syncCloud()
	return Pool{pool}
}

// Tags returns the tags of a pool that is ours to scale. It may reach zero unless a setting gives it a min.
func Tags(settings ...string) []string {
	all := append([]string{"enabled:true"}, settings...)
	if !slices.ContainsFunc(settings, func(s string) bool { return strings.HasPrefix(s, "min:") }) {
		all = append(all, "min:0", "scale-to-zero:true")
	}
	for i := range all {
		all[i] = pooltags.Prefix + all[i]
	}
	return all
}

// Nodes names the pool's nodes that run and are not being deleted, the oldest first.
func (p Pool) Nodes() (names []string) {
	for _, n := range p.State().In(dokstest.Running) {
		names = append(names, n.Name)
	}
	return names
}

// Target is how many nodes the pool is heading for.
func (p Pool) Target() int { return p.State().Target }

// Bill returns what the targets of all pools but the system pool cost, in USD an hour.
func (w *World) Bill() (bill float64) {
	for _, pool := range w.Cloud.Pools() {
		if state := pool.State(); state.Name != systemPool {
			bill += float64(state.Target) * state.Size.HourlyPrice
		}
	}
	return bill
}
