package consolidation

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// result is how a move ended.
type result string

const (
	finished  result = "finished"
	failed    result = "failed"
	calledOff result = "called_off"
)

type metrics struct {
	moves        *prometheus.CounterVec
	pods, saving prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer) metrics {
	with := promauto.With(registerer)
	m := metrics{
		moves:  with.NewCounterVec(prometheus.CounterOpts{Name: "doks_autoscaler_moves_total", Help: "Moves that have ended."}, []string{"kind", "result"}),
		pods:   with.NewCounter(prometheus.CounterOpts{Name: "doks_autoscaler_moved_pods_total", Help: "Pods on the nodes of finished moves."}),
		saving: with.NewCounter(prometheus.CounterOpts{Name: "doks_autoscaler_move_savings_dollars_total", Help: "What finished moves took off the hourly bill."}),
	}
	for _, kind := range moves.Kinds() {
		for _, how := range []result{finished, failed, calledOff} {
			m.moves.WithLabelValues(string(kind), string(how))
		}
	}
	return m
}

func money(saving float64) string {
	if saving < 0 {
		return fmt.Sprintf("costs $%.4f an hour more", -saving)
	}
	return fmt.Sprintf("saves $%.4f an hour", saving)
}

func (m *Mover) reportStart(s *state.State, mv *move) {
	var buys []string
	for _, o := range s.Offerings {
		if count := mv.Buys[o.ID]; count > 0 {
			buys = append(buys, fmt.Sprintf("%d x %s", count, o.Size))
		}
	}
	r, bought := &mv.record, cmp.Or(strings.Join(buys, ", "), "nothing")
	m.Log.Info("Starting a move", "kind", r.Kind, "nodes", r.Nodes, "pods", r.Pods, "buys", bought, "hourlySaving", r.Saving)
	m.event(mv, corev1.EventTypeNormal, "MoveStarted", fmt.Sprintf("A move (%s) of %d pods buys %s and %s", r.Kind, r.Pods, bought, money(r.Saving)))
}

func (m *Mover) reportEnd(mv *move, how result, why string) {
	r := &mv.record
	m.metrics.moves.WithLabelValues(string(r.Kind), string(how)).Inc()
	log := m.Log.WithValues("kind", r.Kind, "nodes", r.Nodes, "took", time.Since(r.Started).Round(time.Second))
	switch how {
	case finished:
		m.metrics.pods.Add(float64(r.Pods))
		m.metrics.saving.Add(max(r.Saving, 0))
		log.Info("Finished a move", "hourlySaving", r.Saving)
		m.event(mv, corev1.EventTypeNormal, "MoveFinished", "The move has finished, and "+money(r.Saving))
	case calledOff:
		log.Info("Called off a move", "why", why, "restsUntil", r.Failure.Until)
		m.event(mv, corev1.EventTypeNormal, "MoveCalledOff", "The move was called off: "+why)
	case failed:
		log.Info("Warning: a move failed", "why", why, "restsUntil", r.Failure.Until)
		m.event(mv, corev1.EventTypeWarning, "MoveFailed", "The move failed: "+why)
	}
}

func (m *Mover) event(mv *move, kind, reason, message string) {
	for name, uid := range mv.uids {
		m.Events.Event(&corev1.ObjectReference{Kind: "Node", APIVersion: "v1", Name: name, UID: uid}, kind, reason, message)
	}
}

func (m *Mover) reportPod(pod *corev1.Pod, reason, message string) {
	m.Log.V(2).Info("Moving a pod", "pod", nameOf(pod), "node", pod.Spec.NodeName, "step", reason)
	m.Events.Event(pod, corev1.EventTypeNormal, reason, message)
}
