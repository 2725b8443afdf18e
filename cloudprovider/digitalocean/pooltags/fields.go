package pooltags

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/schedule"
)

// field binds a key to its place in Settings, for parsing and printing alike.
type field struct {
	key     Key
	wants   string // what a valid value is
	example string
	set     func(text string) bool
	get     func() string // canonical, or "" when unset
	clear   func()
}

func (s *Settings) fields() []field {
	return []field{
		boolean(Enabled, &s.Enabled),
		number(Min, &s.Min, MaxNodes, "1"),
		number(Max, &s.Max, MaxNodes, "10"),
		boolean(ScaleToZero, &s.ScaleToZero),
		number(Priority, &s.Priority, math.MaxInt32, "10"),
		duration(ProvisionTimeout, &s.ProvisionTimeout, time.Second),
		duration(ScaleDownUnneededTime, &s.ScaleDownUnneededTime, 0),
		duration(ScaleDownUnreadyTime, &s.ScaleDownUnreadyTime, 0),
		number(ScaleDownUtilization, &s.ScaleDownUtilization, 100, "50"),
		number(ScaleDownGPUUtilization, &s.ScaleDownGPUUtilization, 100, "50"),
		duration(ConsolidateAfter, &s.ConsolidateAfter, 0),
		boolean(ConsolidateVolumes, &s.ConsolidateVolumes),
		localStorage(&s.EvictLocalStorage),
		spareRoom(&s.Spare),
		list(
			ConsolidateDuring,
			&s.ConsolidateDuring,
			isWindow(false),
			"a window DAYS_HHMM-HHMM, "+windowRules,
			"mon-fri_2200-0600",
		),
		list(
			MinDuring,
			&s.MinDuring,
			isWindow(true),
			"a window with its nodes, DAYS_HHMM-HHMM:N, "+windowRules,
			"mon-fri_0800-1800:5",
		),
		duration(RepairAfter, &s.RepairAfter, time.Second),
		list(Size, &s.Sizes, slugSyntax.MatchString, "the slug of a size", "s-4vcpu-8gb"),
		list(SizeFamily, &s.SizeFamilies, familySyntax.MatchString, "the part of a slug before its first dash", "s"),
		number(FamilyMin, &s.FamilyMin, MaxNodes, "3"),
		bind(
			field{key: SiblingOf, wants: "a pool's UUID", example: "UUID"},
			&s.SiblingOf,
			func(text string) (string, bool) { return text, uuidSyntax.MatchString(text) },
			func(id string) string { return id },
		),
	}
}

func bind[T any](f field, place **T, parse func(string) (T, bool), format func(T) string) field {
	f.set = func(text string) bool {
		value, ok := parse(text)
		if ok {
			*place = &value
		}
		return ok
	}
	f.get = func() string {
		if *place == nil {
			return ""
		}
		return format(**place)
	}
	f.clear = func() { *place = nil }
	return f
}

var (
	slugSyntax   = regexp.MustCompile(`^[a-z0-9_]+(-[a-z0-9_]+)*$`)
	familySyntax = regexp.MustCompile(`^[a-z0-9_]+$`)
	uuidSyntax   = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

const windowRules = "where DAYS is daily, a day or a range of days, and the two times differ"

func isWindow(withNodes bool) func(string) bool {
	return func(text string) bool {
		window, hasNodes, ok := schedule.Parse(text)
		return ok && hasNodes == withNodes && window.Nodes <= MaxNodes
	}
}

func list(key Key, place *List, valid func(string) bool, wants, example string) field {
	return field{
		key: key, wants: wants, example: example,
		set: func(text string) bool {
			ok := valid(text)
			if ok {
				*place = List(
					strings.Join(slices.Compact(slices.Sorted(slices.Values(append(place.Values(), text)))), ","),
				)
			}
			return ok
		},
		get:   func() string { return string(*place) },
		clear: func() {}, // the other values stay unambiguous
	}
}

func boolean(key Key, place **bool) field {
	parse := func(text string) (bool, bool) { return text == "true", text == "true" || text == "false" }
	return bind(field{key: key, wants: "true or false", example: "true"}, place, parse, strconv.FormatBool)
}

func number(key Key, place **int, most uint64, example string) field {
	parse := func(text string) (int, bool) {
		n, err := strconv.ParseUint(text, 10, 31)
		return int(n), err == nil && n <= most
	}
	wants := fmt.Sprintf("a whole number from 0 to %d", most)
	return bind(field{key: key, wants: wants, example: example}, place, parse, strconv.Itoa)
}

func duration(key Key, place **time.Duration, least time.Duration) field {
	parse := func(text string) (time.Duration, bool) {
		d, err := time.ParseDuration(text)
		return d, err == nil && d >= least && d%time.Second == 0
	}
	wants := fmt.Sprintf("a duration with its unit, in whole seconds and at least %s", least)
	return bind(field{key: key, wants: wants, example: "10m"}, place, parse, formatDuration)
}

// formatDuration prints 10m0s as 10m, and 1h0m0s as 1h.
func formatDuration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
