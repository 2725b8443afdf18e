package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Filter is one of the checks that a node must pass for a pod, or a set of them.
type Filter uint16

// The filters, from the cheapest to the most expensive.
const (
	Requests Filter = 1 << iota
	NodeSelector
	NodeAffinity
	Taints
	Cordon
	Features
	HostPorts
	// Claims is for the volume claims that no node could serve, VolumeTopology for those that some nodes
	// cannot, and VolumeLimit for the number of volumes that a node takes.
	Claims
	VolumeTopology
	VolumeLimit
	PodAffinity
	// PodAntiAffinity is the pod's own, and OthersAntiAffinity that of the pods that are there.
	PodAntiAffinity
	OthersAntiAffinity
	Spread

	// AllFilters is the set of them all.
	AllFilters = Spread<<1 - 1
)

// Judge gives the scheduler's verdicts on one pod. It holds until the snapshot next changes.
type Judge struct {
	// Ignore is the filters that are to pass anyway.
	Ignore Filter

	s   *Snapshot
	pod *Pod
	// These are worked out when they are first needed.
	domains map[domainsKey]map[string]int
	skews   map[*spread]*skew
}

type domainsKey struct {
	of  *tally
	key string
}

// Judge returns the judge of a pod that is on no node.
func (s *Snapshot) Judge(p *Pod) *Judge { return &Judge{s: s, pod: p} }

// Fits reports whether the scheduler could put the pod on a node of the snapshot. It says nothing of [Pod.Unmodelled].
func (j *Judge) Fits(n *Node) bool {
	// Most nodes that fail have no room, which is the quickest to tell.
	if j.Ignore&(Requests|VolumeLimit) == 0 && !n.Free.Holds(j.needOn(n)) {
		return false
	}
	return j.Failed(n) == 0
}

// Failed returns the filters that a node of the snapshot fails.
func (j *Judge) Failed(n *Node) Filter {
	p := j.pod
	failed := p.class.refusedBy(n.Node) | j.lacksRoom(n)
	fail := func(f Filter, fails bool) {
		if fails {
			failed |= f
		}
	}
	fail(Features, len(p.features) > 0 && missingFeature(p, n) != "")
	fail(HostPorts, len(p.ports) > 0 && portHolder(p, n).Pod != nil)
	fail(Claims, p.ClaimFault != "" || j.s.storage.claimInUse(p) != nil)
	fail(VolumeTopology, unreachableVolume(p, n) != nil)
	fail(PodAffinity, p.class.affinity != nil && j.unmetAffinity(n) != nil)
	fail(PodAntiAffinity, j.brokenAntiAffinity(n) != nil)
	fail(OthersAntiAffinity, j.repellingTerm(n) != nil)
	fail(Spread, j.brokenSpread(n) != nil)
	return failed &^ j.Ignore
}

// needOn returns the room that the scheduler wants for the pod on a node. It counts a volume that is still attached
// there without a pod twice, once as an attachment and once as the newcomer's.
func (j *Judge) needOn(n *Node) *Resources {
	need := n.needOf(j.pod)
	for i := range j.pod.volumes {
		if id := j.pod.volumes[i].id; n.volumes[id] == 1 && slices.Contains(j.s.storage.attached[n.Name], id) {
			need = new(need.plus(slotsOf(id.driver), 1))
		}
	}
	return need
}

func (j *Judge) lacksRoom(n *Node) (failed Filter) {
	need := j.needOn(n)
	if n.Free.Holds(need) {
		return 0
	}
	for name, value := range need.All() {
		if _, isSlot := driverOf(name); lacks(n.Free.Get(name), value) && isSlot {
			failed |= VolumeLimit
		} else if lacks(n.Free.Get(name), value) {
			failed |= Requests
		}
	}
	return failed
}

func missingFeature(p *Pod, n *Node) string {
	for _, feature := range p.features {
		if !slices.Contains(n.Status.DeclaredFeatures, feature) {
			return feature
		}
	}
	return ""
}

// portUse is a host port, and the pod that holds it.
type portUse struct {
	*Pod
	port corev1.ContainerPort
}

func portHolder(p *Pod, n *Node) portUse {
	for _, other := range n.Pods {
		for _, held := range other.ports {
			for _, port := range p.ports {
				if port.HostPort == held.HostPort && port.Protocol == held.Protocol &&
					(port.HostIP == held.HostIP || port.HostIP == anyAddress || held.HostIP == anyAddress) {
					return portUse{other, port}
				}
			}
		}
	}
	return portUse{}
}

// inDomain counts some pods on the nodes that have the same value of a label as one node. Without the label, there are
// none.
func (j *Judge) inDomain(pods *tally, key string, n *Node) int {
	if len(*pods) == 0 {
		return 0
	}
	value, labelled := n.Labels[key]
	switch {
	case !labelled:
		return 0
	case key == corev1.LabelHostname:
		return (*pods)[n]
	}
	counts, known := j.domains[domainsKey{pods, key}]
	if !known {
		counts = map[string]int{}
		if j.domains == nil {
			j.domains = map[domainsKey]map[string]int{}
		}
		for other, count := range *pods {
			if value, labelled := other.Labels[key]; labelled {
				counts[value] += count
			}
		}
		j.domains[domainsKey{pods, key}] = counts
	}
	return counts[value]
}

// unmetAffinity returns a required affinity term of the pod that a node does not meet, or nil.
func (j *Judge) unmetAffinity(n *Node) (unmet *term) {
	c := j.pod.class
	for _, t := range c.terms {
		if t.kind != requiredAffinity {
			continue
		}
		if _, labelled := n.Labels[t.key]; !labelled {
			return t
		}
		if j.inDomain(&c.affinity.pods, t.key, n) == 0 {
			unmet = t
		}
	}
	if unmet != nil && j.isFirstOfItsKind() {
		return nil
	}
	return unmet
}

// isFirstOfItsKind reports whether the pod wants to be with pods like itself and there is none yet, so that it may go
// anywhere.
func (j *Judge) isFirstOfItsKind() bool {
	c := j.pod.class
	for n := range c.affinity.pods {
		if slices.ContainsFunc(c.terms, func(t *term) bool {
			_, labelled := n.Labels[t.key]
			return t.kind == requiredAffinity && labelled
		}) {
			return false
		}
	}
	return c.selectedBy(c.affinity)
}

// brokenAntiAffinity returns a required anti-affinity term of the pod that selects a pod near a node, or nil.
func (j *Judge) brokenAntiAffinity(n *Node) *term {
	for _, t := range j.pod.class.terms {
		if t.kind == requiredAntiAffinity && j.inDomain(&t.selects.pods, t.key, n) > 0 {
			return t
		}
	}
	return nil
}

// repellingTerm returns a required anti-affinity term of a pod near a node that selects this one, or nil.
func (j *Judge) repellingTerm(n *Node) *term {
	for _, s := range j.pod.class.selections {
		for _, t := range s.terms {
			if t.kind == requiredAntiAffinity && j.inDomain(&t.holders, t.key, n) > 0 {
				return t
			}
		}
	}
	return nil
}
