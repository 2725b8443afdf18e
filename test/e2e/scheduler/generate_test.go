//go:build e2e

package scheduler_test

import (
	"fmt"
	"math/rand/v2"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

const (
	hostname, zone, region = corev1.LabelHostname, corev1.LabelTopologyZone, corev1.LabelTopologyRegion
	// A node has one of a few racks, or none.
	rack = "example.com/rack"
	gpu  = "example.com/gpu"

	restartFeature = "RestartAllContainersOnContainerExits"
	// runtimeClass gives its pods an overhead.
	runtimeClass = "sandbox"
	// bareNode has no labels and starts without pods, so no other pod's rule can keep a barrier pod from it.
	bareNode = "bare"
)

// scenario is a generated cluster. An owner reference in it has no UID yet.
type scenario struct {
	namespaces  []*corev1.Namespace
	nodes       []*corev1.Node
	replicaSets []*appsv1.ReplicaSet
	storage     objects.Storage
	// residents are on nodes. One with a deletion time is to be terminating, and one with container statuses is to be
	// shrinking.
	residents []*corev1.Pod
	// newcomers are the pods that the scheduler is asked about.
	newcomers []*corev1.Pod
}

// generator fills a scenario from a seed.
type generator struct {
	*rand.Rand
	scenario
	// features is set if the API server keeps declared features. It changes no draw, so a seed means the same on every
	// server.
	features bool
}

func newGenerator(seed int, features bool) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), features: features}
	for _, name := range []string{"one", "two", "three"} {
		g.namespaces = append(
			g.namespaces,
			&corev1.Namespace{
				ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": pick(g, "x", "y")}},
			},
		)
	}
	for i := range g.between(4, 8) {
		g.nodes = append(g.nodes, g.node(fmt.Sprint("node-", i)))
	}
	return g
}

// finish adds the bare node last, so that nothing else refers to it.
func (g *generator) finish() scenario {
	g.nodes = append(g.nodes, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: bareNode,
		},
		Status: corev1.NodeStatus{Allocatable: resources("cpu", "1", "memory", "2Gi", "pods", "4")},
	})
	return g.scenario
}

func pick[T any](g *generator, among ...T) T { return among[g.IntN(len(among))] }

// some returns between least and most results of a function.
func some[T any](g *generator, least, most int, next func() T) (all []T) {
	for range g.between(least, most) {
		all = append(all, next())
	}
	return all
}

func (g *generator) between(least, most int) int { return least + g.IntN(most-least+1) }

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

// resources takes names and amounts in turn.
func resources(pairs ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for i := 0; i < len(pairs); i += 2 {
		list[corev1.ResourceName(pairs[i])] = resource.MustParse(pairs[i+1])
	}
	return list
}

func (g *generator) nodeName() string { return pick(g, g.nodes...).Name }

// nodeValue returns a value that nodes may have for a label.
func (g *generator) nodeValue(key string) string {
	switch key {
	case hostname:
		return g.nodeName()
	case region, corev1.LabelFailureDomainBetaRegion:
		return pick(g, "north", "north", "north", "south")
	case rack:
		return pick(g, "1", "2", "3", "")
	default:
		return pick(g, "a", "b", "c")
	}
}

func (g *generator) topologyKey() string {
	return pick(g, hostname, hostname, hostname, zone, zone, rack, region)
}

func (g *generator) taint() corev1.Taint {
	return corev1.Taint{
		Key: pick(g, "dedicated", "spot"), Value: pick(g, "", "a", "b"),
		Effect: pick(g, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule),
	}
}

