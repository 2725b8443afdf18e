package doctor

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

func (e *examination) checkDefaultMax() Check {
	var findings []Finding
	for _, pool := range e.owned(nodepools.OwnerThis) {
		if pool.Settings.Max != nil || pool.FromFlag || pool.Parent != "" {
			continue
		}
		message := fmt.Sprintf("it has no max tag, so it can grow to %d nodes", pool.ConfiguredMax)
		if pool.HourlyPrice > 0 {
			message += fmt.Sprintf(", at $%.2f an hour", float64(pool.ConfiguredMax)*pool.HourlyPrice)
		}
		findings = append(
			findings,
			about(pool, message, e.setLimit(pool, pooltags.Max, min(advice.ModestMax(pool), pool.ConfiguredMax))),
		)
	}
	return verdict("every pool of ours has a max", findings...)
}

func (e *examination) dropletsElsewhere() int {
	return survey.DropletsElsewhere(e.account.droplets, e.DOKS.Pools)
}

func (e *examination) checkDropletLimit() Check {
	a := e.account
	if a.limitErr != nil || a.dropletLimit == 0 {
		return skip("the Droplet limit cannot be read without the optional scopes account:read and droplet:read")
	}
	most := advice.Largest(e.pools.All)
	elsewhere := e.dropletsElsewhere()
	sum := fmt.Sprintf(
		"the pools can reach %s; the team has %d elsewhere, and a limit of %d",
		output.Count(most, "Droplet"),
		elsewhere,
		a.dropletLimit,
	)
	if a.dropletsErr != nil {
		sum = fmt.Sprintf(
			"the pools can reach %s; the team's limit is %d",
			output.Count(most, "Droplet"),
			a.dropletLimit,
		)
	}
	if most+elsewhere <= a.dropletLimit {
		return verdict(sum)
	}
	var fix []string
	after, ok := e.withinDropletLimit(e.afterFixes())
	for i, pool := range e.pools.All {
		if ok && adjustable(pool) && after[i].ConfiguredMax != pool.ConfiguredMax {
			fix = append(fix, e.setLimit(pool, pooltags.Max, after[i].ConfiguredMax))
		}
	}
	if len(fix) > 0 {
		return fail(sum+". Ask DigitalOcean for a higher limit, or lower the maxima:", fix...)
	}
	return fail(
		sum+". Ask DigitalOcean for a higher limit, or find Droplets to delete:",
		output.Command("doctl", "compute", "droplet", "list"),
	)
}

func (e *examination) checkCostBudget() Check {
	budget := e.Config.MaxHourlyCost
	if budget == nil && e.CloudConfig == "" && e.pools.Daemon.Document == nil {
		return skip("max_hourly_cost is in the cloud config; pass --cloud-config, or run in the pod")
	}
	if budget == nil {
		return verdict("no max_hourly_cost is set")
	}
	cost := 0.0
	mostExpensive := 0.0
	var starved []survey.Pool
	for _, pool := range e.pools.All {
		if message, unpriced := pool.Note(nodepools.ReasonPriceUnknown); unpriced {
			return fail(message, e.replaceToken())
		}
		if pool.Owner == nodepools.OwnerThis {
			cost += float64(max(pool.Target+pool.Deleting, pool.ConfiguredMin)) * pool.HourlyPrice
		}
		_, limited := pool.Note(nodepools.ReasonBudget)
		if limited && !pool.Capped && pool.Max <= pool.Target && !e.siblingCanGrow(pool) {
			starved = append(starved, pool)
			mostExpensive = max(mostExpensive, pool.HourlyPrice)
		}
	}
	sum := fmt.Sprintf("our pools take $%.2f of the $%g an hour in max_hourly_cost", cost, *budget)
	enough := strconv.FormatFloat(math.Ceil((cost+mostExpensive)*100)/100, 'f', -1, 64)
	var findings []Finding
	for _, pool := range starved {
		findings = append(findings, about(
			pool,
			fmt.Sprintf(
				"it cannot afford one more node at $%.2f, as %s. Raise that to %s or more:",
				pool.HourlyPrice,
				sum,
				enough,
			),
			e.setBudget(enough),
		))
	}
	return verdict(sum, findings...)
}

func (e *examination) siblingCanGrow(parent survey.Pool) bool {
	return slices.ContainsFunc(slices.Concat(e.pools.All, e.pools.Uncreated), func(p survey.Pool) bool {
		return p.Parent == parent.ID && p.Max > p.Target
	})
}
