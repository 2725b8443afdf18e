package nodepools

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/catalog"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodetemplate"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/readiness"
)

// learned is what real Nodes have shown, for templates. Provider.mu covers it, and its values are never changed in
// place.
type learned struct {
	byGroup map[string]nodetemplate.Learned
	bySize  map[string]corev1.ResourceList
	// capacities holds that of a Node of each size that has one now. It is not stored.
	capacities map[string]corev1.ResourceList
	// boot holds how long the nodes of each group take from their order until they can take pods.
	boot map[string]time.Duration
	// features is what the newest Node declares. All of a cluster's new nodes have one version, and so the same.
	features []string
	// changed is set until the store has been told.
	changed bool
}

// learn notes what the Nodes have, where they or their pool's labels have changed. A size keeps its figures when its
// last Node goes.
func (l *learned) learn(pools []*pool, kube *kubeView, now time.Time) {
	sizes := map[string]corev1.ResourceList{}
	l.capacities = map[string]corev1.ResourceList{}
	for _, pl := range pools {
		nodes := kube.startedIn(pl)
		learned := l.byGroup[pl.id]
		differs := !slices.Equal(nodes, pl.started)
		if differs {
			pl.started = nodes
			pl.least = nil
			for _, node := range nodes {
				pl.least = nodetemplate.OfSize(pl.least, node.Status.Allocatable)
			}
		}
		if len(nodes) > 0 {
			l.capacities[pl.api.Size] = nodes[0].Status.Capacity
		}
		if len(pl.least) > 0 {
			sizes[pl.api.Size] = nodetemplate.OfSize(sizes[pl.api.Size], pl.least)
		}
		if _, known := l.byGroup[pl.id]; !pl.ours() {
			pl.started = nil // so that it is learned once the pool is ours
		} else if differs || !known || !slices.Equal(slices.Sorted(maps.Keys(pl.api.Labels)), learned.PoolLabels) {
			l.byGroup[pl.id] = learned.With(pl.api.Labels, nodes, now)
			l.changed = true
		}
	}
	var newest time.Time
	for _, node := range kube.nodes.Now {
		if node.CreationTimestamp.After(newest) && readiness.CanTakePods(node) {
			newest = node.CreationTimestamp.Time
			l.features = node.Status.DeclaredFeatures
		}
	}
	for slug, least := range sizes {
		if !maps.EqualFunc(least, l.bySize[slug], resource.Quantity.Equal) {
			l.bySize[slug] = least
			l.changed = true
		}
	}
}

// forCatalog returns the groups that need a template.
func (l *learned) forCatalog(r *cache) (pools []catalog.Pool) {
	names := make(map[string]int, len(r.pools))
	for m := range r.members() {
		names[m.api.Name]++
	}
	for m := range r.members() {
		if m.listed || m.wanted {
			pools = append(pools, catalog.Pool{
				GroupID:   m.id,
				Pool:      m.api,
				Ambiguous: names[m.api.Name] > 1,
				Learned:   l.byGroup[m.id],
				OfSize:    l.bySize[m.api.Size],
				Features:  l.features,
				Capacity:  l.capacities[m.api.Size],
			})
		}
	}
	return pools
}
