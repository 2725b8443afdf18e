package digitalocean_test

import (
	"os/exec"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
)

// simulate gives a test a cluster in virtual time, whose pool "web" has three nodes, a min of 1 and a max of 10.
func simulate(t *testing.T, test func(t *testing.T, cloud *dokstest.Simulator, web *dokstest.Pool)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		cloud := dokstest.New()
		test(t, cloud, cloud.AddPool(optedIn("web")))
	})
}

func optedIn(name string) dokstest.PoolSpec {
	tags := []string{"cluster-autoscaler-enabled:true", "cluster-autoscaler-min:1", "cluster-autoscaler-max:10"}
	return dokstest.PoolSpec{Name: name, Count: 3, Tags: tags}
}

func build(t *testing.T, cloud *dokstest.Simulator, options ...digitalocean.Option) *digitalocean.Provider {
	t.Helper()
	config := digitalocean.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL}
	options = append(options, digitalocean.WithTransport(cloud.Transport()), digitalocean.WithLogger(logr.Discard()))
	provider, err := digitalocean.New(config, options...)
	require.NoError(t, err)
	t.Cleanup(provider.Cleanup)
	return provider
}

func load(t *testing.T, cloud *dokstest.Simulator, options ...digitalocean.Option) *digitalocean.Provider {
	t.Helper()
	provider := build(t, cloud, options...)
	require.NoError(t, provider.Load(t.Context()))
	return provider
}

func TestASecondProcessBuysWhatItAsksForWhileNodesBoot(t *testing.T) {
	simulate(t, func(t *testing.T, cloud *dokstest.Simulator, web *dokstest.Pool) {
		require.NoError(t, load(t, cloud).NodeGroupByName("web").IncreaseSize(t.Context(), 2))
		second := load(t, cloud)
		require.NoError(t, second.Resume(t.Context()))
		group := second.NodeGroupByName("web")
		assert.Equal(t, 10, group.MaxSize(), "the max is not padded")
		require.NoError(t, group.IncreaseSize(t.Context(), 2))
		assert.Equal(t, 7, web.State().Target)
		assert.Equal(t, 7, group.TargetSize())
	})
}

func TestAnOrderIsRefusedWholeIfMaxHasJustBeenLowered(t *testing.T) {
	simulate(t, func(t *testing.T, cloud *dokstest.Simulator, web *dokstest.Pool) {
		group := load(t, cloud).NodeGroupByName("web")
		web.SetTags("cluster-autoscaler-enabled:true", "cluster-autoscaler-max:4")
		require.ErrorIs(t, group.IncreaseSize(t.Context(), 2), digitalocean.ErrAtLimit)
		assert.Empty(t, cloud.Writes())
	})
}

func TestAPartialOrderHasTheExportedType(t *testing.T) {
	simulate(t, func(t *testing.T, cloud *dokstest.Simulator, _ *dokstest.Pool) {
		cloud.SetDropletLimit(5, 0)
		provider := load(t, cloud)
		err := provider.NodeGroupByName("web").IncreaseSize(t.Context(), 4)
		var partial *digitalocean.PartialOrderError
		require.ErrorAs(t, err, &partial)
		require.ErrorIs(t, err, digitalocean.ErrAtLimit)
		assert.Equal(t, 4, partial.Asked)
		assert.Equal(t, 2, partial.Ordered)
		status := provider.Status().Pools[0]
		assert.Equal(t, 5, status.Target)
		assert.Equal(t, digitalocean.Reason("droplet_limit"), status.Notes[0].Reason)
	})
}

func TestANameWithoutAGroupGivesAnErrorThatSaysWhy(t *testing.T) {
	simulate(t, func(t *testing.T, cloud *dokstest.Simulator, web *dokstest.Pool) {
		cloud.AddPool(optedIn("twin"))
		cloud.AddPool(optedIn("twin"))
		cloud.AddPool(dokstest.PoolSpec{Name: "gpus", Size: "gpu-h100x1-80gb", Count: 1})
		_, err := build(t, cloud).FindNodeGroup("web")
		require.ErrorContains(t, err, "call Refresh first")

		provider := load(t, cloud)
		assert.Equal(t, web.ID(), provider.NodeGroupByName("web").ID())
		for name, cause := range map[string]string{
			"wbe":  `the cluster has no pool "wbe"; the node groups are: "web"`,
			"twin": `2 pools are named "twin"`,
			"gpus": `pool "gpus" is not scaled`,
		} {
			_, err := provider.FindNodeGroup(name)
			require.ErrorIs(t, err, digitalocean.ErrNoNodeGroup)
			require.ErrorContains(t, err, cause)
			assert.Nil(t, provider.NodeGroupByName(name))
		}
	})
}

func TestANilGroupFailsAndDoesNotPanic(t *testing.T) {
	var group *digitalocean.NodeGroup
	nodes := []digitalocean.Node{{ProviderID: "digitalocean://101"}}
	_, templateErr := group.TemplateNodeInfo()
	for _, err := range []error{
		templateErr,
		group.IncreaseSize(t.Context(), 1),
		group.GrowTo(t.Context(), 1, "a test"),
		group.DecreaseTargetSize(t.Context(), -1),
		group.DeleteNodes(t.Context(), nodes),
		group.DeleteDrained(t.Context(), nodes, "a test"),
		group.ForceDeleteNodes(t.Context(), nodes),
	} {
		require.ErrorIs(t, err, digitalocean.ErrNoNodeGroup)
	}
	assert.Empty(t, group.ID()+group.Name())
	assert.Zero(t, group.MinSize()+group.TargetSize()+group.MaxSize())
	assert.Empty(t, group.Nodes())
}

func TestAnInstanceHasItsNodesName(t *testing.T) {
	simulate(t, func(t *testing.T, cloud *dokstest.Simulator, web *dokstest.Pool) {
		provider := load(t, cloud)
		group := provider.NodeGroupByName("web")
		require.NoError(t, group.IncreaseSize(t.Context(), 1))
		assert.Empty(t, group.Nodes()[3].Name, "a placeholder has none")

		time.Sleep(10 * time.Minute)
		require.NoError(t, provider.Refresh(t.Context()))
		var want []digitalocean.Instance
		for _, node := range web.State().In(dokstest.Running) {
			want = append(want, digitalocean.Instance{
				ID:    node.ProviderID(),
				Name:  node.Name,
				State: digitalocean.InstanceRunning,
			})
		}
		require.Len(t, want, 4)
		assert.Equal(t, want, group.Nodes())
		assert.Same(t, group, provider.NodeGroupForNode(want[3].ID))
	})
}

func TestTheLibraryLinksNeitherPlannerNorAdapter(t *testing.T) {
	imports, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(imports), "internal/core/nodepools")
	assert.NotRegexp(
		t,
		`doks-autoscaler/internal/(planning|disruption|adapter)|k8s.io/client-go|google.golang.org/grpc`,
		string(imports),
	)
}
