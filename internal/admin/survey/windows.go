package survey

import (
	"cmp"
	"fmt"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/schedule"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// Window is one of a pool's tags min-during and consolidate-during. Scripts rely on its JSON names.
type Window struct {
	Key   pooltags.Key `json:"key"`
	Value string       `json:"value"`
	// Words says what it means.
	Words   string `json:"words"`
	InForce bool   `json:"inForce"`
	// End is that of the occurrence in force, or else of the next.
	NextStart time.Time `json:"nextStart"`
	End       time.Time `json:"end"`
}

func (w Window) String() string {
	state := ""
	if w.InForce {
		state = "in force until " + schedule.Moment(w.End) + "; "
	}
	return fmt.Sprintf("%s; %snext from %s", w.Words, state, schedule.Moment(w.NextStart))
}

// Windows returns those of a pool at a moment. A sibling has none of its own.
func (p Pools) Windows(pool Pool, now time.Time) []Window {
	if pool.Parent != "" {
		return nil
	}
	return WindowsOf(pool.Settings, p.TimeZone, now)
}

// WindowsOf returns the windows of some settings as they stand at a moment, in a zone that has been checked.
func WindowsOf(settings pooltags.Settings, timeZone string, now time.Time) (all []Window) {
	zone, _ := schedule.Zone(timeZone)
	now = now.In(cmp.Or(zone, time.UTC))
	add := func(key pooltags.Key, w schedule.Window, what string) {
		span := w.Next(now)
		described := Window{
			Key:       key,
			Value:     w.Text,
			Words:     fmt.Sprintf("%s %s (%s)", what, w, now.Location()),
			NextStart: span.Start,
			End:       span.End,
		}
		described.InForce = !span.Start.After(now)
		if described.InForce {
			described.NextStart = w.Next(span.End).Start
		}
		all = append(all, described)
	}
	for _, w := range schedule.Of(settings.MinDuring.Values()) {
		add(pooltags.MinDuring, w, "at least "+output.Count(w.Nodes, "node"))
	}
	for _, w := range schedule.Of(settings.ConsolidateDuring.Values()) {
		add(pooltags.ConsolidateDuring, w, "moves may begin")
	}
	return all
}
