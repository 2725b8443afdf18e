package meter

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/logtest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// world is a cluster in virtual time, which begins on the first of a month of 31 days.
type world struct {
	*testing.T
	sim      *dokstest.Simulator
	kube     *fake.Clientset
	provider *adapter.Provider
	meter    *Meter
	log      logtest.Log
	made     []decision.Decision
	// joined holds when each node was first seen to run.
	joined map[string]time.Time
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, sim: dokstest.New(), kube: fake.NewSimpleClientset(), joined: map[string]time.Time{}}
		w.sim.SetRateLimit(0, 0)
		w.newProvider()
		w.restart()
		test(w)
	})
}

func (w *world) newProvider() {
	provider, err := adapter.New(
		nodepools.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL},
		adapter.Options{},
		nodepools.WithTransport(w.sim.Transport()),
		nodepools.WithLogger(logr.Discard()),
	)
	require.NoError(w, err)
	w.provider = provider
	w.Cleanup(func() { provider.Cleanup() })
}

func (w *world) restart() {
	w.meter = &Meter{
		Provider:  w.provider,
		View:      w,
		Store:     w.store(),
		Flags:     drain.ParseFlags(nil),
		Check:     func(context.Context) error { return nil },
		Log:       w.log.Logger(0),
		Decisions: func() []decision.Decision { return nil },
		Record:    func(d decision.Decision) { w.made = append(w.made, d) },
	}
}

func (w *world) store() history.Store {
	return history.Store{ConfigMaps: w.kube.CoreV1().ConfigMaps("ours"), ClusterID: dokstest.ClusterID}
}

func (w *world) Nodes(context.Context) (nodes []*corev1.Node, _ error) {
	for _, pool := range w.sim.Pools() {
		state := pool.State()
		for _, n := range state.Nodes {
			if n.State == dokstest.Running && w.joined[n.ID].IsZero() {
				w.joined[n.ID] = time.Now()
			}
			if at, has := w.joined[n.ID]; has {
				nodes = append(nodes, &corev1.Node{
					ObjectMeta: metav1.ObjectMeta{
						Name:              n.Name,
						CreationTimestamp: metav1.NewTime(at),
						Labels:            map[string]string{doksnode.LabelPoolID: state.ID},
					},
					Status: corev1.NodeStatus{
						Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
					},
				})
			}
		}
	}
	return nodes, nil
}

func (*world) Pods(context.Context) ([]*corev1.Pod, error)             { return nil, nil }
func (*world) Namespaces(context.Context) ([]*corev1.Namespace, error) { return nil, nil }

// run lets time pass under the meter, which samples less often than in a daemon.
func (w *world) run(d time.Duration) {
	for end, step := time.Now().Add(d), 0; time.Now().Before(end); step++ {
		// The pools change only between calls, so a listing is needed just at first.
		if step < 10 {
			require.NoError(w, w.provider.Refresh(w.Context()))
		}
		w.meter.Sync(w.Context())
		time.Sleep(time.Minute)
	}
	w.kube.ClearActions()
}

// pause lets time pass without a daemon.
func (w *world) pause(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Minute) {
		_, _ = w.Nodes(w.Context())
	}
	w.restart()
}

func (w *world) stored() *history.Usage {
	u, err := w.store().LoadUsage(w.Context())
	require.NoError(w, err)
	return u
}

func totals(lines []history.Line) (soFar, forecast float64) {
	for _, line := range lines {
		soFar += line.SoFar
		forecast += line.Forecast
	}
	return soFar, forecast
}

