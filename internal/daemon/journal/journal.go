// Package journal takes the decisions of the library and of the daemon, counts them, and holds them until they are
// published.
package journal

import (
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
)

// Journal is safe for concurrent use, and never waits.
type Journal struct {
	log              logr.Logger
	decisions, moves *prometheus.CounterVec
	pods, saving     prometheus.Counter

	mu     sync.Mutex
	queues []*[]decision.Decision
}

// New registers the metrics.
func New(registerer prometheus.Registerer, log logr.Logger) *Journal {
	with := promauto.With(registerer)
	j := &Journal{
		log: log,
		decisions: with.NewCounterVec(
			prometheus.CounterOpts{Name: "doks_autoscaler_decisions_total", Help: "Decisions, as report lists them."},
			[]string{"kind", "outcome"},
		),
		moves: with.NewCounterVec(
			prometheus.CounterOpts{Name: "doks_autoscaler_moves_total", Help: "Moves that have ended."},
			[]string{"kind", "result"},
		),
		pods: with.NewCounter(prometheus.CounterOpts{
			Name: "doks_autoscaler_moved_pods_total",
			Help: "Pods on the nodes of finished moves.",
		}),
		saving: with.NewCounter(prometheus.CounterOpts{
			Name: "doks_autoscaler_move_savings_dollars_total",
			Help: "The sum of what each finished move took off the hourly bill, whatever was bought afterwards.",
		}),
	}
	for _, kind := range moves.Kinds() {
		for _, how := range []decision.Outcome{decision.Finished, decision.Failed, decision.CalledOff} {
			j.moves.WithLabelValues(string(kind), string(how))
		}
	}
	return j
}

// Record takes a decision that is made now.
func (j *Journal) Record(d decision.Decision) {
	d.At = time.Now()
	d.Log(j.log)
	j.Keep(d)
}

// Keep takes a decision that the library has logged.
func (j *Journal) Keep(d decision.Decision) {
	j.decisions.WithLabelValues(string(d.Kind), string(d.Outcome)).Inc()
	if d.Kind == decision.Move && d.Move != nil && d.Outcome != decision.Started {
		j.moves.WithLabelValues(d.Move.Kind, string(d.Outcome)).Inc()
		if d.Outcome == decision.Finished {
			j.pods.Add(float64(d.Move.Pods))
			j.saving.Add(max(-d.HourlyChange, 0))
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, queue := range j.queues {
		*queue = Latest(append(*queue, d))
	}
}

// Latest drops the decisions that the history would have no room for.
func Latest(all []decision.Decision) []decision.Decision {
	return all[max(len(all)-history.MostDecisions, 0):]
}

// Subscribe returns a function that hands over the decisions since its last call.
func (j *Journal) Subscribe() (take func() []decision.Decision) {
	j.mu.Lock()
	defer j.mu.Unlock()
	queue := new([]decision.Decision)
	j.queues = append(j.queues, queue)
	return func() (taken []decision.Decision) {
		j.mu.Lock()
		defer j.mu.Unlock()
		taken = *queue
		*queue = nil
		return taken
	}
}
