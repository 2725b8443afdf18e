package disruption

import (
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// readLag is how long the pools get to show the last leader's order, and the view an eviction.
const readLag = 30 * time.Second

// adopt takes up the moves that another process has written on the Nodes. What it leaves is removed with all other
// unwanted marks.
func (d *decider) adopt() {
	for _, n := range d.s.Nodes {
		_, own := d.in.Marked[n.Name]
		if own || !d.s.Scales(n) || n.Deleted || d.Memory.writtenOn(n.Name) != nil {
			continue
		}
		r, err := parseRecord(n.Node)
		if r != nil {
			err = d.checkTimes(r)
		}
		if err != nil {
			d.note("Warning: dropping a move's annotation from a Node, because it is invalid", err.Error(), n.Name)
		} else if r != nil {
			d.adoptNode(n, r)
		}
	}
}

// adoptNode adds a node to the move that is written on it. A move takes only the nodes that carry its record.
func (d *decider) adoptNode(n *cluster.Node, r *Record) {
	at := slices.IndexFunc(d.Memory.moves, func(mv *move) bool {
		return mv.isAdopted() && mv.record.Started.Equal(r.Started) && slices.Equal(mv.record.Nodes, r.Nodes) &&
			mv.isStopped() == (r.Failure != nil)
	})
	if at < 0 {
		at = len(d.Memory.moves)
		d.Memory.add(d.moveFrom(r))
	}
	mv := d.Memory.moves[at]
	mv.Nodes = append(mv.Nodes, n.Name)
	mv.uids = maps.Clone(mv.uids)
	mv.uids[n.Name] = n.UID
	mv.seen.Insert(n.Name)
	if n.Labels[corev1.LabelNodeExcludeBalancers] == doksnode.ExcludedByMove {
		mv.excluded.Insert(n.Name)
	}
	if r.Failure != nil && slices.Contains(r.Nodes, n.Name) {
		d.Memory.failures[n.Name] = r.Failure.InARow
	}
	if r.Outage != nil {
		d.Memory.breaker = breaker{inARow: r.Outage.InARow, uids: mv.uids}
	}
}

func (d *decider) moveFrom(r *Record) *move {
	mv := &move{
		Move: moves.Move{
			Kind:     r.Kind,
			Pods:     r.Pods,
			Saving:   r.Saving,
			Began:    r.Started,
			Baseline: r.Baseline,
			InPlace:  r.InPlace,
			Consent:  r.Consent,
		},
		record:       *r,
		uids:         map[string]types.UID{},
		adoptedAt:    d.s.Now,
		deadline:     r.Deadline,
		mayBeDeleted: r.Phase == Deleting,
	}
	if r.Phase == "" {
		// A record from before there were phases does not tell how far it has come, so it passes every check again.
		mv.record.Phase = Planned
		mv.mayBeDeleted = r.Left > 0
	}
	if r.Kind == moves.Repair && !mv.isDraining() {
		// Its pods may fit elsewhere, and it must wait for its node all the same.
		for _, id := range slices.Sorted(maps.Keys(r.Gain)) {
			mv.New = append(mv.New, moves.NewNode{Offering: id})
		}
	}
	if r.InPlace {
		mv.New = []moves.NewNode{{Offering: slices.Collect(maps.Keys(r.Lose))[0]}}
	}
	for _, uid := range r.Workloads {
		if w := d.s.Workload(uid); r.hasHarmed(w) {
			mv.evictions = append(mv.evictions, d.evictionFrom(w, r))
		}
	}
	if !mv.isStopped() {
		mv.provenAt = d.s.Now
		d.extend(mv, d.s.Now.Add(readLag))
		d.note("Resuming a move that an earlier process began", mv.String(), r.Nodes...)
	}
	return mv.clone()
}

// evictionFrom takes what a workload of a drain lacks for the last leader's doing.
func (d *decider) evictionFrom(w *cluster.Workload, r *Record) eviction {
	e := eviction{
		workload:  w.UID,
		name:      w.String(),
		found:     w.Available() + 1,
		serving:   true,
		before:    sets.New[types.UID](),
		evictedAt: d.s.Now,
		since:     d.s.Now,
	}
	// A StatefulSet makes the successor only once the evicted pod has ended, so a new pod before that is another's.
	for _, name := range r.Nodes {
		if n := d.s.Node(name); n != nil && w.Kind == "StatefulSet" {
			isEvicted := func(pod *cluster.Pod) bool { return pod.Workload == w && pod.DeletionTimestamp != nil }
			if at := slices.IndexFunc(n.Pods, isEvicted); at >= 0 {
				e.pod = n.Pods[at].Pod
			}
		}
	}
	for _, pod := range w.Replicas {
		if pod.CreationTimestamp.Time.Before(r.Started) || !slices.Contains(w.Unavailable, pod) {
			e.before.Insert(pod.UID)
		} else {
			e.alone = e.alone || d.goesAlone(pod, w)
		}
	}
	return e
}

// checkTimes refuses times that we would not have written, as they could hold a node for ever, and a move that was
// given up long ago. One that has evicted pods is taken up however late it is, as their successors may need its nodes.
func (d *decider) checkTimes(r *Record) error {
	// A move may wait a week for its window, and the next process may take a while to start.
	const slack, restart = 8 * 24 * time.Hour, 10 * time.Minute
	now := d.s.Now
	longest := max(d.s.Loops(failedLoops), d.s.Provision)
	latest := now.Add(longest<<mostDoublings + slack)
	switch {
	case r.Started.After(now.Add(time.Minute)):
		return errors.New("it starts in the future")
	case r.Deadline.After(now.Add(longest + slack)),
		r.Failure != nil && r.Failure.Until.After(latest),
		r.Outage != nil && r.Outage.Until.After(latest):
		return errors.New("it ends too far in the future")
	case r.Failure == nil && len(r.Workloads) == 0 && now.After(r.Deadline.Add(restart)):
		return errors.New("its deadline has passed")
	}
	return nil
}

// isUndecided reports whether a move that was read back lacks room, which its nodes may yet bring.
func (t turn) isUndecided() bool { return t.Stuck != "" && t.isAdopted() && !t.isDraining() }

// awaitsLastLeadersOrder reports whether a move that was read back still waits for its nodes. If they are not on order,
// it is dropped, and planned anew if it is worth making.
func (t turn) awaitsLastLeadersOrder() bool {
	if !t.isUndecided() {
		return false
	}
	ordered := true
	for id, final := range t.record.Gain {
		ordered = ordered && t.s.Group(id) != nil && t.s.Group(id).Target >= final
	}
	t.waitsFor = "its new nodes"
	if t.coming || ordered {
		return t.coming
	}
	if t.s.Now.Sub(t.adoptedAt) >= readLag {
		t.note("Warning: dropping a move that an earlier process began", "its new nodes are not on order", t.Nodes...)
		t.Memory.drop(t.move)
	}
	return true
}
