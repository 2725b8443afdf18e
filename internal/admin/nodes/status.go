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
		Unsearched:       "ask why node",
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
		why.Verdict(rules.Volume):       "volume",
		why.Verdict(rules.NoRequest):    "no request",
		why.Verdict(rules.Budget):       "budget",
		why.Verdict(rules.NotSafe):      "annotation",
		why.Verdict(rules.DoNotDisrupt): "annotation",
		why.Verdict(rules.Disabled):     "annotation",
		why.Verdict(rules.RunningTask):  "task",
		why.Verdict(rules.Bare):         "pod",
		why.Verdict(rules.Apart):        "spread",
		why.Verdict(rules.Unavailable):  "not ready",
	}
}
