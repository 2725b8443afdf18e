package savings

import (
	"context"
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/invoice"
)

// Step is one thing to do. Its figures are those of pasting it together with the steps before it.
type Step struct {
	Name    string  `json:"name"`
	Monthly float64 `json:"monthly"`
	Saves   float64 `json:"saves"`
	// OffDedicated counts the pods that end up on shared CPUs, having been on dedicated ones.
	OffDedicated int `json:"podsOffDedicatedCPUs"`
	PodMoves     int `json:"podMoves"`
	// Commands is empty if it would save nothing.
	Commands []string `json:"commands"`
}

// Move is one that is foreseen.
type Move struct {
	Kind moves.Kind `json:"kind"`
	// Nodes has [NewNode] for one that does not exist yet.
	Nodes []string `json:"nodes"`
	Pods  int      `json:"pods"`
	Buys  string   `json:"buys"`
	// HourlySaving is in USD.
	HourlySaving float64 `json:"hourlySaving"`
}

// NewNode stands for the name of a node that an earlier move buys.
const NewNode = "(a new node)"

// leastSaving is what a change must save to be proposed, in USD a month.
const leastSaving = 1

// simulated is some edits with their outcome, counted from the cluster as it is.
type simulated struct {
	edits edits
	outcome
}

// takeSteps fills in the steps and the moves, and returns the edits of all their commands. It leaves the snapshot
// where all steps would take it, even those that save nothing, and returns that too.
func (p *simulation) takeSteps(ctx context.Context, r *Report) (chosen edits, end simulated) {
	steps := []struct {
		name string
		add  func(edits) edits
	}{{"autoscaling", p.optIn}, {"consolidation", p.consolidate}, {"more sizes", p.addSizes}}
	dedicated, revert := p.podsOn(doks.DedicatedCPU), p.Fork()
	simulate := func(e edits, share float64) simulated {
		// The moves of a large cluster take too long to be found more than once, so there each step goes on from the last.
		before := end.outcome
		if len(p.offeringOf) <= disruption.Large {
			revert()
			before, revert = outcome{}, p.Fork()
		}
		o, complete := p.run(ctx, scenario{edits: e}, share)
		o.moves, o.touched, p.cutShort = slices.Concat(before.moves, o.moves), o.touched.Union(before.touched), p.cutShort || !complete
		if len(o.helped) == 0 {
			o.bought, o.helped = before.bought, before.helped
		}
		return simulated{e, o}
	}

	// Some nodes may go without any command.
	end = simulate(nil, 0.2)
	best, last := end, Step{Monthly: r.Monthly}
	for i, step := range steps {
		before, commands := end.edits, []string{}
		if wanted := step.add(before); len(p.commands(wanted, before)) > 0 {
			if end = simulate(wanted, 1/float64(len(steps)+1-i)); end.monthly <= best.monthly-leastSaving {
				needed := p.needed(end, before, chosen)
				best, commands, chosen = end, p.commands(needed, chosen), needed
			}
		}
		total := Step{Monthly: invoice.Cents(best.monthly), OffDedicated: dedicated.Intersection(best.onShared).Len()}
		for _, m := range best.moves {
			total.PodMoves += m.Pods
		}
		r.Steps = append(r.Steps, Step{
			Name: step.name, Monthly: total.Monthly, Saves: invoice.Cents(last.Monthly - total.Monthly), Commands: commands,
			OffDedicated: max(total.OffDedicated-last.OffDedicated, 0), PodMoves: max(total.PodMoves-last.PodMoves, 0),
		})
		last = total
	}
	for _, m := range best.moves {
		r.Moves = append(r.Moves, p.describe(m))
	}
	return chosen, end
}

// needed returns the edits that an outcome rests on, beside those that are chosen already. A pool that gets no other size keeps
// the edits from before it was offered any. Managed pools are adopted together, or two autoscalers would buy for the same pod.
func (p *simulation) needed(result simulated, withoutSizes, chosen edits) edits {
	needed, touched, resized := edits(maps.Collect(maps.All(chosen))), sets.New[int](), sets.New[int]()
	for offering := range result.touched {
		if touched.Insert(p.heads[offering]); offering >= len(p.Pool) {
			resized.Insert(p.heads[offering])
		}
	}
	for head, r := range result.edits {
		_, sized := r.Set[pooltags.SizeFamily]
		plain, edited := withoutSizes[head]
		switch {
		case resized.Has(head), !sized && (touched.Has(head) || r.Adopt):
			needed[head] = r
		case edited && (touched.Has(head) || r.Adopt):
			needed[head] = plain
		}
	}
	return needed
}

func (p *simulation) describe(m *moves.Move) Move {
	nodes := slices.Clone(m.Nodes)
	for i, name := range nodes {
		if _, exists := p.offeringOf[name]; !exists {
			nodes[i] = NewNode
		}
	}
	return Move{Kind: m.Kind, Nodes: nodes, Pods: m.Pods, Buys: moves.Purchase(m.Buys, p.Offerings), HourlySaving: math.Round(m.Saving*1e5) / 1e5}
}
