package dokstest

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

var tagSyntax = regexp.MustCompile(`^[a-zA-Z0-9_:-]{1,255}$`)

// systemTag tells the tags that DOKS adds itself. Clients may send them back.
func systemTag(tag string) bool { return tag == "k8s" || strings.HasPrefix(tag, "k8s:") }

func reservedTag(tag string) bool {
	return !systemTag(tag) && strings.HasPrefix(strings.ToLower(tag), "k8s")
}

func (s *Simulator) checkTags(tags []string) *reply {
	for _, tag := range tags {
		if !tagSyntax.MatchString(tag) {
			return refuse("validation error: invalid tag " + tag)
		}
		if _, known := s.tagSpellings[strings.ToLower(tag)]; !known && !systemTag(tag) && !s.allows(ScopeTagCreate) {
			return fail(http.StatusForbidden, "You are missing the required permission tag:create.")
		}
		if reservedTag(tag) && s.behavior.ReservedTags == TagsRefused {
			return refuse("validation error: tags may not begin with k8s: " + tag)
		}
	}
	return nil
}

// storedTags returns the custom tags that a pool keeps, each in the account's first spelling of it.
func (s *Simulator) storedTags(tags []string, creating bool) []string {
	rule := s.behavior.ReservedTags
	keepReserved := rule == TagsKept || rule == TagsDroppedOnCreate && !creating
	var stored []string
	for _, tag := range tags {
		if systemTag(tag) || reservedTag(tag) && !keepReserved {
			continue
		}
		key := strings.ToLower(tag)
		if _, known := s.tagSpellings[key]; !known {
			s.tagSpellings[key] = tag
		}
		tag = s.tagSpellings[key]
		if !slices.Contains(stored, tag) {
			stored = append(stored, tag)
		}
	}
	return stored
}

// shownTags returns the tags of a cluster or one of its pools as the token sees them.
func (s *Simulator) shownTags(c *cluster, more ...string) []string {
	if !s.allows(ScopeTagRead) {
		return []string{}
	}
	return append([]string{"k8s", "k8s:" + c.id}, more...)
}
