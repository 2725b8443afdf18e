package rules

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// Baseline is what the workloads had when a move began, by their UID. The rules keep that, and the half-made move no
// longer shows it.
type Baseline struct {
	// Nodes is on how many nodes the replicas were, where that is fewer than the rule would keep.
	Nodes map[types.UID]int `json:"nodes,omitempty"`
	// Memory is the bytes that each pod without a memory request had beside it.
	Memory map[types.UID]int64 `json:"memory,omitempty"`
}

// BaselineOf returns the baseline of a move that begins now.
func BaselineOf(sources []*cluster.Node) Baseline {
	return Baseline{Nodes: nodesOfReplicas(sources), Memory: memoryShares(sources)}
}

// Drain judges where the pods of one move may go.
type Drain struct {
	Baseline
	Sources []*cluster.Node
	// Claims holds the drains that are to put pods on each node. All moves of a snapshot share it.
	Claims map[*cluster.Node][]*Drain
	// Later stands for the node that comes once the sources have gone, in a repair in place.
	Later *cluster.Node

	rules Set
	flags drain.Flags
	// moving holds the pods of the sources. Those that were made since the move began may be successors.
	moving map[*corev1.Pod]bool
	began  time.Time
	// keepsMemory is set if the rule NoRequest is in force.
	keepsMemory bool
}

// NewDrain returns the judge of a move that began at some time.
func (s Set) NewDrain(c Case, sources []*cluster.Node, baseline Baseline, began time.Time) *Drain {
	d := &Drain{Baseline: baseline, Sources: sources, flags: c.Flags, began: began, moving: map[*corev1.Pod]bool{}}
	for _, r := range s {
		if r.Refuses != nil && r.Blocks&c.Removal != 0 {
			d.rules = append(d.rules, r)
		}
	}
	d.keepsMemory = d.rules.Rule(NoRequest).Cause != ""
	for _, n := range sources {
		for _, pod := range n.LongLived() {
			d.moving[pod.Pod] = true
		}
	}
	return d
}

// Placement is the successor of a pod that has left one node, on another.
type Placement struct {
	*Drain
	Pod      *cluster.Pod
	From, To *cluster.Node
}

// Allows reports whether no rule keeps a pod, which has left one node, off another. A nil drain is the autoscaler's,
// and allows all.
func (d *Drain) Allows(pod *cluster.Pod, from, to *cluster.Node) bool {
	return d == nil || d.refusing(Placement{d, pod, from, to}) < 0
}

// Refusal returns what a rule protects by refusing a placement, or nil.
func (d *Drain) Refusal(pod *cluster.Pod, from, to *cluster.Node) *Blocker {
	p := Placement{d, pod, from, to}
	at := d.refusing(p)
	if at < 0 {
		return nil
	}
	b := d.rules[at].Explain(p)
	b.Cause = d.rules[at].Cause
	return b
}

func (d *Drain) refusing(p Placement) int {
	if p.Pod.IsTask() {
		return -1
	}
	for i := range d.rules {
		if d.rules[i].Refuses(p) {
			return i
		}
	}
	return -1
}
