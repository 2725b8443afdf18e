package cluster

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Mismatch is one reason why a pod does not fit a node. Both texts read on from the pod's name.
type Mismatch struct {
	Filter Filter
	Detail string
	// Gist is the detail without the node's own figures, so it is the same for nodes that fail alike.
	Gist string
}

// Mismatches says why the pod does not fit a node of the snapshot, with the label, the neighbour or the volume by name.
func (j *Judge) Mismatches(n *Node) (all []Mismatch) {
	failed := j.Failed(n)
	for f := NodeSelector; f <= AllFilters; f <<= 1 {
		if failed&f != 0 && f != VolumeLimit {
			detail := j.explain(f, n)
			all = append(all, Mismatch{f, detail, detail})
		}
	}
	for name, need := range j.needOn(n).All() {
		left := max(n.Free.Get(name), 0)
		switch driver, isSlot := driverOf(name); {
		case !lacks(left, need):
		case isSlot && failed&VolumeLimit != 0:
			needs := fmt.Sprintf("needs %d more of the volumes of %s", need, driver)
			all = append(all, Mismatch{
				VolumeLimit,
				fmt.Sprintf("%s, and the node takes %d and has %d left", needs, n.Allocatable.Get(name), left),
				needs + " than the node takes",
			})
		case !isSlot && failed&Requests != 0:
			requests := "requests " + Spell(name, need) + " " + string(name)
			all = append(all, Mismatch{
				Requests,
				requests + ", and the node has " + Spell(name, left) + " left",
				requests + ", which is more than the node has left",
			})
		}
	}
	return all
}

// MismatchesOnNew says why a pod would not fit one new node like a template.
func (s *Snapshot) MismatchesOnNew(p *Pod, template *Node) []Mismatch {
	defer s.Fork()()
	n := s.Add(template)
	return s.Judge(p).Mismatches(n)
}

// FitsNew reports whether a pod would fit one new node like a template.
func (s *Snapshot) FitsNew(p *Pod, template *Node) bool {
	defer s.Fork()()
	n := s.Add(template)
	return s.Judge(p).Fits(n)
}

func (j *Judge) explain(f Filter, n *Node) string {
	p := j.pod
	switch f {
	case NodeSelector:
		return "selects the label " + strings.Join(
			missingLabels(p.Spec.NodeSelector, n.Node),
			" and ",
		) + ", which the node lacks"
	case NodeAffinity:
		return "has a node affinity on " + keysOf(
			p.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
		) + ", which the node does not meet"
	case Taints:
		taint, _ := p.class.untolerated(n.Spec.Taints)
		return "does not tolerate the taint " + taint.ToString()
	case Cordon:
		return "may not go to a node that is cordoned"
	case Features:
		return "needs the feature " + missingFeature(p, n) + ", which the node does not declare"
	case HostPorts:
		use := portHolder(p, n)
		return fmt.Sprintf(
			"needs the host port %d/%s, which %s holds",
			use.port.HostPort,
			use.port.Protocol,
			describe(use.Pod),
		)
	case Claims:
		return "cannot start, because its " + j.s.ClaimFault(p)
	case VolumeTopology:
		return explainVolume(unreachableVolume(p, n))
	case PodAffinity:
		return j.explainAffinity(n)
	case PodAntiAffinity:
		t := j.brokenAntiAffinity(n)
		return "has an anti-affinity to " + j.neighbour(n, t.key, func(c *class) bool {
			return c.selectedBy(t.selects)
		}) + ", which has the same " + t.key
	case OthersAntiAffinity:
		t := j.repellingTerm(n)
		return "is kept away by the anti-affinity of " + j.neighbour(n, t.key, func(c *class) bool {
			return slices.Contains(c.terms, t)
		}) + ", which has the same " + t.key
	default:
		return j.explainSpread(n)
	}
}

// ClaimFault says which volume claim keeps a pod from every node now, and why, or is empty.
func (s *Snapshot) ClaimFault(p *Pod) string {
	claim := s.storage.claimInUse(p)
	if p.ClaimFault != "" || claim == nil {
		return p.ClaimFault
	}
	for _, n := range s.Nodes {
		for _, other := range n.Pods {
			if slices.ContainsFunc(other.volumes, func(v volume) bool { return v.claim == claim }) {
				return "volume claim " + claim.Name + " is ReadWriteOncePod, and " + describe(other) + " uses it"
			}
		}
	}
	return ""
}

func keysOf(selector *corev1.NodeSelector) string {
	var keys []string
	for _, term := range selector.NodeSelectorTerms {
		for _, requirement := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			keys = append(keys, requirement.Key)
		}
	}
	slices.Sort(keys)
	return strings.Join(slices.Compact(keys), " and ")
}

// describe names a pod, or the DaemonSet of one that a new node would get.
func describe(p *Pod) string {
	if p.PerNode && p.UID == "" && len(p.OwnerReferences) > 0 {
		return "the pod of DaemonSet " + p.String()
	}
	return "pod " + p.String()
}

// neighbour names a pod of some classes in a node's domain.
func (j *Judge) neighbour(n *Node, key string, among func(*class) bool) string {
	for _, other := range j.s.Nodes {
		value, labelled := other.Labels[key]
		if other != n && (key == corev1.LabelHostname || !labelled || value != n.Labels[key]) {
			continue
		}
		if i := slices.IndexFunc(other.Pods, func(p *Pod) bool { return among(p.class) }); i >= 0 {
			return describe(other.Pods[i])
		}
	}
	return "a pod"
}

func explainVolume(v *volume) string {
	name, selected := v.claim.Annotations[selectedNode]
	switch {
	case v.bound != nil && v.bound.Spec.NodeAffinity != nil && v.bound.Spec.NodeAffinity.Required != nil:
		return "has the volume " + v.bound.Name + ", whose node affinity on " + keysOf(
			v.bound.Spec.NodeAffinity.Required,
		) + " or whose zone the node does not meet"
	case v.bound != nil:
		return "has the volume " + v.bound.Name + ", which is in another zone or region"
	case selected:
		return "has the volume claim " + v.claim.Name + ", whose volume is being made for node " + name
	default:
		return "has the volume claim " + v.claim.Name + ", for which the storage class " + classOf(
			v.claim,
		) + " has no volume on the node"
	}
}

func (j *Judge) explainAffinity(n *Node) string {
	t := j.unmetAffinity(n)
	if _, labelled := n.Labels[t.key]; !labelled {
		return "has a pod affinity by the label " + t.key + ", which the node lacks"
	}
	wanted := "has an affinity to pods with " + t.selects.selectors[0].labels.String()
	for _, other := range j.s.Nodes {
		i := slices.IndexFunc(other.Pods, func(p *Pod) bool { return p.class.selectedBy(j.pod.class.affinity) })
		if i >= 0 {
			return wanted + ", such as " + describe(
				other.Pods[i],
			) + " on node " + other.Name + ", and none has the node's " + t.key
		}
	}
	return wanted + ", and none runs"
}

func (j *Judge) explainSpread(n *Node) string {
	s := j.brokenSpread(n)
	wants := "wants a spread over the label " + s.key
	if _, labelled := n.Labels[s.key]; !labelled {
		return wants + ", which the node lacks"
	}
	k := j.skewOf(s, j.pod.class.hardSpread)
	if k.emptiest == nil {
		return fmt.Sprintf("%s with at least %d values, and there are fewer", wants, s.minDomains)
	}
	return fmt.Sprintf(
		"%s with a skew of %d at most, and %s=%s has only %d such pods",
		wants,
		s.maxSkew,
		s.key,
		k.emptiest.Labels[s.key],
		k.lowest,
	)
}
