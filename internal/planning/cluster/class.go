package cluster

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// class is the pods that have the same controller, labels and placement rules. Their rules are parsed once,
// and what selects them is found once.
type class struct {
	// sample is the first of them.
	sample *corev1.Pod
	// replicaOf is the controller whose pods the scheduler spreads by default, or empty.
	replicaOf types.UID
	pods      tally

	// selections and budgets are those that select the class.
	selections []*selection
	budgets    []*policyv1.PodDisruptionBudget

	// terms holds every pod affinity and anti-affinity term of the class, required or preferred.
	terms []*term
	// affinity selects the pods that satisfy all the required affinity terms at once, or is nil.
	affinity               *selection
	hardSpread, softSpread []spread

	// These are parsed when a pod of the class is first judged.
	nodeAffinity *nodeaffinity.RequiredNodeAffinity
	refusals     map[*corev1.Node]Filter
}

// termKind is what a pod affinity term asks for.
type termKind int

const (
	requiredAffinity termKind = iota
	requiredAntiAffinity
	preferred
)

// term is a pod affinity or anti-affinity term. The classes that have the same one share it.
type term struct {
	kind termKind
	key  string
	// weight is negative for a preferred anti-affinity.
	weight  int64
	selects *selection
	// holders counts the pods that have the term.
	holders tally
}

func (x *index) classOf(pod *corev1.Pod) *class {
	identity := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Labels: pod.Labels},
		Spec: corev1.PodSpec{
			NodeSelector:              pod.Spec.NodeSelector,
			Affinity:                  pod.Spec.Affinity,
			Tolerations:               pod.Spec.Tolerations,
			TopologySpreadConstraints: pod.Spec.TopologySpreadConstraints,
		},
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner != nil && slices.Contains([]string{"ReplicaSet", "StatefulSet", "ReplicationController"}, owner.Kind) {
		identity.UID = owner.UID
	}
	if pod.DeletionTimestamp != nil {
		identity.Generation = 1 // any mark will do, as long as terminating pods get a class of their own
	}
	key, _ := identity.Marshal() // a pod always encodes, and its maps do so in order
	c := x.classes[string(key)]
	if c == nil {
		c = &class{sample: pod, replicaOf: identity.UID, pods: tally{}}
		x.classes[string(key)] = c
		x.addClass(c)
		x.parseTerms(c)
		x.parseSpread(c)
	}
	return c
}

func (x *index) parseTerms(c *class) {
	a := c.sample.Spec.Affinity
	if a == nil {
		return
	}
	add := func(kind termKind, weight int32, t corev1.PodAffinityTerm) {
		c.terms = append(c.terms, x.selectionOf(c.sample.Namespace, false, t).term(kind, t.TopologyKey, int64(weight)))
	}
	if a.PodAffinity != nil {
		required := a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		for _, t := range required {
			add(requiredAffinity, 1, t)
		}
		if len(required) > 0 {
			c.affinity = x.selectionOf(c.sample.Namespace, false, required...)
		}
		for _, t := range a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			add(preferred, t.Weight, t.PodAffinityTerm)
		}
	}
	if a.PodAntiAffinity != nil {
		for _, t := range a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			add(requiredAntiAffinity, 0, t)
		}
		for _, t := range a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			add(preferred, -t.Weight, t.PodAffinityTerm)
		}
	}
}

func (s *selection) term(kind termKind, key string, weight int64) *term {
	i := slices.IndexFunc(s.terms, func(t *term) bool { return t.kind == kind && t.key == key && t.weight == weight })
	if i < 0 {
		i = len(s.terms)
		s.terms = append(s.terms, &term{kind: kind, key: key, weight: weight, selects: s, holders: tally{}})
	}
	return s.terms[i]
}

func (c *class) count(n *Node, by int) {
	c.pods.add(n, by)
	for _, s := range c.selections {
		s.pods.add(n, by)
	}
	for _, t := range c.terms {
		t.holders.add(n, by)
	}
}

func (c *class) selectedBy(s *selection) bool { return slices.Contains(c.selections, s) }

// refusedBy returns the filters that a node fails by its labels and taints alone.
func (c *class) refusedBy(node *corev1.Node) Filter {
	spec := &c.sample.Spec
	if len(spec.NodeSelector) == 0 && (spec.Affinity == nil || spec.Affinity.NodeAffinity == nil) &&
		len(node.Spec.Taints) == 0 &&
		!node.Spec.Unschedulable {
		return 0
	}
	failed, known := c.refusals[node]
	if known {
		return failed
	}
	if c.refusals == nil {
		c.refusals, c.nodeAffinity = map[*corev1.Node]Filter{}, new(
			nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: corev1.PodSpec{Affinity: spec.Affinity}}),
		)
	}
	if len(missingLabels(spec.NodeSelector, node)) > 0 {
		failed |= NodeSelector
	}
	// A term that does not parse matches nothing, as in the scheduler.
	if matches, _ := c.nodeAffinity.Match(node); !matches {
		failed |= NodeAffinity
	}
	if _, found := c.untolerated(node.Spec.Taints); found {
		failed |= Taints
	}
	cordon := []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}
	if _, found := c.untolerated(cordon); found && node.Spec.Unschedulable {
		failed |= Cordon
	}
	c.refusals[node] = failed
	return failed
}

func missingLabels(selector map[string]string, node *corev1.Node) (missing []string) {
	for key, want := range selector {
		if value, ok := node.Labels[key]; !ok || value != want {
			missing = append(missing, key+"="+want)
		}
	}
	slices.Sort(missing)
	return missing
}

func (c *class) untolerated(taints []corev1.Taint) (corev1.Taint, bool) {
	repels := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	return schedulinghelper.FindMatchingUntoleratedTaint(
		logr.Discard(),
		taints,
		c.sample.Spec.Tolerations,
		repels,
		true,
	)
}
