package provider_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/logtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	loop  = 10 * time.Second
	small = "s-2vcpu-4gb"
	large = "s-8vcpu-16gb"
)

// fixture is a simulated cluster in virtual time. Its pool P has min 1, max 10 and Droplets 101 to 103.
type fixture struct {
	*testing.T
	*adapter.Provider
	sim      *dokstest.Simulator
	p        *dokstest.Pool
	config   nodepools.Config
	log      logtest.Log
	registry *prometheus.Registry
	// options are those of the providers that are built from now on.
	options adapter.Options
}

func simulate(t *testing.T, test func(f *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{
			T:      t,
			sim:    dokstest.New(),
			config: nodepools.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL},
		}
		f.p = f.add("P", small, 3, "min:1", "max:10")
		test(f)
	})
}

// enabled returns the tags that opt a pool in, with more settings.
func enabled(settings ...string) []string {
	tags := []string{pooltags.Prefix + "enabled:true"}
	for _, s := range settings {
		tags = append(tags, pooltags.Prefix+s)
	}
	return tags
}

func (f *fixture) add(name, size string, count int, settings ...string) *dokstest.Pool {
	return f.sim.AddPool(dokstest.PoolSpec{Name: name, Size: size, Count: count, Tags: enabled(settings...)})
}

func (f *fixture) build(opts ...nodepools.Option) {
	f.Helper()
	f.registry = prometheus.NewPedanticRegistry()
	var err error
	f.Provider, err = adapter.New(
		f.config,
		f.options,
		append(
			[]nodepools.Option{
				nodepools.WithTransport(f.sim.Transport()),
				nodepools.WithLogger(f.log.Logger(0)),
				nodepools.WithMetrics(f.registry),
			},
			opts...)...)
	require.NoError(f, err)
}

// start loads a new provider, empties the request log, and returns P's group.
func (f *fixture) start(opts ...nodepools.Option) *adapter.NodeGroup {
	f.Helper()
	f.build(opts...)
	f.refresh()
	f.sim.TakeRequests()
	return f.NodeGroup(f.p.ID())
}

func (f *fixture) refresh() {
	f.Helper()
	require.NoError(f, f.Refresh(f.Context()))
}

// run lets the autoscaler's loop run for a while.
func (f *fixture) run(d time.Duration) {
	f.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); {
		time.Sleep(loop)
		f.refresh()
	}
}

func (f *fixture) grow(g *adapter.NodeGroup, n int) {
	f.Helper()
	require.NoError(f, g.IncreaseSize(f.Context(), n))
}

// order places an order without the autoscaler's terms, as a program that uses the library does.
func (f *fixture) order(g *adapter.NodeGroup, n int) error {
	return g.Order(f.Context(), n, "a test asked", nil)
}

func (f *fixture) remove(g *adapter.NodeGroup, ids ...string) error {
	nodes := make([]adapter.Node, len(ids))
	for i, id := range ids {
		nodes[i] = adapter.Node{ProviderID: id}
	}
	return g.DeleteNodes(f.Context(), nodes)
}

// lateListing makes new nodes wait a minute to be listed, two for a Droplet and three to run.
func (f *fixture) lateListing() {
	f.sim.SetTimings(dokstest.Timings{
		Listed:  time.Minute,
		Droplet: 2 * time.Minute,
		Running: 3 * time.Minute,
		Gone:    30 * time.Second,
	})
}

func (f *fixture) status(p *dokstest.Pool) nodepools.PoolStatus {
	f.Helper()
	for _, s := range f.Status().Pools {
		if s.ID == p.ID() {
			return s
		}
	}
	f.Fatal("the status lacks the pool")
	return nodepools.PoolStatus{}
}

func (f *fixture) requests(method string, route dokstest.Route) int {
	n := 0
	for _, r := range f.sim.Requests() {
		if r.Method == method && r.Route == route && !r.Late {
			n++
		}
	}
	return n
}

func (f *fixture) puts() int     { return f.requests(http.MethodPut, dokstest.RoutePool) }
func (f *fixture) deletes() int  { return f.requests(http.MethodDelete, dokstest.RouteNode) }
func (f *fixture) listings() int { return f.requests(http.MethodGet, dokstest.RoutePools) }

func reasons(notes []nodepools.Note) []nodepools.Reason {
	var all []nodepools.Reason
	for _, n := range notes {
		all = append(all, n.Reason)
	}
	return all
}

// sizes returns min, target and max.
func sizes(g *adapter.NodeGroup) [3]int { return [3]int{g.MinSize(), g.TargetSize(), g.MaxSize()} }

func ids(g *adapter.NodeGroup) []string {
	var all []string
	for _, in := range g.Nodes() {
		all = append(all, in.ID)
	}
	return all
}

func failed(g *adapter.NodeGroup) []string {
	var all []string
	for _, in := range g.Nodes() {
		if in.Error != nil && in.State == nodepools.InstanceCreating {
			all = append(all, in.ID)
		}
	}
	return all
}

// flags is the autoscaler's defaults.
func flags() adapter.Flags {
	return adapter.Flags{
		ScaleDown: adapter.ScaleDownOptions{
			UtilizationThreshold:    0.5,
			GPUUtilizationThreshold: 0.5,
			UnneededTime:            10 * time.Minute,
			UnreadyTime:             20 * time.Minute,
		},
		MaxNodeProvisionTime: 15 * time.Minute,
	}
}
