package sim

import (
	"errors"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func (w *World) serveEviction(req *request) (runtime.Object, error) {
	eviction, err := decode[*policyv1.Eviction](req)
	if err != nil {
		return nil, err
	}
	var conditions metav1.Preconditions
	if options := eviction.DeleteOptions; options != nil {
		req.dryRun = req.dryRun || len(options.DryRun) > 0
		if options.Preconditions != nil {
			conditions = *options.Preconditions
		}
	}
	pod := w.pods.get(req.namespace, req.name)
	if pod == nil {
		return nil, apierrors.NewNotFound(w.pods.groupResource(), req.name)
	}
	if conditions.UID != nil && *conditions.UID != pod.UID ||
		conditions.ResourceVersion != nil && *conditions.ResourceVersion != pod.ResourceVersion {
		return nil, apierrors.NewConflict(w.pods.groupResource(), req.name, errors.New("a precondition failed"))
	}
	return statusObject(metav1.Status{Status: metav1.StatusSuccess}), w.evict(req, pod)
}

func (w *World) evict(req *request, pod *corev1.Pod) error {
	if w.refusesEviction != nil && w.refusesEviction(pod) {
		w.evictionFailedAt = time.Now()
		return refusal(http.StatusForbidden, "forbidden: an admission policy denied the eviction")
	}
	budget, err := w.budgetToCharge(pod)
	if err != nil || req.dryRun {
		return err
	}
	if budget != nil {
		w.budgets.edit(budget, func(b *policyv1.PodDisruptionBudget) { b.Status.DisruptionsAllowed-- })
	}
	w.disrupt(req, pod)
	return nil
}

// budgetToCharge returns the budget whose room an eviction takes, which is nil if it needs none, or else the refusal.
func (w *World) budgetToCharge(pod *corev1.Pod) (*policyv1.PodDisruptionBudget, error) {
	budgets := w.budgetsOf(pod)
	if len(budgets) == 0 || !isActive(pod) || pod.Status.Phase == corev1.PodPending {
		return nil, nil
	}
	if len(budgets) > 1 {
		return nil, refusal(http.StatusInternalServerError, "This pod has more than one PodDisruptionBudget.")
	}
	budget := budgets[0]
	status := budget.Status
	if !isReady(pod) {
		policy := budget.Spec.UnhealthyPodEvictionPolicy
		intact := status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
		if intact || policy != nil && *policy == policyv1.AlwaysAllow {
			return nil, nil
		}
	}
	if status.DisruptionsAllowed > 0 {
		return budget, nil
	}
	err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type:    policyv1.DisruptionBudgetCause,
		Message: "The disruption budget " + budget.Name + " has no room",
	}}
	return nil, err
}

// disrupt deletes a pod on someone's request, and has that judged if it is the daemon's.
func (w *World) disrupt(req *request, pod *corev1.Pod) {
	if pod.DeletionTimestamp != nil {
		return
	}
	e := Eviction{At: req.sent, Pod: pod, Serving: w.isServing(pod), Process: req.process}
	if occupies(pod) {
		w.evictions = append(w.evictions, e)
	} else if m := w.machines[pod.Spec.NodeName]; m != nil {
		w.perNodeEvictions = append(w.perNodeEvictions, e)
		m.warned[AppOf(pod)] = true
	}
	if req.process != nil {
		defer w.judgeEviction(req, pod)()
	}
	w.deletePod(w.pods.edit(pod, func(pod *corev1.Pod) {
		setCondition(pod, corev1.DisruptionTarget, true, "EvictionByEvictionAPI")
	}))
}
