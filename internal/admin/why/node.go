package why

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// Verdicts about a node. A pod or a budget that blocks it has its [rules.Cause], and a wait its [disruption.Wait].
const (
	Leaving      Verdict = "leaving"
	Moving       Verdict = "moving"
	ScaleDownOff Verdict = "scale_down_off"
	AtMin        Verdict = "at_min"
	Busy         Verdict = "utilization"
	NoRoom       Verdict = "no_room"
	AfterScaleUp Verdict = "after_scale_up"
	WillGo       Verdict = "will_go"
	NotReady     Verdict = "not_ready"
	Gone         Verdict = "gone"
)

// Node says what keeps a node, or what has become of one that has gone.
func (q Question) Node(ctx context.Context, name string) (Answer, error) {
	if n := q.Snapshot.Node(name); n != nil {
		return q.AllNodes(ctx, []*cluster.Node{n}, nil)[0], nil
	}
	if a, known := q.gone(name); known {
		return a, nil
	}
	var names []string
	for _, n := range q.Nodes {
		names = append(names, n.Name)
	}
	return Answer{}, notFound("node", name, names)
}

// AllNodes answers for some nodes in turn. Once hurried, which may be nil, reports true, it no longer searches for room
// or for moves.
func (q Question) AllNodes(ctx context.Context, nodes []*cluster.Node, hurried func() bool) (all []Answer) {
	q.hurried = hurried
	q.reasons = q.daemonsReasons(ctx, nodes)
	for _, n := range nodes {
		all = append(all, q.answer(n))
	}
	return all
}

func (q Question) isHurried() bool { return q.hurried != nil && q.hurried() }

func newAnswer(name string) Answer {
	return Answer{Name: name, Lines: []Line{}, Caveats: []string{}, Fix: []string{}}
}

func (q Question) answer(n *cluster.Node) Answer {
	a := newAnswer(n.Name)
	watch := q.Self("pools", "--watch")
	switch r := disruption.RecordOn(n.Node); {
	case n.Offering == cluster.NoOffering:
		a.decide(NotOurs, "it is in no pool of this cluster, so we never remove it", q.Self("inventory"))
		return a
	case n.Deleted || doksnode.HasTaint(n.Node, doksnode.TaintToBeDeleted):
		a.decide(Leaving, "it is being drained and removed now", watch)
		return a
	case (n.Draining() || r != nil && r.Failure == nil) && q.Pools.Daemon.Stopped:
		a.decide(NoAutoscaler, "a move has begun on it, but no daemon is running to finish that move", q.Self("doctor"))
		return a
	case r != nil && r.Failure == nil:
		a.decide(
			Moving,
			strings.TrimSuffix(
				fmt.Sprintf(
					"the daemon is moving its pods off it (%s), and %s",
					r.Kind,
					q.published().Nodes[n.Name].Move,
				),
				", and ",
			),
			watch,
		)
		return a
	}

	at, refusal := disruption.RepairAt(q.State, n)
	if !at.IsZero() && refusal == "" && q.published().Nodes[n.Name].Repair == "" && q.Pools.Daemon.Document != nil {
		a.GoesAt = at
		a.decide(WillGo, a.goesAt("it is not ready, and repair-after replaces it", q.Now), watch)
		return a
	}
	a.Lines = append(a.Lines, q.poolKeeps(n)...)
	if q.Offerings[n.Offering].Consolidates {
		q.consolidation(n, &a)
		return a
	}
	q.podsKeep(n, &a)
	unmodelled := unmodelledOn(n)
	a.Caveats = append(a.Caveats, q.autoscalerCaveats(n, unmodelled)...)
	if q.stays(n, &a) {
		return a
	}
	verdict, message := q.timetable(n, &a)
	if len(unmodelled) > 0 {
		verdict = Unmodelled
		message = "its pods have scheduling constraints that are not modelled; if those allow it: " + message
	}
	a.decide(verdict, message, watch)
	return a
}

