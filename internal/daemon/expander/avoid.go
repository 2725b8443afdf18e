package expander

import (
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

// fewDroplets is the limit of the largest of the small accounts.
const fewDroplets = 25

// markAvoided marks the options that are cheap now and could leave a pod waiting.
func (r *request) markAvoided(packer *pack.Packer) {
	for i, g := range r.groups {
		r.options[i].Avoid = failsToDeliver(g) || r.wastesScarceLimit(packer, i)
	}
}

// failsToDeliver reports whether a pool has an order that was given up, is overdue, or is a second attempt.
func failsToDeliver(g digitalocean.PoolStatus) bool {
	return g.Open+g.Failed > 0 || g.Pending > g.Young
}

// wastesScarceLimit reports whether a sibling would take fewer of these pods than its parent for the family's money or for a Droplet,
// when that is running out. Pods that come one by one are cheapest on small nodes, which use both up sooner than the parent alone would.
func (r *request) wastesScarceLimit(packer *pack.Packer, option int) bool {
	parentID := r.groups[option].Parent
	parent := slices.IndexFunc(r.groups, func(g digitalocean.PoolStatus) bool {
		return parentID != "" && g.ID == parentID && !failsToDeliver(g)
	})
	family := slices.IndexFunc(r.allowances, func(a digitalocean.Allowance) bool { return a.Parent == parentID })
	if parent < 0 || family < 0 {
		return false
	}
	// This is how many of the parent's nodes the family could still buy after one of the sibling's.
	money := packer.Allowances[family]
	after := money.Left - money.Takes[option]
	if after < float64(r.groups[parent].ConfiguredMax)/2 && packer.Wastes(money, option, parent) {
		return true
	}
	droplets := slices.IndexFunc(r.allowances, func(a digitalocean.Allowance) bool { return a.Reason == digitalocean.ReasonDropletLimit })
	return droplets >= 0 && r.allowances[droplets].Left-1 < min(after, fewDroplets) && packer.Wastes(packer.Allowances[droplets], option, parent)
}
