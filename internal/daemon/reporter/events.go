package reporter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// mostPods bounds the Events of one change, as a burst may have thousands of pods.
const mostPods = 25

// news is an Event. Its group is empty unless waiting pods are to hear of it too.
type news struct{ group, kind, reason, message string }

type told struct {
	pod           types.UID
	group, reason string
}

// newsOf returns the Event of a decision. A pause that ends while another remains has none, and so no reason.
func newsOf(d decision.Decision) news {
	n := news{kind: corev1.EventTypeNormal, message: output.Safe(doks.Redact(d.String()))}
	switch {
	case d.Outcome == decision.Simulated:
		n.reason = "DryRun"
	case d.Kind == decision.Move:
		n.reason = map[decision.Outcome]string{
			decision.Started: "MoveStarted", decision.Finished: "MoveFinished", decision.CalledOff: "MoveCalledOff",
			decision.Failed: "MoveFailed",
		}[d.Outcome]
	case d.Kind == decision.Breaker && d.Outcome == decision.Started:
		n.kind = corev1.EventTypeWarning
		n.reason = "CircuitBreakerOpened"
	case d.Kind == decision.Breaker:
		n.reason = "CircuitBreakerClosed"
	case d.Kind == decision.Choice:
		n.reason = "NodesChosen"
	case d.Kind == decision.Tags:
		n.kind = corev1.EventTypeWarning
		n.reason = "TagsLost"
	case d.Kind == decision.Pause && d.Outcome == decision.Started:
		n.group = d.PoolID
		n.kind = corev1.EventTypeWarning
		n.reason = pauseReason(nodepools.Reason(d.Pause.Reason))
	case d.Kind == decision.Pause && d.Pause.Last:
		n.group = d.PoolID
		n.reason = "PoolFreed"
	case d.Kind == decision.Pause:
	case d.Outcome != decision.Applied:
		n.kind = corev1.EventTypeWarning
		n.reason = "ChangeFailed"
	case d.Kind == decision.Sibling && d.Write.Operation != "edit":
		n.group = d.PoolID
		n.reason = "SiblingDeleted"
		if d.Write.After > 0 {
			n.reason = "SiblingCreated"
		}
	default:
		n.reason = "PoolChanged"
	}
	if d.Outcome == decision.Failed {
		n.kind = corev1.EventTypeWarning
	}
	return n
}

func pauseReason(reason nodepools.Reason) string {
	return cmp.Or(
		map[nodepools.Reason]string{nodepools.ReasonSoldOut: "SizeSoldOut",
			nodepools.ReasonBudget: "BudgetReached"}[reason],
		"PoolPaused",
	)
}

// announce sends the Events of some decisions. The everyday ones have a subject of their own, as Events are limited for
// each.
func (r *Reporter) announce(ctx context.Context, decisions []decision.Decision, s nodepools.Status, now time.Time) {
	var fresh, standing []news
	for _, d := range decisions {
		switch n := newsOf(d); {
		case n.reason == "":
		case d.Move != nil:
			for name, uid := range d.Move.UIDs {
				r.Events.Event(
					&corev1.ObjectReference{Kind: "Node", APIVersion: "v1", Name: name, UID: uid},
					n.kind,
					n.reason,
					n.message,
				)
			}
		case r.DryRun || n.group == "" && d.Kind != decision.Tags:
			r.Events.Event(r.configMap(history.DecisionsName, r.decisionsUID), n.kind, n.reason, n.message)
		default:
			r.Events.Event(r.configMap(status.Name, r.statusUID), n.kind, n.reason, n.message)
			fresh = append(fresh, n)
		}
	}
	parents := map[string]string{}
	for _, g := range state.Groups(s) {
		for _, n := range g.Notes {
			parents[g.GroupID] = g.Parent
			if g.Owner == nodepools.OwnerThis && n.Pauses() && !r.DryRun {
				message := output.Safe(
					fmt.Sprintf("Scaling of pool %s is restricted (%s): %s", g.Name, n.Reason, n.Message),
				)
				standing = append(standing, news{g.GroupID, corev1.EventTypeWarning, pauseReason(n.Reason), message})
			}
		}
	}
	if len(fresh) > 0 || len(standing) > 0 && now.Sub(r.podsCheckedAt) >= retry {
		r.podsCheckedAt = now
		r.tellPods(ctx, slices.Concat(fresh, standing), parents)
	}
}

func (r *Reporter) configMap(name string, uid types.UID) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: r.Namespace, Name: name, UID: uid}
}

// tellPods repeats news on the pods that wait for a node of its group, once each.
func (r *Reporter) tellPods(ctx context.Context, all []news, parents map[string]string) {
	ctx, cancel := context.WithTimeout(ctx, retry)
	defer cancel()
	pods, err := r.View.Pods(ctx)
	if err != nil {
		return // the view has said why
	}
	s := state.New(
		&objects.Set{
			Pods: slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !objects.IsUnschedulable(pod) }),
		},
		r.Flags,
		time.Now(),
	)
	before := r.told
	sent := 0
	r.told = map[told]bool{}
	for _, n := range all {
		group := r.Provider.NodeGroup(n.group)
		if group == nil {
			continue
		}
		node, err := group.TemplateNodeInfo()
		if err != nil {
			continue
		}
		template := s.Template(node, cluster.NoOffering)
		for _, pod := range s.Pending {
			// A budget stops a whole family at once, which is one piece of news.
			key := told{pod.UID, cmp.Or(parents[n.group], n.group), n.reason}
			if before[key] || r.told[key] {
				r.told[key] = true
			} else if sent < mostPods && template.CouldTake(pod) {
				r.Events.Event(pod.Pod, n.kind, n.reason, n.message)
				r.told[key] = true
				sent++
			}
		}
	}
}
