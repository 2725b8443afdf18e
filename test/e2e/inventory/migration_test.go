//go:build e2e

package inventory_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// The steps are those of docs/guides/migrate.md and leave.md, under an autoscaler that is already running.
func TestMovingOverAndBack(t *testing.T) {
	harness.AutoscalerBinary(t)
	l := newLaptop(t)
	pool := l.cloud.AddPool(dokstest.PoolSpec{Name: "legacy", Count: 1, AutoScale: true, MinNodes: 1, MaxNodes: 3})
	l.cluster.JoinNodes(l.cloud, harness.NodeOptions{})
	autoscaler := l.cluster.StartAutoscaler(l.cloud, harness.AutoscalerOptions{})

	l.cluster.CreatePods(harness.Pods{Name: "app", Count: 2, CPU: "1"})
	autoscaler.WaitLoops(5)
	l.succeed("doks-autoscaler inventory --cluster sample --save -n " + namespace)
	l.succeed("doks-autoscaler pools set legacy --cluster sample --adopt --dry-run")
	assert.Empty(t, l.cloud.Writes(), "the pool is not ours yet")

	l.succeed("doks-autoscaler pools set legacy --cluster sample --adopt")
	l.cluster.WaitForPods("app", 2)
	time.Sleep(harness.ListLag) // until every read shows the new node
	l.succeed("doks-autoscaler doctor --cluster sample")
	assert.Regexp(t, `legacy +\S+ +doks-autoscaler +1 +2 +3 +2 `, l.succeed("doks-autoscaler pools --cluster sample"))

	assert.Regexp(t, `doks-managed +legacy +\S+ +1 +3 +1`, l.succeed("doks-autoscaler inventory --saved -n "+namespace))
	l.succeed("doks-autoscaler pools set legacy --cluster sample --release")
	time.Sleep(harness.ListLag)
	l.cluster.CreatePods(harness.Pods{Name: "more", Count: 1, CPU: "1"})
	autoscaler.WaitLoops(5)

	assert.True(t, pool.State().AutoScale)
	assert.Equal(t, dokstest.Outcomes{Ordered: dokstest.Tally{API: 1}, Bought: dokstest.Tally{API: 1}}, pool.Outcomes())
}
