package sim

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

func (g *group) isBackedOff() bool { return time.Now().Before(g.backOffUntil) }

// fail backs off for five minutes, and twice as long each time, up to half an hour. It forgets after three hours.
func (g *group) fail() {
	if g.isBackedOff() {
		return
	}
	if time.Since(g.backOffUntil) > 3*time.Hour {
		g.backOff = 0
	}
	g.backOff = min(max(2*g.backOff, 5*time.Minute), 30*time.Minute)
	g.backOffUntil = time.Now().Add(g.backOff)
}

// missing returns how many nodes of the target have yet to start.
func (g *group) missing() int {
	return g.target - count(g.nodes, func(node *corev1.Node) bool {
		starting := !hasStarted(node) && isYoung(node) && !g.overridden
		return !starting && !doksnode.HasTaint(node, doksnode.TaintToBeDeleted)
	})
}

// upcoming returns the nodes that the autoscaler counts on, which are only those of its own open order.
func (g *group) upcoming() int {
	if g.ordered == 0 || g.isBackedOff() {
		return 0
	}
	return max(g.missing(), 0)
}

func (a *autoscaler) order(ctx context.Context, g *group, nodes int) bool {
	request := &protos.NodeGroupIncreaseSizeRequest{Id: g.GetId(), Delta: int32(nodes)}
	_, err := a.provider.NodeGroupIncreaseSize(ctx, request)
	a.note("asks for %d more in %s: %v", nodes, g.GetId(), err)
	if err != nil {
		g.fail()
		return false
	}
	g.ordered += nodes
	g.deadline = time.Now().Add(a.provision)
	a.cooldown = time.Now().Add(a.afterAdd)
	return true
}

func (a *autoscaler) enforceMin(ctx context.Context, groups []*group) (ordered bool) {
	for _, g := range groups {
		if short := int(g.GetMinSize()) - g.target; short > 0 && !g.isBackedOff() {
			ordered = a.order(ctx, g, short) || ordered
		}
	}
	return ordered
}

// closeOrders forgets the orders that have arrived, and takes back those that are overdue.
func (a *autoscaler) closeOrders(ctx context.Context, groups []*group) {
	for _, g := range groups {
		switch {
		case g.ordered == 0:
		case g.missing() <= 0:
			g.ordered = 0
		case time.Now().After(g.deadline):
			_, err := a.provider.NodeGroupDecreaseTargetSize(ctx, &protos.NodeGroupDecreaseTargetSizeRequest{
				Id:    g.GetId(),
				Delta: int32(-g.ordered),
			})
			a.note("gives up its order in %s: %v", g.GetId(), err)
			g.ordered = 0
			g.fail()
		}
	}
}

func hasFailed(in *protos.Instance) bool { return in.GetStatus().GetErrorInfo().GetErrorCode() != "" }

// removeFailed deletes the instances that the provider could not create, and reports whether there were any.
func (a *autoscaler) removeFailed(ctx context.Context, groups []*group) (found bool) {
	for _, g := range groups {
		failed := filter(g.instances, func(in *protos.Instance) bool {
			return hasFailed(in) && in.GetStatus().GetInstanceState() == protos.InstanceStatus_instanceCreating
		})
		if len(failed) == 0 {
			continue
		}
		if g.ordered > 0 {
			g.ordered = max(g.ordered-len(failed), 0)
			g.fail()
		}
		found = a.deleteInstances(ctx, g, failed, "create-error") || found
	}
	return found
}

// removeUnregistered deletes the instances that have been without a Node for too long, down to the group's min.
func (a *autoscaler) removeUnregistered(ctx context.Context, groups []*group, nodes []*corev1.Node) {
	registered := map[string]bool{}
	for _, node := range nodes {
		registered[node.Spec.ProviderID] = true
	}
	before := a.unregistered
	a.unregistered = map[string]time.Time{}
	for _, g := range groups {
		var overdue []*protos.Instance
		for _, in := range g.instances {
			id := in.GetId()
			deleting := in.GetStatus().GetInstanceState() == protos.InstanceStatus_instanceDeleting
			if registered[id] || hasFailed(in) || deleting {
				continue
			}
			a.unregistered[id] = cmp.Or(before[id], time.Now())
			if time.Since(a.unregistered[id]) > a.provision && len(overdue) < g.target-int(g.GetMinSize()) {
				overdue = append(overdue, in)
			}
		}
		if len(overdue) > 0 {
			a.deleteInstances(ctx, g, overdue, "unregistered")
		}
	}
}

func (a *autoscaler) deleteInstances(ctx context.Context, g *group, instances []*protos.Instance, reason string) bool {
	request := &protos.NodeGroupDeleteNodesRequest{Id: g.GetId()}
	for _, in := range instances {
		request.Nodes = append(request.Nodes, &protos.ExternalGrpcNode{
			ProviderID:  in.GetId(),
			Name:        in.GetId(),
			Annotations: map[string]string{"k8s.io/cluster-autoscaler/fake-node-reason": reason},
		})
	}
	_, err := a.provider.NodeGroupDeleteNodes(ctx, request)
	a.note("deletes %d instances of %s as %s: %v", len(instances), g.GetId(), reason, err)
	g.listedAt = time.Time{}
	return err == nil
}
