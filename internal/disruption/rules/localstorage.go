package rules

import (
	"slices"
	"strings"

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
			if !slices.Contains(strings.Split(pod.Annotations[doksnode.SafeLocalVolumes], ","), name) {
				return byPod(pod, "keeps data on the node, in the volume "+name)
			}
		}
		return nil
	}}
}
