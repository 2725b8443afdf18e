package survey

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

func operatorsOf(facts Facts) map[types.UID]string {
	operators := maps.Collect(maps.All(facts.Operators))
	note := func(set metav1.Object) {
		if owner := metav1.GetControllerOfNoCopy(set); owner != nil {
			operators[set.GetUID()] = owner.Kind
		}
	}
	for _, set := range facts.Objects.StatefulSets {
		note(set)
	}
	for _, set := range facts.Objects.DaemonSets {
		note(set)
	}
	return operators
}

// IsOwn reports whether a pod is one of our autoscaler, or of a dry run.
func (s *Cluster) IsOwn(pod *cluster.Pod) bool {
	return objects.IsOurPod(pod.Pod) || s.OwnDeployment != "" && pod.Workload.UID == s.OwnDeployment
}

// OperatorOf returns the kind of the custom resource from which an operator makes a pod or its workload, or is empty.
func (s *Cluster) OperatorOf(pod *cluster.Pod) string {
	if owner := objects.OperatorOf(pod.Pod); owner != nil {
		return owner.Kind
	}
	return s.operators[pod.Workload.UID]
}

// IsEditable reports whether a change to a pod's template would last, and is the user's to make. An operator would undo
// it, as DOKS does in kube-system, and the pods of a task come and go.
func (s *Cluster) IsEditable(pod *cluster.Pod) bool {
	switch pod.Workload.Kind {
	case "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet":
		return s.OperatorOf(pod) == "" && pod.Namespace != metav1.NamespaceSystem && !s.IsOwn(pod)
	}
	return false
}
