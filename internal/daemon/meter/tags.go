package meter

import (
	"reflect"
	"slices"
	"strings"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// watchTags remembers the tags of the pools that we scale, and records it when nothing opts such a pool in any more.
// That is what a Terraform apply does which does not know of them. It reports whether what is remembered has changed.
func (m *Meter) watchTags(status nodepools.Status) (changed bool) {
	if status.ListedAt.Equal(m.tagsListedAt) ||
		slices.ContainsFunc(status.Warnings, func(n nodepools.Note) bool {
			return n.Reason == nodepools.ReasonTagsHidden
		}) {
		return false
	}
	m.tagsListedAt = status.ListedAt
	var tagged map[string]history.Tagged
	for _, pool := range status.Pools {
		last, known := m.usage.Tagged[pool.GroupID]
		switch {
		case pool.Parent != "" || pool.FromFlag:
			continue
		case pool.Owner == nodepools.OwnerThis:
			last = history.Tagged{Tags: pool.Settings.Tags(pooltags.AliasPrefix)}
		case !known || pool.Owner == nodepools.OwnerManaged || state.Has(pool, nodepools.ReasonDisabled):
			continue
		case state.Has(pool, nodepools.ReasonNotEnabled) && !last.Lost:
			last.Lost = true
			m.Record(decision.Decision{
				Kind:    decision.Tags,
				Outcome: decision.Lost,
				Pool:    pool.Name,
				PoolID:  pool.GroupID,
				What:    "Pool " + pool.Name + " is no longer scaled",
				Why: "no tag enables it any more. Put these back, in Terraform too if that owns the pool, or tag it " +
					"enabled:false: " + strings.Join(last.Tags, " "),
			})
		}
		if tagged == nil {
			tagged = map[string]history.Tagged{}
		}
		tagged[pool.GroupID] = last
	}
	changed = !reflect.DeepEqual(tagged, m.usage.Tagged)
	m.usage.Tagged = tagged
	return changed
}
