package why

import (
	"fmt"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
)

// gone answers from the daemon's decisions for a node that no longer exists. It reports whether any of them names the
// node.
func (q Question) gone(name string) (a Answer, known bool) {
	a = newAnswer(name)
	summary := "it no longer exists, and the daemon has no record of removing it"
	for _, d := range q.Decisions {
		if !slices.Contains(d.Nodes, name) || d.Outcome == decision.Simulated {
			continue
		}
		at := d.At.UTC().Format(time.RFC3339)
		if d.Kind == decision.Removal && d.Outcome == decision.Applied {
			summary = fmt.Sprintf("it was removed from pool %q at %s: %s", d.Pool, at, d.Why)
			known = true
			continue
		}
		a.Lines = append(a.Lines, Line{Reason: Verdict(d.Outcome), Message: at + " " + d.String()})
		known = true
	}
	a.decide(Gone, summary, q.Self("report", "--since=7d"))
	return a, known
}
