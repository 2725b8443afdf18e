package doksnode_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

func FuzzPlaceholderPool(f *testing.F) {
	for _, seed := range []string{"", "101", "pool", "digitalocean://", "doks-placeholder://", "doks-placeholder://p/",
		"doks-placeholder://p/s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, ok := doksnode.PlaceholderPool(doksnode.ProviderID(text))
		assert.False(t, ok, "a real node must never pass for a placeholder")

		if pool, ok := doksnode.PlaceholderPool(text); ok {
			assert.NotEmpty(t, pool)
			assert.True(t, strings.HasPrefix(text, doksnode.Placeholder(pool, "")))
		}
		if text != "" && !strings.Contains(text, "/") {
			pool, _ := doksnode.PlaceholderPool(doksnode.Placeholder(text, "slot"))
			assert.Equal(t, text, pool)
		}
	})
}
