package family

import (
	"fmt"
	"maps"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/suggest"
)

// Offers holds every size that the account lists, and whether DOKS offers it in the cluster's region.
// It is nil while that is not known.
type Offers map[string]bool

// NewOffers needs both lists, as that of DOKS names no region.
func NewOffers(sizes []doks.Size, ofDOKS []string, region string) Offers {
	offers := Offers{}
	for _, size := range sizes {
		offers[size.Slug] = size.Available && slices.Contains(size.Regions, region) &&
			slices.Contains(ofDOKS, size.Slug) &&
			!doksnode.IsSpot(size.Slug)
	}
	return offers
}

// Sizes returns the offered sizes that the settings name, in order.
func (o Offers) Sizes(s pooltags.Settings) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(o)), func(slug string) bool {
		return !o[slug] || !Covers(s, slug)
	})
}

// Unlisted returns the tags that name no size of the account's list. That may be a slip of the pen, or a size above the
// account's tier.
func (o Offers) Unlisted(tags []string) pooltags.Problems {
	var slugs, families []string
	for _, slug := range slices.Sorted(maps.Keys(o)) {
		slugs = append(slugs, slug)
		if !doks.IsGPUSize(slug) {
			families = append(families, Of(slug))
		}
	}
	var problems pooltags.Problems
	for _, tag := range tags {
		_, key, value := pooltags.Split(tag)
		known := map[pooltags.Key][]string{pooltags.Size: slugs, pooltags.SizeFamily: families}[key]
		switch {
		case len(known) == 0 || slices.Contains(known, value):
		case key == pooltags.SizeFamily && doks.IsGPUSize(value+"-"):
			problems = append(problems, pooltags.Problem{
				Tag:   tag,
				Key:   key,
				Cause: "the tag size-family never includes GPU sizes",
				Fix:   "name each GPU size with the key size",
			})
		default:
			problems = append(problems, pooltags.Problem{
				Tag:   tag,
				Key:   key,
				Cause: fmt.Sprintf("DigitalOcean lists no %s %q for this account", key, value),
				Fix: fmt.Sprintf(
					"did you mean %s? If not, ask DigitalOcean for a tier that has it",
					suggest.Nearest(value, known),
				),
			})
		}
	}
	return problems
}
