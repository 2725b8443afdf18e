package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

func (e *examination) checkPools() Check {
	var findings []Finding
	for _, message := range e.warnings(nodepools.ReasonUnmatchedSpec) {
		findings = append(findings, Finding{Message: message, Fix: []string{e.editFlags()}})
	}
	ours := e.owned(nodepools.OwnerThis)
	siblings := len(slices.DeleteFunc(slices.Clone(e.pools.All), func(p survey.Pool) bool {
		return !p.Capped || p.Owner != nodepools.OwnerThis
	}))
	if len(ours) == 0 {
		if e.needNoDryRun() != "" {
			return verdict("no pool is tagged yet, and a dry run needs none", findings...)
		}
		findings = append(findings, e.noPools())
	}
	return verdict(
		fmt.Sprintf("doks-autoscaler scales %d of %s", len(ours)+siblings, output.Count(len(e.pools.All), "pool")),
		findings...)
}

// noPools has a pool to propose, as the provider takes an empty list for a fault.
func (e *examination) noPools() Finding {
	if i := slices.IndexFunc(e.pools.All, e.hasLostTags); i >= 0 {
		pool := e.pools.All[i]
		return Finding{
			Message: fmt.Sprintf("no pool is scaled by doks-autoscaler, as pool %q has lost its tags", pool.Name),
			Fix:     []string{e.restoreTags(pool)},
		}
	}
	// The likeliest candidate: one that the user has begun on, else one that DOKS scales, else the largest.
	rank := func(p survey.Pool) int {
		switch {
		case p.Parent != "":
			return -1
		case slices.ContainsFunc(p.API.Tags, pooltags.Ours):
			return 2 * pooltags.MaxNodes
		case p.Owner == nodepools.OwnerManaged:
			return pooltags.MaxNodes
		default:
			return p.Target
		}
	}
	pool := slices.MaxFunc(e.pools.All, func(a, b survey.Pool) int { return rank(a) - rank(b) })
	return Finding{
		Message: "no pool is scaled by doks-autoscaler; if you tagged one at its creation, DigitalOcean may have " +
			"dropped the tags. " +
			fmt.Sprintf("To start with pool %q:", pool.Name),
		Fix: []string{e.set(pool, advice.OptIn(pool))},
	}
}

func (e *examination) checkTags(ctx context.Context) Check {
	var findings []Finding
	for _, pool := range e.pools.All {
		message, invalid := pool.Note(nodepools.ReasonInvalidTags)
		_, tagErr := pooltags.Parse(pool.API.Tags)
		switch {
		case invalid && pool.Parent == "" && pool.Settings.SiblingOf != nil:
			findings = append(findings, about(pool, message, e.set(pool, withoutSiblingTag(pool))))
		case invalid && tagErr != nil:
			findings = append(findings, about(pool, message, e.set(pool, pooledit.Mend(pool.API))))
		case invalid: // two --nodes flags are at odds
			findings = append(findings, about(pool, message, e.editFlags()))
		case pool.Owner == nodepools.OwnerThis && len(e.warnings(nodepools.ReasonSizeNotOffered)) > 0:
			problems, _ := e.CheckSizes(ctx, pool.API.Tags) // the check of the scopes reports a failure
			for _, problem := range problems {
				findings = append(findings, about(pool, problem.String()+". The pool scales without it. To remove it:",
					e.set(pool, pooledit.Request{RemoveTags: []string{problem.Tag}})))
			}
		}
		if keys := pool.Settings.Ineffective(); len(keys) > 0 && pool.Parent == "" && !invalid {
			consolidate := pooledit.Request{
				Set: map[pooltags.Key]string{pooltags.ConsolidateAfter: advice.ConsolidateAfter},
			}
			message := fmt.Sprintf(
				"its tag %s has no effect without the tag %s. Remove the first, or add the second:",
				keys[0],
				pooltags.ConsolidateAfter,
			)
			findings = append(findings, about(pool, message, e.set(pool, consolidate)))
		}
	}
	return verdict("all tags are valid", findings...)
}

