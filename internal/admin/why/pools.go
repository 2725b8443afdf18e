package why

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// addLines adds a line for each offering. It returns what keeps the pod from all of them whatever their size, if
// anything does.
func (q Question) addLines(ctx context.Context, a *Answer, pod *cluster.Pod) (common string) {
	supply := q.Supply()
	revert := q.Fork()
	placed, _ := pack.Provide(ctx, q.Snapshot, supply, q.Pending)
	revert()

	var everywhere []cluster.Mismatch
	judged := false
	for i, o := range q.Offerings {
		var mismatches []cluster.Mismatch
		if o.Template != nil {
			mismatches = q.MismatchesOnNew(pod, o.Template)
			if !judged {
				everywhere = slices.Clone(mismatches)
				judged = true
			}
			everywhere = slices.DeleteFunc(everywhere, func(m cluster.Mismatch) bool {
				return m.Filter == cluster.Requests ||
					!slices.Contains(mismatches, m)
			})
		}
		coming := 0
		if n := placed[pod]; n != nil && n.Offering == i {
			coming = supply.Coming[i]
			mismatches = nil
		}
		a.Lines = append(a.Lines, q.line(i, mismatches, coming))
	}
	if len(everywhere) == 0 {
		return ""
	}
	for i := range a.Lines {
		a.Lines[i].gist = "the pod " + everywhere[0].Detail
	}
	if q.wantsMissingZones(pod) {
		return "wants a spread over the label " + corev1.LabelTopologyZone +
			", which DOKS's nodes lack; spread it over " + corev1.LabelHostname + " instead"
	}
	return everywhere[0].Detail
}

// wantsMissingZones reports whether a pod insists on a spread over zones, and no pool has been given that label.
func (q Question) wantsMissingZones(pod *cluster.Pod) bool {
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.TopologyKey == corev1.LabelTopologyZone && c.WhenUnsatisfiable == corev1.DoNotSchedule
	}) && !slices.ContainsFunc(q.Offerings, func(o cluster.Offering) bool {
		return o.Template != nil && o.Template.Labels[corev1.LabelTopologyZone] != ""
	})
}

// line says what a new node of one offering would do for a pod. coming counts its nodes on order, if one of them is for
// the pod.
func (q Question) line(offering int, mismatches []cluster.Mismatch, coming int) Line {
	g := q.Offerings[offering]
	pool := q.Pool[offering]
	line := func(reason Verdict, message, fix string) Line {
		return Line{Pool: pool.Name, Size: pool.Size, Reason: reason, Message: message, fix: fix}
	}
	if g.Template == nil {
		return line(NoFit, "its nodes are unknown; check that the token has the scope sizes:read", "")
	}
	var details, gists []string
	for _, m := range mismatches {
		details = append(details, m.Detail)
		gists = append(gists, m.Gist)
	}
	var backOff map[string]string
	if a := q.Pools.Daemon.Autoscaler; a != nil {
		backOff = a.BackOff
	}
	cause, backedOff := backOff[g.ID]
	watch := q.Self("pools", "--watch")
	switch {
	case len(details) > 0:
		l := line(NoFit, "the pod "+strings.Join(details, "; it "), "")
		l.gist = "the pod " + strings.Join(gists, "; it ")
		return l
	case pool.Owner != nodepools.OwnerThis:
		return line(NotOurs, "the pod fits, but "+pool.Notes[0].Message, q.takeOver(offering))
	case coming > 0:
		message := output.Count(coming, "node") + " on order"
		if !pool.OrderedAt.IsZero() {
			message += ", the newest for " + q.Age(pool.OrderedAt)
		}
		return line(OnOrder, message, watch)
	case g.Gain == 0:
		reason, message, fix := q.limit(offering)
		return line(reason, message, cmp.Or(fix, watch))
	case backedOff:
		return line(
			BackOff,
			"the autoscaler backs off after a failed scale-up, for 5 minutes at first and 30 at most: "+cause,
			watch,
		)
	}
	l := line(CanGrow, fmt.Sprintf("the pod fits, and the pool can grow by %d", g.Gain), watch)
	l.gist = "the pod fits, and each pool can grow"
	return l
}

// takeOver returns the command that makes an offering ours. That of a sibling is about its parent, if that is what
// stops it.
func (q Question) takeOver(offering int) string {
	pool := q.Pool[offering]
	if state.Has(pool.PoolStatus, nodepools.ReasonParentStopped) {
		pool = q.Head(offering)
	}
	if pool.OptedIn {
		return q.Self("doctor")
	}
	return q.Set(q.Pools, pool, advice.OptIn(pool))
}

// limit says why an offering cannot grow.
func (q Question) limit(offering int) (reason Verdict, message, fix string) {
	pool := q.Pool[offering]
	head := q.Head(offering)
	raise := q.Set(
		q.Pools,
		head,
		advice.Limit(pooltags.Max, max(q.maxFor(head, pool.Size), min(head.ConfiguredMax+1, pooltags.MaxNodes))),
	)
	if head.FromFlag {
		raise = q.Self("doctor")
	}
	if pool.Parent == "" && pool.Target >= pool.ConfiguredMax {
		return AtMax, fmt.Sprintf("it is at its max of %d", pool.ConfiguredMax), raise
	}
	n, stopped := state.StopsGrowth(pool.PoolStatus)
	if !stopped {
		return AtMax, fmt.Sprintf("it may have %d nodes now", pool.Max), raise
	}
	switch n.Reason {
	case nodepools.ReasonFamilyMax:
		fix = raise
	case nodepools.ReasonBudget, nodepools.ReasonPriceUnknown:
		fix = q.Self("doctor")
	}
	return Verdict(n.Reason), n.Message, fix
}

// maxFor returns the max with which a parent's family can buy one more node of a size.
func (q Question) maxFor(parent survey.Pool, slug string) int {
	weight := cmp.Or(family.Weight(q.Sizes[slug], q.Sizes[parent.Size]), 1)
	return min(int(math.Ceil(parent.Used+weight-limits.Rounding)), pooltags.MaxNodes)
}

// addSize returns the command that gives a pool of ours the cheapest size that takes the pod, if there is one.
func (q Question) addSize(pod *cluster.Pod) string {
	slugs := slices.SortedFunc(maps.Keys(q.Sizes), func(a, b string) int {
		return cmp.Or(cmp.Compare(q.Sizes[a].PriceHourly, q.Sizes[b].PriceHourly), cmp.Compare(a, b))
	})
	for _, slug := range slugs {
		for _, pool := range q.Pools.All {
			if !q.Offers[slug] || pool.Owner != nodepools.OwnerThis || pool.Parent != "" ||
				doks.IsGPUSize(slug) != doks.IsGPUSize(pool.Size) {
				continue
			}
			node := q.NextNode(family.Sibling(pool.API, slug))
			if node == nil || !q.FitsNew(pod, q.Template(node, cluster.NoOffering)) {
				continue
			}
			r := pooledit.Request{
				Set: map[pooltags.Key]string{
					pooltags.Size: strings.Join(append(pool.Settings.Sizes.Values(), slug), ","),
				},
			}
			if needed := q.maxFor(pool, slug); needed > pool.ConfiguredMax {
				r.Set[pooltags.Max] = strconv.Itoa(needed)
			}
			return q.Set(q.Pools, pool, r)
		}
	}
	return ""
}
