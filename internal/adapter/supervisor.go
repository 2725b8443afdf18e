package adapter

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// supervisor is the provider's part in each Refresh; see [nodepools.Supervisor].
type supervisor struct{ *Provider }

func (s supervisor) Inspect(ctx context.Context) {
	s.findStartingNodes(ctx)
	s.checkBreakers(ctx)
}

// BeginLoop makes the changes that the autoscaler may meet only between two of its loops.
func (s supervisor) BeginLoop(entries []nodepools.Entry, now time.Time) {
	s.forgetAllBut(entries)
	for _, e := range entries {
		g := s.groupOf(e)
		s.holds.applyTo(g, e)
		s.decideWithholding(e, now)
		g.advertised = advertisedLimits{}
	}
}

func (s supervisor) Constrain(e nodepools.Entry, state *limits.State, now time.Time) {
	state.Holds = s.groupOf(e).holds
	state.InFlight = s.inFlight(e, now)
	if slices.ContainsFunc(e.Instances(), func(in ledger.Instance) bool { return s.looksStarted(e, in, now) }) {
		state.Restrictions = append(state.Restrictions, limits.Restriction{
			Effect: limits.HoldScaleDown,
			Note: limits.Note{
				Reason: limits.Reason(nodepools.ReasonYoungNodes),
				Kind:   limits.Wait,
				Message: "a new node still has a readiness taint, and the autoscaler would mistake it for an idle " +
					"one",
				Remembered: true,
			},
		})
	}
}

func (s supervisor) Warnings(e nodepools.Entry) []nodepools.Note {
	var notes []nodepools.Note
	warn := func(reason nodepools.Reason, message string) {
		message = fmt.Sprintf("pool %q: %s", e.Pool().Name, message)
		notes = append(notes, nodepools.Note{Reason: reason, Kind: nodepools.NoteProblem, Message: message})
	}
	tags := e.Settings()
	if tags.ConsolidateDuring != "" && tags.ConsolidateAfter == nil {
		warn(nodepools.ReasonWindowUnused, "the tag consolidate-during has no effect without consolidate-after, "+
			"so the autoscaler drains the pool's nodes at any time; add the tag consolidate-after")
	}
	timeout := s.provisionTimeout()
	if own := tags.ProvisionTimeout; own != nil && s.Flags() != nil && *own > timeout {
		warn(nodepools.ReasonProvisionTimeout, fmt.Sprintf("the tag provision-timeout (%s) is longer than the "+
			"autoscaler's --max-node-provision-time (%s), which it can only shorten; raise the flag or lower the tag",
			*own, timeout))
	}
	return notes
}

// LeavesLostNodes is true of a group that the autoscaler always sees at its min, where it deletes no such Droplet.
func (s supervisor) LeavesLostNodes(e nodepools.Entry) bool { return s.groupOf(e).consolidated }

func (s supervisor) Demand(ctx context.Context) nodepools.Demand {
	if pods := s.readPods(ctx); pods != nil {
		return pods
	}
	return nil
}
