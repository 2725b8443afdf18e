package expander

import (
	"hash/fnv"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/choice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

// plannedNode is a node of an earlier plan.
type plannedNode struct {
	group string
	pods  []podID
}

// podID stands for a pod without keeping its name.
type podID uint64

func idOf(p *cluster.Pod) podID {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(p.String())) // a hash does not fail
	return podID(hash.Sum64())
}

// mix is what the expander remembers of its plans. The autoscaler orders one size in each loop, and a fresh plan for
// the pods that it then has left over would be another one each time, and more expensive.
type mix struct {
	// ordered holds the nodes on order whose pods still wait, and rest those of the last plan that are yet to be
	// ordered.
	ordered, rest []plannedNode
}

// after returns the mix once a choice has been ordered.
func (m mix) after(r *request, c choice.Choice) mix {
	var next mix
	toOrder := c.Nodes
	replanned := map[*cluster.Pod]bool{}
	for _, node := range c.Plan {
		n := plannedNode{group: r.groups[node.Offer].GroupID}
		for _, p := range node.Pods {
			n.pods = append(n.pods, idOf(p))
			replanned[p] = true
		}
		if node.Offer == c.Option && toOrder > 0 {
			next.ordered = append(next.ordered, n)
			toOrder--
		} else {
			next.rest = append(next.rest, n)
		}
	}
	next.ordered = append(slices.DeleteFunc(slices.Clone(m.ordered), func(n plannedNode) bool {
		return !slices.ContainsFunc(r.podsOf(n), func(p *cluster.Pod) bool { return !replanned[p] })
	}), next.ordered...)
	return next
}

// podsOf returns those of a node's pods that still wait.
func (r *request) podsOf(n plannedNode) (pods []*cluster.Pod) {
	for _, id := range n.pods {
		if p := r.waiting[id]; p != nil {
			pods = append(pods, p)
		}
	}
	return pods
}

// earmarks returns the nodes on order by their offerings, the newest first, as those are the ones that have yet to
// come.
func (m mix) earmarks(r *request) (nodes []pack.Node) {
	for _, n := range slices.Backward(m.ordered) {
		if i := slices.IndexFunc(r.Offerings, func(o cluster.Offering) bool { return o.ID == n.group }); i >= 0 {
			nodes = append(nodes, pack.Node{Offer: i, Pods: r.podsOf(n)})
		}
	}
	return nodes
}

// remainder returns the rest of the plan by the request's options. It is nil if the plan no longer
// holds: a pod has come or gone, an order has bought nothing, or the autoscaler or a limit does not allow one of its
// nodes.
func (m mix) remainder(r *request, allowances []cluster.Allowance) (nodes []pack.Node) {
	planned := map[podID]bool{}
	for _, n := range slices.Concat(m.ordered, m.rest) {
		for _, id := range n.pods {
			planned[id] = true
		}
	}
	if slices.ContainsFunc(r.pods.all, func(p *cluster.Pod) bool { return !planned[idOf(p)] }) {
		return nil
	}
	coming := r.Supply().Coming
	for _, n := range m.earmarks(r) {
		if len(n.Pods) > 0 {
			coming[n.Offer]--
			if coming[n.Offer] < 0 {
				return nil
			}
		}
	}
	counts := make([]int, len(r.groups))
	allowances = slices.Clone(allowances)
	for _, n := range m.rest {
		i := slices.IndexFunc(r.groups, func(g nodepools.PoolStatus) bool { return g.GroupID == n.group })
		pods := r.podsOf(n)
		if i < 0 || len(pods) < len(n.pods) || counts[i] == r.offers[i].Max ||
			slices.ContainsFunc(allowances, func(a cluster.Allowance) bool { return a.Allows(i) == 0 }) {
			return nil
		}
		for j := range allowances {
			allowances[j].Left -= allowances[j].Takes[i]
		}
		counts[i]++
		nodes = append(nodes, pack.Node{Offer: i, Pods: pods})
	}
	return nodes
}