// stays adds what holds for any node, and reports whether something keeps this one. The first such line is then the
// verdict.
func (q Question) stays(n *cluster.Node, a *Answer) bool {
	a.Caveats = append(a.Caveats, q.caveats(n)...)
	if stopped, is := q.whyOnHold(); is && q.Pool[n.Offering].Owner == nodepools.OwnerThis {
		a.Lines = append(a.Lines, stopped)
	}
	if len(a.Lines) > 0 && q.Pool[n.Offering].Owner == nodepools.OwnerThis && !q.UnreadySince(n).IsZero() {
		a.Lines = slices.Insert(a.Lines, 0, q.notReady(n, a.Lines[0]))
	}
	if len(a.Lines) > 0 {
		a.decide(
			a.Lines[0].Reason,
			"it stays, as "+a.Lines[0].Message,
			cmp.Or(a.Lines[0].fix, q.Self("pools", "--watch")),
		)
		if risk := a.Lines[0].risk; risk != "" {
			a.Caveats = append(a.Caveats, "Before you run the fix below: "+risk)
		}
	}
	return len(a.Lines) > 0
}

// notReady comes before what keeps a node, as an operator will want it replaced, and not only removed.
func (q Question) notReady(n *cluster.Node, keeps Line) Line {
	message := fmt.Sprintf("%s, though it has not been ready for %s", keeps.Message, q.Age(q.UnreadySince(n)))
	if _, refusal := disruption.RepairAt(q.State, n); cmp.Or(q.published().Nodes[n.Name].Repair, refusal) != "" {
		message += "; repair-after does not replace it, as " + cmp.Or(q.published().Nodes[n.Name].Repair, refusal)
	}
	return Line{Reason: NotReady, Message: message, fix: q.Self("replace", n.Name)}
}

func (q Question) poolKeeps(n *cluster.Node) (lines []Line) {
	pool := q.Pool[n.Offering]
	add := func(reason Verdict, message, fix string) {
		lines = append(lines, Line{Pool: pool.Name, Reason: reason, Message: message, fix: fix})
	}
	switch {
	case pool.Owner != nodepools.OwnerThis:
		add(
			NotOurs,
			fmt.Sprintf("we do not scale its pool %q: %s", pool.Name, pool.Notes[0].Message),
			q.takeOver(n.Offering),
		)
	case !q.ScaleDown:
		add(ScaleDownOff, "the autoscaler has --scale-down-enabled=false", "")
	case pool.Target <= pool.ConfiguredMin:
		message := fmt.Sprintf("its pool %q is at its min of %d", pool.Name, pool.ConfiguredMin)
		lines = append(lines, q.lower(
			n,
			Line{Pool: pool.Name, Reason: AtMin, Message: message},
			pooltags.Min,
			max(pool.Target-1, 0),
			*cmp.Or(pool.Settings.FamilyMin, new(0)),
		))
	case pool.Target <= pool.Min:
		for _, note := range state.Notes(pool.PoolStatus, func(n nodepools.Note) bool { return n.StopsShrinking }) {
			line := Line{Pool: pool.Name, Reason: Verdict(note.Reason), Message: note.Message}
			if head := q.Head(n.Offering); note.Reason == nodepools.ReasonFamilyMin && head.Settings.FamilyMin != nil {
				line.Message = fmt.Sprintf(
					"pool %q has a family-min of %d that counts this node",
					head.Name,
					*head.Settings.FamilyMin,
				)
				line = q.lower(
					n,
					line,
					pooltags.FamilyMin,
					max(min(*head.Settings.FamilyMin, head.Target+head.SiblingNodes)-1, 0),
					head.ConfiguredMin,
				)
			}
			lines = append(lines, line)
		}
	}
	return lines
}

// lower gives a line the command that lowers min or family-min, given the other of the two. It says why not if that
// would leave too few nodes.
func (q Question) lower(n *cluster.Node, line Line, key pooltags.Key, to, other int) Line {
	head := q.Head(n.Offering)
	if floor, why := advice.Floor(q.Cluster, head); max(to, other) < floor {
		line.Message += ", and should keep that, as " + why
		return line
	}
	line.fix = q.Set(q.Pools, head, advice.Limit(key, to))
	if i := slices.IndexFunc(n.Movable(), (*cluster.Pod).HasClaims); i >= 0 {
		line.risk = "The pod of " + n.Movable()[i].Workload.String() + " may then be moved, and is " +
			advice.VolumeRisk + "."
	}
	return line
}

