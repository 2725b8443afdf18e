// Package schedule knows the weekly windows that tags can name. It has no I/O and no clock.
package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // the image has no zone files
)

// Window is a time of day on some days of the week, as in mon-fri_0800-1800.
type Window struct {
	// Text is how it is written, and Nodes the number after it, if it has one.
	Text  string
	Nodes int

	// It opens on the days from first to last. start and end are minutes of that day, so end may be beyond it.
	first, last time.Weekday
	start, end  int
}

const minutesADay = 24 * 60

var syntax = regexp.MustCompile(
	`^(daily|([a-z]{3})(?:-([a-z]{3}))?)_([0-2]\d)([0-5]\d)-([0-2]\d)([0-5]\d)(?::(\d{1,4}))?$`,
)

// Parse reads a window, which may be followed by a colon and a number of nodes.
func Parse(text string) (w Window, hasNodes, ok bool) {
	parts := syntax.FindStringSubmatch(text)
	if parts == nil {
		return Window{}, false, false
	}
	number := func(part int) int {
		n, _ := strconv.Atoi(parts[part]) // only the nodes can be missing
		return n
	}
	w = Window{
		Text:  text,
		Nodes: number(8),
		first: time.Monday,
		last:  time.Sunday,
		start: 60*number(4) + number(5),
		end:   60*number(6) + number(7),
	}
	if parts[1] != "daily" {
		w.first, w.last = weekday(parts[2]), weekday(cmp.Or(parts[3], parts[2]))
	}
	// An end that equals the start could mean no time at all, or a whole day.
	ok = w.first >= 0 && w.last >= 0 && w.start < minutesADay && w.end <= minutesADay && w.start != w.end
	if w.end < w.start {
		w.end += minutesADay
	}
	return w, parts[8] != "", ok
}

func weekday(name string) time.Weekday {
	return time.Weekday(slices.Index([]string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}, name))
}

// String says it in words.
func (w Window) String() string {
	days := fmt.Sprintf("%s to %s", w.first, w.last)
	if w.first == w.last {
		days = "every " + w.first.String()
	} else if (w.last+1)%7 == w.first {
		days = "every day"
	}
	clock := func(minutes int) string { return fmt.Sprintf("%02d:%02d", minutes/60, minutes%60) }
	if w.end > minutesADay {
		return fmt.Sprintf("%s from %s to %s the next day", days, clock(w.start), clock(w.end-minutesADay))
	}
	return fmt.Sprintf("%s from %s to %s", days, clock(w.start), clock(w.end))
}

// Span is one occurrence of a window.
type Span struct{ Start, End time.Time }

// Next returns the first occurrence that ends after a time, in that time's zone. It may have begun.
func (w Window) Next(t time.Time) Span {
	year, month, day := t.Date()
	for date := time.Date(year, month, day-1, 0, 0, 0, 0, time.UTC); ; date = date.AddDate(0, 0, 1) {
		if (date.Weekday()-w.first+7)%7 > (w.last-w.first+7)%7 {
			continue
		}
		start, _ := moments(date.Add(time.Duration(w.start)*time.Minute), t.Location())
		_, end := moments(date.Add(time.Duration(w.end)*time.Minute), t.Location())
		if end.After(t) && end.After(start) {
			return Span{start, end}
		}
	}
}

// moments returns when the clocks of a zone first and last show a time, which is given in UTC's place. Those differ
// when the clocks go back. For a time that they skip, both are the moment of the jump. [time.Date] leaves both cases
// open.
func moments(clock time.Time, zone *time.Location) (first, last time.Time) {
	const around = 24 * time.Hour
	var found []time.Time
	for _, near := range []time.Time{clock.Add(-around), clock.Add(around)} {
		_, offset := near.In(zone).Zone()
		at := clock.Add(-time.Duration(offset) * time.Second).In(zone)
		if _, actual := at.Zone(); actual == offset {
			found = append(found, at)
		}
	}
	if len(found) == 0 {
		_, jump := clock.Add(-around).In(zone).ZoneBounds()
		return jump, jump
	}
	return found[0], found[len(found)-1]
}

// Windows is all those of one tag key.
type Windows []Window

// Of reads the values of tags that have been checked.
func Of(values []string) (all Windows) {
	for _, text := range values {
		if w, _, ok := Parse(text); ok {
			all = append(all, w)
		}
	}
	return all
}

// ClosedUntil returns when the next of the windows opens. It is zero if one is open, or if there are none.
func (all Windows) ClosedUntil(t time.Time) (next time.Time) {
	for _, w := range all {
		span := w.Next(t)
		if !span.Start.After(t) {
			return time.Time{}
		}
		if next.IsZero() || span.Start.Before(next) {
			next = span.Start
		}
	}
	return next
}

// Most returns the window with the most nodes among those that are open, or open within some lead. It is zero if there
// is none.
func (all Windows) Most(t time.Time, lead time.Duration) (most Window, span Span) {
	for _, w := range all {
		if next := w.Next(t); !next.Start.After(t.Add(lead)) && w.Nodes > most.Nodes {
			most = w
			span = next
		}
	}
	return most, span
}

// Zone returns the zone of an IANA name, and UTC for none.
func Zone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	// A pod and a laptop would not agree on what is local.
	if err != nil || strings.EqualFold(name, "local") {
		return nil, errors.New(
			"time_zone is not the name of an IANA zone; write it like Europe/Berlin or America/New_York, or leave it " +
				"out for UTC",
		)
	}
	return zone, nil
}

// Moment spells a time for people, with its day and its zone.
func Moment(t time.Time) string { return t.Format("Mon 2006-01-02 15:04 MST") }
