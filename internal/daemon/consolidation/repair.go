package consolidation

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

func isRequested(node *corev1.Node) bool {
	_, requested := node.Annotations[doksnode.Replace]
	return requested
}

// mayNeedRepairs is a quick check that spares a healthy cluster the snapshots.
func (m *Mover) mayNeedRepairs(pools []digitalocean.PoolStatus, nodes []*corev1.Node) bool {
	tagged := slices.ContainsFunc(pools, func(g digitalocean.PoolStatus) bool { return g.Settings.RepairAfter != nil })
	return slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
		return (isRequested(node) || tagged && !doksnode.IsReady(node)) && m.Provider.NodeGroupForNode(node.Spec.ProviderID) != nil
	})
}

// startRepair begins one repair that is asked for or due, and notes what the others wait for.
func (m *Mover) startRepair(ctx context.Context, s *state.State, p *moves.Planner) (started bool) {
	before := m.history.repairs
	m.history.repairs = map[string]string{}
	for _, n := range s.Nodes {
		if n.Offering == cluster.NoOffering || n.Deleted || doksnode.HasTaint(n.Node, doksnode.TaintToBeDeleted) || m.takes(n.Name) {
			continue
		}
		wait, due := m.repairWaits(ctx, s, p, n)
		if due && wait == "" {
			if wait, started = m.tryRepair(ctx, s, p, n); started {
				return true
			}
		}
		if wait == "" {
			continue
		}
		if m.history.repairs[n.Name] = wait; wait != before[n.Name] {
			m.Log.Info("Warning: a node is not replaced for now", "node", n.Name, "why", wait)
		}
	}
	return false
}

func (m *Mover) takes(node string) bool {
	return slices.ContainsFunc(m.active, func(mv *move) bool { return slices.Contains(mv.Nodes, node) })
}

// repairWaits reports whether a node is to be replaced, and says why not yet. A request passes the brakes of repair-after.
func (m *Mover) repairWaits(ctx context.Context, s *state.State, p *moves.Planner, n *cluster.Node) (wait string, due bool) {
	if !isRequested(n.Node) {
		at, refusal := s.RepairAt(n)
		switch r := m.rests[n.Name]; {
		case at.IsZero() || s.Now.Before(at):
			return "", false
		case refusal != "":
			return refusal, true
		case r != nil && !r.over:
			return fmt.Sprintf("its last move did not finish, and none is tried before %s: %s", r.Failure.Until.Format(time.RFC3339), r.Failure.Why), true
		case slices.ContainsFunc(m.active, func(mv *move) bool { return mv.Kind == moves.Repair }):
			return "another node is being replaced", true
		}
	}
	if err := m.upgrading(ctx, s); err != nil {
		return err.Error(), true
	}
	if m.room(p) <= 0 {
		return "as many nodes as may be are losing their pods", true
	}
	return "", true
}

// tryRepair begins a repair, or refuses a request for good, or says what it waits for.
func (m *Mover) tryRepair(ctx context.Context, s *state.State, p *moves.Planner, n *cluster.Node) (wait string, started bool) {
	found, causes := s.Repair(p, n)
	if len(causes) > 0 {
		wait = fmt.Sprintf("%s; %s", causes[0], moves.Remedy(causes[0].Cause))
	} else if found.Held {
		return p.Pins(n, moves.Repair)[0].String(), false
	}
	if isRequested(n.Node) {
		// The request goes first, so that it buys one node at most, whatever happens next.
		if taken, err := m.takeRequest(ctx, n.Name); err != nil {
			return "its annotation cannot be removed: " + err.Error(), false
		} else if !taken {
			return "", false
		}
		if found == nil {
			m.end(ctx, newMove(s, &moves.Move{Kind: moves.Repair, Nodes: []string{n.Name}}), decision.CalledOff, wait)
			return "", false
		}
	}
	if found != nil {
		delete(m.history.unneeded, n.Name)
		m.start(s, found)
	}
	return wait, found != nil
}

// takeRequest reports whether the Node itself still had the annotation, as the view may be behind.
func (m *Mover) takeRequest(ctx context.Context, name string) (taken bool, err error) {
	err = kube.EditNode(ctx, m.marker.nodes, name, func(node *corev1.Node) {
		taken = isRequested(node)
		delete(node.Annotations, doksnode.Replace)
	})
	return taken, err
}

func (st stage) mendsBrokenNode() bool { return st.Kind == moves.Repair && !st.Sources[0].Ready() }

// markReplacements writes on the nodes that have come since a repair's own broke down that they stand in for it. That
// is what ends a chain of repairs, so it reports whether all of them are marked.
func (m *Mover) markReplacements(ctx context.Context, st stage) (done bool) {
	if !st.mendsBrokenNode() {
		return true
	}
	broken, done := st.Sources[0], true
	for _, n := range st.s.Nodes {
		if n != broken && n.Offering == broken.Offering && n.Annotations[doksnode.Replacement] == "" && n.CreationTimestamp.After(st.s.UnreadySince(broken)) {
			done = kube.EditNode(ctx, m.marker.nodes, n.Name, func(node *corev1.Node) {
				metav1.SetMetaDataAnnotation(&node.ObjectMeta, doksnode.Replacement, broken.Name)
			}) == nil && done
		}
	}
	return done
}
