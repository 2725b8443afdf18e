package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/report"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/sizing"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/why"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

func TestWhatMovesSaveAgreesWithTheInvoice(t *testing.T) {
	onCostlyNode(t, sim.Options{}, webOf(2), func(t *testing.T, w *scene) {
		began := time.Now()
		before := w.Bill()
		invoiced := w.Cloud.Invoice(began)
		system := w.Cloud.Pools()[0].State().Size.HourlyPrice
		w.cheap.SetTags(sim.Tags(consolidate)...)
		for range 3 {
			w.Run(40 * time.Minute)
			w.Scale("web", 8)
			w.Run(10 * time.Minute)
			w.RollOut("web", nil)
			w.Run(10 * time.Minute)
			w.Scale("web", 2)
		}
		w.Run(time.Hour)
		require.Greater(t, len(w.Logs(moveFinished)), 3)

		assert.InDelta(t, before-w.Bill(), w.gauge("moves_hourly_saving_dollars"), 1e-4)
		withoutMoves := invoiced + (before+system)*time.Since(began).Hours()
		r := ask[report.Report](w, "report")
		assert.InEpsilon(t, withoutMoves-w.Cloud.Invoice(began), r.Moves.Saved, 0.05)
		assert.InDelta(t, r.Moves.Saved, w.gauge("moves_invoice_saving_dollars"), 0.01)
	})
}

func TestThePodsThatWaitAreCounted(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.AddPool("apps", small, 0)
		w.Run(time.Minute)
		began := time.Now()
		w.Deploy(webOf(3))
		w.Run(time.Minute)
		assert.InDelta(t, 3, w.gauge("waiting_pods"), 0)
		assert.InDelta(t, 60, w.gauge("longest_pod_wait_seconds"), 6)
		w.Run(10 * time.Minute)
		assert.Zero(t, w.gauge("waiting_pods"))

		var waited time.Duration
		for _, wait := range waitsBetween(w.World, began, time.Now()) {
			waited += wait
		}
		r := ask[report.Report](w, "report")
		assert.Equal(t, 3, r.Waits.Pods)
		assert.InEpsilon(t, waited.Minutes(), r.Waits.Minutes, 0.1)
		assert.Equal(t, "shop/web", r.Waits.Workloads[0].Name)
		assert.Equal(t, "shop/web", r.Workloads[1].Name, "after DOKS's own DaemonSet")
	})
}

func TestARepairThatCannotBeginHasAGauge(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		nodes := w.AddPool("apps", small, 4, "min:4", "repair-after:5m").Nodes()
		w.KillNode(nodes[0])
		w.KillNode(nodes[1])
		w.Run(4 * time.Minute)
		assert.Zero(t, w.gauge("blocked_repairs"))
		w.Run(4 * time.Minute)
		assert.InDelta(t, 2, w.gauge("blocked_repairs"), 0)
	})
}

func TestWhyAnswersForANodeThatHasGone(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		w.Await("the node to go", func() bool { return w.Node(w.node) == nil })
		a := ask[why.Answer](w, "why node "+w.node)
		assert.Equal(t, why.Gone, a.Verdict)
		assert.Contains(t, a.Summary, `it was removed from pool "costly"`)
		require.Len(t, a.Lines, 2)
		assert.Contains(t, a.Lines[0].Message, "cheaper nodes")
	})
}

func TestSavingsGoesByTheDaemonsRecordOnceThatHasEnoughDays(t *testing.T) {
	inScene(t, sim.Options{Flags: []string{"--scan-interval=90s"}}, func(t *testing.T, w *scene) {
		w.AddPool("apps", small, 1)
		w.Deploy(webOf(1))
		w.Use("web", 100, 600)
		w.Run(25 * time.Hour)
		r := ask[savings.Report](w, "savings")
		assert.Empty(t, r.Requests)
		assert.Equal(t, 1, r.Usage.TooFewDays)

		w.Restart()
		w.Use("web", 100, 100)
		w.Run(24 * time.Hour)
		r = ask[savings.Report](w, "savings")
		require.Len(t, r.Requests, 1)
		assert.Equal(t, sizing.TooLow, r.Requests[0].Finding)
		assert.EqualValues(t, 704, r.Requests[0].MemoryMiB)
		assert.Zero(t, r.Requests[0].MilliCPU, "two days are too few to lower it")
	})
}
