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
		w.web.SetTags(tags("enabled:true max:10 min-during:sat_0800-1000:3 consolidate-after:1h consolidate-during:daily_2200-0600")...)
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
		_, err := status.Publish(w.t.Context(), w.kube.CoreV1().ConfigMaps("ours"), status.Document{ClusterID: dokstest.ClusterID, ChangedAt: time.Now(), TimeZone: "Asia/Tokyo"})
		require.NoError(t, err)
		assert.Equal(t, []string{"sat_0800-1000:3"}, inForce("--context=prod"))
		w.golden("pools-windows.txt", w.succeed("pools --context=prod").stdout)
		assert.Equal(t, 1, strings.Count(w.watch(10*time.Minute, "--context=prod").stdout, "NAME"), "a window that goes on is no change")

		w.cloudConfig("time_zone: Europe/London")
		assert.Equal(t, []string{"daily_2200-0600"}, inForce("--context=prod"))
	})
}
