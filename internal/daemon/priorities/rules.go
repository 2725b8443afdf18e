package priorities

import (
	"cmp"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// lowest is below every tag, and the lowest priority that the expander does not skip.
const lowest = -1

// rules holds the ids of the pools that have each priority.
type rules map[int][]string

func rulesFor(pools []nodepools.PoolStatus) rules {
	r := rules{}
	for _, pool := range pools {
		if priority := pool.Settings.Priority; pool.Listed && priority != nil {
			r[*priority] = append(r[*priority], cmp.Or(pool.GroupID, pool.ID))
		}
	}
	return r
}

// encode returns the expander's YAML. It adds a rule that matches every pool, since the expander
// drops a pool that no rule matches.
func (r rules) encode() ([]byte, error) {
	patterns := map[int][]string{lowest: {".*"}}
	for level, ids := range r {
		for _, id := range slices.Sorted(slices.Values(ids)) {
			patterns[level] = append(patterns[level], "^"+regexp.QuoteMeta(id)+"$")
		}
	}
	return yaml.Marshal(patterns)
}

// Tagged reports whether any of the autoscaler's pools has a priority tag.
func Tagged(pools []nodepools.PoolStatus) bool { return len(rulesFor(pools)) > 0 }
