package sim

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// drainWithin is how long the autoscaler's own drain may take.
const drainWithin = 10 * time.Minute

// removal is a node that the autoscaler has tainted, and is emptying.
type removal struct {
	node     *corev1.Node
	group    string
	hadPods  bool
	deadline time.Time
}

func (a *autoscaler) removeLeftoverTaints() {
	a.inKubernetes(func() {
		for _, node := range a.w.nodes.all() {
			if doksnode.HasTaint(node, doksnode.TaintToBeDeleted) {
				a.untaint(node)
			}
		}
	})
}

func (a *autoscaler) untaint(node *corev1.Node) {
	a.w.nodes.edit(node, func(node *corev1.Node) { removeTaints(node, doksnode.TaintToBeDeleted) })
}

func (a *autoscaler) scaleDown(groups []*group, set objects.Set) {
	before := a.unneededSince
	a.unneededSince = map[string]time.Time{}
	groups = filter(groups, func(g *group) bool { return a.spareIn(g) > 0 })
	if len(groups) == 0 || !a.scalesDown {
		return
	}
	s := cluster.New(set, cluster.Options{ExpendableBelow: expendableBelow})
	for _, g := range groups {
		for _, node := range g.nodes {
			n := s.Node(node.Name)
			hasPods := !n.Empty()
			if !isUnderused(n, g) || !drainInSimulation(s, n) {
				continue
			}
			a.unneededSince[n.Name] = cmp.Or(before[n.Name], time.Now())
			wait := g.options.GetScaleDownUnneededDuration()
			if !n.Ready() {
				wait = g.options.GetScaleDownUnreadyDuration()
			}
			if time.Since(a.unneededSince[n.Name]) >= wait.AsDuration() {
				a.beginRemoval(g, node, hasPods)
			}
		}
	}
}

func (a *autoscaler) spareIn(g *group) int {
	return g.target - int(g.GetMinSize()) - count(a.removals, func(r *removal) bool { return r.group == g.GetId() })
}

func isUnderused(n *cluster.Node, g *group) bool {
	free := min(float64(n.Free.MilliCPU)/float64(n.Allocatable.MilliCPU),
		float64(n.Free.Memory)/float64(n.Allocatable.Memory))
	return 1-free < g.options.GetScaleDownUtilizationThreshold() &&
		n.Annotations[doksnode.ScaleDownDisabled] != "true" &&
		!doksnode.HasTaint(n.Node, doksnode.TaintToBeDeleted)
}

// drainInSimulation reports whether a node's pods can all move, and then leaves them moved in the snapshot.
func drainInSimulation(s *cluster.Snapshot, n *cluster.Node) bool {
	pods := n.Movable()
	if slices.ContainsFunc(pods, blocksDrain) {
		return false
	}
	revert := s.Fork()
	s.Drain(n, pods)
	others := filter(s.Nodes, func(other *cluster.Node) bool { return other != n && !other.Draining() })
	for _, pod := range pods {
		if !placeFirstFit(s, pod, others) {
			revert()
			return false
		}
	}
	return true
}

func blocksDrain(pod *cluster.Pod) bool {
	if slices.ContainsFunc(pod.Budgets(), func(b *policyv1.PodDisruptionBudget) bool {
		return b.Status.DisruptionsAllowed < 1
	}) {
		return true
	}
	if safe, annotated := pod.Annotations[doksnode.SafeToEvict]; annotated {
		return safe != "true"
	}
	return controllerUID(pod) == "" ||
		pod.Namespace == metav1.NamespaceSystem && len(pod.Budgets()) == 0 ||
		slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.EmptyDir != nil || v.HostPath != nil
		})
}

// beginRemoval taints a node. Ten go at once, and only one of them has pods.
func (a *autoscaler) beginRemoval(g *group, node *corev1.Node, hasPods bool) {
	draining := slices.ContainsFunc(a.removals, func(r *removal) bool { return r.hadPods })
	if time.Now().Before(a.cooldown) || a.spareIn(g) <= 0 || len(a.removals) >= 10 || hasPods && draining {
		return
	}
	a.note("begins to remove %s", node.Name)
	a.removals = append(a.removals, &removal{
		node:     node,
		group:    g.GetId(),
		hadPods:  hasPods,
		deadline: time.Now().Add(drainWithin),
	})
	a.inKubernetes(func() {
		a.w.nodes.edit(node, func(node *corev1.Node) {
			addTaint(node, doksnode.TaintToBeDeleted, corev1.TaintEffectNoSchedule)
		})
	})
}

func (a *autoscaler) continueRemovals(ctx context.Context) {
	a.removals = filter(a.removals, func(r *removal) bool {
		empty := a.evictFrom(r.node)
		if !empty && time.Now().Before(r.deadline) {
			return true
		}
		if !empty || a.deleteNode(ctx, r) != nil {
			a.cooldown = time.Now().Add(3 * time.Minute)
			a.inKubernetes(func() { a.untaint(r.node) })
		}
		return false
	})
}

// evictFrom reports whether a node is empty. Like the autoscaler, it does not wait for a pod far beyond its grace
// period.
func (a *autoscaler) evictFrom(node *corev1.Node) (empty bool) {
	a.inKubernetes(func() {
		pods := filter(a.w.podsOn(node.Name), func(pod *corev1.Pod) bool {
			overdue := pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) > 30*time.Second
			return occupies(pod) && !overdue
		})
		for _, pod := range pods {
			_ = a.w.evict(&request{sent: time.Now()}, pod) // it is tried again in the next loop
		}
		empty = len(pods) == 0
	})
	return empty
}

func (a *autoscaler) deleteNode(ctx context.Context, r *removal) error {
	node := &protos.ExternalGrpcNode{
		ProviderID:  r.node.Spec.ProviderID,
		Name:        r.node.Name,
		Labels:      r.node.Labels,
		Annotations: r.node.Annotations,
	}
	_, err := a.provider.NodeGroupDeleteNodes(ctx, &protos.NodeGroupDeleteNodesRequest{
		Id:    r.group,
		Nodes: []*protos.ExternalGrpcNode{node},
	})
	a.note("deletes %s: %v", r.node.Name, err)
	return err
}
