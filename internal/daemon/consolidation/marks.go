package consolidation

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
)

// marks is all that consolidation puts on a Node.
type marks struct {
	record string
	// draining and avoid are the values of the two taints, and empty without them.
	draining, avoid string
	excluded        bool
}

func marksOn(node *corev1.Node) marks {
	found := marks{record: node.Annotations[doksnode.Move], excluded: node.Labels[corev1.LabelNodeExcludeBalancers] == doksnode.ExcludedByMove}
	for _, t := range node.Spec.Taints {
		switch t.Key {
		case doksnode.TaintDraining:
			found.draining = cmp.Or(t.Value, "none")
		case doksnode.TaintAvoid:
			found.avoid = cmp.Or(t.Value, "none")
		}
	}
	return found
}

// putOn leaves a label alone that someone else has set.
func (k marks) putOn(node *corev1.Node) {
	if delete(node.Annotations, doksnode.Move); k.record != "" {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, doksnode.Move, k.record)
	}
	if value, labelled := node.Labels[corev1.LabelNodeExcludeBalancers]; k.excluded && !labelled {
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, doksnode.ExcludedByMove)
	} else if !k.excluded && value == doksnode.ExcludedByMove {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
	if found := marksOn(node); found.draining == k.draining && found.avoid == k.avoid {
		return
	}
	node.Spec.Taints = doksnode.WithoutTaints(node, doksnode.TaintDraining, doksnode.TaintAvoid).Spec.Taints
	if k.draining != "" {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: doksnode.TaintDraining, Value: k.draining, Effect: corev1.TaintEffectNoSchedule})
	}
	if k.avoid != "" {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: doksnode.TaintAvoid, Value: k.avoid, Effect: corev1.TaintEffectPreferNoSchedule})
	}
}

// marker writes the marks. Any that nothing asks for is removed, whoever has left it.
type marker struct {
	nodes typedv1.NodeInterface
	// holder is the value of this process's taints. A leader that stands down takes back only its own.
	holder string
	// written holds what was last written on each Node, until that is nothing and the view shows so.
	written map[string]marks
	log     logr.Logger
	// refused keeps the warning of a failed write to one.
	refused bool
}

// doubtful stands for the marks of a Node after a write that may or may not have been applied.
func doubtful() marks { return marks{record: "unknown"} }

// sync gives each Node the marks that are wanted. The Nodes in seen are as the view has them, and may be none.
func (k *marker) sync(ctx context.Context, wanted map[string]marks, seen []*corev1.Node, leaving func(*corev1.Node) bool) {
	differs, skip := map[string]bool{}, map[string]bool{}
	for _, node := range seen {
		want, found := wanted[node.Name], marksOn(node)
		// Pods must not come back to a node that is being deleted.
		if skip[node.Name] = leaving(node); skip[node.Name] || found == (marks{}) && k.written[node.Name] == found {
			delete(k.written, node.Name)
		}
		if _, labelled := node.Labels[corev1.LabelNodeExcludeBalancers]; labelled && want.excluded {
			found.excluded = true
		}
		differs[node.Name] = found != want
	}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(wanted)), slices.Collect(maps.Keys(k.written))) {
		if _, there := differs[name]; !there && len(seen) > 0 && k.written[name] == (marks{}) && wanted[name] == (marks{}) {
			delete(k.written, name) // its Node has gone
		}
		differs[name] = differs[name] || k.written[name] != wanted[name]
	}
	for _, name := range slices.Sorted(maps.Keys(differs)) {
		if differs[name] && !skip[name] {
			k.write(ctx, name, wanted[name], wanted[name].putOn)
		}
	}
}

