package drain

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
)

// marker writes the marks on the Nodes. Any that no decision asks for is removed, whoever has left it.
type marker struct {
	Options
	tasks *tasks
	// holder is the value of this process's taints. A leader that stands down takes back only its own.
	holder string
	// nodes holds what was last written on each Node, until that is nothing and the view shows so.
	nodes map[string]*markedNode
}

type markedNode struct {
	disruption.Marked
	// seen is the Node as the view last had it. The same marks are not written again before retryAt.
	seen    *corev1.Node
	retryAt time.Time
}

func newMarker(o Options, t *tasks) *marker {
	return &marker{Options: o, tasks: t, holder: strings.ToLower(rand.Text()[:8]), nodes: map[string]*markedNode{}}
}

func (k *marker) marked() map[string]disruption.Marked {
	all := make(map[string]disruption.Marked, len(k.nodes))
	for name, n := range k.nodes {
		all[name] = n.Marked
	}
	return all
}

func (k *marker) draining() (names []string) {
	for name, n := range k.nodes {
		if n.Draining {
			names = append(names, name)
		}
	}
	return names
}

// sync starts a write for each Node that lacks the marks which are wanted. Unless the view's Nodes are complete, it
// only changes what this process has written.
func (k *marker) sync(wanted map[string]disruption.Marks, nodes []*corev1.Node, complete bool) {
	pools := k.Provider.Status().Pools
	if complete {
		k.follow(wanted, nodes, pools)
	}
	for name, n := range k.nodes {
		want := wanted[name]
		switch current := n.Marks == want && n.Err == nil; {
		case n.Pending:
		// Pods must not come back to a node that is being deleted.
		case k.isLeaving(n.seen, pools), current && want == disruption.Marks{} && k.shows(n.seen, want):
			delete(k.nodes, name)
		case current && k.shows(n.seen, want), (current || n.Err != nil) && time.Now().Before(n.retryAt):
		default:
			k.write(n, want)
		}
	}
}

// follow takes in the Nodes that need a write, and forgets those that have gone.
func (k *marker) follow(wanted map[string]disruption.Marks, nodes []*corev1.Node, pools []nodepools.PoolStatus) {
	before := k.nodes
	k.nodes = map[string]*markedNode{}
	for _, node := range nodes {
		n := before[node.Name]
		none := disruption.Marks{}
		// A wrong kubeconfig must not cost another cluster its marks.
		if n == nil &&
			(wanted[node.Name] != none || !k.shows(node, none) &&
				(poolOf(node, pools) != nil || k.groupOf(node) != nil)) {
			n = &markedNode{}
		}
		if n != nil {
			n.seen = node
			k.nodes[node.Name] = n
		}
	}
}

func (k *marker) write(n *markedNode, want disruption.Marks) {
	n.Pending = true
	name := n.seen.Name
	k.tasks.start(func(ctx context.Context) func() {
		err := k.edit(ctx, name, func(node *corev1.Node) { k.put(node, want) })
		return func() {
			if err == nil {
				n.Marks = want
			} else if n.Err == nil {
				k.Log.Info("Warning: a Node cannot be marked for a move; scaling goes on", "node", name, "err", err)
			}
			n.Pending = false
			n.Err = err
			n.retryAt = time.Now().Add(k.Flags.Scan / 2)
		}
	})
}

func (k *marker) edit(ctx context.Context, name string, change func(*corev1.Node)) error {
	err := safely(func() error { return kube.EditNode(ctx, k.Client.CoreV1().Nodes(), name, change) })
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// release takes this process's taints, cordons and labels back, and leaves the records. It keeps a Node that cannot be
// written for another try.
func (k *marker) release(ctx context.Context) {
	for name, n := range k.nodes {
		if !n.Draining && !n.Avoid && n.Err == nil || k.edit(ctx, name, k.reopen) == nil {
			delete(k.nodes, name)
		}
	}
}

func (k *marker) reopen(node *corev1.Node) {
	own := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return isOurs(t) && t.Value == k.holder })
	if own && !k.isLeaving(node, k.Provider.Status().Pools) {
		k.put(node, disruption.Marks{Record: node.Annotations[doksnode.Move]})
	}
}