func (e *examination) checkMisplacedTags() Check {
	var findings []Finding
	others := slices.DeleteFunc(slices.Clone(e.DOKS.Tags), pooltags.Ours)
	if misplaced := pooledit.Missing(e.DOKS.Tags, others); len(misplaced) > 0 {
		findings = append(findings, Finding{
			Message: fmt.Sprintf(
				"the cluster has the tags %q, which count only on a pool; use pools set, and remove them "+
					"(doctl also resets the maintenance window, unless you add --maintenance-window)",
				misplaced,
			),
			Fix: []string{doctl("update", e.DOKS.ID, "--tag="+strings.Join(others, ","))},
		})
	}
	for _, pool := range e.pools.All {
		if finding, ok := e.labelsMeantAsTags(pool); ok {
			findings = append(findings, finding)
		}
	}
	return verdict("no autoscaler tag is on the cluster itself, or is written as a label", findings...)
}

// labelsMeantAsTags passes over a label that a tag has since replaced: it does no harm.
func (e *examination) labelsMeantAsTags(pool survey.Pool) (Finding, bool) {
	labels := slices.DeleteFunc(slices.Sorted(maps.Keys(pool.API.Labels)), func(name string) bool {
		return !pooltags.Ours(name)
	})
	meant := make([]string, len(labels))
	for i, name := range labels {
		meant[i] = name + ":" + pool.API.Labels[name]
	}
	r, missing := pooledit.Merge(pool.API, meant)
	if !missing {
		if len(labels) == 0 || slices.ContainsFunc(pool.API.Tags, pooltags.Ours) {
			return Finding{}, false
		}
		r = advice.OptIn(pool)
	}
	return about(
		pool,
		fmt.Sprintf("%q are Kubernetes labels, but only DigitalOcean tags count", labels),
		e.set(pool, r),
	), true
}

func (e *examination) checkTwoOwners() Check {
	var findings []Finding
	for _, pool := range e.pools.All {
		if _, conflict := pool.Note(nodepools.ReasonConflict); !conflict {
			continue
		}
		r := advice.OptIn(pool)
		if _, err := pooltags.Parse(pool.API.Tags); err == nil && pool.Settings.Max != nil {
			// The tags say what the user wants from now on.
			least, most := pool.Settings.Limits()
			r.Set[pooltags.Min] = strconv.Itoa(least)
			r.Set[pooltags.Max] = strconv.Itoa(most)
		}
		findings = append(findings, about(
			pool,
			"it is opted in and also has auto_scale on, so only DOKS's managed autoscaler scales it; take it over, "+
				"or hand it back with --release",
			e.set(pool, r),
		))
	}
	return verdict("no pool is claimed by both autoscalers", findings...)
}

func (e *examination) checkOverlap() Check {
	var findings []Finding
	for _, managed := range e.owned(nodepools.OwnerManaged) {
		var rivals []string
		for _, ours := range e.owned(nodepools.OwnerThis) {
			if mayGrow(managed) && mayGrow(ours) && slices.Equal(barriers(managed), barriers(ours)) {
				rivals = append(rivals, ours.Name)
			}
		}
		if len(rivals) > 0 {
			findings = append(
				findings,
				about(managed, fmt.Sprintf("DOKS's autoscaler scales it and it has the same taints as our %q, "+
					"so one pending pod can make both autoscalers buy a node; take it over, or taint it", rivals),
					e.set(managed, advice.OptIn(managed))),
			)
		}
	}
	return verdict("no managed pool takes the same pods as one of ours", findings...)
}

func mayGrow(pool survey.Pool) bool { return pool.ConfiguredMax > min(pool.ConfiguredMin, pool.Target) }

// barriers lists what a pod must tolerate to run on the pool.
func barriers(pool survey.Pool) []string {
	var all []string
	if gpu := doksnode.GPUOfSlug(pool.Size); gpu.Count > 0 {
		all = append(all, doksnode.GPUResource(gpu.Vendor)+"=") // DOKS adds this taint itself
	}
	for _, taint := range pool.API.Taints {
		if taint.Effect != "PreferNoSchedule" {
			all = append(all, taint.Key+"="+taint.Value)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}
