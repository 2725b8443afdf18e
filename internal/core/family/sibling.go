package family

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// A sibling's name ends up in a label and in Node names, so its parts are cut to these lengths.
const longestParent, longestName = 20, 45

// GroupID names a size of a parent, whether or not its pool exists. A priority rule for the parent's UUID matches it
// too.
func GroupID(parentID, slug string) string { return parentID + "-" + slug }

// ParentOf returns the UUID in a pool's tag sibling-of, or "". Anyone can write a tag; see [NamedByUs].
func ParentOf(pool doks.Pool) string {
	if !slices.ContainsFunc(pool.Tags, func(tag string) bool {
		_, key, _ := pooltags.Split(tag)
		return key == pooltags.SiblingOf
	}) {
		return ""
	}
	settings, _ := pooltags.Parse(pool.Tags)
	if settings.SiblingOf == nil {
		return ""
	}
	return *settings.SiblingOf
}

// NamedByUs reports whether a pool has a name that we give to its size under the parent in its tag, whatever
// that parent was called then. The hash in it is what a copy of a sibling's tags does not bring along.
func NamedByUs(pool doks.Pool) bool {
	parentID := ParentOf(pool)
	for end := range min(len(pool.Name), longestParent) + 1 {
		if parentID != "" && pool.Name == name(pool.Name[:end], parentID, pool.Size) {
			return true
		}
	}
	// What a parent's name lost at its start still counted when the rest was cut to length.
	return parentID != "" && len(pool.Name) >= longestName && strings.HasSuffix(pool.Name, suffix(parentID, pool.Size))
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

func name(parentName, parentID, slug string) string {
	words := notInLabel.ReplaceAllString(
		strings.ToLower(parentName[:min(len(parentName), longestParent)]+"-"+slug),
		"-",
	)
	return strings.Trim(words[:min(len(words), longestName)], "-") + suffix(parentID, slug)
}

func suffix(parentID, slug string) string {
	hash := sha256.Sum256([]byte(GroupID(parentID, slug)))
	return fmt.Sprintf("-%x", hash[:2])
}

// Sibling returns the pool that a parent should have for a size, without an id or a count.
func Sibling(parent doks.Pool, slug string) doks.Pool {
	return doks.Pool{
		Name: name(parent.Name, parent.ID, slug), Size: slug, Labels: parent.Labels, Taints: parent.Taints,
		// The other prefix may be dropped at creation.
		Tags: append(UsersTags(parent.Tags), pooltags.Settings{SiblingOf: &parent.ID}.Tags(pooltags.AliasPrefix)...),
	}
}

// Following returns what a sibling should be like under a parent. It keeps the UUID in its tag even if
// that parent has been created anew, because its name and its group's id rest on it.
func Following(sibling, parent doks.Pool) doks.Pool {
	parent.ID = ParentOf(sibling)
	return Sibling(parent, sibling.Size)
}

// Successor returns which of some pools has taken the place of a sibling's deleted parent, or -1. That is the
// one with the old parent's name, or else the only one that would create the very same sibling under another name.
func Successor(sibling doks.Pool, pools []doks.Pool) int {
	namesake := func(pool doks.Pool) bool { return Following(sibling, pool).Name == sibling.Name }
	twin := func(pool doks.Pool) bool {
		settings, _ := pooltags.Parse(pool.Tags)
		want, _ := WithoutReservedTags(Following(sibling, pool))
		have, _ := WithoutReservedTags(sibling)
		return Covers(settings, sibling.Size) && Traits(want) == Traits(have)
	}
	both := func(pool doks.Pool) bool { return namesake(pool) && twin(pool) }
	for _, matches := range []func(doks.Pool) bool{both, namesake, twin} {
		if i := slices.IndexFunc(pools, matches); i >= 0 && !slices.ContainsFunc(pools[i+1:], matches) {
			return i
		}
	}
	return -1
}

// UsersTags leaves out ours, those of DOKS, and Terraform's, by which it would take a sibling for its own pool.
func UsersTags(tags []string) []string {
	return slices.DeleteFunc(slices.Clone(tags), func(tag string) bool {
		tag = strings.ToLower(tag)
		return pooltags.Ours(tag) || isSystemTag(tag) || strings.HasPrefix(tag, "terraform:")
	})
}

func isSystemTag(tag string) bool { return tag == "k8s" || strings.HasPrefix(tag, "k8s:") }

// WithoutReservedTags leaves out the tags that DigitalOcean may refuse, and reports whether there were any.
func WithoutReservedTags(pool doks.Pool) (doks.Pool, bool) {
	before := len(pool.Tags)
	pool.Tags = slices.DeleteFunc(slices.Clone(pool.Tags), func(tag string) bool {
		return strings.HasPrefix(strings.ToLower(tag), "k8s")
	})
	return pool, len(pool.Tags) < before
}

// Traits spells what a sibling takes from its parent, so that equal traits give equal text.
func Traits(pool doks.Pool) string {
	var tags, taints []string
	for _, tag := range pool.Tags {
		tag = strings.ToLower(tag)
		if !isSystemTag(tag) {
			tags = append(tags, tag)
		}
	}
	for _, taint := range pool.Taints {
		taints = append(taints, fmt.Sprintf("%q", taint))
	}
	slices.Sort(tags)
	slices.Sort(taints)
	// fmt prints maps in key order.
	return fmt.Sprintf("%q %s %q", tags, taints, pool.Labels)
}
