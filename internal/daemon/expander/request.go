package expander

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/market"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/choice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/fit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// question is a request in the planner's terms. Groups, options and the problem's sizes are in one order.
type question struct {
	groups  []digitalocean.PoolStatus
	options []choice.Option
	problem pack.Problem
	pods    map[uint64]bool
}

func (e *Expander) read(ctx context.Context, req *protos.BestOptionsRequest) (q question, err error) {
	status := e.Provider.Status()
	groups := market.Groups(status)
	roomOf, pending := e.roomFinder(ctx), newPendingPods()
	// The autoscaler's order is not fixed, and ties must fall the same way each time.
	for _, option := range slices.SortedFunc(slices.Values(req.GetOptions()), func(a, b *protos.Option) int {
		return strings.Compare(a.GetNodeGroupId(), b.GetNodeGroupId())
	}) {
		id, nodes := option.GetNodeGroupId(), int(option.GetNodeCount())
		i := slices.IndexFunc(groups, func(g digitalocean.PoolStatus) bool { return g.GroupID == id })
		if i < 0 || nodes <= 0 {
			continue
		}
		group, node := groups[i], &corev1.Node{}
		if node.Unmarshal(req.GetNodeBytesMap()[id]) != nil {
			return q, fmt.Errorf("the template of pool %q cannot be decoded", group.Name)
		}
		if !pending.addOption(option.GetPodBytes()) {
			return q, errors.New("a pod cannot be decoded")
		}
		q.groups = append(q.groups, group)
		q.options = append(q.options, choice.Option{Nodes: nodes, InFlight: group.InFlight})
		q.problem.Sizes = append(q.problem.Sizes, pack.Size{Price: e.Price(group), Room: roomOf(node), Max: max(group.Max-group.Target, nodes)})
	}
	q.problem.Classes, q.pods = pending.classes(q.options)
	q.problem.Limits = market.Limits(status.Allowances, q.groups)
	q.markAvoided(status.Allowances)
	return q, nil
}

// roomFinder takes the DaemonSets off a template, which the autoscaler sends without them.
func (e *Expander) roomFinder(ctx context.Context) func(*corev1.Node) corev1.ResourceList {
	if e.View != nil {
		ctx, cancel := context.WithTimeout(ctx, viewWithin)
		defer cancel()
		if sets, err := e.View.DaemonSets(ctx); err == nil {
			return func(node *corev1.Node) corev1.ResourceList { return fit.Room(node, sets) }
		}
	}
	system := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: doksnode.SystemPods()}}}}}
	return func(node *corev1.Node) corev1.ResourceList { return fit.Free(node, []*corev1.Pod{system}) }
}
