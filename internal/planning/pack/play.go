package pack

import (
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// playing is a draft while it is put on a fork of the snapshot.
type playing struct {
	*Packer
	budget budget
	plan   Plan
	inUse  []int
}

// play puts a draft's pods on its nodes as far as the snapshot allows. A pod that fails there for a rule that the
// search does not know, such as a spread over pools, tries the other nodes and then a further one.
func (p *Packer) play(m *model, d draft) Plan {
	defer p.Snapshot.Fork()()
	g := &playing{Packer: p, budget: m.budget(), inUse: make([]int, len(p.Offers))}
	// All nodes come first, as each is a domain from when it registers.
	for _, node := range d.nodes {
		g.add(node.offer)
	}
	taken := make([]int, len(m.classes))
	var failed []*cluster.Pod
	for i, node := range d.nodes {
		for _, s := range node.pods {
			for _, pod := range slices.Concat(m.classes[s.class].units[taken[s.class] : taken[s.class]+s.count]...) {
				if !g.place(pod, i, i+1) {
					failed = append(failed, pod)
				}
			}
			taken[s.class] += s.count
		}
	}
	for c, class := range m.classes {
		g.plan.Left = append(g.plan.Left, slices.Concat(class.units[taken[c]:]...)...)
	}
	for failed = g.placeAnywhere(failed); len(failed) > 0; {
		if pod := failed[0]; g.addFor(pod) {
			failed = g.placeAnywhere(failed[1:])
		} else {
			g.plan.Left = append(g.plan.Left, pod)
			failed = failed[1:]
		}
	}
	g.plan.Nodes = slices.DeleteFunc(g.plan.Nodes, func(n Node) bool { return len(n.Pods) == 0 })
	for _, n := range g.plan.Nodes {
		g.plan.Cost += p.Offers[n.Offer].Price
	}
	return g.plan
}

func (g *playing) add(offer int) {
	g.plan.Nodes = append(g.plan.Nodes, Node{Offer: offer, existing: g.open(offer, g.inUse[offer])})
	g.inUse[offer]++
	g.budget.buy(offer, 1)
}

// place puts a pod on the first node of a range that it fits.
func (g *playing) place(pod *cluster.Pod, from, to int) bool {
	j := g.Snapshot.Judge(pod)
	for i := from; i < to; i++ {
		if n := &g.plan.Nodes[i]; j.Fits(n.existing) && (pod.NeedsCompany() || !g.excludes(pod, n.Offer)) {
			g.Snapshot.Place(pod, n.existing)
			n.Pods = append(n.Pods, pod)
			return true
		}
	}
	return false
}

// placeAnywhere returns the pods that fit no node. It goes round until none does, as each pod may lift the lowest count
// of a spread.
func (g *playing) placeAnywhere(pods []*cluster.Pod) []*cluster.Pod {
	for before := -1; before != len(pods); {
		before = len(pods)
		pods = slices.DeleteFunc(pods, func(pod *cluster.Pod) bool { return g.place(pod, 0, len(g.plan.Nodes)) })
	}
	return pods
}

// addFor puts a pod on the cheapest further node that it fits.
func (g *playing) addFor(pod *cluster.Pod) bool {
	best := -1
	for o, offer := range g.Offers {
		if g.budget.left(o) == 0 || g.excludes(pod, o) || best >= 0 && offer.Price >= g.Offers[best].Price {
			continue
		}
		revert := g.Snapshot.Fork()
		if n := g.open(o, g.inUse[o]); g.Snapshot.Judge(pod).Fits(n) {
			best = o
		}
		revert()
	}
	if best < 0 {
		return false
	}
	g.add(best)
	return g.place(pod, len(g.plan.Nodes)-1, len(g.plan.Nodes))
}
