package cluster

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// reachOfVolume returns the test of the nodes that can have a bound volume: by its node affinity, and by its zone and
// region labels.
func reachOfVolume(v *volume) func(*Node) bool {
	bound, meets := v.bound, affinityOf(v.bound)
	// The scheduler overlooks the labels of an ephemeral volume.
	if v.ephemeral || len(bound.Labels) == 0 {
		return meets
	}
	return func(n *Node) bool { return meets(n) && inZoneOf(bound, n) }
}

// affinityOf returns the test of a volume's node affinity, which is parsed when it is first needed.
func affinityOf(v *corev1.PersistentVolume) func(*Node) bool {
	var affinity *nodeaffinity.LazyErrorNodeSelector
	return func(n *Node) bool {
		if v.Spec.NodeAffinity == nil || v.Spec.NodeAffinity.Required == nil {
			return true
		}
		if affinity == nil {
			affinity = nodeaffinity.NewLazyErrorNodeSelector(v.Spec.NodeAffinity.Required)
		}
		// The scheduler holds a volume's terms against the labels alone, and never against the name.
		matches, _ := affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: n.Labels}})
		return matches
	}
}

func inZoneOf(v *corev1.PersistentVolume, n *Node) bool {
	// Each of a volume's labels is met by the node's of that key, or else by that of the key's successor.
	keys := [...]struct{ own, successor string }{
		{
			corev1.LabelTopologyZone,
			corev1.LabelTopologyZone,
		},
		{corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
		{
			corev1.LabelTopologyRegion,
			corev1.LabelTopologyRegion,
		},
		{corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
	}
	located := false
	met := true
	for _, key := range keys {
		_, has := n.Labels[key.own]
		located = located || has
		// A label that is absent, or that lists an empty name, asks for nothing.
		if values := strings.Split(v.Labels[key.own], "__"); !slices.Contains(values, "") {
			met = met && slices.Contains(values, cmp.Or(n.Labels[key.own], n.Labels[key.successor]))
		}
	}
	return met || !located
}

// freeVolume is a volume that a waiting claim could be bound to, with the test of its node affinity.
type freeVolume struct {
	*corev1.PersistentVolume
	meets func(*Node) bool
}

// reachClaims sets the tests of the nodes that can have a pod's waiting claims: by a volume that is there, or by a new
// one. A free volume serves only one of them, and the smaller claims choose first.
func (s *storage) reachClaims(volumes []volume) {
	var waiting []*volume
	for i := range volumes {
		if volumes[i].waits {
			waiting = append(waiting, &volumes[i])
		}
	}
	slices.SortStableFunc(waiting, func(a, b *volume) int { return sizeOf(a.claim).Cmp(*sizeOf(b.claim)) })
	var choices [][]freeVolume
	for _, v := range waiting {
		claim := v.claim
		if name, selected := claim.Annotations[selectedNode]; selected {
			v.reaches = func(n *Node) bool { return n.Name == name && s.canProvision(claim, n) }
			continue
		}
		choices = append(choices, s.choiceOf(claim))
		upToOwn := choices
		v.reaches = func(n *Node) bool { return s.canProvision(claim, n) || servesLast(upToOwn, n) }
	}
}

// servesLast reports whether a volume is left for the last of some claims on a node, once each before it has taken its
// first choice.
func servesLast(choices [][]freeVolume, n *Node) (served bool) {
	var taken []*corev1.PersistentVolume
	for _, choice := range choices {
		i := slices.IndexFunc(choice, func(v freeVolume) bool {
			return !slices.Contains(taken, v.PersistentVolume) && v.meets(n)
		})
		served = i >= 0
		if served {
			taken = append(taken, choice[i].PersistentVolume)
		}
	}
	return served
}

// choiceOf returns the free volumes that suit a claim, with the smallest first. One that is reserved for the claim is
// its only choice, whatever its labels and access modes are.
func (s *storage) choiceOf(claim *corev1.PersistentVolumeClaim) (choice []freeVolume) {
	modeOf := func(mode *corev1.PersistentVolumeMode) corev1.PersistentVolumeMode {
		return *cmp.Or(mode, new(corev1.PersistentVolumeFilesystem))
	}
	for _, v := range s.unclaimed[classOf(claim)] {
		switch reserved := v.Spec.ClaimRef; {
		case v.Spec.Capacity.Storage().Cmp(*sizeOf(claim)) < 0 ||
			modeOf(v.Spec.VolumeMode) != modeOf(claim.Spec.VolumeMode):
		case reserved == nil && suits(v, claim):
			choice = append(choice, freeVolume{v, affinityOf(v)})
		case reserved != nil && reserved.Namespace == claim.Namespace && reserved.Name == claim.Name &&
			(reserved.UID == "" || reserved.UID == claim.UID):
			return []freeVolume{{v, affinityOf(v)}}
		}
	}
	return choice
}

func suits(v *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	return (claim.Spec.Selector == nil || parseSelector(claim.Spec.Selector).Matches(labels.Set(v.Labels))) &&
		!slices.ContainsFunc(claim.Spec.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool {
			return !slices.Contains(v.Spec.AccessModes, mode)
		})
}

func sizeOf(claim *corev1.PersistentVolumeClaim) *resource.Quantity {
	return claim.Spec.Resources.Requests.Storage()
}

func (s *storage) canProvision(claim *corev1.PersistentVolumeClaim, n *Node) bool {
	class := s.classes[classOf(claim)]
	allows := func(term corev1.TopologySelectorTerm) bool {
		return len(term.MatchLabelExpressions) > 0 &&
			!slices.ContainsFunc(term.MatchLabelExpressions, func(r corev1.TopologySelectorLabelRequirement) bool {
				value, labelled := n.Labels[r.Key]
				return !labelled || !slices.Contains(r.Values, value)
			})
	}
	if class.Provisioner == "" || class.Provisioner == "kubernetes.io/no-provisioner" ||
		len(class.AllowedTopologies) > 0 && !slices.ContainsFunc(class.AllowedTopologies, allows) {
		return false
	}
	capacities, reported := s.capacities[class.Name]
	return !reported || slices.ContainsFunc(capacities, func(c *storagev1.CSIStorageCapacity) bool {
		most := cmp.Or(c.MaximumVolumeSize, c.Capacity)
		return most != nil && most.Cmp(*sizeOf(claim)) >= 0 &&
			parseSelector(c.NodeTopology).Matches(labels.Set(n.Labels))
	})
}
