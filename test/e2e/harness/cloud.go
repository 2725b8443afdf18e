package harness

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// Cloud is the simulator behind a loopback socket.
type Cloud struct {
	*dokstest.Simulator
	URL string

	t       testing.TB
	lagOnce sync.Once
	// beforeDelete gets the id of a node whose deletion has arrived. The simulator's own hooks are left to the tests.
	beforeDelete atomic.Pointer[func(nodeID string)]
}

// StartCloud serves a simulator whose nodes come and go in seconds. Its rate limits are off, as tests loop
// ten times as fast as a real autoscaler.
func StartCloud(t testing.TB) *Cloud {
	t.Helper()
	sim := dokstest.New()
	sim.SetTimings(dokstest.Timings{Droplet: time.Second, Running: 3 * time.Second, Gone: 2 * time.Second})
	sim.SetRateLimit(0, 0)
	c := &Cloud{Simulator: sim, t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		observe := c.beforeDelete.Load()
		if observe != nil && r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/nodes/") {
			(*observe)(path.Base(r.URL.Path))
		}
		sim.ServeHTTP(w, r)
	}))
	c.URL = server.URL
	t.Cleanup(func() {
		sim.ClearFaults()
		server.Close()
		if t.Failed() {
			for _, w := range sim.Writes() {
				t.Logf(
					"%s %s %s %s: %d",
					w.Time.Format("15:04:05.000"),
					w.Method,
					describe(w),
					strings.TrimSpace(w.Body),
					w.Status,
				)
			}
		}
	})
	return c
}

// ListLag is how far a list can trail; see [Cloud.TrailWrites].
const ListLag = 2 * time.Second

// TrailWrites makes reads show the past from now on, and go back in time. It comes after the pools
// have been added, which the first read would otherwise miss.
func (c *Cloud) TrailWrites() {
	c.lagOnce.Do(func() { c.SetLag(dokstest.Lag{List: ListLag, Pool: time.Second, Flicker: true}) })
}

func describe(w dokstest.Request) string {
	if w.Before == nil {
		return w.Path
	}
	return fmt.Sprintf("%s (count %d) %s %s", w.Before.Name, w.Before.Count, w.NodeID, w.Query.Encode())
}

// SystemPool is the name of the pool that runs DOKS's own Deployments.
const SystemPool = "system"

// AddSystemPool adds a fixed pool that takes none of the test's pods. The autoscaler idles in a cluster
// without nodes, and DOKS keeps one fixed pool from going to zero.
func (c *Cloud) AddSystemPool() {
	c.AddPool(dokstest.PoolSpec{
		Name:   SystemPool,
		Count:  1,
		Taints: []dokstest.Taint{{Key: workloads.SystemTaint, Effect: "NoSchedule"}},
	})
}

// WriteConfig writes a cloud config for this cloud, with further lines of YAML, and returns its path.
func (c *Cloud) WriteConfig(lines ...string) string {
	c.t.Helper()
	return WriteFile(c.t, "cloud-config.yaml", fmt.Sprintf("cluster_id: %s\ntoken: %s\nurl: %s\n%s\n",
		dokstest.ClusterID, dokstest.Token, c.URL, strings.Join(lines, "\n")))
}

// Tags puts the provider's prefix before settings such as "max:5".
func Tags(settings ...string) []string {
	tags := make([]string, len(settings))
	for i, setting := range settings {
		tags[i] = pooltags.Prefix + setting
	}
	return tags
}

func (c *Cloud) writeUpstreamConfig() string {
	c.t.Helper()
	return WriteFile(
		c.t,
		"cloud-config.json",
		fmt.Sprintf(`{"cluster_id": %q, "token": %q, "url": %q}`, dokstest.ClusterID, dokstest.Token, c.URL),
	)
}

// Bill returns what the targets of all pools but the system pool cost, in USD an hour.
func (c *Cloud) Bill() (bill float64) {
	for _, pool := range c.Pools() {
		if state := pool.State(); state.Name != SystemPool {
			bill += float64(state.Target) * state.Size.HourlyPrice
		}
	}
	return bill
}

// Mix spells the nodes of those pools.
func (c *Cloud) Mix() string {
	var parts []string
	for _, pool := range c.Pools() {
		if state := pool.State(); state.Name != SystemPool && state.Target > 0 {
			parts = append(parts, fmt.Sprint(state.Target, " x ", state.Size.Slug))
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}
