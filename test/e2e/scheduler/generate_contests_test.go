//go:build e2e

package scheduler_test

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// Some rules decide a verdict only where several pods and nodes go together, which independent draws seldom give.
// Each function here adds such a group.

// addCrowd adds an app that runs on most nodes, and newcomers that spread over it. The nodes without it hold the lowest
// count down, unless a constraint's policies leave them out.
func (g *generator) addCrowd() {
	member := func(name string) *corev1.Pod {
		p := g.pod(name)
		p.Namespace = "one"
		p.Labels["app"] = "crowd"
		p.Spec.Containers[0].Resources.Requests = nil
		return p
	}
	without := []string{bareNode}
	for _, n := range g.nodes {
		if g.chance(15) || len(n.Spec.Taints) > 0 && g.chance(70) {
			without = append(without, n.Name)
			continue
		}
		for i := range pick(g, 1, 1, 2) {
			p := member(fmt.Sprint("crowd-", n.Name, "-", i))
			p.Spec.NodeName = n.Name
			g.age(p)
			g.residents = append(g.residents, p)
		}
	}
	for i := range 6 {
		p := member(fmt.Sprint("crowd-", i))
		for range pick(g, 1, 1, 2) {
			g.addConstraint(p, corev1.DoNotSchedule, matching("app", "crowd"))
		}
		if g.chance(60) {
			p.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{
					{
						MatchExpressions: []corev1.NodeSelectorRequirement{
							{Key: hostname, Operator: corev1.NodeSelectorOpNotIn, Values: without},
						},
					},
				},
			}
		}
		g.newcomers = append(g.newcomers, p)
	}
}

// addCompetingClaims adds a newcomer whose two claims want the same free volumes.
func (g *generator) addCompetingClaims() {
	p := g.pod("competing")
	for _, name := range []string{"left", "right"} {
		g.addUnboundClaim(p.Namespace, name, staticClass, corev1.ReadWriteOnce)
		mount(p, claimed(name))
	}
	g.newcomers = append(g.newcomers, p)
}

// addExclusiveClaim adds a newcomer that wants the ReadWriteOncePod claim of a resident.
func (g *generator) addExclusiveClaim() {
	holder := g.pod("holder")
	p := g.pod("heir")
	holder.Namespace, holder.Spec.NodeName = p.Namespace, g.nodeName()
	g.age(holder)
	claim := g.addUnboundClaim(p.Namespace, "exclusive", immediateClass, corev1.ReadWriteOncePod)
	g.bind(claim)
	mount(holder, claimed(claim.Name))
	mount(p, claimed(claim.Name))
	g.residents = append(g.residents, holder)
	g.newcomers = append(g.newcomers, p)
}

// addPortContest adds residents and a newcomer that want one port, mostly on single addresses.
func (g *generator) addPortContest() {
	listener := func(name string) *corev1.Pod {
		p := g.pod(name)
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{
			{ContainerPort: 53, HostPort: 53, HostIP: pick(g, "", "192.0.2.1", "192.0.2.1", "192.0.2.2", "192.0.2.2")},
		}
		return p
	}
	for i := range 3 {
		p := listener(fmt.Sprint("listener-", i))
		p.Spec.NodeName = g.nodeName()
		g.residents = append(g.residents, p)
	}
	g.newcomers = append(g.newcomers, listener("listener"))
}
