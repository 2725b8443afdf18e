package nodepools

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/go-logr/logr"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/readiness"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// kubeView is what the provider knows of Kubernetes. Provider.mu covers what changes, and is not held for the methods
// that take a context.
type kubeView struct {
	// view is nil without access to Kubernetes.
	view ClusterView
	log  logr.Logger

	nodes Registered
}

// Registered is the cluster's Nodes by provider ID. Both maps are nil without a fresh view of this cluster.
type Registered struct {
	// Now is what this Refresh has read, and Before what the last one did.
	Now    map[string]*corev1.Node
	Before map[string]*corev1.Node
	// OtherCluster is set if the view shows Nodes, and none of them is in a pool of this cluster.
	OtherCluster bool
}

// readNodes returns nil without a fresh view, which says why itself.
func (k *kubeView) readNodes(ctx context.Context, wait time.Duration) map[string]*corev1.Node {
	if k.view == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	nodes, err := k.view.Nodes(ctx)
	if err != nil {
		return nil
	}
	byID := make(map[string]*corev1.Node, len(nodes))
	for _, node := range nodes {
		byID[node.Spec.ProviderID] = node
	}
	return byID
}

// takeInNodes ignores the Nodes of what must be another cluster, where all of ours would seem lost.
func (k *kubeView) takeInNodes(nodes map[string]*corev1.Node, pools []*pool) {
	other := len(nodes) > 0 && !slices.ContainsFunc(pools, func(pl *pool) bool {
		return slices.ContainsFunc(pl.ledger.Instances(), func(in ledger.Instance) bool { return nodes[in.ID] != nil })
	})
	if other && !k.nodes.OtherCluster {
		k.log.Info(
			"Warning: scaling goes on without a view of Kubernetes",
			"why", "none of its Nodes is in a pool of this cluster; check --kubeconfig and cluster_id",
		)
	}
	if other || nodes == nil {
		k.nodes = Registered{OtherCluster: other}
		return
	}
	k.nodes = Registered{Now: nodes, Before: k.nodes.Now}
}

// startedIn returns the Nodes of a pool that can take pods.
func (k *kubeView) startedIn(pl *pool) (nodes []*corev1.Node) {
	for _, in := range pl.ledger.Instances() {
		if node := k.nodes.Now[in.ID]; node != nil && in.State != ledger.Deleting && readiness.CanTakePods(node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// unneeded counts the nodes of a pool that the autoscaler has marked for removal.
func (k *kubeView) unneeded(pl *pool) (n int) {
	for _, in := range pl.ledger.Instances() {
		node := k.nodes.Now[in.ID]
		if node != nil && in.State != ledger.Deleting &&
			doksnode.HasTaint(node, doksnode.TaintCandidate, doksnode.TaintToBeDeleted) {
			n++
		}
	}
	return n
}
