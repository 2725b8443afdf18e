// Package dryrun keeps asking what would become of the cluster if we scaled it, and records the answers. It changes nothing.
package dryrun

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// Run is one dry run. Only WouldBe may be called beside Step.
type Run struct {
	Foresee func(context.Context) (*history.Foresight, error)
	Record  func(decision.Decision)
	Flags   drain.Flags
	Log     logr.Logger

	// recent holds the foresights that a real run might not have moved on from yet, the oldest first.
	recent []dated
	// named holds when each node or pod was last part of a foreseen decision.
	named    map[string]time.Time
	nextLook time.Time
	failure  string
	wouldBe  atomic.Pointer[history.Foresight]
}

type dated struct {
	*history.Foresight
	at time.Time
}

// WouldBe returns the nodes that the cluster would have now, or nil if that is unknown.
func (r *Run) WouldBe() *history.Foresight { return r.wouldBe.Load() }

// Step looks at the cluster if that is due. Looking takes a twentieth of one core at most.
func (r *Run) Step(ctx context.Context) {
	began := time.Now()
	if began.Before(r.nextLook) {
		return
	}
	f, err := r.Foresee(ctx)
	if r.nextLook = began.Add(max(r.Flags.Loops(6), min(20*time.Since(began), history.LongestStep/2))); err != nil {
		if r.wouldBe.Store(nil); err.Error() != r.failure && ctx.Err() == nil {
			r.Log.Info("Warning: the dry run cannot tell what would happen", "err", err)
		}
		r.failure = err.Error()
		return
	}
	// Nodes are bought at once, and go only after a quiet time, which is 30 minutes with the usual flags and tags.
	lag := 3 * r.Flags.Unneeded
	r.recent = append(slices.DeleteFunc(r.recent, func(old dated) bool { return began.Sub(old.at) > lag }), dated{f, began})
	r.wouldBe.Store(slices.MaxFunc(r.recent, func(a, b dated) int { return cmp.Compare(a.Hourly(), b.Hourly()) }).Foresight)
	r.failure = ""
	r.recordNews(f.Decisions, began, 2*lag)
	f.Decisions = nil
}

// recordNews leaves out a decision whose nodes or pods have all been named within some time. Nothing is carried out, so each look finds it again.
func (r *Run) recordNews(all []history.Foreseen, now time.Time, within time.Duration) {
	if r.named == nil {
		r.named = map[string]time.Time{}
	}
	maps.DeleteFunc(r.named, func(_ string, at time.Time) bool { return now.Sub(at) > max(within, history.LongestStep) })
	for _, d := range all {
		if slices.ContainsFunc(d.About, func(name string) bool { return r.named[name].IsZero() }) {
			r.Record(d.Decision)
		}
		for _, name := range d.About {
			r.named[name] = now
		}
	}
}
