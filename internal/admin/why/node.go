package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/readiness"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/market"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/fit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
)

// Verdicts about a node. A pod or a budget that blocks it has its [drain.Cause].
const (
	Leaving      Verdict = "leaving"
	Moving       Verdict = "moving"
	ScaleDownOff Verdict = "scale_down_off"
	AtMin        Verdict = "at_min"
	Busy         Verdict = "utilization"
	NoRoom       Verdict = "no_room"
	AfterScaleUp Verdict = "after_scale_up"
	WillGo       Verdict = "will_go"
)

// Node says what keeps a node.
func (q Question) Node(name string) (Answer, error) {
	var names []string
	for _, n := range q.Nodes {
		names = append(names, n.Name)
	}
	at := slices.Index(names, name)
	if at < 0 {
		return Answer{}, notFound("node", name, names)
	}
	n, a := q.Nodes[at], Answer{Name: name, Lines: []Line{}, Caveats: []string{}, Fix: []string{}}
	watch := q.Self("pools", "--watch")
	switch r := moves.RecordOn(n.Node); {
	case n.Group == moves.NoGroup:
		a.decide(NotOurs, "it is in no pool of this cluster, so we never remove it", q.Self("inventory"))
		return a, nil
	case n.Deleted || drain.Draining(n.Node):
		a.decide(Leaving, "it is being drained and removed now", watch)
		return a, nil
	case r != nil && r.Failure == nil && time.Now().Before(r.Deadline):
		a.decide(Moving, fmt.Sprintf("a move (%s) takes its pods off it, by %s at the latest", r.Kind, r.Deadline.UTC().Format(time.RFC3339)), watch)
		return a, nil
	case r != nil && r.Failure != nil:
		a.Caveats = append(a.Caveats, "A move failed, and none is tried before "+r.Failure.Until.UTC().Format(time.RFC3339)+": "+r.Failure.Why+".")
	}

	a.Lines = slices.Concat(a.Lines, q.poolKeeps(n), q.podsKeep(n))
	unmodelled := q.unmodelledOn(n)
	a.Caveats = append(a.Caveats, q.caveats(n, unmodelled)...)
	if stopped, is := q.standstill(); is && q.Pool[n.Group].Owner == digitalocean.OwnerThis {
		a.Lines = append(a.Lines, stopped)
	}
	if len(a.Lines) > 0 {
		a.decide(a.Lines[0].Reason, "it stays, as "+a.Lines[0].Message, cmp.Or(a.Lines[0].fix, watch))
		return a, nil
	}
	verdict, message := q.timetable(n, &a)
	if len(unmodelled) > 0 {
		verdict, message = Unmodelled, "if its pods' constraints, which we cannot judge, allow it: "+message
	}
	a.decide(verdict, message, watch)
	return a, nil
}

func (q Question) poolKeeps(n moves.Node) (lines []Line) {
	pool := q.Pool[n.Group]
	add := func(reason Verdict, message, fix string) {
		lines = append(lines, Line{Pool: pool.Name, Reason: reason, Message: message, fix: fix})
	}
	switch {
	case pool.Owner != digitalocean.OwnerThis:
		add(NotOurs, fmt.Sprintf("we do not scale its pool %q: %s", pool.Name, pool.Notes[0].Message), q.takeOver(n.Group))
	case !q.ScaleDown:
		add(ScaleDownOff, "the autoscaler has --scale-down-enabled=false", "")
	case pool.Target <= pool.ConfiguredMin:
		add(AtMin, fmt.Sprintf("its pool %q is at its min of %d", pool.Name, pool.ConfiguredMin), q.Set(q.Pools, pool, advice.Limit(pooltags.Min, max(pool.Target-1, 0))))
	case pool.Target <= pool.Min:
		for _, note := range market.Notes(pool.PoolStatus, func(n digitalocean.Note) bool { return n.StopsShrinking }) {
			add(Verdict(note.Reason), note.Message, q.lowerFamilyMin(n.Group, note))
		}
	}
	return lines
}

// lowerFamilyMin returns the command that lets a family lose a node, if that is what a note is about.
func (q Question) lowerFamilyMin(group int, note digitalocean.Note) string {
	head := q.Head(group)
	if note.Reason != digitalocean.ReasonFamilyMin || head.Settings.FamilyMin == nil {
		return ""
	}
	return q.Set(q.Pools, head, advice.Limit(pooltags.FamilyMin, max(min(*head.Settings.FamilyMin, head.Target+head.SiblingNodes)-1, 0)))
}

