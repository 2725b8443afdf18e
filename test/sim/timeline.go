package sim

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// A failure shows all that led to the first violation, as it may not recur, and this many lines after it.
const linesAfter = 10

// timeline is the story of a world: what happened to it, and what the daemon wrote and logged.
type timeline struct {
	entries []string
	// violated holds the rules that have been broken, and firstViolation is the number of entries when the first was.
	violated       map[string]bool
	firstViolation int
	// closed is set once the test is over, so that its teardown is not judged.
	closed bool
}

func (w *World) note(format string, args ...any) {
	w.entries = append(w.entries, time.Now().UTC().Format("15:04:05.0 ")+fmt.Sprintf(format, args...))
}

func (w *World) noteDisturbance(format string, args ...any) {
	w.note("* "+format, args...)
	clear(w.churn)
	w.react()
}

// disturb takes the lock for a change from outside, and notes that.
func (w *World) disturb(format string, args ...any) (unlock func()) {
	unlock = w.lock()
	w.noteDisturbance(format, args...)
	return unlock
}

// Note adds a line to the timeline, for a change that a test makes past the world, as through [World.Cloud].
func (w *World) Note(format string, args ...any) { w.disturb(format, args...)() }

// violate fails the test, once for each rule, and lets it go on.
func (w *World) violate(rule, format string, args ...any) {
	w.note("VIOLATION of %q: %s", rule, fmt.Sprintf(format, args...))
	if w.closed || w.violated[rule] {
		return
	}
	if len(w.violated) == 0 {
		w.firstViolation = len(w.entries)
	}
	w.violated[rule] = true
	w.t.Errorf("seed %d: %s", w.options.Seed, w.entries[len(w.entries)-1])
}

func (w *World) printTimeline() {
	w.closed = true
	entries := w.entries
	switch {
	case os.Getenv("SIM_TIMELINE") != "":
	case !w.t.Failed():
		return
	case len(w.violated) > 0:
		entries = entries[:min(w.firstViolation+linesAfter, len(entries))]
	}
	w.t.Logf("seed %d, %d of %d lines of the timeline (SIM_TIMELINE=all prints all):\n%s",
		w.options.Seed, len(entries), len(w.entries), strings.Join(entries, "\n"))
}