func (q Question) podsKeep(n *cluster.Node, a *Answer) {
	for _, b := range q.blockers(n, rules.ByAutoscaler) {
		a.addBlocker(b, q.Remedy(q.Cluster, n, b))
	}
	consolidate := q.Self("savings")
	if head := q.Head(n.Offering); head.Settings.ConsolidateAfter == nil {
		consolidate = q.Set(
			q.Pools,
			head,
			pooledit.Request{Set: map[pooltags.Key]string{pooltags.ConsolidateAfter: advice.ConsolidateAfter}},
		)
	}
	// The autoscaler does not ask how busy an unready node is.
	if used, of := q.Utilization(n); used >= q.Offerings[n.Offering].Threshold && n.Started() {
		message := fmt.Sprintf(
			"pods request %.0f%% of its %s, and the threshold in force is %.0f%%",
			100*used,
			of,
			100*q.Offerings[n.Offering].Threshold,
		)
		a.Lines = append(a.Lines, Line{Reason: Busy, Message: message, fix: consolidate})
	}
	switch _, unneeded := drain.UnneededSince(n); {
	case unneeded:
	case q.isHurried():
		a.Unsearched = len(a.Lines) == 0
	default:
		if why := q.noRoom(n); why != "" {
			a.Lines = append(a.Lines, Line{Reason: NoRoom, Message: why, fix: consolidate})
		}
	}
}

func (q Question) blockers(n *cluster.Node, removal rules.Removal) []rules.Blocker {
	return rules.All().
		Blockers(rules.Case{Rules: q.Rules, Removal: removal, Node: n, Offering: q.Offerings[n.Offering]})
}

// addBlocker names each workload once, and each change once.
func (a *Answer) addBlocker(b rules.Blocker, r advice.Remedy) {
	line := Line{Reason: Verdict(b.Cause), Object: r.Object(), Message: b.String(), fix: r.Command, risk: r.Risk}
	if slices.ContainsFunc(a.Lines, func(l Line) bool { return l.Reason == line.Reason && l.Object == line.Object }) {
		return
	}
	if !slices.ContainsFunc(a.Lines, func(l Line) bool { return strings.HasSuffix(l.Message, r.Change) }) {
		line.Message += "; " + r.Change
	}
	a.Lines = append(a.Lines, line)
}

// noRoom leaves out the nodes that the autoscaler has already given up.
func (q Question) noRoom(n *cluster.Node) string {
	others := slices.DeleteFunc(slices.Clone(q.Nodes), func(other *cluster.Node) bool {
		_, unneeded := drain.UnneededSince(other)
		return other == n || unneeded || !other.Usable()
	})
	if moves.New(q.Snapshot, q.Rules).Removable(n, others) {
		return ""
	}
	defer q.Fork()()
	pods := q.Evicts(n)
	q.Drain(n, pods)
	for _, pod := range pods {
		if j := q.Judge(pod); !slices.ContainsFunc(others, j.Fits) {
			return "no other node has room for pod " + pod.String() + nearMiss(j, others)
		}
	}
	// Each pod has a place, so they stand in each other's way.
	for _, pod := range pods {
		if q.Schedule(pod, others) == nil {
			return "the other nodes have no room for all of its pods together, such as " + pod.String() + nearMiss(
				q.Judge(pod),
				others,
			)
		}
	}
	return ""
}

// nearMiss says what keeps a pod off a node that has the resources for it, or is empty if there is none. A node that
// the pod is not meant for, by its labels or taints, comes last.
func nearMiss(j *cluster.Judge, nodes []*cluster.Node) string {
	const obvious = cluster.Requests | cluster.NodeSelector | cluster.NodeAffinity | cluster.Taints
	for _, beyond := range []cluster.Filter{obvious, cluster.Requests} {
		if i := slices.IndexFunc(nodes, func(n *cluster.Node) bool { return j.Failed(n)&beyond == 0 }); i >= 0 {
			return "; node " + nodes[i].Name + " has the resources, but the pod " + j.Mismatches(nodes[i])[0].Detail
		}
	}
	return ""
}

