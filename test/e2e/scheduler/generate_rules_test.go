//go:build e2e

package scheduler_test

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (g *generator) addNodeSelector(p *corev1.Pod) {
	p.Spec.NodeSelector = map[string]string{}
	for range pick(g, 1, 1, 1, 2) {
		key := pick(g, zone, region, region, rack)
		p.Spec.NodeSelector[key] = g.nodeValue(key)
	}
}

func (g *generator) nodeRequirement() corev1.NodeSelectorRequirement {
	key := g.topologyKey()
	values := some(g, 1, 3, func() string { return g.nodeValue(key) })
	return pick(
		g,
		corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values},
		corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpNotIn, Values: values},
		corev1.NodeSelectorRequirement{
			Key: key,
			Operator: pick(
				g,
				corev1.NodeSelectorOpExists,
				corev1.NodeSelectorOpExists,
				corev1.NodeSelectorOpDoesNotExist,
			),
		},
		corev1.NodeSelectorRequirement{
			Key:      rack,
			Operator: pick(g, corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt),
			Values:   []string{pick(g, "1", "2", "3")},
		},
	)
}

func (g *generator) nodeTerm() (t corev1.NodeSelectorTerm) {
	if g.chance(85) {
		t.MatchExpressions = some(g, 1, 2, g.nodeRequirement)
	}
	if g.chance(20) {
		t.MatchFields = []corev1.NodeSelectorRequirement{
			{
				Key:      metav1.ObjectNameField,
				Operator: pick(g, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn),
				Values:   []string{g.nodeName()},
			},
		}
	}
	return t
}

func (g *generator) nodeSelector() *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: some(g, 1, 2, g.nodeTerm)}
}

func (g *generator) addNodeAffinity(p *corev1.Pod) {
	p.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = g.nodeSelector()
}

func (g *generator) addPreferredNodes(p *corev1.Pod) {
	p.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution = some(
		g,
		1,
		3,
		func() corev1.PreferredSchedulingTerm {
			return corev1.PreferredSchedulingTerm{Weight: g.Int32N(100) + 1, Preference: g.nodeTerm()}
		},
	)
}

// podSelector often selects the pod's own app, as real rules do. It never uses the label revision, which is left to
// matchLabelKeys.
func (g *generator) podSelector(p *corev1.Pod) *metav1.LabelSelector {
	key := pick(g, "app", "tier")
	switch draw := g.IntN(20); {
	case draw < 8:
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": p.Labels["app"]}}
	case draw < 12:
		return &metav1.LabelSelector{MatchLabels: map[string]string{key: g.podValue(key)}}
	case draw < 14:
		return &metav1.LabelSelector{
			MatchLabels: map[string]string{"app": g.podValue("app"), "tier": g.podValue("tier")},
		}
	case draw < 17:
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{
				Key:      key,
				Operator: pick(g, metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn),
				Values:   some(g, 1, 2, func() string { return g.podValue(key) }),
			},
		}}
	case draw < 18:
		return &metav1.LabelSelector{
			MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: "tier", Operator: pick(g, metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist)},
			},
		}
	default:
		return pick(g, nil, &metav1.LabelSelector{})
	}
}

func (g *generator) podTerm(p *corev1.Pod) corev1.PodAffinityTerm {
	t := corev1.PodAffinityTerm{TopologyKey: g.topologyKey(), LabelSelector: g.podSelector(p)}
	if g.chance(20) {
		t.Namespaces = some(g, 1, 2, g.namespace)
	}
	if g.chance(25) {
		t.NamespaceSelector = &metav1.LabelSelector{
			MatchLabels: pick(
				g,
				nil,
				map[string]string{"team": "x"},
				map[string]string{corev1.LabelMetadataName: "two"},
			),
		}
	}
	if draw := g.IntN(10); t.LabelSelector != nil && draw < 2 {
		t.MatchLabelKeys = []string{"revision"}
	} else if t.LabelSelector != nil && draw < 3 {
		t.MismatchLabelKeys = []string{"revision"}
	}
	return t
}

func (g *generator) podTerms(p *corev1.Pod) []corev1.PodAffinityTerm {
	return some(g, 1, pick(g, 1, 2), func() corev1.PodAffinityTerm { return g.podTerm(p) })
}

func (g *generator) addAffinity(p *corev1.Pod) {
	// An app of its own makes the pod the first of its kind.
	if g.chance(15) {
		p.Labels["app"] = p.Name
	}
	p.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution = g.podTerms(p)
}

func (g *generator) addAntiAffinity(p *corev1.Pod) {
	p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution = g.podTerms(p)
}

func (g *generator) addPreferredPods(p *corev1.Pod) {
	a := p.Spec.Affinity
	for _, t := range g.podTerms(p) {
		terms := pick(
			g,
			&a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution,
			&a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution,
		)
		*terms = append(*terms, corev1.WeightedPodAffinityTerm{Weight: g.Int32N(100) + 1, PodAffinityTerm: t})
	}
}

func (g *generator) addSpread(p *corev1.Pod) {
	for range g.between(1, 2) {
		g.addConstraint(
			p,
			pick(g, corev1.DoNotSchedule, corev1.DoNotSchedule, corev1.DoNotSchedule, corev1.ScheduleAnyway),
			g.podSelector(p),
		)
	}
	// The two policies differ only where some nodes are ruled out.
	if g.chance(30) {
		g.apply(p, 1, 1, g.addNodeSelector, g.addNodeAffinity)
	}
}

func (g *generator) addSoftSpread(p *corev1.Pod) {
	for range g.between(1, 2) {
		g.addConstraint(p, corev1.ScheduleAnyway, g.podSelector(p))
	}
}

func (g *generator) addConstraint(
	p *corev1.Pod,
	action corev1.UnsatisfiableConstraintAction,
	selector *metav1.LabelSelector,
) {
	policy := func() *corev1.NodeInclusionPolicy {
		return pick(g, nil, new(corev1.NodeInclusionPolicyHonor), new(corev1.NodeInclusionPolicyIgnore))
	}
	c := corev1.TopologySpreadConstraint{
		TopologyKey:        g.topologyKey(),
		MaxSkew:            pick[int32](g, 1, 1, 1, 2),
		WhenUnsatisfiable:  action,
		LabelSelector:      selector,
		NodeAffinityPolicy: policy(),
		NodeTaintsPolicy:   policy(),
	}
	if action == corev1.DoNotSchedule && g.chance(35) {
		c.MinDomains = new(pick[int32](g, 2, 3, 4, 8))
	}
	if c.LabelSelector != nil && g.chance(25) {
		c.MatchLabelKeys = []string{"revision"}
	}
	if !slices.ContainsFunc(p.Spec.TopologySpreadConstraints, func(other corev1.TopologySpreadConstraint) bool {
		return other.TopologyKey == c.TopologyKey && other.WhenUnsatisfiable == action
	}) {
		p.Spec.TopologySpreadConstraints = append(p.Spec.TopologySpreadConstraints, c)
	}
}