func TestAMonthEqualsTheSimulatorsInvoice(t *testing.T) {
	inWorld(t, func(w *world) {
		january := time.Now()
		w.sim.AddPool(dokstest.PoolSpec{Name: "system", Count: 2})
		w.sim.AddPool(dokstest.PoolSpec{Name: "gpu", Size: "gpu-4000adax1-20gb", Count: 1})
		web := w.sim.AddPool(dokstest.PoolSpec{Name: "web", Size: "s-8vcpu-16gb", Count: 3, Tags: []string{
			"cluster-autoscaler-enabled:true", "cluster-autoscaler-max:40", "cluster-autoscaler-size:c-8",
		}})
		var forecast float64
		for day := 1; day <= 32; day++ {
			w.run(8 * time.Hour)
			// The sibling is created each morning, and deleted an hour after it has been emptied.
			require.NoError(t, w.provider.NodeGroup(web.ID()+"-c-8").IncreaseSize(w.Context(), 2))
			web.Resize(7)
			w.run(9 * time.Hour)
			web.Resize(3)
			w.sim.Pools()[3].Resize(0)
			w.run(2 * time.Hour)
			w.run(time.Hour)
			if day%10 == 5 {
				w.pause(3 * time.Hour)
			} else {
				w.restart() // as after a kill
				w.run(3 * time.Hour)
			}
			w.run(time.Until(january.AddDate(0, 0, day)))
			require.Len(t, w.sim.Pools(), 3)
			if day == 10 {
				_, forecast = totals(w.stored().Invoice("2000-01"))
			}
		}
		u := w.stored()
		soFar, _ := totals(u.Invoice("2000-01"))
		t.Logf(
			"the simulator bills $%.2f, the record has $%.2f, and its forecast on the tenth was $%.2f",
			w.sim.Invoice(january),
			soFar,
			forecast,
		)
		assert.InEpsilon(t, w.sim.Invoice(january), soFar, 0.002)
		assert.InEpsilon(t, w.sim.Invoice(january), forecast, 0.01)
		assert.Len(t, u.Months["2000-01"].Gaps, 3)
		assert.Len(t, u.Months["2000-01"].Days, 31)
		soFar, _ = totals(u.Invoice("2000-02"))
		assert.InEpsilon(t, w.sim.Invoice(time.Now()), soFar, 0.01)
	})
}

func TestTheSurgeOfAnUpgradeIsFree(t *testing.T) {
	inWorld(t, func(w *world) {
		w.sim.AddPool(dokstest.PoolSpec{Name: "web", Size: "c-8", Count: 3})
		w.run(time.Hour)
		w.sim.StartUpgrade(3)
		w.run(5 * time.Hour)
		soFar, _ := totals(w.meter.usage.Invoice("2000-01"))
		assert.InEpsilon(t, w.sim.Invoice(time.Now()), soFar, 0.01)
	})
}

func TestARecordThatCannotBeReadIsNotOverwritten(t *testing.T) {
	inWorld(t, func(w *world) {
		w.sim.AddPool(dokstest.PoolSpec{Name: "web", Count: 3})
		w.run(time.Hour)
		before := w.stored().At
		failure := errors.New("etcd is down")
		w.kube.PrependReactor("get", "configmaps", func(k8stesting.Action) (bool, runtime.Object, error) {
			return failure != nil, nil, failure
		})
		w.restart()
		w.run(time.Hour)
		failure = nil
		assert.Equal(t, before, w.stored().At)
		assert.Len(t, w.log.Lines("Warning"), 1)

		w.run(time.Hour)
		soFar, _ := totals(w.meter.usage.Invoice("2000-01"))
		assert.InEpsilon(t, w.sim.Invoice(time.Now()), soFar, 0.01)
		assert.Len(t, w.stored().Months["2000-01"].Gaps, 1)
	})
}

func TestADaemonThatHasNotListedThePoolsYetRecordsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.sim.AddPool(dokstest.PoolSpec{Name: "web", Count: 3, Tags: []string{"cluster-autoscaler-enabled:true"}})
		w.run(time.Hour)
		before := w.stored()
		w.newProvider()
		w.restart()
		w.meter.Sync(w.Context())
		assert.Equal(t, before, w.stored())
	})
}

func TestLostTagsAreRecordedOnceEvenIfTheyWentWhileNoDaemonRan(t *testing.T) {
	inWorld(t, func(w *world) {
		ours := []string{"cluster-autoscaler-enabled:true", "cluster-autoscaler-max:5"}
		web := w.sim.AddPool(dokstest.PoolSpec{Name: "web", Count: 1, Tags: ours})
		db := w.sim.AddPool(dokstest.PoolSpec{Name: "db", Count: 1, Tags: ours})
		w.run(5 * time.Minute)
		web.SetTags("team:shop")
		db.SetTags("cluster-autoscaler-enabled:false")
		for range 2 {
			w.pause(time.Hour)
			w.run(5 * time.Minute)
		}
		require.Len(t, w.made, 1, "a pool that is disabled has lost nothing")
		assert.Contains(t, w.made[0].String(), "cluster-autoscaler-max:5")
		assert.Equal(t, "web", w.meter.shown.Load().tagsLost[0].Name)

		web.SetTags(ours...)
		w.run(5 * time.Minute)
		assert.Empty(t, w.meter.shown.Load().tagsLost)
	})
}
