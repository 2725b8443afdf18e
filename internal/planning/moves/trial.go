package moves

import (
	"math/rand/v2"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// trials is how many orders of pods and nodes a move must hold in. The autoscaler puts each pod on the
// first node with room, and the scheduler goes by its scores, so a plan that fits in one order only would fail.
const trials = 8

// rechecks is how often the autoscaler tries a node within a move's deadline, at least.
const rechecks = 3

// simulation is who takes part in a move.
type simulation struct {
	// sources take no pods. Rivals are the other nodes that the thresholds expose, which the autoscaler may drain instead.
	sources, rivals []*candidate
	// others are the further nodes that may take pods, and bought the offerings of the new ones.
	others []*cluster.Node
	bought []int
}

// holds reports whether a move works in every order.
func (p *Planner) holds(sim simulation) bool {
	for trial := range trials {
		if !p.worksIn(sim, trial) {
			return false
		}
	}
	return true
}

func (p *Planner) worksIn(sim simulation, trial int) bool {
	defer p.Fork()()
	return p.play(sim, trial) != nil
}

// play makes a move on the snapshot in one order. It returns the nodes that were drained, or nil if the move fails.
func (p *Planner) play(sim simulation, trial int) (drained []*cluster.Node) {
	random := rand.New(rand.NewPCG(uint64(trial), 0))
	targets := slices.Grow(slices.Clone(sim.others), len(sim.rivals)+len(sim.bought))
	for _, c := range sim.rivals {
		targets = append(targets, c.Node)
	}
	for _, offering := range sim.bought {
		targets = append(targets, p.Add(p.Offerings[offering].Template))
	}
	toLose := map[int]int{}
	for _, c := range sim.sources {
		toLose[c.Offering]++
	}
	exposed := slices.Concat(sim.sources, sim.rivals)
	for _, c := range shuffled(exposed, random) {
		if toLose[c.Offering] == 0 {
			continue
		}
		pods, rest := c.Movable(), slices.DeleteFunc(slices.Clone(targets), func(n *cluster.Node) bool { return n == c.Node })
		if !p.autoscalerDrains(c.Node, pods, rest, rechecks, random) {
			continue
		}
		// The autoscaler cannot be told which node to take, so a move must not expose one that has to stay.
		if c.pinned && !c.exposedBy(p.Offerings[c.Offering].Threshold) {
			return nil
		}
		p.Drain(c.Node, pods)
		targets, drained = shuffled(rest, random), append(drained, c.Node)
		for _, pod := range shuffled(pods, random) {
			if p.Schedule(p.Successor(pod), targets) == nil {
				return nil
			}
		}
		toLose[c.Offering]--
	}
	if len(drained) < len(sim.sources) {
		return nil
	}
	return drained
}

// shuffled shuffles in place.
func shuffled[T any](all []T, random *rand.Rand) []T {
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

// autoscalerDrains is the autoscaler's check, in some random orders. It goes round the nodes from where the last pod went, and takes the first that fits.
func (p *Planner) autoscalerDrains(n *cluster.Node, pods []*cluster.Pod, targets []*cluster.Node, orders int, random *rand.Rand) bool {
	defer p.Fork()()
	p.Drain(n, pods)
	fitsInOrder := func() bool {
		defer p.Fork()()
		next := 0
		return !slices.ContainsFunc(pods, func(pod *cluster.Pod) bool {
			j := p.Judge(pod)
			for range targets {
				if next = (next + 1) % len(targets); j.Fits(targets[next]) {
					p.Place(pod, targets[next])
					return false
				}
			}
			return true
		})
	}
	for range orders {
		if pods, targets = shuffled(pods, random), shuffled(targets, random); fitsInOrder() {
			return true
		}
	}
	return false
}

// Removable reports whether the autoscaler would find room for a node's pods on some others.
func (p *Planner) Removable(n *cluster.Node, others []*cluster.Node) bool {
	return p.autoscalerDrains(n, p.Rules.Evicts(n), slices.Clone(others), trials*rechecks, rand.New(rand.NewPCG(0, 0)))
}
