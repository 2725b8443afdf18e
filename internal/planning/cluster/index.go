package cluster

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// tally counts some pods by their node. It has no zero counts.
type tally map[*Node]int

func (t tally) add(n *Node, by int) {
	t[n] += by
	if t[n] == 0 {
		delete(t, n)
	}
}

// selection is the pods that a rule is about. Their count on each node is kept up to date, so judging a pod
// never looks through the other pods.
type selection struct {
	// A pod must match all the selectors, and belong to replicaOf if that is set.
	selectors []podSelector
	replicaOf types.UID
	// running leaves out the pods that are terminating.
	running bool
	// budget is set for a disruption budget's selection, which counts nothing.
	budget *policyv1.PodDisruptionBudget

	pods tally
	// terms holds those that select these pods.
	terms []*term
}

type podSelector struct {
	labels labels.Selector
	// A namespace is selected by its name or by its labels.
	namespaces      []string
	namespaceLabels labels.Selector
}

// index matches classes with selections. Each is compared only with those that share a label with it.
type index struct {
	namespaces map[string]labels.Set
	classes    map[string]*class
	selections map[string]*selection

	classesWith    map[label][]*class
	selectionsWith map[label][]*selection
}

// label is a key of the index: a pod's label, or its controller under an empty key. Every class has the zero label.
type label struct{ key, value string }

func newIndex(namespaces []*corev1.Namespace, budgets []*policyv1.PodDisruptionBudget) index {
	x := index{
		namespaces: map[string]labels.Set{}, classes: map[string]*class{}, selections: map[string]*selection{},
		classesWith: map[label][]*class{}, selectionsWith: map[label][]*selection{},
	}
	for _, namespace := range namespaces {
		x.namespaces[namespace.Name] = namespace.Labels
	}
	for _, budget := range budgets {
		x.addSelection(&selection{
			budget: budget,
			selectors: []podSelector{
				selectorOf(budget.Namespace, corev1.PodAffinityTerm{LabelSelector: budget.Spec.Selector}),
			},
		})
	}
	return x
}

// parseSelector takes one that does not parse for one that selects nothing.
func parseSelector(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

func selectorOf(namespace string, t corev1.PodAffinityTerm) podSelector {
	s := podSelector{
		labels:          parseSelector(t.LabelSelector),
		namespaces:      t.Namespaces,
		namespaceLabels: parseSelector(t.NamespaceSelector),
	}
	if len(t.Namespaces) == 0 && t.NamespaceSelector == nil {
		s.namespaces = []string{namespace}
	}
	return s
}

// selectionOf returns the pods that all of some terms select, when a pod of a namespace has them.
func (x *index) selectionOf(namespace string, running bool, terms ...corev1.PodAffinityTerm) *selection {
	key := fmt.Append(nil, namespace, " ", running)
	for _, t := range terms {
		// a term always encodes
		encoded, _ := (&corev1.PodAffinityTerm{LabelSelector: t.LabelSelector, Namespaces: t.Namespaces,
			NamespaceSelector: t.NamespaceSelector}).Marshal()
		key = fmt.Append(key, " ", len(encoded), " ", string(encoded))
	}
	s := x.selections[string(key)]
	if s == nil {
		s = &selection{running: running}
		for _, t := range terms {
			s.selectors = append(s.selectors, selectorOf(namespace, t))
		}
		x.selections[string(key)] = s
		x.addSelection(s)
	}
	return s
}

// replicasOf returns the running pods of a controller.
func (x *index) replicasOf(owner types.UID) *selection {
	s := x.selections[string(owner)]
	if s == nil {
		s = &selection{replicaOf: owner, running: true}
		x.selections[string(owner)] = s
		x.addSelection(s)
	}
	return s
}

func (x *index) addSelection(s *selection) {
	// It is filed under a label that it requires, and the rarest that is known so far.
	under := label{value: string(s.replicaOf)}
	for _, selector := range s.selectors {
		requirements, _ := selector.labels.Requirements()
		for _, r := range requirements {
			value, exact := selector.labels.RequiresExactMatch(r.Key())
			if l := (label{r.Key(), value}); exact && (under == label{} || x.filedUnder(l) < x.filedUnder(under)) {
				under = l
			}
		}
	}
	s.pods, x.selectionsWith[under] = tally{}, append(x.selectionsWith[under], s)
	for _, c := range x.classesWith[under] {
		x.link(s, c)
	}
}

func (x *index) filedUnder(l label) int { return len(x.classesWith[l]) + len(x.selectionsWith[l]) }

func (x *index) addClass(c *class) {
	file := func(l label) {
		x.classesWith[l] = append(x.classesWith[l], c)
		for _, s := range x.selectionsWith[l] {
			x.link(s, c)
		}
	}
	file(label{})
	if c.replicaOf != "" {
		file(label{value: string(c.replicaOf)})
	}
	for key, value := range c.sample.Labels {
		file(label{key, value})
	}
	slices.SortFunc(c.budgets, func(a, b *policyv1.PodDisruptionBudget) int { return cmp.Compare(a.Name, b.Name) })
}

// link joins a selection with a class, if it selects that.
func (x *index) link(s *selection, c *class) {
	pod := c.sample
	if s.running && pod.DeletionTimestamp != nil || s.replicaOf != "" && s.replicaOf != c.replicaOf {
		return
	}
	for _, selector := range s.selectors {
		if !slices.Contains(selector.namespaces, pod.Namespace) &&
			!selector.namespaceLabels.Matches(x.labelsOf(pod.Namespace)) ||
			!selector.labels.Matches(labels.Set(pod.Labels)) {
			return
		}
	}
	if s.budget != nil {
		c.budgets = append(c.budgets, s.budget)
		return
	}
	c.selections = append(c.selections, s)
	for n, count := range c.pods {
		s.pods.add(n, count)
	}
}

// labelsOf gives a namespace that has not been read the one label that every namespace has.
func (x *index) labelsOf(namespace string) labels.Set {
	if x.namespaces[namespace] == nil {
		x.namespaces[namespace] = labels.Set{corev1.LabelMetadataName: namespace}
	}
	return x.namespaces[namespace]
}
