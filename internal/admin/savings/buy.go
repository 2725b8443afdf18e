package savings

import (
	"context"
	"maps"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

// buy finds nodes for the pods that still wait: first among those that are on order, and then new ones as the expander
// would. It returns how many it bought by the id of their offering, and names the pods that they are for.
func (p *simulation) buy(ctx context.Context) (bought map[string]int, helped []string) {
	const mostSizes = 4
	added := slices.DeleteFunc(slices.Clone(p.Nodes), func(n *cluster.Node) bool {
		_, exists := p.offeringOf[n.Name]
		return exists
	})
	pods := slices.DeleteFunc(p.withoutNode(slices.Concat(p.unplaced, p.displaced)), func(pod *cluster.Pod) bool {
		return pod.Unmodelled != "" || p.Schedule(pod, added) != nil
	})
	bought = map[string]int{}
	priorities := map[int]bool{}
	for _, o := range p.Offerings {
		priorities[o.Priority] = true
	}
	for _, priority := range slices.Backward(slices.Sorted(maps.Keys(priorities))) {
		if len(pods) == 0 {
			break
		}
		problem := pack.Problem{
			Snapshot:   p.Snapshot,
			Pods:       pods,
			Allowances: p.Allowances,
			Offers:     make([]pack.Offer, len(p.Offerings)),
		}
		problem.Growing = p.growing
		for i, o := range p.Offerings {
			if o.Priority == priority && o.Template != nil && o.Price > 0 && o.Gain > 0 {
				problem.Offers[i] = pack.Offer{Template: o.Template, Price: o.Price, Max: o.Gain}
			}
		}
		plan := pack.New(problem).Best(ctx, mostSizes)
		for _, node := range plan.Nodes {
			n := p.Add(p.Offerings[node.Offer].Template)
			for _, pod := range node.Pods {
				p.Place(pod, n)
				helped = append(helped, pod.String())
			}
			p.Resize(node.Offer, 1)
			bought[p.Offerings[node.Offer].ID]++
		}
		pods = plan.Left
	}
	return bought, helped
}
