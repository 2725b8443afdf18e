package operator

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/report"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/journal"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/meter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/reporter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

func (w *world) invoice(flags string) (r report.Report) {
	w.t.Helper()
	require.NoError(w.t, json.Unmarshal([]byte(w.succeed("report -o json "+flags).stdout), &r))
	return r
}

// dryRun puts together the parts of one that looks every minute, and returns a function that lets it run.
func (w *world) dryRun() func(time.Duration) {
	config := nodepools.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL}
	transport := doks.ReadOnly(w.transport)
	provider, err := adapter.New(
		config,
		adapter.Options{},
		nodepools.WithTransport(transport),
		nodepools.WithLogger(logr.Discard()),
		nodepools.AsObserver(),
	)
	require.NoError(w.t, err)
	api, err := doks.New(doks.Options{URL: config.URL, Token: dokstest.Token, Transport: transport})
	require.NoError(w.t, err)
	j := journal.New(prometheus.NewRegistry(), logr.Discard())
	v := view.Once(w.kube)
	flags := drain.ParseFlags(nil)
	configMaps := w.kube.CoreV1().ConfigMaps("ours")
	watcher := &survey.Watcher{API: api, Config: config, Provider: provider, View: v, Flags: flags}
	trust := func(context.Context) error { return nil }
	var run savings.DryRun
	var foreseen *history.Simulated
	m := &meter.Meter{
		Provider:  provider,
		View:      v,
		Store:     history.Store{ConfigMaps: configMaps, ClusterID: config.ClusterID},
		Flags:     flags,
		Decisions: j.Subscribe(),
		Record:    j.Record,
		WouldBe:   func() *history.Simulated { return foreseen },
		Check:     trust,
	}
	r := &reporter.Reporter{
		Provider:   provider,
		ClusterID:  config.ClusterID,
		View:       v,
		ConfigMaps: configMaps,
		Events:     &record.FakeRecorder{},
		Decisions:  j.Subscribe(),
		DryRun:     true,
		Check:      trust,
	}
	return func(d time.Duration) {
		for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Minute) {
			require.NoError(w.t, provider.Refresh(w.t.Context()))
			c, err := watcher.ReadCluster(w.t.Context())
			require.NoError(w.t, err)
			foreseen, err = run.Step(w.t.Context(), c)
			require.NoError(w.t, err)
			for _, d := range foreseen.Decisions {
				j.Record(d)
			}
			m.Sync(w.t.Context())
			r.Sync(w.t.Context())
		}
	}
}

func (w *world) shop() {
	w.add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: map[string]string{"team": "retail"}}})
	for i, n := range w.web.State().Nodes {
		w.replica(fmt.Sprint("api-", i), "ReplicaSet", "api", "1", n.Name)
	}
	w.editPod("api-0", func(pod *corev1.Pod) { pod.Labels = map[string]string{"team": "search", "tier": "front"} })
}

func TestWithoutADaemonItReportsThePresent(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join()
		w.shop()
		time.Sleep(29 * 24 * time.Hour)
		r := w.invoice("")
		assert.False(t, r.Recorded)
		assert.InDelta(t, w.Invoice(time.Now()), r.SoFar, 0.01)
		assert.InDelta(t, 24+3*48, r.Forecast, 0.01)
		assert.InDelta(t, r.SoFar, r.Causes[0].SoFar+r.Unrequested, 0.02)

		byTeam := w.invoice("--by team").Causes
		assert.Equal(
			t,
			[]string{"retail", "search"},
			[]string{byTeam[0].Name, byTeam[1].Name},
			"a pod's own label comes before its namespace's",
		)
		assert.InDelta(t, 2*byTeam[1].SoFar, byTeam[0].SoFar, 0.02)
		assert.Equal(t, report.Unlabelled, w.invoice("--by tier").Causes[0].Name)

		assert.Contains(t, w.run("report --by teem").stderr, "did you mean team?")
		assert.Contains(t, w.run("report --since yesterday").stderr, "such as 90m or 7d")
		assert.Contains(t, w.run("report --last-month").stderr, "no daemon has kept a record of 1999-12")
	})
}

func TestADryRunShowsThePeakThatOneSavingsCannot(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.Rename("web|*[x](http://example.com)<b>")
		nodes := w.fixed(6)
		w.shop()
		w.DenyScopes(dokstest.ScopeKubernetesUpdate)
		run := w.dryRun()
		quiet := w.savings()
		run(6 * time.Hour)
		for i := range 8 {
			w.replica(
				fmt.Sprint("peak-", i),
				"ReplicaSet",
				"peak",
				"2500m",
				map[bool]string{true: nodes[i%6].Name}[i < 6],
			)
		}
		run(2 * time.Hour)
		for i := range 8 {
			require.NoError(
				t,
				w.kube.CoreV1().Pods("shop").Delete(t.Context(), fmt.Sprint("peak-", i), metav1.DeleteOptions{}),
			)
		}
		run(18 * time.Hour)

		r := w.invoice("")
		require.NotNil(t, r.DryRun)
		assert.InDelta(t, r.Hourly*672, r.DryRun.ActualMonthly, 1)
		assert.Greater(t, r.DryRun.WouldBeMonthly, 1.1*(quiet.Monthly-quiet.Saves))
		assert.Less(t, r.DryRun.WouldBeMonthly, r.DryRun.ActualMonthly)
		assert.Greater(t, r.DryRun.PeakHourly, r.Hourly)
		assert.InEpsilon(t, w.Invoice(time.Now()), r.SoFar, 0.01)
		assert.Less(t, len(r.Decisions), 20, "what stays the same is recorded once")
		assert.Less(t, len(w.invoice("--since 20h").Decisions), len(r.Decisions))
		assert.Empty(t, w.Writes())
		for _, action := range w.kube.Actions() {
			verb := action.GetVerb()
			if verb != "get" && verb != "list" && action.GetResource().Resource != "configmaps" {
				assert.Equal(t, "pods", action.GetResource().Resource, "only this test has written anything else")
			}
		}
		w.golden("report.txt", w.succeed("report").stdout)
		w.golden("report.md", w.succeed("report -o markdown").stdout)
	})
}
