package savings

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/sizing"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// scenario is the tags and the requests to simulate, and what to do without.
type scenario struct {
	edits    edits
	requests []sizing.Advice
	// lifted holds blockers that name a workload in place of its pod, and waived whole rules.
	lifted []rules.Blocker
	waived []rules.Cause
	// keepsVolumes is set once pods are rolled out. Which nodes then fall below the scale-down threshold is a matter of
	// luck, so a pod with a volume is taken to move only where its pool's tag says so.
	keepsVolumes bool
}

// outcome is what a scenario comes to.
type outcome struct {
	monthly float64
	moves   []*moves.Move
	// touched holds the offerings that gain or lose a node.
	touched  sets.Set[int]
	onShared sets.Set[string]
	// displaced counts the pods that find no room once their requests are higher.
	displaced int
	// complete is false if the time was up before the cluster had come to rest.
	complete bool
}

// run takes the snapshot from where it is to where it comes to rest. It may take a share of the time that is left.
func (p *simulation) run(ctx context.Context, s scenario, share float64) (o outcome) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(float64(time.Until(p.end))*share))
	defer cancel()
	before := p.counts()
	p.editRequests(s.requests)
	p.grow(ctx, s.edits)
	for i := range p.Offerings {
		offering := &p.Offerings[i]
		if s.keepsVolumes && offering.Consolidates && !offering.MovesVolumes && p.hasVolumes(p.heads[i]) {
			offering.Threshold = onlyEmpty
		}
	}
	o.moves = disruption.Decide(ctx, p.State, p.input(s)).Started
	o.touched = sets.New[int]()
	o.onShared = p.podsOn(doks.SharedCPU)
	o.displaced = len(p.withoutNode(p.displaced))
	for i, offering := range p.Offerings {
		o.monthly += float64(offering.Count) * offering.Monthly
		if p.Status[i].Owner == nodepools.OwnerThis && offering.Count != before[i] {
			o.touched.Insert(i)
		}
	}
	o.complete = ctx.Err() == nil
	return o
}

// editRequests gives the pods other requests, and finds room for those that no longer fit where they are.
func (p *simulation) editRequests(all []sizing.Advice) {
	edits := cluster.RequestEdits{}
	for _, a := range all {
		uid := p.uids[a.Workload]
		if edits[uid] == nil {
			edits[uid] = map[string]corev1.ResourceList{}
		}
		requests := a.Requests()
		// What was advised before stands, as that is what the container needs at least.
		maps.Copy(requests, edits[uid][a.Container])
		edits[uid][a.Container] = requests
	}
	for _, pod := range p.EditRequests(edits) {
		if !slices.ContainsFunc(p.displaced, func(other *cluster.Pod) bool {
			return other.Name == pod.Name && other.Namespace == pod.Namespace
		}) {
			p.displaced = append(p.displaced, pod)
		}
	}
	usable := slices.DeleteFunc(slices.Clone(p.Nodes), func(n *cluster.Node) bool { return !n.Usable() })
	for _, pod := range p.withoutNode(p.displaced) {
		p.Schedule(pod, usable)
	}
}

// withoutNode returns those of some pods that are on no node of the snapshot, with the requests that are being
// simulated.
func (p *simulation) withoutNode(pods []*cluster.Pod) (left []*cluster.Pod) {
	if len(pods) == 0 {
		return nil
	}
	placed := sets.New[string]()
	for _, n := range p.Nodes {
		for _, pod := range n.Pods {
			placed.Insert(pod.String())
		}
	}
	for _, pod := range pods {
		if !placed.Has(pod.String()) {
			left = append(left, p.Edited(pod))
		}
	}
	return left
}

// grow applies some edits, and buys for each min and for the pending pods. It returns what [simulation.buy] does.
func (p *simulation) grow(ctx context.Context, e edits) (bought map[string]int, helped []string) {
	p.applyEdits(e)
	for i, g := range p.Status {
		if g.Owner == nodepools.OwnerThis && g.Target < g.Min {
			p.fill(i, g.Min)
			p.Resize(i, g.Min-g.Target)
		}
	}
	return p.buy(ctx)
}

// input asks where the moves come to rest in a scenario.
func (p *simulation) input(s scenario) disruption.Input {
	lifted := sets.New(s.lifted...)
	owners := map[string]*cluster.Workload{}
	if len(lifted) > 0 {
		for _, n := range p.Nodes {
			for _, pod := range n.Pods {
				owners[pod.String()] = pod.Workload
			}
		}
	}
	overlooks := func(b rules.Blocker) bool {
		if w := owners[b.Namespace+"/"+b.Name]; w != nil && b.Kind == "pod" {
			b.Kind = w.Kind
			b.Name = w.Name
		}
		return lifted.Has(b) || b.Cause == rules.Unavailable && p.recovering.Has(b.Kind+" "+b.Namespace+"/"+b.Name)
	}
	return disruption.Input{Mode: disruption.Eventually, Waived: s.waived, Overlooks: overlooks}
}

// podsOn names the pods that run on a class of CPU and could move. A successor has the name of the pod that it follows.
func (p *simulation) podsOn(class doks.CPUClass) sets.Set[string] {
	pods := sets.New[string]()
	for _, n := range p.Nodes {
		if n.Offering != cluster.NoOffering && p.Sizes[p.groups[n.Offering].Size].Class() == class {
			for _, pod := range n.Movable() {
				if !p.IsOwn(pod) {
					pods.Insert(pod.String())
				}
			}
		}
	}
	return pods
}
