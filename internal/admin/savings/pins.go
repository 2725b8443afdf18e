package savings

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/sizing"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/invoice"
)

// Pin is one cause for which nodes stay after the safe steps, and the change that ends it.
type Pin struct {
	Cause Cause `json:"cause"`
	// Title says what it is, and What adds some of the Workloads. Those can be budgets, nodes or pools too.
	Title     string   `json:"-"`
	What      string   `json:"what"`
	Workloads []string `json:"workloads"`
	Nodes     int      `json:"nodes"`
	// Monthly is what it saves on top of the pins before it. It is 0 for one that only the later ones need, and if it
	// is Unpriced.
	Monthly  float64 `json:"monthly"`
	Unpriced bool    `json:"unpriced,omitempty"`
	// Alone is set if it saves about as much without the pins before it.
	Alone    bool          `json:"alone"`
	Change   string        `json:"change"`
	Commands []string      `json:"commands"`
	Edits    []advice.Edit `json:"edits"`
	// Risk is set if the change can cause an outage or lose data.
	Risk string `json:"risk,omitempty"`
	// Requests is the advice behind its edits, if that rests on real usage.
	Requests []sizing.Advice `json:"-"`
}

// ranking finds the pins that are worth it, and their order. Each trial goes on from the snapshot as it stands.
type ranking struct {
	*simulation
	// made is the scenario of the changes so far, and bill what that comes to.
	made scenario
	bill float64
	// longest is the time of the slowest trial.
	longest time.Duration
}

// listPins fills in the pins, and leaves the snapshot where they would take it.
func (p *simulation) listPins(ctx context.Context, r *Report, end taken, lower []sizing.Advice) {
	causes := p.causes(end.scenario, lower)
	if p.cutShort {
		// The moves that the steps have left undone would pass for their saving.
		for _, c := range causes {
			pin := c.pin(0)
			pin.Unpriced = true
			pin.Commands = append(p.commands(end.with(c).edits, end.edits), pin.Commands...)
			r.Pins = append(r.Pins, pin)
		}
		return
	}
	k := &ranking{simulation: p, made: end.scenario, bill: r.Monthly - r.Saves}
	ranked := k.rank(ctx, k.prune(ctx, causes))

	var made []cause
	safe := end.chosen
	typed := end.chosen
	reached := end.simulated
	for _, item := range ranked {
		made = append(made, item.cause)
		reached.touched = reached.touched.Union(item.touched)
		for _, change := range item.parts {
			if len(change.tags.Flags()) > 0 {
				reached.touched.Insert(change.head)
			}
		}
		pin := item.pin(item.saves)
		pin.Alone = item.alone
		moreSafe := p.needed(reached, end.withoutSizes, safe)
		if len(p.commands(moreSafe, safe)) > 0 {
			pin.Change += ". The commands also set some safe tags, which save money only together with this change"
		}
		safe = moreSafe
		all := scenario{edits: safe}.with(made...).edits
		pin.Commands = append(p.commands(all, typed), pin.Commands...)
		typed = all
		r.Pins = append(r.Pins, pin)
		r.Pinned = invoice.Cents(r.Pinned + pin.Monthly)
	}
	r.PinsNeed = p.commands(safe, end.chosen)
	for _, c := range causes {
		if !slices.ContainsFunc(ranked, func(item rankedCause) bool { return item.name == c.name }) &&
			c.name != Minimum {
			r.Notes = append(r.Notes, c.pin(0).What+". Changing that would not free any node.")
		}
	}
}

// try returns what some causes would save together, and leaves the snapshot as it was.
func (k *ranking) try(ctx context.Context, causes ...cause) (saves float64, complete bool) {
	defer k.Fork()()
	began := time.Now()
	o := k.run(ctx, k.made.with(causes...), 1.0/3)
	k.longest = max(k.longest, time.Since(began))
	return k.bill - o.monthly, o.complete
}

// hasTime reports whether a trial would still leave the time to price each cause once.
func (k *ranking) hasTime() bool { return time.Until(k.end) > 4*k.longest }

