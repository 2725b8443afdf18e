package survey

import (
	"context"
	"fmt"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
)

// Offers reads which sizes DOKS offers in the cluster's region.
func (s *Session) Offers(ctx context.Context) (family.Offers, error) {
	sizes, err := s.API.Sizes(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot read the sizes: %w", err)
	}
	ofDOKS, err := s.API.KubernetesSizes(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot read which sizes DOKS offers: %w", err)
	}
	return family.NewOffers(sizes, ofDOKS, s.DOKS.Region), nil
}

// CheckSizes returns the tags that name a size or a family that the account does not list.
func (s *Session) CheckSizes(ctx context.Context, tags []string) (pooltags.Problems, error) {
	if settings, _ := pooltags.Parse(tags); !family.IsParent(settings) {
		return nil, nil
	}
	offers, err := s.Offers(ctx)
	return offers.Unlisted(tags), err
}
