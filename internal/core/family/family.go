// Package family knows what the tags size, size-family and family-min mean, and what a sibling pool is like. It does no
// I/O.
package family

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// IsParent reports whether a pool's settings ask for siblings.
func IsParent(s pooltags.Settings) bool { return s.Sizes != "" || s.SizeFamilies != "" }

// Covers reports whether the settings name a size.
func Covers(s pooltags.Settings, slug string) bool {
	return slices.Contains(s.Sizes.Values(), slug) ||
		!doks.IsGPUSize(slug) && slices.Contains(s.SizeFamilies.Values(), Of(slug))
}

// Of returns the family of a size.
func Of(slug string) string {
	name, _, _ := strings.Cut(slug, "-")
	return name
}

// Weight returns how much of a parent's max a node of another size takes, or 0 if a price is unknown.
func Weight(size, parent doks.Size) float64 {
	if size.PriceHourly == 0 || parent.PriceHourly == 0 {
		return 0
	}
	return size.ExactHourly() / parent.ExactHourly()
}

// Utilization returns a sibling's own threshold in percent, or nil. On the smallest sizes the system pods
// alone pass the autoscaler's, and an empty node would stay for ever.
func Utilization(threshold float64, allocatable corev1.ResourceList) *int {
	if share := doksnode.SystemShare(allocatable); threshold > 0 && share > 0.8*threshold {
		return new(int(100 * (share + (1-share)*threshold)))
	}
	return nil
}
