//go:build e2e

package scaling

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

const (
	small = "s-2vcpu-4gb" // holds one pod of 1 CPU
	large = "s-4vcpu-8gb" // holds three

	// shortTimeout leaves a healthy node, which takes 3 s, ample time on a loaded machine.
	shortTimeout = "--max-node-provision-time=40s"
	// quickRefresh lets the provider see outside changes within a loop.
	quickRefresh = "refresh_interval: 1s"
	// settle is how many loops the autoscaler gets to buy or remove one node too many.
	settle = 10
)

// scene is a cluster and a cloud for one test.
type scene struct {
	*harness.Cluster
	*harness.Autoscaler // from start on
	t                   *testing.T
	cloud               *harness.Cloud
}

// newScene also checks what holds for all tests: no running node goes unless it is named.
func newScene(t *testing.T) *scene {
	harness.AutoscalerBinary(t)
	s := &scene{t: t, Cluster: harness.StartCluster(t, harness.ClusterOptions{}), cloud: harness.StartCloud(t)}
	s.cloud.AddSystemPool()
	s.cloud.SetBehavior(dokstest.Behavior{OrdersOutliveNodes: true}) // a lower count would cost a running node
	t.Cleanup(func() { assert.Zero(t, s.cloud.Outcomes().Lost.API, "running nodes lost") })
	return s
}

// play runs a test beside others.
func play(t *testing.T, test func(*scene)) {
	t.Parallel()
	test(newScene(t))
}

func playAs(t *testing.T, name string, test func(*testing.T, *scene)) {
	t.Run(name, func(t *testing.T) { play(t, func(s *scene) { test(t, s) }) })
}

// pool adds an enabled pool with a max of 10. Its min is 1, or 0 if it starts empty.
func (s *scene) pool(name, size string, count int, settings ...string) *dokstest.Pool {
	settings = append(settings, "enabled:true", "max:10")
	if count == 0 {
		settings = append(settings, "min:0", "scale-to-zero:true")
	}
	return s.cloud.AddPool(dokstest.PoolSpec{Name: name, Size: size, Count: count, Tags: harness.Tags(settings...)})
}

func (s *scene) join() { s.JoinNodes(s.cloud, harness.NodeOptions{}) }

func (s *scene) start(flags ...string) { s.startWith(nil, flags...) }

func (s *scene) startWith(config []string, flags ...string) {
	s.Autoscaler = s.StartAutoscaler(s.cloud, harness.AutoscalerOptions{Config: config, Flags: flags})
}

// demand creates pods of 1 CPU.
func (s *scene) demand(name string, count int) {
	s.CreatePods(harness.Pods{Name: name, Count: count, CPU: "1"})
}

// occupy fills each of a pool's nodes that has joined, so that none is unneeded.
func (s *scene) occupy(pool *dokstest.Pool, nodes int) {
	name := pool.State().Name
	s.CreatePods(harness.Pods{Name: name, Count: nodes, CPU: "1", Pool: name})
	s.WaitForPods(name, nodes)
}

func (s *scene) waitForTarget(pool *dokstest.Pool, target int) {
	s.t.Helper()
	s.WaitFor(fmt.Sprintf("%s to have a target of %d", pool.State().Name, target), func() bool {
		return pool.State().Target == target
	})
}

// waitForSize waits until a pool has that many running nodes and no others.
func (s *scene) waitForSize(pool *dokstest.Pool, size int) {
	s.t.Helper()
	s.WaitFor(fmt.Sprintf("%s to settle at %d nodes", pool.State().Name, size), func() bool {
		state := pool.State()
		return len(state.Nodes) == size && len(state.In(dokstest.Running)) == size
	})
}

// waitForGivenUp waits until a pool has that many running nodes, and every other order is deleted or given up.
func (s *scene) waitForGivenUp(pool *dokstest.Pool, running int) {
	s.t.Helper()
	s.WaitFor(fmt.Sprintf("%s to await no more than its %d running nodes", pool.State().Name, running), func() bool {
		state := pool.State()
		unlisted := len(state.In(dokstest.Unlisted))
		return len(state.In(dokstest.Running)) == running && len(state.Nodes) == running+unlisted &&
			(unlisted == 0 || strings.Contains(s.providerLog(), "open_orders"))
	})
}

// writes returns the requests with a method that were sent for a pool.
func (s *scene) writes(method string, pool *dokstest.Pool) []dokstest.Request {
	return slices.DeleteFunc(s.cloud.Writes(), func(r dokstest.Request) bool {
		return r.Method != method || r.PoolID != pool.ID()
	})
}

// providerLog is what our code has logged, in whichever process it runs.
func (s *scene) providerLog() string {
	if s.Provider == nil {
		return s.Log()
	}
	return s.Provider.Log()
}

func ordered(pool *dokstest.Pool) int {
	tally := pool.Outcomes().Ordered
	return tally.API + tally.Replacement
}

// stalls names the ways in which an order can fail to arrive.
func stalls() map[string]dokstest.Stall {
	return map[string]dokstest.Stall{
		"never listed":         dokstest.NeverListed,
		"stuck provisioning":   dokstest.StuckProvisioning,
		"stuck with a Droplet": dokstest.StuckWithDroplet,
	}
}
