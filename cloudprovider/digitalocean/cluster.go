package digitalocean

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/go-logr/logr"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/readiness"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/unused"
)

// kubeView is what the provider knows of Kubernetes. Provider.mu covers what changes, and is not held for the methods that take a context.
type kubeView struct {
	// These two are nil without access to Kubernetes.
	view      ClusterView
	listNodes readiness.Lister

	autoscaler *autoscaler
	log        logr.Logger

	nodes        registered
	otherCluster bool
	// listFailed keeps its warning to one for each outage.
	listFailed bool
}

// registered is the Nodes by provider ID. Both maps are nil without a fresh view of this cluster.
type registered struct {
	// The autoscaler lists its Nodes just before a Refresh, so what it sees lies between the two.
	now, before map[string]*corev1.Node
}

// either reports whether a Node meets a condition now, or did at the last Refresh. A missing one is nil.
func (r registered) either(id string, condition func(*corev1.Node) bool) bool {
	return condition(r.now[id]) || r.before != nil && condition(r.before[id])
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
	if other && !k.otherCluster {
		k.log.Info("Warning: scaling goes on without a view of Kubernetes", "why", "none of its Nodes is in a pool of this cluster; check --kubeconfig and cluster_id")
	}
	if k.otherCluster = other; other || nodes == nil {
		k.nodes = registered{}
		return
	}
	k.nodes = registered{now: nodes, before: k.nodes.now}
}

// starting reports whether an instance may not take pods yet, and is still waited for.
func (k *kubeView) starting(in ledger.Instance, now time.Time) bool {
	return k.autoscaler.young(in, now) && k.nodes.either(in.ID, func(node *corev1.Node) bool { return node == nil || !hasStarted(node) })
}

// looksStarted reports whether the autoscaler counts on a node that cannot take pods yet.
func (k *kubeView) looksStarted(in ledger.Instance, now time.Time) bool {
	return k.autoscaler.young(in, now) && k.nodes.either(in.ID, func(node *corev1.Node) bool { return node != nil && readiness.LooksStarted(node) })
}

// hiddenOrders is what must be added to the sizes that the autoscaler sees. It takes the target less
// the registered Nodes for the nodes to come, so each Node outside the target would hide one order,
// and so would each that it takes for ready too early.
func (k *kubeView) hiddenOrders(pl *pool, failed int, now time.Time) int {
	if k.nodes.now == nil || !pl.ours() {
		return 0
	}
	counts := func(node *corev1.Node) bool {
		return node != nil && !doksnode.HasTaint(node, doksnode.TaintToBeDeleted)
	}
	// The autoscaler expects no Node of a failed order, and would try to close that gap in every loop.
	hidden := max(pl.ledger.Surge()-failed, 0)
	for _, in := range pl.ledger.Instances() {
		// The autoscaler knows of the deletes that it has asked for, which those of a move are not.
		draining := in.State == ledger.Deleting && (pl.consolidated || !in.DeletedByUs()) && !k.autoscaler.asksForInstances.Load() && k.nodes.either(in.ID, counts)
		if draining || k.looksStarted(in, now) {
			hidden++
		}
	}
	return hidden
}

func hasStarted(node *corev1.Node) bool { return readiness.HasStarted(node, doksnode.LabelGPUBrand) }

// startedIn returns the Nodes of a pool that can take pods.
func (k *kubeView) startedIn(pl *pool) (nodes []*corev1.Node) {
	for _, in := range pl.ledger.Instances() {
		if node := k.nodes.now[in.ID]; node != nil && in.State != ledger.Deleting && hasStarted(node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// unneeded counts the nodes of a pool that the autoscaler has marked for removal.
func (k *kubeView) unneeded(pl *pool) (n int) {
	for _, in := range pl.ledger.Instances() {
		if node := k.nodes.now[in.ID]; node != nil && in.State != ledger.Deleting && doksnode.HasTaint(node, doksnode.TaintCandidate, doksnode.TaintToBeDeleted) {
			n++
		}
	}
	return n
}

// readPods returns nil without a fresh view.
func (k *kubeView) readPods(ctx context.Context) *unused.Cluster {
	if k.view == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, loopWait)
	defer cancel()
	o, err := readObjects(ctx, k.view)
	if err != nil {
		return nil
	}
	return new(unused.Summarize(o))
}

// readObjects takes the volumes too from a view that has them, as this project's own does.
func readObjects(ctx context.Context, view ClusterView) (o objects.Set, err error) {
	if whole, ok := view.(interface {
		Objects(context.Context) (objects.Set, error)
	}); ok {
		if o, err = whole.Objects(ctx); err == nil {
			return o, nil
		}
	}
	if o.Nodes, err = view.Nodes(ctx); err == nil {
		o.Pods, err = view.Pods(ctx)
	}
	return o, err
}
