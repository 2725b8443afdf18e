package disruption

import (
	"cmp"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// Action is what a command does.
type Action int

// The actions.
const (
	// Check finds out by dry runs whether the Pods could be evicted, and their successors made.
	Check Action = iota
	// Order raises the Group to a Size.
	Order
	// OrderSpare does the same for the tag spare. It belongs to no move, and is placed in a pause too.
	OrderSpare
	// Evict evicts one pod, once [Confirm] has passed on a fresh reading of its workload.
	Evict
	// Clear evicts Pods that serve nobody, or that have no claim to a node.
	Clear
	// Delete removes the Node from its Group, once a fresh reading shows it empty.
	Delete
	// Restore gives Pods back to their ReplicaSets. It belongs to no move.
	Restore
)

// Command is one piece of I/O. A move has one at a time, and its [Result] must come back.
type Command struct {
	Action Action
	// Why names the move, for logs and Events.
	Why   string
	Pods  []Pod
	Node  *corev1.Node
	Group string
	Size  int
	// Ahead marks an order that the autoscaler may be about to place too.
	Ahead bool
	// InPlace marks a deletion for which DOKS is to make another node.
	InPlace bool
	// FitsBeside is set if a pod's successor has room while the pod still runs.
	FitsBeside bool

	move  int
	began time.Time
}

// Pod is a pod that a command is about.
type Pod struct {
	*corev1.Pod
	// Serving is set if it is available, and Lone if no other replica would remain so.
	Serving, Lone bool
	Surge         rules.Surge
}

func (d *decider) podsOf(all ...*cluster.Pod) (pods []Pod) {
	for _, pod := range all {
		pods = append(pods, Pod{
			Pod:     pod.Pod,
			Serving: pod.Available(),
			Lone:    isLone(pod),
			Surge:   rules.SurgeOf(d.s.Flags, pod),
		})
	}
	return pods
}

func isLone(pod *cluster.Pod) bool {
	w := pod.Workload
	return pod.Available() && (w.Available() == 1 || w.Wanted != nil && *w.Wanted == 1)
}

// Result is how a command has gone.
type Result struct {
	Command
	Err error
	// OutcomeUnknown is set if an eviction may have been applied in spite of the error.
	OutcomeUnknown bool
	// Culprit names the node whose pod has failed a check.
	Culprit string
	// Cleared holds those of the pods to clear that have gone.
	Cleared []Pod
	// Replicas holds the workload's pods just before an eviction. Surged is set if the pod runs on until it has a
	// successor.
	Replicas sets.Set[types.UID]
	Surged   bool
}

// ErrFailed fails the move at once, where it would otherwise try the command again.
var ErrFailed = errors.New("its worker failed")

// Confirm judges an eviction again, on a state that holds the pod's workload as it is at this moment. It returns that
// workload.
func Confirm(s *state.State, c Command) (*cluster.Workload, error) {
	planned := c.Pods[0]
	n := s.Node(planned.Spec.NodeName)
	if n == nil {
		return nil, errors.New("its node has gone")
	}
	at := slices.IndexFunc(n.Pods, func(pod *cluster.Pod) bool {
		return pod.UID == planned.UID && pod.DeletionTimestamp == nil
	})
	if at < 0 || n.Pods[at].Available() != planned.Serving || n.Pods[at].Replaced != cluster.IsReplaced(planned.Pod) {
		return nil, errors.New("it has just changed")
	}
	pod := n.Pods[at]
	if pod.Replaced && !isSucceeded(s, pod.Pod, c.began) {
		return nil, errors.New("its replacement pod is no longer available")
	}
	// A repair has just the rules that hold for every move. What a request consents to cannot have changed.
	judged := rules.Case{
		Rules:   s.Rules,
		Consent: rules.Consent{DeleteEmptyDirData: true, Force: true},
		Removal: rules.ForRepair,
		Node:    n,
	}
	if blockers := rules.All().PodBlockers(judged, pod); len(blockers) > 0 && !pod.Replaced {
		return nil, errors.New(blockers[0].String())
	}
	if rules.SurgeOf(s.Flags, pod) != planned.Surge || isLone(pod) && !planned.Lone {
		return nil, errors.New("its workload has just changed")
	}
	return pod.Workload, nil
}

// command hands a move's next piece of I/O to its worker, once the move is written on its Nodes. It reports whether it
// has.
func (d *decider) command(mv *move, c Command) bool {
	switch {
	case d.s.Now.Before(mv.retryAt):
		mv.stall(cmp.Or(mv.refusal, mv.waitsFor))
	case !d.isWritten(mv):
	// An order has an absolute count, so it must not cross another move's write to that pool.
	case c.Group != "" && d.Memory.isWritingTo(c.Group):
		mv.waitsFor = "another write to its pool"
	default:
		c.move = mv.id
		c.began = mv.Began
		c.Why = mv.String()
		mv.busy = &c
		d.Commands = append(d.Commands, c)
		return true
	}
	return false
}

func (m *Memory) isWritingTo(group string) bool {
	return m.spare.ordering == group ||
		slices.ContainsFunc(m.moves, func(mv *move) bool { return mv.busy != nil && mv.busy.Group == group })
}

// apply takes in a result. A command that has failed is tried again, until the move's deadline.
func (d *decider) apply(r Result) {
	if r.Action == OrderSpare {
		d.orderedSpare(r)
	}
	at := slices.IndexFunc(d.Memory.moves, func(mv *move) bool { return mv.id == r.move })
	if at < 0 {
		return
	}
	mv := d.Memory.moves[at]
	mv.busy = nil
	mv.refusal = ""
	if r.Err != nil {
		mv.refusal = r.Err.Error()
		mv.retryAt = d.s.Now.Add(d.s.Scan / 2)
	}
	switch r.Action {
	case Check:
		d.checked(mv, r)
	case Order:
		d.ordered(mv, r)
	case Evict, Clear:
		d.evicted(mv, r)
	case Delete:
		d.deleted(mv, r)
	case OrderSpare, Restore:
	}
	if errors.Is(r.Err, ErrFailed) {
		d.stop(mv, failed(r.Err.Error()))
	}
}
