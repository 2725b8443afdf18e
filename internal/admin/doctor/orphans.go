package doctor

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/probe"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// checkOrphans finds the pools that we created for a parent that no longer wants them, or that nobody looks after any
// more.
func (e *examination) checkOrphans() Check {
	var findings []Finding
	for _, pool := range e.pools.All {
		if why := e.whyLeftBehind(pool); why != "" {
			findings = append(findings, e.leftBehind(pool, why))
			continue
		}
		why, retired := pool.Note(nodepools.ReasonRetired)
		if !retired {
			continue
		}
		if isEmpty(pool) {
			findings = append(findings, about(
				pool,
				why+". It is empty, and a running doks-autoscaler deletes it within an hour. To delete it now:",
				doctl("node-pool", "delete", e.DOKS.ID, pool.ID),
			))
			continue
		}
		keep := withoutSiblingTag(pool)
		keep.Set = map[pooltags.Key]string{pooltags.Enabled: "true", pooltags.Max: strconv.Itoa(advice.ModestMax(pool))}
		findings = append(findings, about(
			pool,
			why+". It stays until its pods fit elsewhere. To keep it as a pool of your own:",
			e.set(pool, keep),
		))
	}
	return verdict("no unused sibling pool is left over", findings...)
}

func isEmpty(pool survey.Pool) bool { return pool.Target == 0 && len(pool.API.Nodes) == 0 }

// whyLeftBehind says why nothing will ever shrink or delete a sibling, or is empty. A parent that is disabled is frozen
// on purpose, and one with wrong or lost tags has a finding of its own, whose fix brings the siblings back too.
func (e *examination) whyLeftBehind(pool survey.Pool) string {
	switch parent := e.pools.Head(pool); {
	case pool.Parent == "":
		return ""
	case pool.Owner == nodepools.OwnerThis && e.isUninstalled():
		return "doks-autoscaler is not installed"
	case !state.Has(pool.PoolStatus, nodepools.ReasonParentStopped):
		return ""
	case state.Has(parent.PoolStatus, nodepools.ReasonManagedByDOKS):
		return fmt.Sprintf("its parent %q has been handed to DOKS's autoscaler", parent.Name)
	case state.Has(parent.PoolStatus, nodepools.ReasonNotEnabled) && !e.hasLostTags(parent):
		return fmt.Sprintf("its parent %q is no longer tagged", parent.Name)
	}
	return ""
}

// leftBehind deletes only an empty pool. DOKS's autoscaler drains the others, with regard for their pods.
func (e *examination) leftBehind(pool survey.Pool, why string) Finding {
	why = "it is a sibling, and " + why
	if isEmpty(pool) {
		return about(
			pool,
			why+", so nothing deletes it. It is empty; to delete it:",
			doctl("node-pool", "delete", e.DOKS.ID, pool.ID),
		)
	}
	least := 0
	if e.needNodes() == "" && e.needNoDryRun() == "" {
		if hosting, _ := e.hosting(); hosting[pool.ID] { // the check of our own pod reports a failure
			least = 1
		}
	}
	return about(
		pool,
		fmt.Sprintf(
			"%s, so nothing shrinks it, and you pay for its %s. To have DOKS's autoscaler drain and remove each node "+
				"whose pods fit elsewhere:",
			why,
			output.Count(pool.API.Count, "node"),
		),
		e.release(pool, least, max(pool.API.Count, 1)),
	)
}

func withoutSiblingTag(pool survey.Pool) pooledit.Request {
	return pooledit.Request{
		RemoveTags: slices.DeleteFunc(slices.Clone(pool.API.Tags), func(tag string) bool {
			return keyOf(tag) != pooltags.SiblingOf
		}),
	}
}

func (e *examination) checkProbePools() Check {
	var findings []Finding
	for _, pool := range e.pools.All {
		if probe.IsScratch(pool.API) {
			findings = append(findings, about(
				pool,
				"it is the scratch pool of doks-autoscaler probe, and is still billed; remove it unless that "+
					"command is still running",
				doctl("node-pool", "delete", e.DOKS.ID, pool.ID),
			))
		}
	}
	return verdict("no probe has left a pool", findings...)
}