func (k *marker) write(ctx context.Context, name string, result marks, edit func(*corev1.Node)) {
	err := kube.EditNode(ctx, k.nodes, name, edit)
	if k.written[name] = result; apierrors.IsNotFound(err) {
		delete(k.written, name)
		return
	}
	if err != nil && !k.refused {
		k.log.Info("Warning: a Node cannot be marked for a move; scaling goes on", "node", name, "err", err)
	}
	if k.refused = err != nil; k.refused {
		k.written[name] = doubtful()
	}
}

// release takes this process's taints and labels back, and leaves the records.
func (k *marker) release(ctx context.Context) {
	for name, last := range k.written {
		if last != doubtful() && last == (marks{record: last.record}) {
			delete(k.written, name)
			continue
		}
		k.write(ctx, name, marks{}, func(node *corev1.Node) {
			if found := marksOn(node); found.draining == k.holder || found.avoid == k.holder {
				marks{record: found.record}.putOn(node)
			}
		})
	}
	maps.DeleteFunc(k.written, func(_ string, last marks) bool { return last != doubtful() })
}

// syncMarks writes what the moves, the rests and the unneeded nodes call for. It reports whether all of that is now on the Nodes.
func (m *Mover) syncMarks(ctx context.Context) (done bool) {
	wanted := m.wantedMarks()
	seen, err := m.View.Nodes(ctx) // without them, what this process has written can still be changed
	pools := m.Provider.Status().Pools
	// A wrong kubeconfig must not cost another cluster its marks.
	seen = slices.DeleteFunc(seen, func(node *corev1.Node) bool {
		return err != nil || m.Provider.NodeGroupForNode(node.Spec.ProviderID) == nil && poolOf(node, pools) == nil
	})
	m.marker.sync(ctx, wanted, seen, func(node *corev1.Node) bool { return m.isLeaving(node, pools) })
	return !slices.Contains(slices.Collect(maps.Values(m.marker.written)), doubtful())
}

func (m *Mover) wantedMarks() map[string]marks {
	wanted := map[string]marks{}
	edit := func(name string, change func(*marks)) {
		k := wanted[name]
		change(&k)
		wanted[name] = k
	}
	for name, r := range m.rests {
		if !r.over {
			wanted[name] = marks{record: encode(r.Record)}
		}
	}
	for name := range m.history.unneeded {
		edit(name, func(k *marks) { k.avoid = m.marker.holder })
	}
	for _, mv := range m.active {
		record := encode(&mv.record)
		for _, name := range mv.Nodes {
			_, excluded := mv.excludedAt[name]
			if wanted[name] = (marks{record: record, avoid: m.marker.holder}); mv.draining() {
				wanted[name] = marks{record: record, draining: m.marker.holder, excluded: excluded}
			}
		}
	}
	for _, f := range m.unboundFlights() {
		for name := range f.avoid {
			edit(name, func(k *marks) { k.avoid = m.marker.holder })
		}
		edit(f.to, func(k *marks) { k.avoid = "" })
	}
	return wanted
}

func encode(r *moves.Record) string {
	text, _ := json.Marshal(r) // a record that has been checked always encodes
	return string(text)
}

func poolOf(node *corev1.Node, pools []digitalocean.PoolStatus) *digitalocean.PoolStatus {
	if i := slices.IndexFunc(pools, func(p digitalocean.PoolStatus) bool { return p.ID == node.Labels[doksnode.LabelPoolID] }); i >= 0 {
		return &pools[i]
	}
	return nil
}

// isLeaving reports whether a Node has been drained, and its Droplet is being deleted or is no longer listed.
func (m *Mover) isLeaving(node *corev1.Node, pools []digitalocean.PoolStatus) bool {
	if !doksnode.HasTaint(node, doksnode.TaintDraining) {
		return false
	}
	if group := m.Provider.NodeGroupForNode(node.Spec.ProviderID); group != nil {
		return slices.Contains(group.Nodes(), digitalocean.Instance{ID: node.Spec.ProviderID, State: digitalocean.InstanceDeleting})
	}
	pool := poolOf(node, pools)
	return pool != nil && pool.Listed
}
