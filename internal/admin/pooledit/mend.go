package pooledit

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// Mend proposes a request that makes a pool's tags valid. It keeps every value that can be read,
// and puts the pool's size where a limit cannot, since the default would let the pool move far.
func Mend(pool doks.Pool) Request {
	if pool.AutoScale {
		return Request{Release: true} // the tags have no effect there
	}
	tags := stateOf(pool).Tags
	_, err := pooltags.Parse(tags)
	problems, _ := errors.AsType[pooltags.Problems](err)

	r := Request{Set: map[pooltags.Key]string{}}
	for _, problem := range problems {
		_, key, value := pooltags.Split(problem.Tag)
		if key != problem.Key || key.Repeats() || key == pooltags.SiblingOf {
			r.RemoveTags = append(r.RemoveTags, problem.Tag)
			if readable(problem.Key, value) && !hasKey(tags, problem.Key) {
				r.Set[problem.Key] = value
			}
			continue
		}
		if value, ok := standIn(pool, key, tags); ok {
			r.Set[key] = value
		} else if !slices.Contains(r.Unset, key) {
			r.Unset = append(r.Unset, key)
		}
	}
	r.mendLimits(tags)
	return r
}

// Merge proposes a request that gives a pool the readable ones of some tags, for the keys that it lacks.
// It reports whether there are any.
func Merge(pool doks.Pool, tags []string) (Request, bool) {
	merged := stateOf(pool).Tags
	added := map[pooltags.Key]string{}
	for _, tag := range tags {
		if _, key, value := pooltags.Split(tag); readable(key, value) && !hasKey(merged, key) {
			merged = append(merged, tag)
			added[key] = value
		}
	}
	r := Mend(doks.Pool{Count: pool.Count, Tags: merged})
	for key, value := range added {
		r.Set[key] = cmp.Or(r.Set[key], value)
	}
	r.Adopt = pool.AutoScale && r.Set[pooltags.Enabled] == "true"
	return r, len(added) > 0
}

func readable(key pooltags.Key, value string) bool {
	settings, _ := pooltags.Parse([]string{newTag(pooltags.Prefix, key, value)})
	return settings != pooltags.Settings{} && key != pooltags.SiblingOf // which is not the user's to write
}

// standIn chooses one value for a key whose tags are unreadable or at odds.
func standIn(pool doks.Pool, key pooltags.Key, tags []string) (string, bool) {
	yes := false
	for _, tag := range slices.Sorted(slices.Values(tags)) {
		if _, k, value := pooltags.Split(tag); k == key {
			if readable(key, value) {
				return value, true
			}
			yes = yes || slices.Contains([]string{"", "1", "on", "yes"}, value)
		}
	}
	if key == pooltags.Enabled {
		return strconv.FormatBool(yes), true
	}
	return strconv.Itoa(min(max(pool.Count, 1), pooltags.MaxNodes)), key == pooltags.Min || key == pooltags.Max
}

func (r *Request) mendLimits(tags []string) {
	settings, _ := pooltags.Parse(r.edit(tags))
	switch least, most := settings.Limits(); {
	case least == 0 && (settings.ScaleToZero == nil || !*settings.ScaleToZero):
		r.Set[pooltags.ScaleToZero] = "true"
		r.Unset = slices.DeleteFunc(r.Unset, func(key pooltags.Key) bool { return key == pooltags.ScaleToZero })
	case least > most:
		limit := strconv.Itoa(max(most, 1))
		r.Set[pooltags.Min] = limit
		r.Set[pooltags.Max] = limit
	}
}
