package nodepools

import (
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/catalog"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// perNode is the log level for lines about single nodes.
const perNode = 6

// reporter logs the changes of the pools' states, and finds what is wrong with the set-up.
type reporter struct {
	log        logr.Logger
	record     func(Decision)
	cache      *cache
	catalog    *catalog.Catalog
	supervisor Supervisor
	memory     *memory
}

// reported is what the log has said of a pool, so that it tells changes and not polls.
type reported struct {
	ours     bool
	min, max int
	failed   int
	notes    []Note
	states   map[string]ledger.State
}

func (r *reporter) reportPool(pl *pool, s PoolStatus) {
	log := r.log.WithValues("pool", s.Name, "poolID", s.ID)
	last := pl.reported
	now := reported{
		ours:   s.Owner == OwnerThis,
		min:    s.ConfiguredMin,
		max:    s.ConfiguredMax,
		failed: s.Failed,
		notes:  s.Notes,
	}
	if now.ours && (!last.ours || now.min != last.min || now.max != last.max) {
		log.Info("Scaling the pool", "min", now.min, "max", now.max, "target", s.Target)
	}
	if last.ours && !now.ours {
		log.Info(
			"Warning: the pool is no longer scaled; the autoscaler still sees it for a while, at a fixed size",
			"for", frozenFor,
			"why", s.Notes[0].Message,
		)
	}
	logNotes(log, last, now)
	if now.failed > last.failed {
		log.Info(
			"Warning: ordered nodes were not delivered in time, and are reported as failed",
			"nodes", now.failed,
			"size", s.Size,
		)
	}
	if nodeLog := log.V(perNode); nodeLog.Enabled() && pl.listed {
		now.states = map[string]ledger.State{}
		for _, in := range pl.ledger.Instances() {
			now.states[in.ID] = in.State
			if state, ok := last.states[in.ID]; !ok || state != in.State {
				nodeLog.Info("Instance", "id", in.ID, "nodeID", in.NodeID, "state", in.State)
			}
		}
	}
	pl.reported = now
}

// logNotes leaves the pauses of our pools to reportPauses.
func logNotes(log logr.Logger, last, now reported) {
	for _, n := range now.notes {
		if !slices.ContainsFunc(last.notes, n.same) && (!now.ours || !n.Pauses()) {
			level, message := n.logLine(now.ours)
			log.V(level).Info(message, "reason", n.Reason, "why", n.Message)
		}
	}
	for _, n := range last.notes {
		level, _ := n.logLine(now.ours)
		if now.ours && last.ours && !n.Pauses() && !slices.ContainsFunc(now.notes, n.same) {
			log.V(level).Info("A restriction on the pool has ended", "reason", n.Reason)
		}
	}
}

// reportPauses records the pauses that start and end. A size without a pool has only those that are about the size, as
// the others hold for its parent too.
func (r *reporter) reportPauses(m *member, s PoolStatus, now time.Time) {
	before := m.pauses
	m.pauses = nil
	if s.Owner != OwnerThis {
		return
	}
	for _, n := range s.Notes {
		if n.Pauses() && (m.pool != nil || n.Reason == ReasonSoldOut || n.Reason == ReasonSizeRefused) {
			m.pauses = append(m.pauses, n)
		}
	}
	record := func(n Note, outcome decision.Outcome, what, why string) {
		r.record(Decision{
			At:      now,
			Kind:    decision.Pause,
			Outcome: outcome,
			Pool:    s.Name,
			PoolID:  s.GroupID,
			What:    fmt.Sprintf(what, s.Name, n.Reason),
			Why:     why,
			Pause: &decision.PauseDetails{
				Reason:  string(n.Reason),
				Failure: n.Kind == NotePause,
				Last:    len(m.pauses) == 0,
			},
		})
	}
	for _, n := range m.pauses {
		if !slices.ContainsFunc(before, n.same) {
			record(n, decision.Started, "Scaling of pool %s is restricted (%s)", n.Message)
		}
	}
	for _, n := range before {
		if !slices.ContainsFunc(m.pauses, n.same) {
			record(
				n,
				decision.Ended,
				"Scaling of pool %s is no longer restricted (%s)",
				"the cause of the restriction no longer applies",
			)
		}
	}
}

// same ignores times and figures in the message, except for tags, where every edit is news.
func (n Note) same(other Note) bool {
	return n.Reason == other.Reason && (n.Reason != ReasonInvalidTags || n.Message == other.Message)
}

func (n Note) logLine(ours bool) (level int, message string) {
	switch {
	case n.Kind == NoteChoice:
		return 2, "Leaving the pool alone"
	case !ours:
		return 0, "Warning: the pool is not scaled"
	case n.Kind == NoteRoutine:
		return 2, "The pool is restricted"
	case n.Kind == NoteLimit, n.Kind == NoteWait:
		return 0, "The pool is restricted"
	default:
		return 0, "Warning: the pool is restricted"
	}
}

func (r *reporter) warnings() []Note {
	var notes []Note
	warn := func(reason Reason, message string) {
		notes = append(notes, Note{Reason: reason, Kind: NoteProblem, Message: message})
	}
	var present []doks.Pool
	for _, pl := range r.cache.pools {
		if !pl.missing() {
			present = append(present, pl.api)
		}
		if pl.namesSizes() && pl.ours() {
			for _, message := range sizeWarnings(pl, r.catalog.Offers()) {
				warn(ReasonSizeNotOffered, fmt.Sprintf("pool %q: %s", pl.api.Name, message))
			}
		}
		if pl.ours() && pl.siblingOf == "" {
			notes = append(notes, r.supervisor.Warnings(Entry{pl.member})...)
		}
	}
	if doks.TagsHidden(present) {
		warn(
			ReasonTagsHidden,
			"no pool shows any tag, not even DOKS's own, so the API token cannot read tags; create one that also has "+
				"the scope tag:read",
		)
	}
	if !slices.ContainsFunc(r.cache.pools, (*pool).ours) {
		warn(
			ReasonNoPools,
			"no node pool is scaled. Likely causes: no pool has the tag "+pooltags.Prefix+"enabled:true; "+
				"DigitalOcean dropped it because it begins with k8s (use "+pooltags.AliasPrefix+"enabled:true); "+
				"the tag is on the cluster, or is a label; the token lacks tag:read; auto_scale is on; a tag is "+
				"invalid. "+
				"doks-autoscaler doctor tells which",
		)
	}
	for _, spec := range r.cache.specs {
		if !slices.ContainsFunc(present, spec.Matches) {
			warn(
				ReasonUnmatchedSpec,
				spec.String()+" matches no pool; use a pool's name or id, as doks-autoscaler pools shows them",
			)
		}
	}
	if err := r.memory.failure; err != nil {
		notes = append(notes, Note{
			Reason:     ReasonStateNotStored,
			Kind:       NoteProblem,
			Remembered: true,
			Message: "the daemon cannot store its state, so a restart loses what it has learned about the pools: " +
				err.Error(),
		})
	}
	return notes
}

// sizeWarnings names a parent's tags that bring in no size. The pool and its other sizes go on.
func sizeWarnings(parent *pool, offers family.Offers) (messages []string) {
	for _, problem := range offers.Unlisted(parent.api.Tags) {
		messages = append(messages, problem.String())
	}
	for _, slug := range parent.optIn.Settings.Sizes.Values() {
		if offered, known := offers[slug]; known && !offered {
			messages = append(messages, fmt.Sprintf(
				"DOKS does not offer size %s in the cluster's region now, so no pool is created for it",
				slug,
			))
		}
	}
	return messages
}

func (r *reporter) reportWarnings(last, notes []Note) {
	for _, n := range notes {
		// An observer is of use without a pool.
		if !slices.Contains(last, n) && (n.Reason != ReasonNoPools || !r.memory.observer) {
			r.log.Info("Warning: check the set-up", "reason", n.Reason, "why", n.Message)
		}
	}
}
