package reporter

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/record"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	workers "github.com/doks-autoscaler/doks-autoscaler/internal/daemon/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/logtest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
)

func TestTheStatusIsWrittenOnlyOnChangeAndOnlyToItsCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := dokstest.New()
		kube := fake.NewSimpleClientset()
		wrongCluster := errors.New("another cluster")
		web := sim.AddPool(dokstest.PoolSpec{Name: "web", Count: 1, Tags: []string{"cluster-autoscaler-enabled:true"}})
		provider, err := adapter.New(
			nodepools.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL},
			adapter.Options{},
			nodepools.WithTransport(sim.Transport()),
			nodepools.WithLogger(logr.Discard()),
		)
		require.NoError(t, err)
		var log logtest.Log
		r := &Reporter{
			Log:           log.Logger(0),
			Provider:      provider,
			ClusterID:     dokstest.ClusterID,
			Consolidation: func() workers.Status { return workers.Status{} },
			View:          view.Once(kube),
			ConfigMaps: kube.CoreV1().
				ConfigMaps("ours"),
			Events:    &record.FakeRecorder{},
			Check:     func(context.Context) error { return wrongCluster },
			Decisions: func() []nodepools.Decision { return nil },
		}
		writes := func() (n int) {
			kube.ClearActions()
			for range 60 {
				require.NoError(t, provider.Refresh(t.Context()))
				r.Sync(t.Context())
				time.Sleep(2 * time.Second)
			}
			for _, action := range kube.Actions() {
				if verb := action.GetVerb(); verb == "create" || verb == "update" {
					n++
				}
			}
			return n
		}
		assert.Zero(t, writes())
		wrongCluster = nil
		assert.Equal(t, 1, writes())
		assert.Zero(t, writes())

		configMaps := kube.CoreV1().ConfigMaps("ours")
		require.NoError(t, configMaps.Delete(t.Context(), status.Name, metav1.DeleteOptions{}))
		assert.Equal(t, 1, writes(), "it has been deleted")
		_, err = configMaps.Patch(
			t.Context(),
			status.Name,
			types.MergePatchType,
			[]byte(`{"data":{"v1.json":"{"}}`),
			metav1.PatchOptions{},
		)
		require.NoError(t, err)
		assert.Equal(t, 1, writes(), "it has been damaged")
		assert.Len(t, log.Lines("Warning", "written again"), 2)

		sim.SetSoldOut(web.State().Size.Slug, true)
		require.Error(t, provider.NodeGroup(web.ID()).IncreaseSize(t.Context(), 1))
		assert.Equal(t, 1, writes())
		document, err := status.Find(t.Context(), kube, "ours", dokstest.ClusterID)
		require.NoError(t, err)
		assert.WithinDuration(t, time.Now().Add(3*time.Minute), document.Groups[web.ID()].Reasons[0].Until, time.Second)
	})
}
