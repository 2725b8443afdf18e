package moves

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// placement is where the successor of one pod goes.
type placement struct {
	pod      *cluster.Pod
	from, to *cluster.Node
}

// layout is the problem of finding a node for each pod of some others. Only its methods that say so change the
// snapshot.
type layout struct {
	*Planner
	sources []*candidate
	// targets may take the pods.
	targets []*cluster.Node
	// buys is set if some of them are bought for these pods.
	buys bool
	// drain is nil for the autoscaler's own scale-down.
	drain *rules.Drain
}

// newLayout takes a nil baseline for a move that would begin now.
func (p *Planner) newLayout(kind Kind, sources []*candidate, baseline *rules.Baseline, began time.Time) layout {
	l := layout{Planner: p, sources: sources}
	nodes := nodesOf(sources)
	c := p.caseOf(nodes[0], kind)
	if c.Removal == rules.ByAutoscaler {
		return l
	}
	if baseline == nil {
		baseline = new(rules.BaselineOf(nodes))
	}
	l.drain = p.RuleSet.NewDrain(c, nodes, *baseline, began)
	l.drain.Claims = p.claims
	return l
}

func nodesOf(sources []*candidate) (nodes []*cluster.Node) {
	for _, c := range sources {
		nodes = append(nodes, c.Node)
	}
	return nodes
}

// solve returns the placements in their order, or else a pod that finds no node. With withTasks, the tasks that run on
// the sources must find room too, since their next runs will need it. They are never moved, so they get no placement.
func (l layout) solve(withTasks bool) (placements []placement, stuck *cluster.Pod) {
	// The scheduler's scores take long to work out, and seldom rule a packing out.
	placements, stuck = l.pack(withTasks, false)
	if stuck != nil || l.drain == nil || len(placements) == 0 {
		return placements, stuck
	}
	if l.holds(placements, true) {
		return placements, nil
	}
	// The tasks sway the scores in a packing, and will have ended before the first eviction.
	placements, stuck = l.pack(withTasks, true)
	if stuck == nil && withTasks && !l.holds(placements, true) {
		return nil, placements[0].pod
	}
	return placements, stuck
}

// attempts is how often a packing starts over with the pod that was left over moved to the front.
const attempts = 3

// pack puts the largest pods first, each where it fits best. With steered, a pod goes only to a node that the scheduler
// can be steered to.
func (l layout) pack(withTasks, steered bool) (placements []placement, stuck *cluster.Pod) {
	scarce := l.scarcity()
	for _, misfit := range l.misfits(scarce) {
		order := l.largestFirst(scarce, withTasks)
		for range attempts {
			at := l.fill(order, steered, misfit)
			if at == len(order) {
				return slices.DeleteFunc(order, func(step placement) bool { return step.pod.IsTask() }), nil
			}
			stuck = order[at].pod
			if at == 0 && !stuck.NeedsCompany() {
				return nil, stuck
			}
			first := order[at]
			order = slices.Insert(slices.Delete(order, at, at+1), 0, first)
		}
	}
	return nil, stuck
}

// misfit says how badly a pod's need fits the room of a node.
type misfit func(n *cluster.Node, free, need cluster.Resources) float64

// misfits returns the ways to choose a node, in the order of trying. The first fills the nodes that stay anyway, if
// only some of the targets do and none is bought, so that the others can go next.
func (l layout) misfits(scarce scarcity) []misfit {
	left := func(_ *cluster.Node, free, need cluster.Resources) float64 { return scarce.left(free, need) }
	skew := func(_ *cluster.Node, free, need cluster.Resources) float64 { return scarce.skew(free, need) }
	staying := sets.New[*cluster.Node]()
	for _, n := range l.targets {
		if l.drain != nil && !l.buys && l.MustStay(n) {
			staying.Insert(n)
		}
	}
	if staying.Len() == 0 || staying.Len() == len(l.targets) {
		return []misfit{left, skew}
	}
	stayingFirst := func(n *cluster.Node, free, need cluster.Resources) float64 {
		if staying.Has(n) {
			return -1 / (1 + max(scarce.left(free, need), 0))
		}
		return max(scarce.left(free, need), 0)
	}
	return []misfit{stayingFirst, left, skew}
}

func (l layout) largestFirst(scarce scarcity, withTasks bool) (order []placement) {
	for _, c := range l.sources {
		pods := c.movable
		if withTasks {
			pods = slices.Concat(pods, c.tasks)
		}
		for _, pod := range pods {
			order = append(order, placement{pod: pod, from: c.Node})
		}
	}
	// A pod that needs the company of another goes after that.
	ranks := make(map[*cluster.Pod]float64, len(order))
	for _, step := range order {
		ranks[step.pod] = scarce.size(l.needOf(step.pod))
		if step.pod.NeedsCompany() {
			ranks[step.pod] = -1
		}
	}
	slices.SortStableFunc(order, func(a, b placement) int { return cmp.Compare(ranks[b.pod], ranks[a.pod]) })
	return order
}

// needOf counts the memory that a pod without a request keeps.
func (l layout) needOf(pod *cluster.Pod) cluster.Resources {
	next := l.Successor(pod)
	need := usual(next.Requests)
	need.Memory = l.drain.MemoryOf(next)
	return need
}

func (l layout) roomOf(n *cluster.Node) cluster.Resources {
	room := usual(n.Free)
	room.Memory = l.drain.SpareMemory(n)
	return room
}

// fill gives the steps their nodes in turn, and returns how many got one.
func (l layout) fill(order []placement, steered bool, misfit misfit) (placed int) {
	defer l.Fork()()
	l.close()
	for i := range order {
		step := &order[i]
		least := math.Inf(1)
		next := l.lift(*step)
		need := l.needOf(step.pod)
		for _, n := range l.choices(next, step.from, l.targets, steered) {
			if m := misfit(n, l.roomOf(n), need); m < least {
				step.to = n
				least = m
			}
		}
		if math.IsInf(least, 1) {
			return i
		}
		l.Place(next, step.to)
	}
	return len(order)
}

// holds reports whether some placements can be made in their order.
func (l layout) holds(placements []placement, steered bool) bool {
	defer l.Fork()()
	l.close()
	for _, step := range placements {
		next := l.lift(step)
		if len(l.choices(next, step.from, []*cluster.Node{step.to}, steered)) == 0 {
			return false
		}
		l.Place(next, step.to)
	}
	return true
}

// close taints the sources in the snapshot.
func (l layout) close() {
	for _, c := range l.sources {
		l.Drain(c.Node, nil)
	}
}

// lift takes a pod off its node in the snapshot, and returns its successor.
func (l layout) lift(step placement) *cluster.Pod {
	l.Remove(step.pod, step.from)
	return l.Successor(step.pod)
}

// The scheduler also scores a node by the images that it has, which are not known here. So the node for a pod must lead
// by a margin. It is all that this score can give against a node that a rule refuses, and what it commonly gives
// against any other.
const ruleMargin, planMargin = 100, 25

// choices returns those of some nodes that a pod fits and the rules allow. With steered, each must also win once all
// others have our soft taint.
func (l layout) choices(
	pod *cluster.Pod,
	from *cluster.Node,
	among []*cluster.Node,
	steered bool,
) (choices []*cluster.Node) {
	j := l.Judge(pod)
	for _, n := range among {
		if j.Fits(n) && l.drain.Allows(pod, from, n) {
			choices = append(choices, n)
		}
	}
	if len(choices) == 0 || !steered || pod.IsTask() || l.drain == nil ||
		l.RuleSet.Rule(rules.Unsteerable).Cause == "" {
		return choices
	}
	fitting, scores := l.scores(j)
	steerable := !pod.Tolerates(&corev1.Taint{Key: doksnode.TaintAvoid, Effect: corev1.TaintEffectPreferNoSchedule})
	least := int64(math.MinInt64)
	// The scheduler preempts only for a pod that finds no free room, whatever soft taints that has.
	preempts := !slices.ContainsFunc(fitting, func(n *cluster.Node) bool {
		return n != l.drain.Later && !n.NeedsPreemption(pod)
	})
	for i, n := range fitting {
		if n.NeedsPreemption(pod) != preempts && n != l.drain.Later {
			scores[i] = math.MinInt64
			continue
		}
		bar := scores[i]
		if !l.drain.Allows(pod, from, n) {
			bar += ruleMargin
		} else if steerable {
			bar += planMargin
		}
		if steerable {
			bar -= cluster.SoftTaintPenalty
		}
		least = max(least, bar)
	}
	return slices.DeleteFunc(choices, func(n *cluster.Node) bool {
		i := slices.Index(fitting, n)
		return i < 0 || scores[i] < least
	})
}

// scores returns the nodes that a pod fits, with the scheduler's score for each.
func (l layout) scores(j *cluster.Judge) (fitting []*cluster.Node, scores []int64) {
	for _, n := range l.Nodes {
		if j.Fits(n) {
			fitting = append(fitting, n)
		}
	}
	if len(fitting) == 0 {
		return nil, nil
	}
	return fitting, j.Scores(fitting)
}

// scarcity weighs CPU and memory by how much of the targets' room the pods need.
type scarcity struct{ cpu, memory float64 }

func (l layout) scarcity() scarcity {
	need := l.need()
	room := l.room()
	weight := func(need, room int64) float64 { return float64(need) / math.Pow(float64(max(room, 1)), 2) }
	return scarcity{weight(need.MilliCPU, room.MilliCPU), weight(need.Memory, room.Memory)}
}

func (l layout) need() (need cluster.Resources) {
	for _, c := range l.sources {
		for _, pod := range c.movable {
			need = need.Add(l.needOf(pod), 1)
		}
	}
	return need
}

func (l layout) room() (room cluster.Resources) {
	for _, n := range l.targets {
		room = room.Add(l.roomOf(n), 1)
	}
	return room
}

func (s scarcity) size(r cluster.Resources) float64 {
	return s.cpu*float64(r.MilliCPU) + s.memory*float64(r.Memory)
}

// left prefers the node that has the least room left afterwards.
func (s scarcity) left(free, need cluster.Resources) float64 { return s.size(free.Add(need, -1)) }

// skew prefers the node whose room is shaped most like the pod, so that neither CPU nor memory is stranded.
func (s scarcity) skew(free, need cluster.Resources) float64 {
	angle := func(r cluster.Resources) float64 {
		return math.Atan2(s.memory*float64(r.Memory), s.cpu*float64(r.MilliCPU))
	}
	return math.Abs(angle(free) - angle(need))
}

// usual returns what there is of CPU, memory and places for pods, which is enough for a first check.
func usual(r cluster.Resources) cluster.Resources {
	return cluster.Resources{MilliCPU: max(r.MilliCPU, 0), Memory: max(r.Memory, 0), Pods: max(r.Pods, 0)}
}
