package operator

import (
	"context"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/record"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	workers "github.com/doks-autoscaler/doks-autoscaler/internal/daemon/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/reporter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// daemon starts a provider on web. loop lets time pass, and then publishes its status as the daemon does.
func (w *world) daemon() (web *adapter.NodeGroup, loop func(time.Duration)) {
	provider, err := adapter.New(
		nodepools.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL},
		adapter.Options{},
		nodepools.WithTransport(w.transport),
		nodepools.WithLogger(logr.Discard()),
	)
	require.NoError(w.t, err)
	w.server = "https://" + dokstest.ClusterID + ".k8s.ondigitalocean.com"
	r := &reporter.Reporter{
		Provider:      provider,
		ClusterID:     dokstest.ClusterID,
		Flags:         drain.ParseFlags(nil),
		Consolidation: func() workers.Status { return workers.Status{} },
		View:          view.Once(w.kube),
		ConfigMaps:    w.kube.CoreV1().ConfigMaps("ours"),
		Events:        &record.FakeRecorder{},
		Check:         func(context.Context) error { return nil },
		Decisions:     func() []nodepools.Decision { return nil },
	}
	loop = func(d time.Duration) {
		time.Sleep(d)
		require.NoError(w.t, provider.Refresh(w.t.Context()))
		r.Sync(w.t.Context())
	}
	loop(0)
	return provider.NodeGroup(w.web.ID()), loop
}

func TestWhyBlamesTheReasonThatHasTheEffect(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join()
		for _, n := range w.web.State().Nodes {
			w.pod("on-"+n.Name, "ReplicaSet", "3", n.Name)
		}
		w.pod("api", "ReplicaSet", "3", "")
		w.SetTimings(dokstest.Timings{Gone: time.Hour})
		web, loop := w.daemon()
		require.NoError(t, web.DeleteNodes(w.t.Context(), []adapter.Node{{ProviderID: web.Nodes()[0].ID}}))
		loop(11 * time.Minute)
		w.SetSoldOut(w.web.State().Size.Slug, true)
		require.Error(t, web.IncreaseSize(w.t.Context(), 1))
		loop(0)
		assert.Contains(t, w.succeed("pools").stdout, "stuck_deleting,sold_out")
		assert.Contains(t, w.succeed("why pod api -n shop -o json").stdout, `"verdict": "sold_out"`)
	})
}

func TestPoolsShowsAnOpenOrder(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.SetTags(tags("enabled:true min:2 max:5 size:c-4")...)
		w.join()
		w.web.Stall(dokstest.All, dokstest.NeverListed)
		web, loop := w.daemon()
		require.NoError(t, web.IncreaseSize(w.t.Context(), 2))
		require.NoError(t, web.DecreaseTargetSize(w.t.Context(), -2))
		loop(time.Minute)
		assert.Regexp(
			t,
			`(?s)web .* 2 +3 +5 +3 +0 .*open_orders.*the order for 2 nodes.*as much as 3 of the 5 nodes`,
			w.succeed("pools").stdout,
		)
		assert.Contains(t, w.succeed("pools -o json").stdout, `"open": 2`)
	})
}

func TestWhyNamesFamilyMinAndAStoppedParent(t *testing.T) {
	inWorld(t, func(w *world) {
		name := w.sibling("c-4", 1).State().Nodes[0].Name
		w.join()
		w.succeed("pools set web --size c-4 --family-min 4")
		out := w.succeed("why node " + name).stdout
		assert.Contains(t, out, "(family_min)")
		assert.Contains(t, out, "pools set web --family-min=3")

		w.succeed("pools set web --enabled=false")
		out = w.succeed("why node " + name).stdout
		assert.Contains(t, out, `its parent "web" is not scaled`)
		assert.Contains(t, out, "pools set web --enabled=true")
	})
}
