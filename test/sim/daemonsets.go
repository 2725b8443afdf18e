package sim

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// EnableDaemonSetEviction is the annotation by which a DaemonSet's pod asks to be evicted in a drain, or not to be.
const EnableDaemonSetEviction = "cluster-autoscaler.kubernetes.io/enable-ds-eviction"

func (w *World) syncDaemonSets() {
	owned := w.podsByController()
	for _, set := range w.daemonSets.all() {
		served := map[string]bool{}
		for _, pod := range owned[set.UID] {
			served[daemonNode(pod)] = true
			if w.machines[daemonNode(pod)] == nil {
				w.removePod(pod)
			}
		}
		for _, node := range w.nodes.all() {
			if !served[node.Name] {
				w.createDaemonPod(set, node)
			}
		}
	}
}

func (w *World) createDaemonPod(set *appsv1.DaemonSet, node *corev1.Node) {
	pod := podFrom(set, set.Spec.Template)
	for _, key := range []string{corev1.TaintNodeUnreachable, corev1.TaintNodeUnschedulable} {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
			Key:      key,
			Operator: corev1.TolerationOpExists,
		})
	}
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches {
		return
	}
	for _, taint := range node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && toleration(pod, taint) == nil {
			return
		}
	}
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	byName := corev1.NodeSelectorRequirement{
		Key:      metav1.ObjectNameField,
		Operator: corev1.NodeSelectorOpIn,
		Values:   []string{node.Name},
	}
	pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{byName}}},
		},
	}
	_ = w.createPod(set, pod) // it is tried again
}

// daemonNode returns the node that a DaemonSet has made a pod for, or "" for any other pod.
func daemonNode(pod *corev1.Pod) string {
	if !isDaemon(pod) {
		return ""
	}
	required := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	return required.NodeSelectorTerms[0].MatchFields[0].Values[0]
}
