package workloads

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The name of the DaemonSet that stands for all of DOKS's, and what those request on every node.
const (
	SystemPods     = "doks-system"
	SystemMilliCPU = 522
	SystemMiB      = 694
)

// SystemTaint is the key of a taint that DOKS's own Deployments tolerate.
const SystemTaint = "CriticalAddonsOnly"

// SystemDaemonSet renders DOKS's DaemonSets as one. It has a required anti-affinity to itself, as in Cilium's chart.
func SystemDaemonSet() Objects {
	return newComponent(
		metav1.NamespaceSystem,
		"doks",
		SystemPods,
		container("main", SystemMilliCPU, SystemMiB),
	).placed(HardAntiAffinity).
		daemonSet()
}

// SystemDeployments renders the Deployments that DOKS runs in kube-system. They are held to the nodes that match the
// selector, which may be nil.
func SystemDeployments(nodeSelector map[string]string) Objects {
	part := func(name string, containers ...corev1.Container) *component {
		c := newComponent(metav1.NamespaceSystem, "doks", name, containers...)
		c.spec.NodeSelector = nodeSelector
		c.spec.PriorityClassName = "system-cluster-critical"
		c.spec.Tolerations = []corev1.Toleration{{Key: SystemTaint, Operator: corev1.TolerationOpExists}}
		return c
	}
	return Join(
		part("coredns", limited(container("coredns", 100, 150), 0, 150)).placed(SoftAntiAffinity).deployment(2, 2),
		part("konnectivity-agent", container("agent", 0, 0)).placed(SoftSpread).deployment(2, 2),
		part("hubble-relay", container("relay", 0, 0)).deployment(1, 1),
		part("hubble-ui", container("frontend", 0, 0), container("backend", 0, 0)).withScratch("tmp").deployment(1, 1),
	)
}
