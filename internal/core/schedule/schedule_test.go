package schedule

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func at(t *testing.T, zone, moment string) time.Time {
	t.Helper()
	location, err := Zone(zone)
	require.NoError(t, err)
	parsed, err := time.Parse(time.RFC3339, moment)
	require.NoError(t, err)
	return parsed.In(location)
}

func TestWords(t *testing.T) {
	for text, want := range map[string]string{
		"mon-fri_0800-1800:5": "Monday to Friday from 08:00 to 18:00",
		"sat_2200-0630":       "every Saturday from 22:00 to 06:30 the next day",
		"daily_0000-2400":     "every day from 00:00 to 24:00",
		"fri-mon_1800-0000":   "Friday to Monday from 18:00 to 24:00",
	} {
		assert.Equal(t, want, Of([]string{text})[0].String())
	}
	for _, wrong := range []string{
		"", "mon-fri", "0800-1800", "mon_800-1800", "mon_0860-1800", "mon_2400-0100", "mon_0800-2401", "mon_0800-0800",
		"mon-fry_0800-1800", "daily-fri_0800-1800", "mon_0800-1800:", "mon_0800-1800:-1",
	} {
		_, _, ok := Parse(wrong)
		assert.False(t, ok, wrong)
	}
}

func TestNext(t *testing.T) {
	const berlin, newYork = "Europe/Berlin", "America/New_York"
	for name, c := range map[string]struct{ window, zone, now, start, end string }{
		"over the weekend": {"mon-fri_0800-1800", "", "2026-03-06T18:00:00Z", "2026-03-09T08:00:00Z",
			"2026-03-09T18:00:00Z"},
		"past midnight, on Saturday": {"mon-fri_2200-0600", "", "2026-03-07T05:59:00Z", "2026-03-06T22:00:00Z",
			"2026-03-07T06:00:00Z"},
		"a range that wraps": {"sat-mon_0100-0200", "", "2026-03-09T02:00:00Z", "2026-03-14T01:00:00Z",
			"2026-03-14T02:00:00Z"},
		"the day is the zone's": {"mon_0000-0100", "Pacific/Auckland", "2026-03-08T10:00:00Z",
			"2026-03-09T00:00:00+13:00", "2026-03-09T01:00:00+13:00"},
		"the first day of summer": {"daily_0800-1800", berlin, "2026-03-28T18:00:00+01:00",
			"2026-03-29T08:00:00+02:00", "2026-03-29T18:00:00+02:00"},
		"a night that is an hour shy": {"sat_2200-0600", berlin, "2026-03-28T12:00:00Z", "2026-03-28T22:00:00+01:00",
			"2026-03-29T06:00:00+02:00"},
		"a start that is skipped": {"daily_0230-0400", berlin, "2026-03-28T12:00:00Z", "2026-03-29T03:00:00+02:00",
			"2026-03-29T04:00:00+02:00"},
		"the same, west of Greenwich": {"daily_0230-0400", newYork, "2026-03-07T12:00:00Z", "2026-03-08T03:00:00-04:00",
			"2026-03-08T04:00:00-04:00"},
		"a window that is skipped": {"sun_0210-0250", berlin, "2026-03-28T12:00:00Z", "2026-04-05T02:10:00+02:00",
			"2026-04-05T02:50:00+02:00"},
		"a night with an hour more": {"sat_2200-0600", newYork, "2026-10-31T12:00:00Z", "2026-10-31T22:00:00-04:00",
			"2026-11-01T06:00:00-05:00"},
		"times that come twice": {"sun_0210-0250", berlin, "2026-10-24T12:00:00Z", "2026-10-25T02:10:00+02:00",
			"2026-10-25T02:50:00+01:00"},
	} {
		span := Of([]string{c.window})[0].Next(at(t, c.zone, c.now))
		assert.Equal(
			t,
			[2]string{c.start, c.end},
			[2]string{span.Start.Format(time.RFC3339), span.End.Format(time.RFC3339)},
			name,
		)
	}
}

func TestWindowsMayOverlap(t *testing.T) {
	all := Of([]string{"daily_0800-1800:3", "mon_1200-1400:7", "daily_1700-0200:2"})
	for now, nodes := range map[string]int{"07:49": 0, "07:50": 3, "11:50": 7, "14:00": 3, "18:00": 2} {
		most, _ := all.Most(at(t, "", "2026-03-09T"+now+":00Z"), 10*time.Minute)
		assert.Equal(t, nodes, most.Nodes, now)
	}
	assert.Zero(t, all.ClosedUntil(at(t, "", "2026-03-09T01:59:00Z")))
	assert.Equal(t, at(t, "", "2026-03-09T08:00:00Z"), all.ClosedUntil(at(t, "", "2026-03-09T02:00:00Z")))
	assert.Zero(t, Windows(nil).ClosedUntil(time.Now()))
}
