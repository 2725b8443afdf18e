package rules

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// LocalStorage keeps a pod that has data on its node. The autoscaler overlooks that on a system pod, so there it only stops a saving.
const LocalStorage Cause = "local_storage"

func localStorage() Rule {
	const remedy = "name the volume in its workload's pod annotation " + doksnode.SafeLocalVolumes + " if the data may be lost"
	return Rule{Cause: LocalStorage, Remedy: remedy, Blocks: always, Pod: func(c Case, pod *cluster.Pod) *Blocker {
		if !c.SkipLocalStorage || isSafeToEvict(pod) || c.isSystemPod(pod) && c.Removal != ForSaving {
			return nil
		}
		for _, name := range drain.LocalVolumes(pod) {
			if !c.mayLose(pod, name) {
				return byPod(pod, "keeps data on the node, in the volume "+name)
			}
		}
		return nil
	}}
}

// mayLose reports whether a local volume may go with its node. An emptyDir has nothing in it if its pod has never started.
// A repair leaves it to the budget of an operator's agent to protect what that has on the node.
func (c Case) mayLose(pod *cluster.Pod, volume string) bool {
	isEmptyDir := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == volume && v.EmptyDir != nil })
	unused := c.Removal != ByAutoscaler && pod.Broken() && cluster.HasNotStarted(pod.Pod)
	return slices.Contains(strings.Split(pod.Annotations[doksnode.SafeLocalVolumes], ","), volume) ||
		isEmptyDir && (c.DeleteEmptyDirData || unused) || pod.PerNode && c.Removal == ForRepair
}