func isOurs(t corev1.Taint) bool {
	return t.Key == doksnode.TaintDraining || t.Key == doksnode.TaintAvoid
}

func (k *marker) taintsFor(marks disruption.Marks) (taints []corev1.Taint) {
	if marks.Draining {
		taints = append(taints, corev1.Taint{
			Key:    doksnode.TaintDraining,
			Value:  k.holder,
			Effect: corev1.TaintEffectNoSchedule,
		})
	}
	if marks.Avoid {
		taints = append(taints, corev1.Taint{
			Key:    doksnode.TaintAvoid,
			Value:  k.holder,
			Effect: corev1.TaintEffectPreferNoSchedule,
		})
	}
	return taints
}

// shows reports whether a Node has some marks and no others. A label or a cordon that someone else has set does as well
// as ours.
func (k *marker) shows(node *corev1.Node, marks disruption.Marks) bool {
	ours := slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool { return !isOurs(t) })
	value, labelled := node.Labels[corev1.LabelNodeExcludeBalancers]
	record, annotated := node.Annotations[doksnode.Move]
	return record == marks.Record && annotated == (record != "") && slices.Equal(ours, k.taintsFor(marks)) &&
		(marks.Excluded && labelled || !marks.Excluded && value != doksnode.ExcludedByMove) &&
		(marks.Draining && node.Spec.Unschedulable || !marks.Draining && !doksnode.IsCordonedByMove(node))
}

// put leaves a label or a cordon alone that someone else has set.
func (k *marker) put(node *corev1.Node, marks disruption.Marks) {
	if marks.TakesRequest && node.Annotations[doksnode.Move] != marks.Record {
		delete(node.Annotations, doksnode.Replace)
	}
	if marks.Replaces != "" {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, doksnode.Replacement, marks.Replaces)
	}
	if k.shows(node, marks) {
		return
	}
	delete(node.Annotations, doksnode.Move)
	if marks.Record != "" {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, doksnode.Move, marks.Record)
	}
	if value, labelled := node.Labels[corev1.LabelNodeExcludeBalancers]; marks.Excluded && !labelled {
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, doksnode.ExcludedByMove)
	} else if !marks.Excluded && value == doksnode.ExcludedByMove {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
	if marks.Draining && !node.Spec.Unschedulable {
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, doksnode.Cordoned, "true")
	} else if !marks.Draining && doksnode.IsCordonedByMove(node) {
		node.Spec.Unschedulable = false
		delete(node.Annotations, doksnode.Cordoned)
	}
	node.Spec.Taints = append(slices.DeleteFunc(node.Spec.Taints, isOurs), k.taintsFor(marks)...)
}

func (k *marker) groupOf(node *corev1.Node) *adapter.NodeGroup {
	return k.Provider.NodeGroupForNode(node.Spec.ProviderID)
}

func poolOf(node *corev1.Node, pools []nodepools.PoolStatus) *nodepools.PoolStatus {
	i := slices.IndexFunc(pools, func(p nodepools.PoolStatus) bool { return p.ID == node.Labels[doksnode.LabelPoolID] })
	if i >= 0 {
		return &pools[i]
	}
	return nil
}

// isLeaving reports whether a Node has been drained, and its Droplet is being deleted or is no longer listed.
func (k *marker) isLeaving(node *corev1.Node, pools []nodepools.PoolStatus) bool {
	if !doksnode.HasTaint(node, doksnode.TaintDraining) {
		return false
	}
	if group := k.groupOf(node); group != nil {
		return slices.ContainsFunc(group.Nodes(), func(in nodepools.Instance) bool {
			return in.ID == node.Spec.ProviderID && in.State == nodepools.InstanceDeleting
		})
	}
	pool := poolOf(node, pools)
	return pool != nil && pool.Listed
}
