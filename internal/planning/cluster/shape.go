package cluster

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/nodedeclaredfeatures/features"
	featuretypes "k8s.io/component-helpers/nodedeclaredfeatures/types"
	"k8s.io/utils/ptr"
)

// shape is the part of a pod that takes longest to parse. The replicas of a controller mostly have the same one.
type shape struct {
	class *class
	// unrequested is what the scheduler's scores add for the containers that request nothing.
	requests, unrequested Resources
	ports                 []corev1.ContainerPort
	features              []string
}

// shapedPod is the last pod of a controller whose shape has been parsed.
type shapedPod struct {
	pod *corev1.Pod
	shape
}

func (s *Snapshot) shapeOf(pod *corev1.Pod) shape {
	owner := ControllerOf(pod)
	if last, known := s.shapes[owner]; known && sharesSpec(pod, last.pod) {
		return last.shape
	}
	parsed := shape{class: s.index.classOf(pod), ports: hostPorts(&pod.Spec)}
	parsed.requests, parsed.unrequested = requestsOf(pod)
	for _, feature := range features.AllFeatures {
		if feature.InferForScheduling(&featuretypes.PodInfo{Spec: &pod.Spec}) {
			parsed.features = append(parsed.features, feature.Name())
		}
	}
	if owner != "" {
		s.shapes[owner] = shapedPod{pod, parsed}
	}
	return parsed
}

// sharesSpec reports whether two pods are known to have the same shape. The view lets replicas share the parts of their
// specs that are equal, so it is enough to compare addresses. A pod that has been resized may request what its status
// says.
func sharesSpec(a, b *corev1.Pod) bool {
	x := &a.Spec
	y := &b.Spec
	return a.Generation <= 1 && b.Generation <= 1 &&
		(a.DeletionTimestamp == nil) == (b.DeletionTimestamp == nil) &&
		isSameSlice(x.Containers, y.Containers) &&
		isSameSlice(x.InitContainers, y.InitContainers) &&
		isSameSlice(x.Tolerations, y.Tolerations) &&
		isSameSlice(x.TopologySpreadConstraints, y.TopologySpreadConstraints) &&
		x.Affinity == y.Affinity &&
		x.Resources == y.Resources &&
		x.HostNetwork == y.HostNetwork &&
		ptr.Equal(x.HostUsers, y.HostUsers) &&
		maps.Equal(x.Overhead, y.Overhead) &&
		maps.Equal(x.NodeSelector, y.NodeSelector) &&
		maps.Equal(a.Labels, b.Labels)
}

func isSameSlice[T any](a, b []T) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }
