package cluster

import (
	"math"

	corev1 "k8s.io/api/core/v1"
)

// spread is a topology spread constraint.
type spread struct {
	key                 string
	maxSkew, minDomains int
	selects             *selection
	// honours is the filters that a node must pass to be a domain.
	honours Filter
}

func (x *index) parseSpread(c *class) {
	pod := c.sample
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		selector := withLabelKeys(constraint.LabelSelector, pod.Labels, constraint.MatchLabelKeys, nil)
		if selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
			selector = nil // unlike an affinity term's, an empty selector counts no pod
		}
		s := spread{
			key:        constraint.TopologyKey,
			maxSkew:    int(constraint.MaxSkew),
			minDomains: 1,
			honours:    NodeSelector | NodeAffinity,
			selects:    x.selectionOf(pod.Namespace, true, corev1.PodAffinityTerm{LabelSelector: selector}),
		}
		if constraint.MinDomains != nil {
			s.minDomains = int(*constraint.MinDomains)
		}
		if policy := constraint.NodeAffinityPolicy; policy != nil && *policy == corev1.NodeInclusionPolicyIgnore {
			s.honours = 0
		}
		if policy := constraint.NodeTaintsPolicy; policy != nil && *policy == corev1.NodeInclusionPolicyHonor {
			s.honours |= Taints
		}
		if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
			c.hardSpread = append(c.hardSpread, s)
		} else {
			c.softSpread = append(c.softSpread, s)
		}
	}
}

// missingKey returns one of some constraints whose label a node lacks, or nil.
func missingKey(all []spread, n *Node) *spread {
	for i := range all {
		if _, labelled := n.Labels[all[i].key]; !labelled {
			return &all[i]
		}
	}
	return nil
}

// isDomain reports whether a node counts for a constraint. It needs the keys of all the pod's constraints of that kind.
func (j *Judge) isDomain(s *spread, all []spread, n *Node) bool {
	return j.pod.class.refusedBy(n.Node)&s.honours == 0 && missingKey(all, n) == nil
}

// skew is how a constraint's pods lie now.
type skew struct {
	// counts is by domain, and nil for the hostname.
	counts map[string]int
	// lowest is the count that the skew is measured from, and emptiest a node whose domain has it. That is nil if there
	// are too few domains.
	lowest   int
	emptiest *Node
}

func (j *Judge) skewOf(s *spread, all []spread) *skew {
	if known := j.skews[s]; known != nil {
		return known
	}
	k := &skew{lowest: math.MaxInt}
	domains := 0
	if s.key != corev1.LabelHostname {
		k.counts = map[string]int{}
		for _, n := range j.s.Nodes {
			if j.isDomain(s, all, n) {
				k.counts[n.Labels[s.key]] += s.selects.pods[n]
			}
		}
	}
	for _, n := range j.s.Nodes {
		if !j.isDomain(s, all, n) {
			continue
		}
		if count := k.countAt(s, n); count < k.lowest {
			k.lowest = count
			k.emptiest = n
		}
		domains++
		if k.lowest == 0 {
			break
		}
	}
	if k.counts != nil {
		domains = len(k.counts)
	}
	if k.lowest > 0 && domains < s.minDomains {
		k.lowest = 0
		k.emptiest = nil
	}
	if j.skews == nil {
		j.skews = map[*spread]*skew{}
	}
	j.skews[s] = k
	return k
}

func (k *skew) countAt(s *spread, n *Node) int {
	if k.counts == nil {
		return s.selects.pods[n]
	}
	return k.counts[n.Labels[s.key]]
}

// brokenSpread returns a hard constraint of the pod that a node would break, or nil.
func (j *Judge) brokenSpread(n *Node) *spread {
	c := j.pod.class
	if s := missingKey(c.hardSpread, n); s != nil {
		return s
	}
	for i := range c.hardSpread {
		s := &c.hardSpread[i]
		self := 0
		if c.selectedBy(s.selects) {
			self = 1
		}
		// So few pods are within the skew whatever the other nodes have.
		if s.key == corev1.LabelHostname && s.selects.pods[n]+self <= s.maxSkew {
			continue
		}
		if k := j.skewOf(s, c.hardSpread); k.countAt(s, n)+self-k.lowest > s.maxSkew {
			return s
		}
	}
	return nil
}
