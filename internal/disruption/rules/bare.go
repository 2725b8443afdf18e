package rules

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Bare keeps a pod that no known controller would make again. A repair trusts any controller, as kubectl drain does.
const Bare Cause = "bare_pod"

func bare() Rule {
	const remedy = "annotate it with " + doksnode.SafeToEvict + "=true if it may be lost"
	return Rule{Cause: Bare, Remedy: remedy, Blocks: always, Pod: func(c Case, pod *cluster.Pod) *Blocker {
		switch owner := metav1.GetControllerOfNoCopy(pod.Pod); {
		case isSafeToEvict(pod), c.isNotSafe(pod), c.Forces(pod):
		case owner == nil:
			return byPod(pod, "has no controller to recreate it")
		case c.SkipCustomPods && c.Removal != ForRepair && objects.OperatorOf(pod.Pod) != nil:
			return byPod(
				pod,
				"is owned by "+owner.Kind+" "+owner.Name+", a kind of controller that the autoscaler does not know",
			)
		}
		return nil
	}}
}
