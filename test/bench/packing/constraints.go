package packing

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// checkModelled refuses a hard constraint that the packing would overlook, since its price would then be too low.
func checkModelled(pod *corev1.Pod) error {
	affinity := cmp.Or(pod.Spec.Affinity, &corev1.Affinity{})
	switch {
	case !labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set{corev1.LabelOSStable: "linux"}),
		affinity.NodeAffinity != nil && affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil:
		return fmt.Errorf("a choice of nodes is %w", ErrNotModelled)
	case affinity.PodAffinity != nil && len(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0:
		return fmt.Errorf("required pod affinity is %w", ErrNotModelled)
	case slices.ContainsFunc(antiAffinity(pod), func(term corev1.PodAffinityTerm) bool {
		return term.TopologyKey != corev1.LabelHostname || term.NamespaceSelector != nil
	}):
		return fmt.Errorf(
			"anti-affinity by another key than the hostname, or with a namespace selector, is %w",
			ErrNotModelled,
		)
	}
	return nil
}

// checkSpread accepts only the hard spread that [perNode] can express.
func checkSpread(pods []*corev1.Pod) error {
	for _, pod := range pods {
		for _, spread := range hardSpread(pod) {
			honorsTaints := spread.NodeTaintsPolicy != nil &&
				*spread.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor
			if spread.TopologyKey != corev1.LabelHostname || honorsTaints ||
				slices.ContainsFunc(pods, func(other *corev1.Pod) bool {
					return other.Namespace == pod.Namespace && selects(spread.LabelSelector, other) != (other == pod)
				}) {
				return fmt.Errorf(
					"%s: a hard spread other than that of one set over all hostnames is %w",
					pod.Name,
					ErrNotModelled,
				)
			}
		}
	}
	return nil
}

// perNode returns how many pods of one set a node may hold. The system pool's node takes none of them and is still a
// domain of their spread. So the lowest count is always zero, and no node may hold more than the skew.
func perNode(pod *corev1.Pod) int {
	if conflict(pod, pod) {
		return 1
	}
	most := podsPerNode
	for _, spread := range hardSpread(pod) {
		most = min(most, int(spread.MaxSkew))
	}
	return most
}

// conflict reports whether two pods cannot share a node.
func conflict(a, b *corev1.Pod) bool {
	return repels(a, b) || repels(b, a) || slices.ContainsFunc(hostPorts(a), func(x corev1.ContainerPort) bool {
		return slices.ContainsFunc(hostPorts(b), func(y corev1.ContainerPort) bool {
			return x.HostPort == y.HostPort && x.Protocol == y.Protocol &&
				(x.HostIP == y.HostIP || onEveryAddress(x) || onEveryAddress(y))
		})
	})
}

func repels(pod, other *corev1.Pod) bool {
	return slices.ContainsFunc(antiAffinity(pod), func(term corev1.PodAffinityTerm) bool {
		inScope := slices.Contains(term.Namespaces, other.Namespace) ||
			len(term.Namespaces) == 0 && other.Namespace == pod.Namespace
		return inScope && selects(term.LabelSelector, other)
	})
}

func selects(selector *metav1.LabelSelector, pod *corev1.Pod) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(pod.Labels))
}

func antiAffinity(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func hardSpread(pod *corev1.Pod) []corev1.TopologySpreadConstraint {
	return slices.DeleteFunc(
		slices.Clone(pod.Spec.TopologySpreadConstraints),
		func(c corev1.TopologySpreadConstraint) bool {
			return c.WhenUnsatisfiable != corev1.DoNotSchedule
		},
	)
}

// hostPorts returns those of the containers and the sidecars.
func hostPorts(pod *corev1.Pod) (ports []corev1.ContainerPort) {
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool {
		return c.RestartPolicy == nil
	})
	for _, container := range slices.Concat(sidecars, pod.Spec.Containers) {
		ports = append(ports, container.Ports...)
	}
	return slices.DeleteFunc(ports, func(port corev1.ContainerPort) bool { return port.HostPort == 0 })
}

func onEveryAddress(port corev1.ContainerPort) bool {
	return port.HostIP == "" || port.HostIP == "0.0.0.0"
}
