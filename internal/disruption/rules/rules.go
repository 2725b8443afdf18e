// Package rules holds what can keep a node from being removed, or a pod off a node. Each rule is one file, which says
// when it blocks, whether a drain waits for it, what to tell the user and what would end it. [All] lists them.
package rules

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// Cause is the stable name of a rule.
type Cause string

// Removal is a set of the ways in which a node is removed.
type Removal int

// The ways.
const (
	ByAutoscaler Removal = 1 << iota
	AsUnneeded
	ForSaving
	ForRepair

	byMoves = AsUnneeded | ForSaving | ForRepair
	always  = ByAutoscaler | byMoves
)

// Rule is one reason not to remove a node. It judges nodes, pods or placements, and has nil for the other functions.
type Rule struct {
	Cause Cause
	// Remedy says what would end it. It reads on from a semicolon.
	Remedy string
	Blocks Removal
	// DrainWaits is set if a drain itself brings it about, and so waits for it. Any other rule calls a drain off.
	DrainWaits bool

	Node func(Case) *Blocker
	Pod  func(Case, *cluster.Pod) *Blocker
	// Refuses keeps a pod off a node where the scheduler would let it run, and Explain names what that protects.
	Refuses func(Placement) bool
	Explain func(Placement) *Blocker
}

// Set is some rules, in the order in which their blockers are reported.
type Set []Rule

// All returns every rule.
func All() Set {
	ofNodes := Set{busy(), disabled(), doNotDisrupt(), cordoned(), runningTask(), terminating(), restarting()}
	ofPods := Set{
		budget(),
		notSafe(),
		bare(),
		system(),
		localStorage(),
		unavailable(),
		unmodelled(),
		otherScheduler(),
		volume(),
	}
	return slices.Concat(
		ofNodes,
		ofPods,
		Set{apart()},
		limits(),
		Set{memoryInUse(), noRequest(), preemption(), inPlace()},
		ofTheSearch(),
	)
}

// Without returns the set without some rules, which shows what those cost.
func (s Set) Without(causes ...Cause) Set {
	return slices.DeleteFunc(slices.Clone(s), func(r Rule) bool { return slices.Contains(causes, r.Cause) })
}

// Rule returns the rule of a cause, or the zero value.
func (s Set) Rule(cause Cause) Rule {
	for _, r := range s {
		if r.Cause == cause {
			return r
		}
	}
	return Rule{}
}

// Case is a node that is to be removed in one way.
type Case struct {
	drain.Rules
	Consent
	Removal  Removal
	Node     *cluster.Node
	Offering cluster.Offering
}

// Blockers returns all that keeps a node.
func (s Set) Blockers(c Case) (all []Blocker) {
	for _, r := range s {
		if r.Node != nil && r.Blocks&c.Removal != 0 {
			all = r.add(all, r.Node(c))
		}
	}
	for _, pod := range c.Evicts(c.Node) {
		// A move waits for tasks and for terminating pods, where the autoscaler judges them like any other.
		if c.Removal == ByAutoscaler || !pod.IsTask() && !pod.Replaced && pod.DeletionTimestamp == nil {
			all = s.addForPod(all, c, pod)
		}
	}
	return all
}

// PodBlockers returns what keeps one pod of the node from being evicted.
func (s Set) PodBlockers(c Case, pod *cluster.Pod) []Blocker { return s.addForPod(nil, c, pod) }

func (s Set) addForPod(all []Blocker, c Case, pod *cluster.Pod) []Blocker {
	for _, r := range s {
		if r.Pod != nil && r.Blocks&c.Removal != 0 && (r.Cause == Budget || !c.isLost(pod)) {
			all = r.add(all, r.Pod(c, pod))
		}
	}
	return all
}

// isLost reports whether a repair has nothing left to protect of a pod: its node is not ready, so Kubernetes is going
// to delete it. One that tolerates such a node for ever has asked to wait for it.
func (c Case) isLost(pod *cluster.Pod) bool {
	return c.Removal == ForRepair && !c.Node.Ready() &&
		!slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return t.TolerationSeconds == nil && t.Effect != corev1.TaintEffectNoSchedule &&
				slices.Contains([]string{"", corev1.TaintNodeUnreachable, corev1.TaintNodeNotReady}, t.Key)
		})
}

func (r Rule) add(all []Blocker, b *Blocker) []Blocker {
	if b == nil {
		return all
	}
	b.Cause = r.Cause
	if slices.Contains(all, *b) {
		return all
	}
	return append(all, *b)
}

// Blocker is an object that a rule has found to keep a node. Detail reads on from its kind and name.
type Blocker struct {
	Cause                         Cause
	Kind, Namespace, Name, Detail string
	// Passing is set if it should end by itself in a moment.
	Passing bool
	// EndsInDrain is set if only the drain can bring that about, which therefore begins in spite of it.
	EndsInDrain bool
}

func (b Blocker) String() string {
	return b.Kind + " " + strings.TrimPrefix(b.Namespace+"/", "/") + b.Name + " " + b.Detail
}

// Remedy says what would end the blocker. It reads on from a semicolon.
func (b Blocker) Remedy() string { return All().Rule(b.Cause).Remedy }

// Lasting returns the blockers that will not pass by themselves.
func Lasting(all []Blocker) []Blocker {
	return slices.DeleteFunc(slices.Clone(all), func(b Blocker) bool { return b.Passing })
}

// BeforeDrain returns the blockers that must have passed before a drain begins.
func BeforeDrain(all []Blocker) []Blocker {
	return slices.DeleteFunc(slices.Clone(all), func(b Blocker) bool { return b.EndsInDrain })
}

func byNode(n *cluster.Node, detail string) *Blocker {
	return &Blocker{Kind: "node", Name: n.Name, Detail: detail}
}

func byPod(pod *cluster.Pod, detail string) *Blocker {
	return &Blocker{Kind: "pod", Namespace: pod.Namespace, Name: pod.Name, Detail: detail}
}

func byWorkload(w *cluster.Workload, detail string) *Blocker {
	return &Blocker{Kind: w.Kind, Namespace: w.Namespace, Name: w.Name, Detail: detail}
}
