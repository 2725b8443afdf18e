package why

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/market"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/fit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// line says what a new node of one group would do for a pod.
func (q Question) line(pod *corev1.Pod, volumes volumes, group int) Line {
	g, pool := q.Groups[group], q.Pool[group]
	line := func(reason Verdict, message, fix string) Line {
		return Line{Pool: pool.Name, Size: pool.Size, Reason: reason, Message: message, fix: fix}
	}
	if g.Template == nil {
		return line(NoFit, "its nodes are unknown; check that the token has the scope sizes:read", "")
	}
	var details []string
	for _, mismatch := range fit.Check(pod, g.Template, g.PerNode) {
		details = append(details, mismatch.Detail)
	}
	if mismatch := volumes.mismatch(g.Template); mismatch != "" {
		details = append(details, mismatch)
	}
	var backOff map[string]string
	if a := q.Pools.Daemon.Autoscaler; a != nil {
		backOff = a.BackOff
	}
	cause, backedOff := backOff[g.ID]
	watch := q.Self("pools", "--watch")
	switch coming := q.Coming(group, pool.Young, time.Now()); {
	case len(details) > 0:
		return line(NoFit, "the pod "+strings.Join(details, "; it "), "")
	case pool.Owner != digitalocean.OwnerThis:
		return line(NotOurs, "the pod fits, but "+pool.Notes[0].Message, q.takeOver(group))
	case q.takes(pod, group, coming):
		message := output.Count(coming, "node") + " on order"
		if !pool.OrderedAt.IsZero() {
			message += ", the newest for " + survey.Age(pool.OrderedAt)
		}
		return line(OnOrder, message, watch)
	case g.Gain == 0:
		reason, message, fix := q.limit(group)
		return line(reason, message, cmp.Or(fix, watch))
	case backedOff:
		return line(BackOff, "the autoscaler backs off after a failed scale-up, for 5 minutes at first and 30 at most: "+cause, watch)
	}
	return line(CanGrow, fmt.Sprintf("the pod fits, and the pool can grow by %d", g.Gain), watch)
}

// takeOver returns the command that makes a group ours. That of a sibling is about its parent, if that is what stops it.
func (q Question) takeOver(group int) string {
	pool := q.Pool[group]
	if market.Has(pool.PoolStatus, digitalocean.ReasonParentStopped) {
		pool = q.Head(group)
	}
	if pool.OptedIn {
		return q.Self("doctor")
	}
	return q.Set(q.Pools, pool, advice.OptIn(pool))
}

// takes reports whether some new nodes have room for a pod after the pods that have waited longer.
func (q Question) takes(pod *corev1.Pod, group, nodes int) bool {
	g := q.Groups[group]
	loads := slices.Repeat([][]*corev1.Pod{slices.Clip(g.PerNode)}, nodes)
	for _, other := range slices.SortedStableFunc(slices.Values(q.Waiting), func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }) {
		at := slices.IndexFunc(loads, func(load []*corev1.Pod) bool { return len(fit.Check(other, g.Template, load)) == 0 })
		if other == pod {
			return at >= 0
		}
		if at >= 0 && !q.Expendable(other) {
			loads[at] = append(loads[at], other)
		}
	}
	return false
}

// limit says why a group cannot grow.
func (q Question) limit(group int) (reason Verdict, message, fix string) {
	pool, head := q.Pool[group], q.Head(group)
	raise := q.Set(q.Pools, head, advice.Limit(pooltags.Max, max(q.maxFor(head, pool.Size), min(head.ConfiguredMax+1, pooltags.MaxNodes))))
	if head.FromFlag {
		raise = q.Self("doctor")
	}
	if pool.Parent == "" && pool.Target >= pool.ConfiguredMax {
		return AtMax, fmt.Sprintf("it is at its max of %d", pool.ConfiguredMax), raise
	}
	n, stopped := market.StopsGrowth(pool.PoolStatus)
	if !stopped {
		return AtMax, fmt.Sprintf("it may have %d nodes now", pool.Max), raise
	}
	switch n.Reason {
	case digitalocean.ReasonFamilyMax:
		fix = raise
	case digitalocean.ReasonBudget, digitalocean.ReasonPriceUnknown:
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
func (q Question) addSize(pod *corev1.Pod) string {
	slugs := slices.SortedFunc(maps.Keys(q.Sizes), func(a, b string) int {
		return cmp.Or(cmp.Compare(q.Sizes[a].PriceHourly, q.Sizes[b].PriceHourly), cmp.Compare(a, b))
	})
	for _, slug := range slugs {
		for _, pool := range q.Pools.All {
			if !q.Offers[slug] || pool.Owner != digitalocean.OwnerThis || pool.Parent != "" || doks.IsGPUSize(slug) != doks.IsGPUSize(pool.Size) {
				continue
			}
			sibling := survey.Pool{API: family.Sibling(pool.API, slug), PoolStatus: digitalocean.PoolStatus{Size: slug}}
			if g := q.NewGroup(sibling, nil); g.Template == nil || len(fit.Check(pod, g.Template, g.PerNode)) > 0 {
				continue
			}
			r := pooledit.Request{Set: map[pooltags.Key]string{pooltags.Size: strings.Join(append(pool.Settings.Sizes.Values(), slug), ",")}}
			if needed := q.maxFor(pool, slug); needed > pool.ConfiguredMax {
				r.Set[pooltags.Max] = strconv.Itoa(needed)
			}
			return q.Set(q.Pools, pool, r)
		}
	}
	return ""
}
