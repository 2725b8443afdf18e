package expander

import (
	"fmt"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/choice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

// fewDroplets is the limit of the largest of the small accounts.
const fewDroplets = 25

// nearMax is the part of its max that a family has left when its money counts as running out.
const nearMax = 1.0 / 3

// markAvoided marks the options that are cheap now and could leave a pod waiting.
func (r *request) markAvoided(packer *pack.Packer) {
	for i, g := range r.groups {
		why := r.wastedLimit(packer, i)
		if failsToDeliver(g) {
			why = "its pool has failed to deliver a node in time"
		}
		r.avoided[g.GroupID] = why
		r.options[i].Avoid = why != ""
	}
}

// passedOver names the cheapest option for all the pods of a choice and says why that was not taken, or is empty if
// none is cheaper.
func (r *request) passedOver(d answer) string {
	pods := len(d.request.options[d.Option].Pods)
	for _, option := range d.request.options {
		pods = max(pods, len(option.Pods))
	}
	cheapest := -1
	price := d.Cost - cluster.Rounding
	for i, option := range r.options {
		if cost := float64(option.Nodes) * r.offers[i].Price; len(option.Pods) >= pods && cost < price {
			cheapest = i
			price = cost
		}
	}
	if cheapest < 0 {
		return ""
	}
	g := r.groups[cheapest]
	return fmt.Sprintf(
		"%d x %s would cost $%.4f an hour, but %s",
		r.options[cheapest].Nodes,
		g.Size,
		price,
		r.whyNot(d, cheapest),
	)
}

func (r *request) whyNot(d answer, option int) string {
	id := r.groups[option].GroupID
	planned := 0
	for _, node := range d.Plan {
		planned += len(node.Pods)
	}
	switch {
	case !slices.ContainsFunc(d.request.groups, func(g nodepools.PoolStatus) bool { return g.GroupID == id }):
		return "its pool has another priority, and the highest that can take the pods comes first"
	case d.Basis == choice.InFlight:
		return "the chosen nodes are on order already"
	case r.avoided[id] != "":
		return r.avoided[id]
	case planned > len(r.options[option].Pods) ||
		pack.AtLeast(r.offers[option].Template, r.options[option].Pods) > r.options[option].Nodes:
		return "that would not hold all the pending pods"
	case r.growing:
		return "the requests have been rising, and the chosen nodes give more room for the money"
	}
	return "the chosen nodes give more room for the money, as the scheduler will fill them"
}

// failsToDeliver reports whether a pool has an order that was given up, is overdue, or is a second attempt.
func failsToDeliver(g nodepools.PoolStatus) bool {
	return g.Open+g.Failed > 0 || g.Pending > g.Young
}

// wastedLimit says which limit is running out, if a sibling would take fewer of these pods than its parent for the
// family's money or for a Droplet. Pods that come one by one are cheapest on small nodes, which use both up sooner than
// the parent alone would.
func (r *request) wastedLimit(packer *pack.Packer, option int) string {
	parentID := r.groups[option].Parent
	parent := slices.IndexFunc(r.groups, func(g nodepools.PoolStatus) bool {
		return parentID != "" && g.ID == parentID && !failsToDeliver(g)
	})
	family := slices.IndexFunc(r.allowances, func(a nodepools.Allowance) bool { return a.Parent == parentID })
	if parent < 0 || family < 0 {
		return ""
	}
	// This is how many of the parent's nodes the family could still buy after one of the sibling's.
	money := packer.Allowances[family]
	after := money.Left - money.Takes[option]
	if after < float64(r.groups[parent].ConfiguredMax)*nearMax && packer.Wastes(money, option, parent) {
		return fmt.Sprintf(
			"pool %s is near its max, and its own size holds more of these pods for the money",
			r.groups[parent].Name,
		)
	}
	droplets := slices.IndexFunc(r.allowances, func(a nodepools.Allowance) bool {
		return a.Reason == nodepools.ReasonDropletLimit
	})
	if droplets >= 0 && r.allowances[droplets].Left-1 < min(after, fewDroplets) &&
		packer.Wastes(packer.Allowances[droplets], option, parent) {
		return "the account is near its Droplet limit, and a larger size holds more of these pods"
	}
	return ""
}
