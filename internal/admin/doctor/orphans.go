package doctor

import (
	"slices"
	"strconv"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/probe"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
)

// checkOrphans finds the pools that we created for a parent that no longer wants them.
func (e *examination) checkOrphans() Check {
	var findings []Finding
	for _, pool := range e.pools.All {
		why, retired := pool.Note(digitalocean.ReasonRetired)
		if !retired {
			continue
		}
		if pool.Target == 0 && len(pool.API.Nodes) == 0 {
			findings = append(findings, about(pool, why+". It is empty, and a running doks-autoscaler deletes it within an hour. To delete it now:",
				doctl("node-pool", "delete", e.DOKS.ID, pool.ID)))
			continue
		}
		keep := withoutSiblingTag(pool)
		keep.Set = map[pooltags.Key]string{pooltags.Enabled: "true", pooltags.Max: strconv.Itoa(advice.ModestMax(pool))}
		findings = append(findings, about(pool, why+". It stays until its pods fit elsewhere. To keep it as a pool of your own:", e.set(pool, keep)))
	}
	return verdict("no sibling pool has outlived its use", findings...)
}

func withoutSiblingTag(pool survey.Pool) pooledit.Request {
	return pooledit.Request{RemoveTags: slices.DeleteFunc(slices.Clone(pool.API.Tags), func(tag string) bool {
		_, key, _ := pooltags.Split(tag)
		return key != pooltags.SiblingOf
	})}
}

func (e *examination) checkProbePools() Check {
	var findings []Finding
	for _, pool := range e.pools.All {
		if probe.IsScratch(pool.API) {
			findings = append(findings, about(pool, "a probe that was killed has left it, unless that probe still runs; remove it", doctl("node-pool", "delete", e.DOKS.ID, pool.ID)))
		}
	}
	return verdict("no probe has left a pool", findings...)
}