func unmodelledOn(n *cluster.Node) (all []string) {
	for _, pod := range n.Movable() {
		if pod.Unmodelled != "" {
			all = append(all, fmt.Sprintf("pod %s has %s", pod, pod.Unmodelled))
		}
	}
	return all
}

// autoscalerCaveats are for a node that the autoscaler would remove.
func (q Question) autoscalerCaveats(n *cluster.Node, unmodelled []string) (all []string) {
	if len(unmodelled) > 0 {
		all = append(
			all,
			"Not modelled, so its pods may fit fewer nodes than they seem to: "+strings.Join(unmodelled, "; ")+".",
		)
	}
	heeded := q.blockers(n, rules.ByAutoscaler)
	for _, b := range q.blockers(n, rules.ForSaving) {
		switch {
		case slices.ContainsFunc(heeded, func(other rules.Blocker) bool {
			return other.Namespace == b.Namespace &&
				other.Name == b.Name
		}) && b.Cause != rules.DoNotDisrupt:
		case b.Cause == rules.NotSafe, b.Cause == rules.LocalStorage:
			all = append(all, fmt.Sprintf(
				"This does not keep the node, although %s: the autoscaler evicts any system pod that is %s old "+
					"and has no disruption budget.",
				b,
				q.SystemPodTimeout,
			))
		case b.Cause == rules.DoNotDisrupt:
			all = append(
				all,
				"This does not keep the node, although "+b.String()+
					": that is respected only in a pool with the tag consolidate-after.",
			)
		}
	}
	return all
}

func (q Question) caveats(n *cluster.Node) (all []string) {
	if doksnode.HasTaint(n.Node, doksnode.TaintHeld) {
		all = append(
			all,
			"It is tainted for a minute at most, so that the smaller new nodes fill first. If no daemon is running, "+
				"remove the taint yourself: "+
				q.Kubectl("taint", "node", n.Name, doksnode.TaintHeld+"-"),
		)
	}
	if q.DOKS.Upgrading() {
		all = append(all, "The cluster is being upgraded, so DOKS may replace the node itself.")
	}
	for _, window := range q.Pools.Windows(q.Head(n.Offering), q.Now) {
		if window.InForce {
			all = append(all, "Its pool's schedule: "+window.String()+".")
		}
	}
	if q.FlagsAssumed {
		all = append(all, "The autoscaler's flags cannot be seen, so its defaults are assumed.")
	}
	return append(all, q.Pools.Daemon.Summary(q.Now))
}

// timetable says when a node that nothing keeps will go.
func (q Question) timetable(n *cluster.Node, a *Answer) (Verdict, string) {
	wait := q.UnneededFor(n)
	since, unneeded := drain.UnneededSince(n)
	if !unneeded {
		since = q.Now
	}
	verdict := WillGo
	why := fmt.Sprintf("it is removed once it has been unneeded for %s", wait)
	a.GoesAt = since.Add(wait)
	for i, pool := range q.Pool {
		end := pool.OrderedAt.Add(q.AfterAdd)
		if pool.Owner == nodepools.OwnerThis && (i == n.Offering || !q.LocalDelays) && end.After(a.GoesAt) &&
			end.After(q.Now) {
			a.GoesAt = end
			verdict = AfterScaleUp
			why = fmt.Sprintf("nothing is removed for %s after the scale-up of pool %q", q.AfterAdd, pool.Name)
		}
	}
	return verdict, a.goesAt(why, q.Now)
}

// goesAt adds to a reason the time at which the node should go.
func (a *Answer) goesAt(why string, now time.Time) string {
	a.GoesAt = a.GoesAt.UTC().Truncate(time.Second)
	return fmt.Sprintf(
		"%s, so it should go in %s, at %s",
		why,
		max(a.GoesAt.Sub(now), 0).Round(time.Second),
		a.GoesAt.Format(time.RFC3339),
	)
}
