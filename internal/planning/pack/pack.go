// Package pack finds cheap nodes for some pods. It is deterministic, and does no I/O.
//
// A quick search works on classes of pods, by their resources and their rules about sharing a node. Its
// result is then played on the snapshot, which has the last word on every pod.
package pack

import (
	"context"
	"math"
	"reflect"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Offer is a kind of node that a plan may use.
type Offer struct {
	// Template stands for each of them. It may be nil if Max is zero.
	Template *cluster.Node
	// Price is in USD an hour, and above zero.
	Price float64
	Max   int
	// Nodes, if set, holds Max such nodes that are in the snapshot already.
	Nodes []*cluster.Node
	// Spare is the share of its CPU and memory that the search leaves free.
	Spare float64
}

// Problem is what to plan for.
type Problem struct {
	Snapshot *cluster.Snapshot
	// Pods are on no node.
	Pods   []*cluster.Pod
	Offers []Offer
	// Allowances goes by the indexes of the offers.
	Allowances []cluster.Allowance
	// Excludes, if set, keeps pods from offers that they would fit.
	Excludes func(p *cluster.Pod, offer int) bool
	// Growing is set if more pods are expected soon, so that spare room is worth nearly its price.
	Growing bool
	// Quick is for a caller with many problems, and costs a little of the saving.
	Quick bool
}

// Node is a node of a plan, by the index of its offer.
type Node struct {
	Offer int
	Pods  []*cluster.Pod
	// existing is the node in the snapshot. A new one is there only while the plan is played.
	existing *cluster.Node
}

// Plan is the nodes to use.
type Plan struct {
	Nodes []Node
	Cost  float64
	// Left holds the pods that get no node: they fit no offer, or the limits leave no room.
	Left []*cluster.Pod
}

// Counts returns how many nodes of each offer the plan has.
func (p Plan) Counts(offers int) []int {
	counts := make([]int, offers)
	for _, node := range p.Nodes {
		counts[node.Offer]++
	}
	return counts
}

// Packer is a problem that has been read. It holds until the snapshot next changes.
type Packer struct {
	Problem
	// models holds one that is sure of its topology spread, and then one that hopes for more, if that differs.
	models []*model
}

// New sorts the pods into classes, and finds the offers that each fits.
func New(problem Problem) *Packer {
	problem.Offers = slices.Clone(problem.Offers)
	p := &Packer{Problem: problem}
	fits := p.judge()
	sure, marks := p.Snapshot.Sharing(p.Pods, false)
	p.models = []*model{p.newModel(fits, sure, marks)}
	if hopeful, _ := p.Snapshot.Sharing(p.Pods, true); !reflect.DeepEqual(sure, hopeful) {
		p.models = append(p.models, p.newModel(fits, hopeful, marks))
	}
	return p
}

// Cheapest returns the cheapest plan that it finds among those that leave out the least. It uses at most
// some number of offers, unless that would leave out more, or ctx ends first.
func (p *Packer) Cheapest(ctx context.Context, mostOffers int) Plan {
	_, _, plan := p.cheapest(ctx, mostOffers)
	return plan
}

// cheapest also returns the draft that the plan came from, and its model.
func (p *Packer) cheapest(ctx context.Context, mostOffers int) (from *model, d draft, best Plan) {
	for i, m := range p.models {
		found := m.withFewOffers(ctx, mostOffers)
		if i > 0 && len(best.Left) == 0 && found.cost >= best.Cost-cluster.Rounding {
			continue
		}
		plan := p.play(m, found)
		if i == 0 || len(plan.Left) < len(best.Left) || len(plan.Left) == len(best.Left) && plan.Cost < best.Cost {
			from = m
			d = found
			best = plan
		}
	}
	return from, d, best
}

// Avoid takes some offers out of the problem, but for those that some pod cannot do without.
func (p *Packer) Avoid(avoid []bool) {
	needed := make([]bool, len(avoid))
	for _, c := range p.models[0].classes {
		if !slices.ContainsFunc(c.offers, func(offer int) bool { return !avoid[offer] }) {
			for _, offer := range c.offers {
				needed[offer] = true
			}
		}
	}
	for offer := range avoid {
		if avoid[offer] && !needed[offer] {
			p.Offers[offer].Max = 0
		}
	}
}

// Alike reports whether all the pods are of one class, so that the order in which they are placed does not matter.
func (p *Packer) Alike() bool { return len(p.models[0].classes) == 1 }

// Wastes reports whether an offer gets less out of an allowance than another would, for each class of pods that it
// takes.
func (p *Packer) Wastes(a cluster.Allowance, offer, other int) (wastes bool) {
	m := p.models[0]
	perUnit := func(offer, c int) float64 { return float64(m.newLoad(offer).takes(c, math.MaxInt32)) / a.Takes[offer] }
	for c := range m.classes {
		if m.share[offer][c] == 0 {
			continue
		}
		wastes = m.share[other][c] > 0 && perUnit(offer, c) < perUnit(other, c)-cluster.Rounding
		if !wastes {
			break
		}
	}
	return wastes
}

// AtLeast returns a number of nodes like a template that some pods cannot do without. It leaves out the pods that are
// too large for one.
func AtLeast(template *cluster.Node, pods []*cluster.Pod) (least int) {
	pods = slices.DeleteFunc(slices.Clone(pods), func(p *cluster.Pod) bool { return !template.Free.Holds(&p.Requests) })
	for name, room := range template.Free.All() {
		var needs []int64
		var total int64
		for _, p := range pods {
			if need := p.Requests.Get(name); need > 0 {
				needs = append(needs, need)
				total += need
			}
		}
		if room < 0 || total == 0 {
			continue
		}
		// Of the pods that need at least some amount, a node holds no more than that amount goes into its room.
		slices.Sort(needs)
		for i, need := range needs {
			each := int(room / need)
			least = max(least, (len(needs)-i+each-1)/each)
		}
		least = max(least, int((total+room-1)/room))
	}
	return least
}