func (g *generator) node(name string) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{hostname: name}}}
	for _, key := range []string{zone, region, rack} {
		if g.chance(85) {
			n.Labels[key] = g.nodeValue(key)
		}
	}
	if g.chance(10) {
		n.Labels[corev1.LabelFailureDomainBetaZone] = g.nodeValue(zone)
	}
	n.Status.Allocatable = resources(
		"cpu",
		pick(g, "2", "4", "8"),
		"memory",
		pick(g, "4Gi", "8Gi", "16Gi"),
		"pods",
		pick(g, "3", "20", "20", "110", "110", "110"),
		"ephemeral-storage",
		pick(g, "2Gi", "10Gi"),
		gpu,
		pick(g, "0", "1", "2"),
		"hugepages-2Mi",
		pick(g, "0", "8Mi"),
	)
	if g.chance(20) {
		n.Spec.Taints = append(n.Spec.Taints, g.taint())
	}
	if g.chance(8) {
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: "broken", Effect: corev1.TaintEffectNoSchedule})
	}
	n.Spec.Unschedulable = g.chance(8)
	if g.chance(50) && g.features {
		n.Status.DeclaredFeatures = []string{restartFeature}
	}
	return n
}

// filterScenario returns a cluster whose pods have a few hard rules each. With more, nearly every verdict would be no,
// and one filter would hide a fault in another.
func filterScenario(seed int, features bool) scenario {
	g := newGenerator(seed, features)
	g.addStorage()
	for i := range g.between(2*len(g.nodes), 3*len(g.nodes)) {
		p := g.pod(fmt.Sprint("resident-", i))
		p.Spec.NodeName = g.nodeName()
		g.apply(
			p,
			0,
			2,
			g.addRequests,
			g.addPorts,
			g.addPorts,
			g.addAffinity,
			g.addAntiAffinity,
			g.addSpread,
			g.addClaims,
			g.addClaims,
			g.addClaims,
		)
		g.age(p)
		g.residents = append(g.residents, p)
	}
	g.addShrinkingResident()
	for i := range 34 {
		p := g.pod(fmt.Sprint("newcomer-", i))
		g.apply(
			p,
			1,
			3,
			g.addRequests,
			g.addRequests,
			g.addNodeSelector,
			g.addNodeAffinity,
			g.addPorts,
			g.addPorts,
			g.addRestartRule,
			g.addAffinity,
			g.addAffinity,
			g.addAntiAffinity,
			g.addAntiAffinity,
			g.addSpread,
			g.addSpread,
			g.addSpread,
			g.addClaims,
			g.addClaims,
			g.addClaims,
			g.addClaims,
			g.addEphemeral,
		)
		g.newcomers = append(g.newcomers, p)
	}
	g.addCrowd()
	g.addCompetingClaims()
	g.addExclusiveClaim()
	g.addPortContest()
	g.addAttachments()
	return g.finish()
}

// landingScenario returns a cluster whose pods mostly fit several nodes, and have preferences among them.
func landingScenario(seed int) scenario {
	g := newGenerator(seed, false)
	for _, n := range g.nodes {
		if g.chance(25) {
			n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{
				Key:    "unneeded",
				Effect: corev1.TaintEffectPreferNoSchedule,
			})
		}
	}
	for i := range 3 {
		g.addReplicaSet(fmt.Sprint("set-", i))
	}
	next := func(name string) *corev1.Pod {
		if g.chance(40) {
			return replicaOf(pick(g, g.replicaSets...), name)
		}
		p := g.pod(name)
		g.apply(
			p,
			0,
			2,
			g.addRequests,
			g.addPreferredNodes,
			g.addPreferredPods,
			g.addPreferredPods,
			g.addSoftSpread,
			g.addSoftSpread,
			g.addAffinity,
		)
		return p
	}
	for i := range 2 * len(g.nodes) {
		p := next(fmt.Sprint("resident-", i))
		p.Spec.NodeName = g.nodeName()
		g.age(p)
		g.residents = append(g.residents, p)
	}
	for i := range 30 {
		g.newcomers = append(g.newcomers, next(fmt.Sprint("newcomer-", i)))
	}
	return g.finish()
}

// apply gives a pod between least and most of some traits. One that is listed twice is drawn more often.
func (g *generator) apply(p *corev1.Pod, least, most int, traits ...func(*corev1.Pod)) {
	for range g.between(least, most) {
		pick(g, traits...)(p)
	}
}
