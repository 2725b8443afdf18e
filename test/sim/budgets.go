package sim

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func covers(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	return budget.Namespace == pod.Namespace && selects(budget.Spec.Selector, pod)
}

func (w *World) budgetsOf(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	return filter(w.budgets.all(), func(b *policyv1.PodDisruptionBudget) bool { return covers(b, pod) })
}

// syncBudgets is the disruption controller.
func (w *World) syncBudgets() {
	all := w.pods.all()
	for _, budget := range w.budgets.all() {
		pods := filter(all, func(pod *corev1.Pod) bool { return covers(budget, pod) })
		expected, desired := w.demandOf(budget, pods)
		healthy := int32(count(pods, func(pod *corev1.Pod) bool { return isActive(pod) && isReady(pod) }))
		allowed := max(min(healthy-desired, expected), 0)
		s := budget.Status
		if s.ExpectedPods == expected && s.DesiredHealthy == desired &&
			s.CurrentHealthy == healthy && s.DisruptionsAllowed == allowed {
			continue
		}
		w.budgets.edit(budget, func(b *policyv1.PodDisruptionBudget) {
			b.Status = policyv1.PodDisruptionBudgetStatus{
				ObservedGeneration: b.Generation,
				ExpectedPods:       expected,
				DesiredHealthy:     desired,
				CurrentHealthy:     healthy,
				DisruptionsAllowed: allowed,
			}
		})
	}
}

// demandOf returns how many pods a budget expects, and how many of them must be healthy.
func (w *World) demandOf(budget *policyv1.PodDisruptionBudget, pods []*corev1.Pod) (expected, desired int32) {
	spec := budget.Spec
	if spec.MinAvailable != nil && spec.MinAvailable.Type == intstr.Int {
		return int32(len(pods)), spec.MinAvailable.IntVal
	}
	counted := map[types.UID]bool{}
	for _, pod := range pods {
		if of, ok := w.workloadOf(pod); ok && !isSurged(pod) && !counted[of.uid] {
			counted[of.uid] = true
			expected += of.wanted
		}
	}
	if spec.MaxUnavailable != nil {
		return expected, max(expected-scaled(spec.MaxUnavailable, expected, true), 0)
	}
	return expected, scaled(spec.MinAvailable, expected, true)
}

func scaled(amount *intstr.IntOrString, total int32, roundUp bool) int32 {
	value, _ := intstr.GetScaledValueFromIntOrPercent(amount, int(total), roundUp) // a missing amount is zero
	return int32(value)
}
