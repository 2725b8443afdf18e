package dokstest_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
)

// tolerance is far less than a second of any size costs.
const tolerance = 1e-8

func sleepHours(n int) { time.Sleep(time.Duration(n) * time.Hour) }

// billing runs a subtest that starts on 1 January 2000 with nothing to pay. Nodes come and go at once, and the
// pool is empty and costs $1 for each hour of a node.
func billing(t *testing.T, name string, test func(*testing.T, *fixture)) {
	scenario(t, name, func(t *testing.T, f *fixture) {
		f.SetTimings(dokstest.Timings{})
		f.pool.Delete()
		f.AddSize(dokstest.Size{Slug: "dollar", HourlyPrice: 1})
		f.pool = f.AddPool(dokstest.PoolSpec{Size: "dollar"})
		test(t, f)
	})
}

func TestInvoice(t *testing.T) {
	slow := dokstest.Timings{Running: time.Hour, Gone: 2 * time.Hour}
	for name, c := range map[string]struct {
		events func(*fixture)
		want   float64
	}{
		"an empty pool is free": {func(*fixture) { sleepHours(744) }, 0},
		"the fullest hours count, wherever they lie": {func(f *fixture) {
			for _, step := range []struct{ nodes, hours int }{{2, 300}, {1, 50}, {5, 10}, {2, 344}, {3, 40}} {
				f.pool.Resize(step.nodes)
				sleepHours(step.hours)
			}
		}, 5*10 + 3*40 + 2*622},
		"a node that stays in its pool": {func(f *fixture) {
			f.pool.Resize(1)
			sleepHours(744)
		}, 672},
		"a node that changes pool costs more": {func(f *fixture) {
			f.pool.Resize(1)
			sleepHours(372)
			f.pool.Resize(0)
			f.AddPool(dokstest.PoolSpec{Size: "dollar", Count: 1})
			sleepHours(372)
		}, 744},
		"a replacement restarts nothing": {func(f *fixture) {
			f.pool.Resize(1)
			sleepHours(372)
			require.Equal(f.t, http.StatusAccepted, f.deleteNode(0, "?replace=1").status)
			sleepHours(372)
		}, 672},
		"from running until gone, however late the look": {func(f *fixture) {
			f.SetTimings(slow)
			f.pool.Resize(2)
			sleepHours(10)
			f.deleteNode(0, "")
			f.deleteNode(1, "?skip_drain=1")
			sleepHours(100)
		}, 2 * (9 + 2)},
		"a write that is applied late": {func(f *fixture) {
			f.Inject(dokstest.Fault{Method: http.MethodPut, Effect: dokstest.ErrorStatus, AppliedAfter: time.Hour})
			f.setCount(1)
			sleepHours(10)
		}, 9},
		"added nodes count from then on, whatever their age": {func(f *fixture) {
			sleepHours(100)
			f.AddPool(dokstest.PoolSpec{Size: "dollar", Count: 2, NodeAge: 50 * time.Hour})
			sleepHours(10)
		}, 2 * 10},
		"the minimum is a minute": {func(f *fixture) {
			f.pool.Resize(3)
			time.Sleep(time.Second)
		}, 3.0 / 60},
		"the minimum is a cent if that is more": {func(f *fixture) {
			f.AddPool(dokstest.PoolSpec{Count: 3})
			time.Sleep(5 * time.Minute)
		}, 3 * 0.01},
		"the minimum is for the pool, not for each short-lived node": {func(f *fixture) {
			f.pool.Resize(1)
			for range 5 {
				time.Sleep(10 * time.Second)
				f.deleteNode(0, "?replace=1")
			}
		}, 1.0 / 60},
		"a long-lived node covers the minimum of others": {func(f *fixture) {
			f.pool.Resize(1)
			sleepHours(1)
			f.pool.Resize(3)
			time.Sleep(time.Second)
		}, 1 + 3.0/3600},
		"nodes that never ran are free": {func(f *fixture) {
			f.SetTimings(slow)
			for i, stall := range []dokstest.Stall{dokstest.NeverListed, dokstest.StuckProvisioning,
				dokstest.StuckWithDroplet} {
				f.pool.Stall(1, stall)
				f.pool.Resize(i + 1)
			}
			sleepHours(10)
			f.pool.Resize(4)
			f.pool.Resize(0)
			sleepHours(10)
		}, 0},
		"surge nodes are free until the upgrade is over": {func(f *fixture) {
			f.pool.Resize(3)
			f.SetTimings(slow)
			f.StartUpgrade(2)
			sleepHours(10)
			f.FinishUpgrade()
			sleepHours(10)
		}, 3*20 + 2*2}, // The two old nodes take two hours to go.
		"a surge node that is not needed stays free": {func(f *fixture) {
			f.pool.Resize(1)
			f.SetTimings(slow)
			f.StartUpgrade(1)
			f.pool.Resize(0)
			sleepHours(10)
			f.FinishUpgrade()
			sleepHours(10)
		}, 2},
		"deleting a surge node makes another the free one": {func(f *fixture) {
			f.pool.Resize(3)
			f.StartUpgrade(1)
			sleepHours(10)
			f.deleteNode(3, "")
			sleepHours(10)
		}, 3*10 + 2*10},
		"a deleted pool stays on the invoice": {func(f *fixture) {
			f.pool.Resize(2)
			f.SetTimings(slow)
			sleepHours(10)
			f.pool.Delete()
			sleepHours(100)
			require.Empty(f.t, f.Pools())
		}, 2 * (10 + 2)},
		"another cluster is left out": {func(f *fixture) {
			f.AddPool(dokstest.PoolSpec{ClusterID: f.AddCluster("other"), Count: 1})
			sleepHours(10)
		}, 0},
	} {
		billing(t, name, func(t *testing.T, f *fixture) {
			january := time.Now()
			c.events(f)
			assert.InDelta(t, c.want, f.Invoice(january), tolerance)
		})
	}
	billing(t, "DigitalOcean's example", func(t *testing.T, f *fixture) {
		f.SetPrice("dollar", 0.14881) // This is $100 a month.
		f.pool.Resize(3)
		time.Sleep(2_336_420 * time.Second)
		assert.InDelta(t, 289.73, f.Invoice(time.Now()), 0.005)
	})
}

