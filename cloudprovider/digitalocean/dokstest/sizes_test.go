package dokstest_test

import (
	"slices"
	"testing"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
)

func (f *fixture) listedSize(slug string) godo.Size {
	sizes, _, err := f.godo.Sizes.List(f.t.Context(), &godo.ListOptions{PerPage: 200})
	require.NoError(f.t, err)
	i := slices.IndexFunc(sizes, func(size godo.Size) bool { return size.Slug == slug })
	require.GreaterOrEqual(f.t, i, 0, "%s is not listed", slug)
	return sizes[i]
}

func TestSizeDescriptions(t *testing.T) {
	for slug, want := range map[string]string{
		"s-2vcpu-4gb":       "Basic",
		"s-4vcpu-8gb-amd":   "Basic AMD",
		"c-4":               "CPU-Optimized",
		"g-2vcpu-8gb":       "General Purpose",
		"m-2vcpu-16gb":      "Memory-Optimized",
		"gpu-h100x1-80gb":   "H100 GPU",
		"gpu-mi300x1-192gb": "MI300X GPU",
	} {
		scenario(t, slug, func(t *testing.T, f *fixture) {
			assert.Equal(t, want, f.listedSize(slug).Description)
		})
	}
	for size, want := range map[dokstest.Size]string{
		{Slug: "s-1vcpu-1gb"}:        "Basic",
		{Slug: "s5-2vcpu-4gb"}:       "v5 Shared",
		{Slug: "gpu-without-detail"}: "GPU",
		{Slug: "unheard-of"}:         "",

		{Slug: "s-2vcpu-4gb-intel", Description: "Basic Intel"}: "Basic Intel",
	} {
		scenario(t, "added "+size.Slug, func(t *testing.T, f *fixture) {
			f.AddSize(size)
			assert.Equal(t, want, f.listedSize(size.Slug).Description)
		})
	}
}