func (q Question) podsKeep(n moves.Node) (lines []Line) {
	for _, b := range q.Blockers(n.Node, n.Pods) {
		fix := q.Kubectl("annotate", "pod", b.Name, "--namespace="+b.Namespace, "--overwrite", doksnode.SafeToEvict+"=true")
		switch b.Cause {
		case drain.Disabled:
			fix = q.Kubectl("annotate", "node", b.Name, doksnode.ScaleDownDisabled+"-")
		case drain.Budget:
			fix = q.Kubectl("get", "poddisruptionbudgets", "--namespace="+b.Namespace)
		}
		lines = append(lines, Line{Reason: Verdict(b.Cause), Message: b.String(), fix: fix})
	}
	consolidate := q.Self("savings")
	if head := q.Head(n.Group); head.Settings.ConsolidateAfter == nil {
		consolidate = q.Set(q.Pools, head, pooledit.Request{Set: map[pooltags.Key]string{pooltags.ConsolidateAfter: advice.ConsolidateAfter}})
	}
	// The autoscaler does not ask how busy an unready node is.
	if used, of := q.Utilization(n.Node, n.Pods); used >= q.Groups[n.Group].Threshold && readiness.HasStarted(n.Node, "") {
		message := fmt.Sprintf("pods request %.0f%% of its %s, and the threshold in force is %.0f%%", 100*used, of, 100*q.Groups[n.Group].Threshold)
		lines = append(lines, Line{Reason: Busy, Message: message, fix: consolidate})
	}
	if _, unneeded := drain.UnneededSince(n.Node); !unneeded {
		if why := q.noRoom(n); why != "" {
			lines = append(lines, Line{Reason: NoRoom, Message: why, fix: consolidate})
		}
	}
	return lines
}

// noRoom leaves out the nodes that the autoscaler has already given up.
func (q Question) noRoom(n moves.Node) string {
	c := q.Cluster
	c.Nodes = slices.DeleteFunc(slices.Clone(c.Nodes), func(other moves.Node) bool { _, unneeded := drain.UnneededSince(other.Node); return unneeded })
	if moves.New(c).Removal(n.Name) != nil {
		return ""
	}
	for _, pod := range n.Pods {
		if q.Moves(pod) && !slices.ContainsFunc(c.Nodes, func(other moves.Node) bool {
			return other.Name != n.Name && other.Usable() && len(fit.Check(pod, other.Node, other.Pods)) == 0
		}) {
			return "no other node has room for pod " + pod.Namespace + "/" + pod.Name
		}
	}
	return "the other nodes have no room for all of its pods together"
}

func (q Question) unmodelledOn(n moves.Node) (all []string) {
	for _, pod := range n.Pods {
		if names := fit.Unmodelled(pod); q.Moves(pod) && len(names) > 0 {
			all = append(all, fmt.Sprintf("pod %s/%s has %s", pod.Namespace, pod.Name, strings.Join(names, " and ")))
		}
	}
	return all
}

func (q Question) caveats(n moves.Node, unmodelled []string) (all []string) {
	if len(unmodelled) > 0 {
		all = append(all, "Not modelled, so its pods may fit fewer nodes than they seem to: "+strings.Join(unmodelled, "; ")+".")
	}
	if guard := n.Guard(); guard != "" {
		all = append(all, "No move takes it, as "+guard+" has "+doksnode.DoNotDisrupt+". The autoscaler's own scale-down ignores that annotation.")
	}
	if q.DOKS.Upgrading() {
		all = append(all, "The cluster is being upgraded, so DOKS may replace the node itself.")
	}
	if d := q.Pools.Daemon.Document; d != nil && q.Groups[n.Group].Consolidates && d.Consolidation != "" {
		all = append(all, "Consolidation: "+d.Consolidation+".")
	}
	if q.FlagsAssumed {
		all = append(all, "The autoscaler's flags cannot be seen, so its defaults are assumed.")
	}
	return append(all, q.Pools.Daemon.Summary())
}

// timetable says when a node that nothing keeps will go.
func (q Question) timetable(n moves.Node, a *Answer) (Verdict, string) {
	settings := q.Pool[n.Group].Settings
	wait := *cmp.Or(settings.ScaleDownUnneededTime, &q.Unneeded)
	if !readiness.HasStarted(n.Node, "") {
		wait = *cmp.Or(settings.ScaleDownUnreadyTime, &q.Unready)
	}
	since, unneeded := drain.UnneededSince(n.Node)
	if !unneeded {
		since = time.Now()
	}
	verdict, why := WillGo, fmt.Sprintf("nothing keeps it once it has been unneeded for %s", wait)
	a.GoesAt = since.Add(wait)
	for i, pool := range q.Pool {
		if end := pool.OrderedAt.Add(q.AfterAdd); pool.Owner == digitalocean.OwnerThis && (i == n.Group || !q.LocalDelays) && end.After(a.GoesAt) && end.After(time.Now()) {
			a.GoesAt, verdict, why = end, AfterScaleUp, fmt.Sprintf("nothing is removed for %s after the scale-up of pool %q", q.AfterAdd, pool.Name)
		}
	}
	a.GoesAt = a.GoesAt.UTC().Truncate(time.Second)
	return verdict, fmt.Sprintf("%s, so it should go in %s, at %s", why, max(time.Until(a.GoesAt), 0).Round(time.Second), a.GoesAt.Format(time.RFC3339))
}
