package cluster

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// reachOfVolume returns the test of the nodes that can have a volume: by its node affinity, and by its zone and region labels.
func reachOfVolume(v *corev1.PersistentVolume) func(*Node) bool {
	var affinity *nodeaffinity.LazyErrorNodeSelector
	return func(n *Node) bool {
		if v.Spec.NodeAffinity != nil && v.Spec.NodeAffinity.Required != nil {
			if affinity == nil {
				affinity = nodeaffinity.NewLazyErrorNodeSelector(v.Spec.NodeAffinity.Required)
			}
			// The scheduler holds a volume's terms against the labels alone, and never against the name.
			if matches, _ := affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: n.Labels}}); !matches {
				return false
			}
		}
		return len(v.Labels) == 0 || inZoneOf(v, n)
	}
}

func inZoneOf(v *corev1.PersistentVolume, n *Node) bool {
	// Each of a volume's labels is met by the node's of that key, or else by that of the key's successor.
	keys := [...]struct{ own, successor string }{
		{corev1.LabelTopologyZone, corev1.LabelTopologyZone}, {corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
		{corev1.LabelTopologyRegion, corev1.LabelTopologyRegion}, {corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
	}
	located, met := false, true
	for _, key := range keys {
		_, has := n.Labels[key.own]
		located = located || has
		if values, wanted := v.Labels[key.own]; wanted {
			met = met && slices.Contains(strings.Split(values, "__"), cmp.Or(n.Labels[key.own], n.Labels[key.successor]))
		}
	}
	return met || !located
}

// reachOfClaim returns the test of the nodes that can have a claim that waits for its first pod: by a volume that is there, or by a new one.
func (s *storage) reachOfClaim(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) func(*Node) bool {
	if name, selected := claim.Annotations[selectedNode]; selected {
		return func(n *Node) bool { return n.Name == name && s.canProvision(claim, class, n) }
	}
	var reaches []func(*Node) bool
	for _, v := range s.unclaimed[class.Name] {
		if suits(v, claim) {
			reaches = append(reaches, reachOfVolume(&corev1.PersistentVolume{Spec: v.Spec}))
		}
	}
	return func(n *Node) bool {
		return s.canProvision(claim, class, n) || slices.ContainsFunc(reaches, func(reaches func(*Node) bool) bool { return reaches(n) })
	}
}

func suits(v *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	modeOf := func(mode *corev1.PersistentVolumeMode) corev1.PersistentVolumeMode {
		return *cmp.Or(mode, new(corev1.PersistentVolumeFilesystem))
	}
	reserved := v.Spec.ClaimRef
	return (reserved == nil || reserved.Namespace == claim.Namespace && reserved.Name == claim.Name) &&
		v.Spec.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) >= 0 && modeOf(v.Spec.VolumeMode) == modeOf(claim.Spec.VolumeMode) &&
		(claim.Spec.Selector == nil || parseSelector(claim.Spec.Selector).Matches(labels.Set(v.Labels))) &&
		!slices.ContainsFunc(claim.Spec.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool { return !slices.Contains(v.Spec.AccessModes, mode) })
}

func (s *storage) canProvision(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, n *Node) bool {
	allows := func(term corev1.TopologySelectorTerm) bool {
		return len(term.MatchLabelExpressions) > 0 && !slices.ContainsFunc(term.MatchLabelExpressions, func(r corev1.TopologySelectorLabelRequirement) bool {
			value, labelled := n.Labels[r.Key]
			return !labelled || !slices.Contains(r.Values, value)
		})
	}
	if class.Provisioner == "" || class.Provisioner == "kubernetes.io/no-provisioner" || len(class.AllowedTopologies) > 0 && !slices.ContainsFunc(class.AllowedTopologies, allows) {
		return false
	}
	capacities, reported := s.capacities[class.Name]
	return !reported || slices.ContainsFunc(capacities, func(c *storagev1.CSIStorageCapacity) bool {
		most := cmp.Or(c.MaximumVolumeSize, c.Capacity)
		return most != nil && most.Cmp(*claim.Spec.Resources.Requests.Storage()) >= 0 && parseSelector(c.NodeTopology).Matches(labels.Set(n.Labels))
	})
}