func TestInvoiceOfALongMonth(t *testing.T) {
	for _, c := range []struct {
		size dokstest.Size
		want float64
	}{
		{dokstest.Size{Slug: "s-2vcpu-4gb", HourlyPrice: 0.03571}, 24},
		{dokstest.Size{Slug: "flagged", HourlyPrice: 0.03571, Uncapped: true}, 744 * 0.03571},
		{dokstest.Size{Slug: "s5-2vcpu-4gb", HourlyPrice: 0.05}, 744 * 0.05},
		{dokstest.Size{Slug: "g5-2vcpu-8gb", HourlyPrice: 0.1}, 744 * 0.1},
		{dokstest.Size{Slug: "gpu-h100x1-80gb", HourlyPrice: 3.39, GPU: dokstest.GPU{Count: 1}}, 744 * 3.39},
	} {
		billing(t, c.size.Slug, func(t *testing.T, f *fixture) {
			january := time.Now()
			f.AddSize(c.size)
			f.AddPool(dokstest.PoolSpec{Size: c.size.Slug, Count: 1000})
			sleepHours(1000)
			assert.InDelta(t, c.want, f.Invoice(january)/1000, tolerance)
			assert.InDelta(t, c.want, f.listedSize(c.size.Slug).PriceMonthly, 0.005)
		})
	}
}

func TestInvoiceByMonth(t *testing.T) {
	billing(t, "from the last day of January to the first of March", func(t *testing.T, f *fixture) {
		sleepHours(744 - 10)
		f.pool.Resize(1)
		sleepHours(10 + 696 + 5)
		for month, want := range map[string]float64{
			"1999-12-31T23:59:59Z":      0,
			"2000-01-31T23:59:59Z":      10,
			"2000-02-01T01:00:00+02:00": 10,
			"2000-02-01T00:00:00Z":      672,
			"2000-03-31T00:00:00Z":      5,
			"2000-04-01T00:00:00Z":      0,
			"2001-01-15T00:00:00Z":      0,
		} {
			at, err := time.Parse(time.RFC3339, month)
			require.NoError(t, err)
			assert.InDelta(t, want, f.Invoice(at), tolerance, month)
		}
	})
	billing(t, "a node that goes as the month ends owes no minimum in the next", func(t *testing.T, f *fixture) {
		f.pool.Resize(1)
		sleepHours(744)
		f.pool.Resize(0)
		sleepHours(1)
		assert.Zero(t, f.Invoice(time.Now()))
	})
}
