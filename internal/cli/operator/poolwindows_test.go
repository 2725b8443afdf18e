package operator

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
)

// Virtual time begins on a Saturday, at midnight in UTC and at nine in Tokyo.
func TestPoolsShowsWindowsInTheDaemonsZone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.SetTags(
			tags(
				"enabled:true max:10 min-during:sat_0800-1000:3 consolidate-after:1h " +
					"consolidate-during:daily_2200-0600",
			)...)
		w.system.SetTags(tags("enabled:false min-during:daily_0800-1000:3")...)
		inForce := func(flags string) (values []string) {
			var list poolList
			require.NoError(t, json.Unmarshal([]byte(w.succeed("pools -o json "+flags).stdout), &list))
			assert.Empty(t, list.Pools[0].Windows, "those of a pool that we do not scale have no effect")
			require.Len(t, list.Pools[1].Windows, 2)
			for _, window := range list.Pools[1].Windows {
				if window.InForce {
					values = append(values, window.Value)
				}
			}
			return values
		}
		assert.Equal(t, []string{"daily_2200-0600"}, inForce(""))
		assert.Contains(t, w.succeed("pools").stdout, "The windows are shown in UTC")

		w.join()
		w.install(w.system)
		_, err := status.Publish(w.t.Context(), w.kube.CoreV1().ConfigMaps("ours"), status.Document{
			ClusterID: dokstest.ClusterID,
			ChangedAt: time.Now(),
			TimeZone:  "Asia/Tokyo",
		})
		require.NoError(t, err)
		assert.Equal(t, []string{"sat_0800-1000:3"}, inForce("--context=prod"))
		w.golden("pools-windows.txt", w.succeed("pools --context=prod").stdout)
		assert.Equal(
			t,
			1,
			strings.Count(w.watch(10*time.Minute, "--context=prod").stdout, "NAME"),
			"a window that goes on is no change",
		)

		w.cloudConfig("time_zone: Europe/London")
		assert.Equal(t, []string{"daily_2200-0600"}, inForce("--context=prod"))
	})
}

func TestSetSaysAWindowBackInWords(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cloudConfig("time_zone: America/New_York")
		r := w.succeed(
			"pools set web --min-during mon-fri_0800-1800:5 --min-during sat_1000-1400:3 --consolidate-during " +
				"daily_2200-0600 --repair-after 15m",
		)
		assert.Contains(
			t,
			r.stdout,
			"at least 5 nodes Monday to Friday from 08:00 to 18:00 (America/New_York); next from Mon 2000-01-03 "+
				"08:00 EST",
		)
		assert.Contains(t, r.stderr, "add the tag consolidate-after")
		assert.Subset(t, w.web.State().Tags, tags(
			"min-during:mon-fri_0800-1800:5 min-during:sat_1000-1400:3 consolidate-during:daily_2200-0600 "+
				"repair-after:15m",
		))
		assert.Contains(t, w.run("pools set web --min-during 9-5").stderr, "min-during:mon-fri_0800-1800:5")
	})
}
