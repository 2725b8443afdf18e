package reporter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// mostPods bounds the Events of one change, as a burst may have thousands of pods.
const mostPods = 25

// news is an Event about a group.
type news struct{ group, kind, reason, message string }

type told struct {
	pod           types.UID
	group, reason string
}

// pauses returns what keeps a group from growing.
func pauses(g digitalocean.PoolStatus) (all []news) {
	for _, n := range g.Notes {
		reason := "PoolPaused"
		switch {
		case g.Owner != digitalocean.OwnerThis:
			continue
		case n.Reason == digitalocean.ReasonSoldOut:
			reason = "SizeSoldOut"
		case n.Reason == digitalocean.ReasonBudget && n.StopsGrowth:
			reason = "BudgetReached"
		case n.Kind != digitalocean.NotePause:
			continue
		}
		all = append(all, news{g.GroupID, corev1.EventTypeWarning, reason, fmt.Sprintf("Pool %s (%s): %s", g.Name, n.Reason, n.Message)})
	}
	return all
}

func changes(before, after digitalocean.PoolStatus) (all []news) {
	was, is := pauses(before), pauses(after)
	for _, n := range is {
		if !slices.ContainsFunc(was, func(old news) bool { return old.reason == n.reason }) {
			all = append(all, n)
		}
	}
	tell := func(reason, format string, args ...any) {
		all = append(all, news{cmp.Or(after.GroupID, before.GroupID), corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...)})
	}
	switch {
	case len(was) > 0 && len(is) == 0 && after.Owner == digitalocean.OwnerThis:
		tell("PoolFreed", "Pool %s is no longer held back", after.Name)
	case before.Parent != "" && before.ID != "" && after.ID == "":
		tell("SiblingDeleted", "Pool %s of size %s was deleted", before.Name, before.Size)
	}
	if after.Parent != "" && after.ID != "" && before.GroupID != "" && before.ID == "" {
		tell("SiblingCreated", "Pool %s of size %s was created", after.Name, after.Size)
	}
	return all
}

func (r *Reporter) announce(ctx context.Context, s digitalocean.Status, now time.Time) {
	groups := map[string]digitalocean.PoolStatus{}
	var fresh, standing []news
	for _, g := range state.Groups(s) {
		groups[g.GroupID] = g
		fresh, standing = append(fresh, changes(r.last[g.GroupID], g)...), append(standing, pauses(g)...)
		delete(r.last, g.GroupID)
	}
	for _, gone := range r.last {
		fresh = append(fresh, changes(gone, digitalocean.PoolStatus{})...)
	}
	r.last = groups
	for _, n := range fresh {
		r.Events.Event(r.subject, n.kind, n.reason, output.Safe(n.message))
	}
	if len(fresh) > 0 || len(standing) > 0 && now.Sub(r.lookedAt) >= retry {
		r.lookedAt = now
		r.tellPods(ctx, slices.Concat(fresh, standing))
	}
}

// tellPods repeats news on the pods that wait for a node of its group, once each.
func (r *Reporter) tellPods(ctx context.Context, all []news) {
	ctx, cancel := context.WithTimeout(ctx, retry)
	defer cancel()
	pods, err := r.View.Pods(ctx)
	if err != nil {
		return // the view has said why
	}
	s := state.New(&objects.Set{Pods: slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !cluster.IsWaiting(pod) })}, r.Flags, time.Now())
	before, sent := r.told, 0
	r.told = map[told]bool{}
	for _, n := range all {
		group := r.Provider.NodeGroup(n.group)
		if group == nil {
			continue
		}
		node, err := group.TemplateNodeInfo()
		if err != nil {
			continue
		}
		template := s.Template(node, cluster.NoOffering)
		for _, pod := range s.Waiting {
			// A budget stops a whole family at once, which is one piece of news.
			key := told{pod.UID, cmp.Or(r.last[n.group].Parent, n.group), n.reason}
			if before[key] || r.told[key] {
				r.told[key] = true
			} else if sent < mostPods && template.CouldTake(pod) {
				r.Events.Event(pod.Pod, n.kind, n.reason, output.Safe(n.message))
				r.told[key] = true
				sent++
			}
		}
	}
}
