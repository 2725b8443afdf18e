package reporter

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
)

func TestOnlyAChangeIsNews(t *testing.T) {
	pool := func(room int, reasons ...digitalocean.Reason) digitalocean.PoolStatus {
		s := digitalocean.PoolStatus{ID: "a", GroupID: "a", Owner: digitalocean.OwnerThis, Max: room}
		for _, reason := range reasons {
			note := digitalocean.Note{Reason: reason, Kind: digitalocean.NotePause, StopsGrowth: room == 0}
			if reason == digitalocean.ReasonBudget {
				note.Kind = digitalocean.NoteLimit
			}
			s.Notes = append(s.Notes, note)
		}
		return s
	}
	size := digitalocean.PoolStatus{GroupID: "a-c-4", Parent: "a"}
	sibling := digitalocean.PoolStatus{GroupID: "a-c-4", Parent: "a", ID: "b"}
	for name, c := range map[string]struct {
		before, after digitalocean.PoolStatus
		want          []string
	}{
		"paused":                 {pool(1), pool(0, digitalocean.ReasonUnusedNodes), []string{"PoolPaused"}},
		"still paused":           {pool(0, digitalocean.ReasonUnusedNodes), pool(0, digitalocean.ReasonUnusedNodes), nil},
		"freed":                  {pool(0, digitalocean.ReasonSoldOut), pool(1), []string{"PoolFreed"}},
		"sold out":               {pool(1), pool(0, digitalocean.ReasonSoldOut), []string{"SizeSoldOut"}},
		"a budget with room":     {pool(9), pool(1, digitalocean.ReasonBudget), nil},
		"a budget without":       {pool(1, digitalocean.ReasonBudget), pool(0, digitalocean.ReasonBudget), []string{"BudgetReached"}},
		"created":                {size, sibling, []string{"SiblingCreated"}},
		"deleted":                {sibling, size, []string{"SiblingDeleted"}},
		"deleted with its size":  {sibling, digitalocean.PoolStatus{}, []string{"SiblingDeleted"}},
		"first seen at start-up": {digitalocean.PoolStatus{}, sibling, nil},
	} {
		var got []string
		for _, n := range changes(c.before, c.after) {
			got = append(got, n.reason)
		}
		assert.Equal(t, c.want, got, name)
	}
}
