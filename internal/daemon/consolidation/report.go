package consolidation

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

func (m *Mover) reportStart(s *state.State, mv *move) {
	buys := moves.Purchase(mv.Buys, s.Offerings)
	d := mv.decision(decision.Started, "Begin to "+mv.Kind.Action(mv.record.Pods, buys), mv.Kind.Reason())
	d.Move.Buys = buys
	m.Record(d)
}

func (m *Mover) reportEnd(mv *move, how decision.Outcome, why string) {
	if how == decision.Finished {
		m.Record(mv.decision(how, "The move has finished", mv.Kind.Reason()))
		return
	}
	d := mv.decision(how, "The move failed", why)
	if d.HourlyChange, d.Move.RestsUntil = 0, mv.record.Failure.Until; how == decision.CalledOff {
		d.What = "The move was called off"
	}
	m.Record(d)
}

func (mv *move) decision(outcome decision.Outcome, what, why string) decision.Decision {
	r := &mv.record
	return decision.Decision{
		Kind: decision.Move, Outcome: outcome, Nodes: slices.Clone(r.Nodes), What: what, Why: why, HourlyChange: -r.Saving,
		Move: &decision.MoveDetails{Kind: string(r.Kind), Pods: r.Pods, UIDs: maps.Clone(mv.uids), Took: time.Since(r.Started).Round(time.Second)},
	}
}

func (m *Mover) reportPod(pod *corev1.Pod, reason, message string) {
	m.Log.V(2).Info("Moving a pod", "pod", nameOf(pod), "node", pod.Spec.NodeName, "step", reason)
	m.Events.Event(pod, corev1.EventTypeNormal, reason, message)
}
