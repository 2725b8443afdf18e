package survey

import (
	"context"
	"fmt"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// Market is what the team can buy. What cannot be read is left out, and each answer says so where that matters.
type Market struct {
	Sizes  map[string]doks.Size
	Offers family.Offers
	// DropletRoom is how many Droplets the team's limit leaves for this cluster's pools, their present ones included.
	DropletRoom *int
}

func readMarket(ctx context.Context, api *doks.Client, cluster doks.Cluster) Market {
	m := Market{Sizes: map[string]doks.Size{}}
	sizes, _ := api.Sizes(ctx)
	for _, size := range sizes {
		m.Sizes[size.Slug] = size
	}
	if ofDOKS, err := api.KubernetesSizes(ctx); err == nil {
		m.Offers = family.NewOffers(sizes, ofDOKS, cluster.Region)
	}
	if team, err := api.Account(ctx); err == nil && team.DropletLimit > 0 {
		droplets, _ := api.DropletCount(ctx)
		m.DropletRoom = new(team.DropletLimit - DropletsElsewhere(droplets, cluster.Pools))
	}
	return m
}

// DropletsElsewhere returns how many of a team's Droplets are in none of some pools.
func DropletsElsewhere(droplets int, pools []doks.Pool) int {
	for _, pool := range pools {
		for _, node := range pool.Nodes {
			if node.DropletID != "" {
				droplets--
			}
		}
	}
	return max(droplets, 0)
}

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
