package savings

import (
	"context"
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/sizing"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/invoice"
)

// Step is one safe thing to do. Its figures are those of pasting it together with the steps before it.
type Step struct {
	Name    string  `json:"name"`
	Monthly float64 `json:"monthly"`
	Saves   float64 `json:"saves"`
	// OffDedicated counts the pods that end up on shared CPUs, having been on dedicated ones.
	OffDedicated int `json:"podsOffDedicatedCPUs"`
	PodMoves     int `json:"podMoves"`
	// Commands is empty if it would save nothing.
	Commands []string `json:"commands"`

	// The rest is for the step [HigherRequests]. Displaced counts the pods that then find no room, until a later step
	// buys it.
	Edits     []advice.Edit   `json:"edits,omitempty"`
	Requests  []sizing.Advice `json:"-"`
	Displaced int             `json:"podsWithoutRoom,omitempty"`
}

// The names of the steps. The first is there only if real usage shows a request to be too low.
const (
	HigherRequests = "higher requests"
	Autoscaling    = "autoscaling"
	Consolidation  = "consolidation"
	MoreSizes      = "more sizes"
)

// Move is one that is simulated.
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

// simulated is a scenario with its outcome, counted from the cluster as it is.
type simulated struct {
	scenario
	outcome
}

// stepper simulates one scenario after another.
type stepper struct {
	*simulation
	revert func()
	last   simulated
}

func (s *stepper) simulate(ctx context.Context, next scenario, share float64) simulated {
	// The moves of a large cluster take too long to be found more than once, so there each step goes on from the last.
	before := s.last.outcome
	if len(s.offeringOf) <= disruption.Large {
		s.revert()
		s.revert = s.Fork()
		before = outcome{}
	}
	o := s.run(ctx, next, share)
	o.moves = slices.Concat(before.moves, o.moves)
	o.touched = o.touched.Union(before.touched)
	// A step that goes on from the last also finishes its moves.
	s.cutShort = !o.complete
	s.last = simulated{next, o}
	return s.last
}

// taken is what the steps have come to.
type taken struct {
	// simulated has all steps, even those that save nothing, and withoutSizes the edits of all but the last.
	simulated
	withoutSizes edits
	// chosen holds the edits of the commands that the steps give.
	chosen edits
}

// takeSteps fills in the steps and the moves. It leaves the snapshot where all steps would take it.
func (p *simulation) takeSteps(ctx context.Context, r *Report, higher []sizing.Advice) taken {
	var before, chosen edits
	steps := []struct {
		name string
		add  func(edits) edits
	}{{Autoscaling, p.optIn}, {Consolidation, p.consolidate}, {MoreSizes, p.addSizes}}
	dedicated := p.podsOn(doks.DedicatedCPU)
	s := &stepper{simulation: p, revert: p.Fork()}

	// Some nodes may go without any command.
	best := s.simulate(ctx, scenario{}, 0.2)
	last := Step{Monthly: r.Monthly}
	if len(higher) > 0 {
		without := best.monthly
		best = s.simulate(ctx, scenario{requests: higher}, 0.2)
		last.Monthly = invoice.Cents(r.Monthly + best.monthly - without)
		r.Steps = append(r.Steps, Step{
			Name: HigherRequests, Monthly: last.Monthly, Saves: invoice.Cents(r.Monthly - last.Monthly),
			Commands: []string{}, Edits: editsOf(higher), Requests: higher, Displaced: best.displaced,
		})
	}
	for i, step := range steps {
		before = s.last.edits
		commands := []string{}
		if wanted := step.add(before); len(p.commands(wanted, before)) > 0 {
			next := s.simulate(ctx, scenario{edits: wanted, requests: higher}, 1/float64(len(steps)+1-i))
			if next.monthly <= best.monthly-leastSaving && next.displaced <= best.displaced ||
				next.displaced < best.displaced {
				needed := p.needed(next, before, chosen)
				commands = p.commands(needed, chosen)
				best = next
				chosen = needed
			}
		}
		total := Step{Monthly: invoice.Cents(best.monthly), OffDedicated: dedicated.Intersection(best.onShared).Len()}
		for _, m := range best.moves {
			total.PodMoves += m.Pods
		}
		r.Steps = append(r.Steps, Step{
			Name:         step.name,
			Monthly:      total.Monthly,
			Saves:        invoice.Cents(last.Monthly - total.Monthly),
			Commands:     commands,
			OffDedicated: max(total.OffDedicated-last.OffDedicated, 0),
			PodMoves:     max(total.PodMoves-last.PodMoves, 0),
		})
		last = total
	}
	for _, m := range best.moves {
		r.Moves = append(r.Moves, p.describe(m))
	}
	return taken{simulated: s.last, withoutSizes: before, chosen: chosen}
}

// needed returns the edits that an outcome rests on, beside those that are chosen already. A pool that gets no other
// size keeps the edits from before it was offered any. Managed pools are adopted together, or two autoscalers would buy
// for the same pod.
func (p *simulation) needed(result simulated, withoutSizes, chosen edits) edits {
	needed := edits(maps.Collect(maps.All(chosen)))
	touched := sets.New[int]()
	resized := sets.New[int]()
	for offering := range result.touched {
		touched.Insert(p.heads[offering])
		if offering >= len(p.Pool) {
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
	return Move{
		Kind:         m.Kind,
		Nodes:        nodes,
		Pods:         m.Pods,
		Buys:         moves.Purchase(m.Buys, p.Offerings),
		HourlySaving: math.Round(m.Saving*1e5) / 1e5,
	}
}
