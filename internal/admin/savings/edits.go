package savings

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// edits holds what `pools set` is to do to each pool, by its offering.
type edits map[int]pooledit.Request

type tags = map[pooltags.Key]string

// keepsVolumes is a scale-down threshold that only an empty node is below. Moves still empty the nodes that have no
// volume claim.
const keepsVolumes, onlyEmpty = "1", 0.01

func (e edits) heads() []int { return slices.Sorted(maps.Keys(e)) }

// with returns the edits followed by one more.
func (e edits) with(head int, more pooledit.Request) edits {
	all := maps.Collect(maps.All(e))
	r := e[head]
	r.Set = maps.Collect(maps.All(r.Set))
	maps.Copy(r.Set, more.Set)
	for _, key := range more.Unset {
		delete(r.Set, key)
	}
	r.Adopt = r.Adopt || more.Adopt
	r.Unset = slices.Concat(r.Unset, more.Unset)
	r.RemoveTags = slices.Concat(r.RemoveTags, more.RemoveTags)
	all[head] = r
	return all
}

// commands spells what some edits have beyond those that were made before.
func (p *simulation) commands(e, before edits) []string {
	commands := []string{}
	for _, head := range e.heads() {
		r := e[head]
		if made, edited := before[head]; edited {
			r = pooledit.Request{Set: maps.Clone(r.Set), Unset: r.Unset[len(made.Unset):]}
			maps.DeleteFunc(r.Set, func(key pooltags.Key, value string) bool { return made.Set[key] == value })
		}
		if len(r.Flags()) > 0 {
			commands = append(commands, p.Set(p.Pools, p.Pool[head], r))
		}
	}
	return commands
}

// settings returns what the provider would read in a pool's tags after some edits.
func (p *simulation) settings(e edits, head int) pooltags.Settings {
	if r, edited := e[head]; edited {
		if plan, err := pooledit.NewPlan(p.Pool[head].API, r); err == nil {
			settings, _ := pooltags.Parse(plan.After.Tags) // the plan has checked them
			return settings
		}
	}
	return p.Pool[head].Settings
}

// scales reports whether we would scale a pool after some edits.
func (p *simulation) scales(e edits, head int) bool {
	_, edited := e[head]
	return edited || p.Pool[head].Owner == nodepools.OwnerThis
}

// optIn gives us the fixed and the managed pools. They get consolidate-after at once, as only its guards keep replicas
// apart.
func (p *simulation) optIn(e edits) edits {
	for head, pool := range p.Pools.All {
		r := advice.Limit(pooltags.Min, p.floors[head])
		floor := p.floors[head]
		switch {
		case pool.Parent != "" || pool.HourlyPrice == 0:
			continue
		case pool.Owner == nodepools.OwnerManaged:
			r = advice.OptIn(pool)
			if floor > pool.ConfiguredMin && floor <= pool.ConfiguredMax {
				r.Set[pooltags.Min] = strconv.Itoa(floor)
			}
		case pool.Owner == nodepools.OwnerThis || pool.Target == 0 || doksnode.IsSpot(pool.Size) ||
			slices.ContainsFunc(pool.API.Tags, pooltags.Ours):
			continue
		default:
			r.Set[pooltags.Enabled] = "true"
			r.Set[pooltags.Max] = strconv.Itoa(min(2*pool.Target+2, pooltags.MaxNodes))
			if p.hasVolumes(head) {
				r.Set[pooltags.ScaleDownUtilization] = keepsVolumes
			}
		}
		r.Set[pooltags.ConsolidateAfter] = advice.ConsolidateAfter
		if _, err := pooledit.NewPlan(pool.API, r); err == nil {
			e = e.with(head, r)
		}
	}
	return p.withinDropletLimit(e)
}

// withinDropletLimit lowers the maxima that we propose, as `doctor` would ask.
func (p *simulation) withinDropletLimit(e edits) edits {
	if p.DropletRoom == nil {
		return e
	}
	pools := slices.Clone(p.Pools.All)
	proposed := map[string]int{}
	for head := range e {
		pools[head].ConfiguredMin, pools[head].ConfiguredMax = p.settings(e, head).Limits()
		if !e[head].Adopt {
			proposed[pools[head].ID] = head
		}
	}
	adjustable := func(pool survey.Pool) bool { _, is := proposed[pool.ID]; return is }
	pools, _ = advice.WithinDroplets(pools, *p.DropletRoom, adjustable)
	for _, head := range proposed {
		e = e.with(head, pooledit.Request{Set: tags{pooltags.Max: strconv.Itoa(pools[head].ConfiguredMax)}})
	}
	return e
}

// consolidate is for the pools that are ours already.
func (p *simulation) consolidate(e edits) edits {
	for head, pool := range p.Pools.All {
		if pool.Parent == "" && pool.Owner == nodepools.OwnerThis && pool.Settings.ConsolidateAfter == nil {
			e = e.with(head, pooledit.Request{Set: tags{pooltags.ConsolidateAfter: advice.ConsolidateAfter}})
		}
	}
	return e
}

// addSizes gives a pool only sizes of its own class of CPU. A floor that we have proposed may then be nodes of any
// size.
func (p *simulation) addSizes(e edits) edits {
	for head, pool := range p.Pools.All {
		have := pool.Settings.SizeFamilies.Values()
		more := slices.DeleteFunc(p.familiesLike(pool.Size), func(name string) bool {
			return slices.Contains(have, name)
		})
		if pool.Parent != "" || !p.scales(e, head) || len(more) == 0 {
			continue
		}
		e = e.with(head, pooledit.Request{Set: tags{pooltags.SizeFamily: strings.Join(slices.Concat(have, more), ",")}})
		if pool.Owner == nodepools.OwnerNone {
			e = e.with(head, p.toFloor(e, head))
		}
	}
	return e
}

// toFloor lets a pool shrink as far as is safe.
func (p *simulation) toFloor(e edits, head int) pooledit.Request {
	settings := p.settings(e, head)
	if !family.IsParent(settings) {
		return advice.Limit(pooltags.Min, p.floors[head])
	}
	r := advice.Limit(pooltags.Min, 0)
	if p.floors[head] > 0 || settings.FamilyMin != nil {
		r.Set[pooltags.FamilyMin] = strconv.Itoa(p.floors[head])
	}
	return r
}

// familiesLike returns a size's own family and the usual ones, as far as all their sizes have its class.
func (p *simulation) familiesLike(slug string) (names []string) {
	class := p.Sizes[slug].Class()
	for _, name := range slices.Compact(slices.Sorted(slices.Values([]string{"c", "g", "m", "s", family.Of(slug)}))) {
		sizes := p.Offers.Sizes(pooltags.Settings{SizeFamilies: pooltags.List(name)})
		if class != doks.UnknownCPU && len(sizes) > 0 &&
			!slices.ContainsFunc(sizes, func(other string) bool { return p.Sizes[other].Class() != class }) {
			names = append(names, name)
		}
	}
	return names
}

// hasVolumes reports whether a pool or its siblings have a pod with a volume claim.
func (p *simulation) hasVolumes(head int) bool {
	return slices.ContainsFunc(p.nodesOf(head), func(n *cluster.Node) bool {
		return slices.ContainsFunc(n.LongLived(), (*cluster.Pod).HasClaims)
	})
}

func (p *simulation) nodesOf(head int) []*cluster.Node {
	return slices.DeleteFunc(slices.Clone(p.Nodes), func(n *cluster.Node) bool {
		return n.Offering == cluster.NoOffering || p.heads[n.Offering] != head
	})
}