// prune drops each cause, and each part of one, without which the rest save as much. Causes hide each other, as a node
// stays until all of its own have ended, so this begins with all of them. The riskiest is the first to go.
func (k *ranking) prune(ctx context.Context, causes []cause) []cause {
	if len(causes) == 0 {
		return nil
	}
	most, complete := k.try(ctx, causes...)
	if !complete {
		return causes
	}
	if most < leastSaving {
		return nil
	}
	// replace gives a cause other parts, if those save as much, within a tolerance.
	replace := func(i int, parts []part, tolerance float64) bool {
		if !k.hasTime() {
			return false
		}
		fewer := slices.Clone(causes)
		fewer[i].parts = parts
		saves, complete := k.try(ctx, fewer...)
		if complete && saves > most-tolerance {
			causes = fewer
			most = max(most, saves)
			return true
		}
		return false
	}
	for i := range slices.Backward(causes) {
		replace(i, nil, leastSaving)
	}
	for i, c := range slices.Backward(causes) {
		if c.name == UnusedRequests {
			// Many small edits may together free the last node, and are not worth that.
			const negligible = 0.02
			shortestPrefix(c.parts, func(prefix []part) bool { return replace(i, prefix, leastSaving+negligible*most) })
		}
		pruneParts(causes[i].parts, func(parts []part) bool { return replace(i, parts, leastSaving) })
	}
	return slices.DeleteFunc(causes, func(c cause) bool { return len(c.parts) == 0 })
}

// shortestPrefix offers ever shorter beginnings of some ranked parts, by bisection.
func shortestPrefix(parts []part, accepts func([]part) bool) {
	for tooFew, enough := 0, len(parts); enough-tooFew > 1; {
		if middle := (tooFew + enough) / 2; accepts(parts[:middle]) {
			enough = middle
		} else {
			tooFew = middle
		}
	}
}

// pruneParts offers some parts without each in turn, or else with its milder change. Many parts would take too long.
func pruneParts(parts []part, accepts func([]part) bool) {
	const mostTried = 12
	for i := len(parts) - 1; i >= max(len(parts)-mostTried, 0); i-- {
		if fewer := slices.Delete(slices.Clone(parts), i, i+1); len(fewer) > 0 && accepts(fewer) {
			parts = fewer
			continue
		}
		if milder := parts[i].milder; milder != nil && !maps.Equal(milder.tags.Set, parts[i].tags.Set) {
			if changed := slices.Replace(slices.Clone(parts), i, i+1, *milder); accepts(changed) {
				parts = changed
			}
		}
	}
}

// rankedCause is one that has been made, on top of those before it.
type rankedCause struct {
	cause
	touched sets.Set[int]
	saves   float64
	alone   bool
}

// rank makes the change that saves most, again and again. If none saves anything by itself, or time is short, it takes
// the one that keeps most nodes.
func (k *ranking) rank(ctx context.Context, causes []cause) (ranked []rankedCause) {
	causes = slices.SortedStableFunc(slices.Values(causes), func(a, b cause) int { return b.nodes() - a.nodes() })
	savesAlone := map[Cause]float64{}
	// unpaid takes back the changes since the last one that has saved something.
	var unpaid func()
	paid := 0
	for len(causes) > 0 {
		best := 0
		most := float64(leastSaving)
		for i, c := range causes {
			if len(causes) == 1 || !k.hasTime() {
				break
			}
			saves, _ := k.try(ctx, c)
			if len(ranked) == 0 {
				savesAlone[c.name] = saves
			}
			if saves > most {
				best = i
				most = saves
			}
		}
		if unpaid == nil {
			unpaid = k.Fork()
		}
		next := causes[best]
		k.made = k.made.with(next)
		o := k.run(ctx, k.made, 1/float64(len(causes)))
		k.cutShort = k.cutShort || !o.complete
		item := rankedCause{cause: next, touched: o.touched}
		if saves := invoice.Cents(k.bill - o.monthly); saves >= leastSaving {
			item.saves = saves
			item.alone = len(ranked) == 0 || savesAlone[next.name] >= 0.9*saves
			k.bill -= saves
			unpaid = nil
			paid = len(ranked) + 1
		}
		ranked = append(ranked, item)
		causes = slices.Delete(slices.Clone(causes), best, best+1)
	}
	if unpaid != nil {
		unpaid()
	}
	return ranked[:paid]
}

// pin describes a cause. Its commands lack those that set tags.
func (c cause) pin(saves float64) Pin {
	w := c.wording()
	pin := Pin{
		Cause:    c.name,
		Title:    w.what,
		Change:   w.change,
		Risk:     w.risk,
		Monthly:  saves,
		Commands: []string{},
		Edits:    []advice.Edit{},
	}
	for _, change := range c.parts {
		for _, subject := range sets.List(change.subjects) {
			if !slices.Contains(pin.Workloads, subject) {
				pin.Workloads = append(pin.Workloads, subject)
			}
		}
		pin.Commands = append(pin.Commands, change.commands...)
		pin.Edits = append(pin.Edits, change.edits...)
	}
	pin.Nodes = c.nodes()
	pin.What = w.what + ": " + Listed(pin.Workloads, 6)
	if c.name == UnusedRequests {
		pin.Requests = rankedRequests(c.parts, saves)
	}
	return pin
}

// Listed joins the first of some names, and counts the rest.
func Listed(names []string, most int) string {
	if len(names) > most {
		return fmt.Sprintf("%s, and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
