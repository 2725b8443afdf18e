package rules

import "github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"

// Volume keeps a pod with a volume claim from being moved for a saving, as it is down until the volume is attached
// again.
const Volume Cause = "volume_claim"

func volume() Rule {
	const remedy = "tag the pool consolidate-volumes:true if such pods may be restarted to save money"
	return Rule{Cause: Volume, Remedy: remedy, Blocks: ForSaving, Pod: func(c Case, pod *cluster.Pod) *Blocker {
		if !pod.HasClaims() || c.Offering.MovesVolumes || pod.Unmodelled != "" {
			return nil
		}
		return byPod(pod, "has a volume claim, so it moves only when its node is below the scale-down threshold")
	}}
}
