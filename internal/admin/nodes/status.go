package nodes

import (
	"cmp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/why"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
)

// statusOf shortens an answer to what fits beside the other columns.
func statusOf(a why.Answer, now time.Time) string {
	switch {
	case a.GoesAt.After(now):
		return "goes in " + duration.HumanDuration(a.GoesAt.Sub(now))
	case !a.GoesAt.IsZero():
		return "goes now"
	}
	status := cmp.Or(words()[a.Verdict], strings.ReplaceAll(string(a.Verdict), "_", " "))
	if len(a.Lines) > 0 && a.Lines[0].Object != "" && a.Lines[0].Object != a.Name {
		status += ": " + a.Lines[0].Object
	}
	return status
}

// words has those for the verdicts that do not speak for themselves.
func words() map[why.Verdict]string {
	return map[why.Verdict]string{
		Unsearched:       "not checked; run why node",
		why.NotOurs:      "pool is not opted in",
		why.NoAutoscaler: "no autoscaler runs",
		why.Leaving:      "being removed",
		why.Moving:       "being drained",
		why.AtMin:        "pool is at its min",
		why.AtMax:        "pool is at its max",
		why.Busy:         "too full to remove",
		why.NoRoom:       "no room for its pods",
		why.WillGo:       "next to be moved",

		why.Verdict(disruption.Unsettled):     "goes once pods settle",
		why.Verdict(disruption.OutsideWindow): "goes in the next window",
		why.Verdict(disruption.BackingOff):    "last move failed",
		why.Verdict(disruption.LoadChanging):  "goes once load settles",
		why.Verdict(disruption.SpareRoom):     "kept as spare room",

		why.Verdict(rules.LocalStorage): "local data",
		why.Verdict(rules.Volume):       "has a volume",
		why.Verdict(rules.NoRequest):    "no memory request",
		why.Verdict(rules.Budget):       "disruption budget",
		why.Verdict(rules.NotSafe):      "annotated to stay",
		why.Verdict(rules.DoNotDisrupt): "annotated to stay",
		why.Verdict(rules.Disabled):     "annotated to stay",
		why.Verdict(rules.RunningTask):  "running task",
		why.Verdict(rules.Bare):         "no controller",
		why.Verdict(rules.Apart):        "replicas kept apart",
		why.Verdict(rules.Unavailable):  "replica not ready",
	}
}
