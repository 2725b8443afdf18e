package providerid_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/internal/providerid"
)

func FuzzPlaceholderPool(f *testing.F) {
	for _, seed := range []string{"", "101", "pool", "digitalocean://", "doks-placeholder://", "doks-placeholder://p/", "doks-placeholder://p/s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, ok := providerid.PlaceholderPool(providerid.Droplet(text))
		assert.False(t, ok, "a real node must never pass for a placeholder")

		if pool, ok := providerid.PlaceholderPool(text); ok {
			assert.NotEmpty(t, pool)
			assert.True(t, strings.HasPrefix(text, providerid.Placeholder(pool, "")))
		}
		if text != "" && !strings.Contains(text, "/") {
			pool, _ := providerid.PlaceholderPool(providerid.Placeholder(text, "slot"))
			assert.Equal(t, text, pool)
		}
	})
}
