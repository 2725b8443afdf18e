package rules

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// Surge says whether a pod's successor is started while the pod still runs.
type Surge int

// The ways to move a pod.
const (
	NoSurge Surge = iota
	// MaySurge is for a pod whose workload has no replica to spare. It is evicted if its Deployment does not allow a
	// surge.
	MaySurge
	// MustSurge is for one that a rule lets go in no other way.
	MustSurge
)

// SurgeOf returns how a pod is moved. Block storage is attached to one node at a time, so the successor of a pod with a
// claim could not start beside it.
func SurgeOf(flags drain.Flags, pod *cluster.Pod) Surge {
	w := pod.Workload
	possible := flags.Surge && w.Kind == "Deployment" && pod.Available() && !pod.HasClaims() &&
		pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != ""
	switch {
	case !possible, w.Available() > 1 && w.Whole():
		return NoSurge
	case hasFailingTwin(pod), isOurOnlyReplica(pod), BudgetRefusal(pod) != nil:
		return MustSurge
	}
	return MaySurge
}

// Surges reports whether a plan may count on a surge, which the worker checks on the Deployment itself.
func Surges(flags drain.Flags, pod *cluster.Pod) bool {
	return pod.StrategySurges() && SurgeOf(flags, pod) != NoSurge
}
