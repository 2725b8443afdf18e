package provider_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
)

func TestOverridesAreAppliedToTheDefaults(t *testing.T) {
	simulate(t, func(f *fixture) {
		q := f.add("Q", small, 1, "scale-down-unneeded-time:2m", "scale-down-gpu-utilization:0")
		_, sent := f.start().GetOptions(flags())
		assert.False(f, sent)
		got, sent := f.NodeGroup(q.ID()).GetOptions(flags())
		assert.True(f, sent)
		assert.Equal(
			f,
			adapter.ScaleDownOptions{
				UtilizationThreshold: 0.5,
				UnneededTime:         2 * time.Minute,
				UnreadyTime:          20 * time.Minute,
			},
			got,
		)
	})
}

func TestOptionsAreWithheldWhileNodesAreYoung(t *testing.T) {
	for name, c := range map[string]struct {
		tag          string
		lossy, sent  bool
		minWhenYoung int
	}{
		"the flags would remove earlier":  {"scale-down-unneeded-time:1h", true, false, 4},
		"the flags would remove more":     {"scale-down-utilization:20", true, false, 4},
		"the flags are the more cautious": {"scale-down-unneeded-time:1m", true, false, 1},
		"the start-up time is kept":       {"scale-down-unneeded-time:1h", false, true, 1},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				f.p.SetTags(enabled(c.tag)...)
				g := f.start()
				defaults := flags()
				defaults.OptionsZeroStartupTime = c.lossy
				sent := func() bool { _, ok := g.GetOptions(defaults); return ok }
				assert.True(f, sent())

				f.grow(g, 1)
				assert.True(f, sent(), "this loop has read min already")
				f.run(14 * time.Minute)
				assert.Equal(f, c.sent, sent())
				assert.Equal(f, c.minWhenYoung, g.MinSize())
				require.NoError(f, f.remove(g, "digitalocean://101"), "its pods have been evicted already")

				f.run(time.Minute)
				assert.True(f, sent())
				assert.Equal(f, 1, g.MinSize())
			})
		})
	}
}
