package limits

import (
	"fmt"
	"slices"
)

// Scheduled is the min that a window asks for now. Unlike the pool's own, it gives way to max and to the budget.
type Scheduled struct {
	Nodes int
	// Why names the window.
	Why string
}

// schedule raises the min as far as the other limits allow, and says what keeps it from more.
func (l *Limits) schedule(s State) {
	wanted := s.Scheduled.Nodes
	if wanted <= s.Min {
		return
	}
	s.Min = wanted
	l.Min = max(l.Min, min(s.owedMin(), l.Max))
	kept := bound{
		floor:   min(wanted, s.Target, s.Max),
		ceiling: unbounded,
		Note:    Note{Reason: Schedule, Kind: Limit, Message: s.Scheduled.Why},
	}
	// The nodes that are being deleted stand in the way only for a moment.
	cause := slices.IndexFunc(l.bounds, func(b bound) bool { return b.ceiling < wanted && b.Kind != Routine })
	l.bounds = append(l.bounds, kept)
	if s.Target >= wanted || cause < 0 && s.Max >= wanted {
		return
	}
	why := fmt.Sprintf("its max is %d; raise max", s.Max)
	if cause >= 0 && l.bounds[cause].ceiling < s.Max {
		why = l.bounds[cause].Message
	}
	l.bounds = append(l.bounds, bound{ceiling: unbounded, Note: Note{
		Reason:  ScheduleUnmet,
		Kind:    Problem,
		Message: fmt.Sprintf("the pool cannot have the %d nodes that min-during asks for, as %s", wanted, why),
	}})
}
