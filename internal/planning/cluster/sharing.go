package cluster

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Sharing is a pod's rules about who is on its node, in a form that is quick to check while packing. A node is
// within the rules if, for each cap of each of its pods, no more than that many of them carry the mark.
type Sharing struct {
	Marks []int
	Caps  []Cap
}

// Cap is the most pods with a mark that a node may have.
type Cap struct{ Mark, Most int }

// Sharing returns the rules of each of some pods that are to share new nodes: host ports, and anti-affinity and spread
// by hostname.
//
// A spread depends on the emptiest node. A hopeful cap takes every new node to get its share, and any other that one
// gets none.
func (s *Snapshot) Sharing(pods []*Pod, hopeful bool) (all []Sharing, marks int) {
	ofSelection := map[*selection]int{}
	ofPort := map[corev1.ContainerPort]int{}
	capsOf := map[*class][]Cap{}
	for _, p := range pods {
		if _, known := capsOf[p.class]; !known {
			capsOf[p.class] = s.capsOf(p, hopeful, ofSelection)
		}
	}
	all = make([]Sharing, len(pods))
	for i, p := range pods {
		rules := Sharing{Caps: slices.Clip(capsOf[p.class])}
		for _, selects := range p.class.selections {
			if mark, capped := ofSelection[selects]; capped {
				rules.Marks = append(rules.Marks, mark)
			}
		}
		for _, port := range p.ports {
			port.HostIP = ""
			if mark := len(ofSelection) + markOf(ofPort, port); !slices.Contains(rules.Marks, mark) {
				rules.Marks = append(rules.Marks, mark)
				rules.Caps = append(rules.Caps, Cap{mark, 1})
			}
		}
		slices.Sort(rules.Marks)
		all[i] = rules
	}
	return all, len(ofSelection) + len(ofPort)
}

func markOf[K comparable](marks map[K]int, key K) int {
	if _, known := marks[key]; !known {
		marks[key] = len(marks)
	}
	return marks[key]
}

func (s *Snapshot) capsOf(p *Pod, hopeful bool, marks map[*selection]int) (caps []Cap) {
	c := p.class
	for _, t := range c.terms {
		if t.kind == requiredAntiAffinity && t.key == corev1.LabelHostname {
			limit := Cap{Mark: markOf(marks, t.selects)}
			if c.selectedBy(t.selects) {
				limit.Most = 1
			}
			caps = append(caps, limit)
		}
	}
	for i := range c.hardSpread {
		spread := &c.hardSpread[i]
		if spread.key != corev1.LabelHostname {
			continue
		}
		limit := Cap{markOf(marks, spread.selects), spread.maxSkew}
		if k := s.Judge(p).skewOf(spread, c.hardSpread); hopeful && k.emptiest == nil && spread.minDomains == 1 {
			limit.Most = math.MaxInt32
		} else if hopeful {
			limit.Most += k.lowest
		}
		caps = append(caps, limit)
	}
	return caps
}

// NeedsCompany reports whether the pod has a required affinity to other pods.
func (p *Pod) NeedsCompany() bool { return p.class.affinity != nil }

// Follows reports whether another pod on its node would meet the pod's required affinity, where it needs one on the
// same node.
func (p *Pod) Follows(other *Pod) bool {
	return p.NeedsCompany() && other.class.selectedBy(p.class.affinity) &&
		slices.ContainsFunc(p.class.terms, func(t *term) bool {
			return t.kind == requiredAffinity && t.key == corev1.LabelHostname
		})
}
