// Package pooltags turns a node pool's tags into validated settings, and back. It does no I/O.
package pooltags

import (
	"strings"
	"time"
)

// The two prefixes mean the same. The alias exists because DigitalOcean documents
// tags that begin with "k8s" as reserved, and may drop them.
const (
	Prefix      = "k8s-cluster-autoscaler-"
	AliasPrefix = "cluster-autoscaler-"
)

const (
	defaultMin = 1
	defaultMax = 200
	// MaxNodes is the largest limit that a pool can have: no DOKS cluster holds more nodes.
	MaxNodes = 1000
)

// Key is the part of a tag between the prefix and the colon.
type Key string

// The keys.
const (
	Enabled                 Key = "enabled"
	Min                     Key = "min"
	Max                     Key = "max"
	ScaleToZero             Key = "scale-to-zero"
	Priority                Key = "priority"
	ProvisionTimeout        Key = "provision-timeout"
	ScaleDownUnneededTime   Key = "scale-down-unneeded-time"
	ScaleDownUnreadyTime    Key = "scale-down-unready-time"
	ScaleDownUtilization    Key = "scale-down-utilization"
	ScaleDownGPUUtilization Key = "scale-down-gpu-utilization"
	ConsolidateAfter        Key = "consolidate-after"
	ConsolidateVolumes      Key = "consolidate-volumes"
	EvictLocalStorage       Key = "evict-local-storage"
	Spare                   Key = "spare"
	RepairAfter             Key = "repair-after"
	// These four may repeat.
	ConsolidateDuring Key = "consolidate-during"
	MinDuring         Key = "min-during"
	Size              Key = "size"
	SizeFamily        Key = "size-family"

	FamilyMin Key = "family-min"
	SiblingOf Key = "sibling-of"
)

// Repeats reports whether a pool may have several tags of the key.
func (k Key) Repeats() bool {
	return k == Size || k == SizeFamily || k == ConsolidateDuring || k == MinDuring
}

// List holds the values of a key that repeats, in order and joined by commas. It is empty without such a tag.
type List string

// Values returns the single values.
func (l List) Values() []string {
	return strings.FieldsFunc(string(l), func(r rune) bool { return r == ',' })
}

// Settings is what a pool's tags say. A nil field means that there is no such tag.
type Settings struct {
	Enabled     *bool
	Min, Max    *int
	ScaleToZero *bool
	Priority    *int

	ProvisionTimeout      *time.Duration
	ScaleDownUnneededTime *time.Duration
	ScaleDownUnreadyTime  *time.Duration
	// In percent, because a tag cannot hold a dot.
	ScaleDownUtilization, ScaleDownGPUUtilization *int
	// ConsolidateAfter lets moves take the pool's nodes, once their pods have been left alone for this long.
	ConsolidateAfter *time.Duration
	// ConsolidateVolumes lets moves take pods with volume claims off a node that is above the scale-down threshold.
	ConsolidateVolumes *bool
	// EvictLocalStorage says whose emptyDirs keep no node from a move, and Spare how much room is kept for the next
	// pods. Neither has an effect without ConsolidateAfter.
	EvictLocalStorage *LocalStorage
	Spare             *SpareRoom
	// ConsolidateDuring holds the windows in which a move may begin to disturb pods, such as mon-fri_2200-0600.
	// MinDuring holds windows with the nodes that the pool has then, such as mon-fri_0800-1800:5.
	ConsolidateDuring, MinDuring List
	// RepairAfter has a node replaced that is not ready for this long.
	RepairAfter *time.Duration

	// Sizes and SizeFamilies name the other sizes that the pool's pods may run on.
	Sizes, SizeFamilies List
	// FamilyMin is the nodes that the pool and its siblings keep together, of any size.
	FamilyMin *int
	// SiblingOf is the UUID of the parent, on a pool that the provider has created.
	SiblingOf *string
}

// Limits returns min and max, with the defaults 1 and 200 for missing tags.
func (s Settings) Limits() (minSize, maxSize int) {
	minSize = defaultMin
	maxSize = defaultMax
	if s.Min != nil {
		minSize = *s.Min
	}
	if s.Max != nil {
		maxSize = *s.Max
	}
	return minSize, maxSize
}

// Ineffective returns the keys that are set, and have no effect as consolidate-after is missing.
func (s Settings) Ineffective() (keys []Key) {
	if s.ConsolidateAfter == nil && s.EvictLocalStorage != nil && *s.EvictLocalStorage != EvictNone {
		keys = append(keys, EvictLocalStorage)
	}
	if s.ConsolidateAfter == nil && s.Spare != nil && !s.Spare.IsZero() {
		keys = append(keys, Spare)
	}
	return keys
}

// Tags returns the settings as tags under prefix, in a fixed order.
func (s Settings) Tags(prefix string) []string {
	var tags []string
	for _, f := range s.fields() {
		for _, value := range List(f.get()).Values() {
			tags = append(tags, prefix+string(f.key)+":"+value)
		}
	}
	return tags
}

// Ours reports whether a tag is under either prefix, valid or not.
func Ours(tag string) bool {
	prefix, _, _ := Split(tag)
	return prefix != ""
}

// Split returns a tag's parts in lower case, valid or not. All are empty for a tag that is not ours.
func Split(tag string) (prefix string, key Key, value string) {
	for _, p := range [...]string{Prefix, AliasPrefix} {
		if rest, ok := strings.CutPrefix(strings.ToLower(tag), p); ok {
			name, value, _ := strings.Cut(rest, ":")
			return p, Key(name), value
		}
	}
	return "", "", ""
}
