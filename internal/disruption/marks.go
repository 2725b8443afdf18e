package disruption

import (
	"maps"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
)

// Marks is all that a Node has of ours.
type Marks struct {
	// Record is the text of a move's annotation.
	Record string
	// Draining is a taint and the cordon, Avoid the soft taint, and Excluded the label that takes it out of the load
	// balancers.
	Draining, Avoid, Excluded bool
	// TakesRequest removes the annotation of `replace` in the write that records its move, so a request buys one node
	// at most.
	TakesRequest bool
	// Replaces names the broken node that this one has come in place of. That annotation is never removed.
	Replaces string
}

// Marked is what this process has last written on a Node. Pending is set during another write, and Err if the last one
// failed.
type Marked struct {
	Marks
	Pending bool
	Err     error
}

// marks derives all marks from the moves and the unneeded nodes. Any other is removed, so no path has to clean up.
func (d *decider) marks() map[string]Marks {
	all := map[string]Marks{}
	for name := range d.Memory.unneeded {
		all[name] = Marks{Avoid: true}
	}
	for name := range d.Memory.surplus {
		all[name] = Marks{Avoid: true}
	}
	for _, mv := range d.Memory.moves {
		record := mv.record.encode()
		for _, name := range mv.Nodes {
			all[name] = Marks{
				Record:   record,
				Draining: mv.isDraining(),
				Excluded: mv.isDraining() && mv.excluded.Has(name),
				Avoid: all[name].Avoid && mv.isStopped() || mv.record.Phase == Planned ||
					mv.record.Phase == Buying,
				TakesRequest: mv.Kind == moves.Repair && !mv.seen.Has(name),
			}
		}
	}
	for _, mv := range d.Memory.moves {
		for name := range mv.avoid {
			marks := all[name]
			marks.Avoid = !marks.Draining
			all[name] = marks
		}
		for _, name := range mv.replacements {
			marks := all[name]
			marks.Replaces = mv.record.Nodes[0]
			all[name] = marks
		}
	}
	for broken, r := range d.Memory.expected {
		if n := r.find(d.s); n != nil {
			marks := all[n.Name]
			marks.Replaces = broken
			all[n.Name] = marks
		}
	}
	return all
}

// isWritten reports whether a move's Nodes have its record as it is now, and otherwise notes the wait for that.
func (d *decider) isWritten(mv *move) bool {
	record := mv.record.encode()
	for _, name := range mv.Nodes {
		if marked := d.in.Marked[name]; marked.Record != record || marked.Pending || marked.Err != nil {
			mv.awaitMarks(name, marked)
			return false
		}
	}
	return true
}

func (mv *move) awaitMarks(node string, marked Marked) {
	mv.waitsFor = "node " + node + " to be marked"
	if marked.Err != nil {
		mv.stall(mv.waitsFor + ": " + marked.Err.Error())
	}
}

func (t turn) isClosed() bool {
	return !slices.ContainsFunc(t.Nodes, func(name string) bool {
		marked := t.in.Marked[name]
		return !marked.Draining || marked.Excluded != t.excluded.Has(name)
	})
}

// holds keeps the autoscaler from nodes that stand empty in its own pools: the new ones of a move, and the old ones
// that a pod may need again.
func (d *decider) holds() map[string]adapter.Hold {
	holds := map[string]adapter.Hold{}
	for _, mv := range d.Memory.moves {
		groups := slices.Concat(slices.Collect(maps.Keys(mv.record.Gain)), slices.Collect(maps.Keys(mv.record.Lose)))
		why := mv.String()
		switch {
		case mv.record.Outage != nil:
			groups = slices.Collect(maps.Keys(mv.record.Lose))
			why = mv.record.Outage.Name + " has an outage after a move"
		case mv.record.Phase == BackOff:
			continue
		}
		for _, id := range groups {
			if g := d.s.Group(id); g != nil && g.Settings.ConsolidateAfter == nil {
				holds[id] = adapter.Hold{
					Keep: g.Target,
					Why:  why + "; the autoscaler removes no node of this pool until that move ends",
				}
			}
		}
	}
	return holds
}
