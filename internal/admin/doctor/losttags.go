package doctor

import (
	"slices"
	"strings"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// checkLostTags finds the pools that the daemon has scaled, and that nobody has disabled or released since.
func (e *examination) checkLostTags() Check {
	if found := e.history(); found.Namespace == "" && found.Err != nil {
		return skip("the daemon's record of the tags cannot be read: " + found.Err.Error())
	} else if found.Namespace == "" {
		return skip("no daemon has recorded any tags")
	}
	var findings []Finding
	for _, pool := range e.pools.All {
		if !e.hasLostTags(pool) {
			continue
		}
		message := "it has lost its tags, so nothing scales it. If that is meant, set --enabled=false. "
		if advice.Terraformed(e.DOKS.Pools) {
			message += "Terraform owns this cluster, and each apply removes the tags that its files lack, so add " +
				"these there: " + strings.Join(e.rememberedTags(pool), " ") + ". "
		}
		findings = append(findings, about(pool, message+"To put them back:", e.restoreTags(pool)))
	}
	return verdict("no pool that the daemon has scaled has lost its tags", findings...)
}

func (e *examination) hasLostTags(pool survey.Pool) bool {
	return e.needNodes() == "" && pool.Owner == nodepools.OwnerNone &&
		state.Has(pool.PoolStatus, nodepools.ReasonNotEnabled) &&
		len(e.rememberedTags(pool)) > 0
}

// rememberedTags returns those that can be read, as people can edit the record.
func (e *examination) rememberedTags(pool survey.Pool) []string {
	settings, _ := pooltags.Parse(e.history().Usage.Tagged[pool.GroupID].Tags)
	settings.SiblingOf = nil
	return settings.Tags(pooltags.AliasPrefix)
}

// restoreTags keeps the tags that the pool has, since they may be newer than the record, unless the result would be
// invalid.
func (e *examination) restoreTags(pool survey.Pool) string {
	remembered := e.rememberedTags(pool)
	missing := slices.DeleteFunc(slices.Clone(remembered), func(tag string) bool {
		return slices.ContainsFunc(pool.API.Tags, func(present string) bool { return keyOf(present) == keyOf(tag) })
	})
	for _, tags := range [][]string{missing, remembered} {
		r := enabling(tags)
		if _, err := pooledit.NewPlan(pool.API, r); err == nil {
			return e.set(pool, r)
		}
	}
	return e.set(pool, advice.OptIn(pool))
}

func keyOf(tag string) pooltags.Key {
	_, key, _ := pooltags.Split(tag)
	return key
}

// enabling is the request for some tags, and for the one that enables the pool.
func enabling(tags []string) pooledit.Request {
	set := map[pooltags.Key]string{}
	for _, tag := range tags {
		_, key, value := pooltags.Split(tag)
		set[key] = strings.TrimPrefix(set[key]+","+value, ",")
	}
	set[pooltags.Enabled] = "true"
	return pooledit.Request{Set: set}
}
