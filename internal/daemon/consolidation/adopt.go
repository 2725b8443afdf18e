package consolidation

import (
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// readLag is how long the pools get to show the last leader's order.
const readLag = 30 * time.Second

// adopt takes up the moves and the rests that another process has written on the Nodes. What it leaves, the next sync of the marks removes.
func (m *Mover) adopt(pools digitalocean.Status, nodes []*corev1.Node) {
	now, present := time.Now(), map[string]bool{}
	for _, node := range nodes {
		present[node.Name] = true
		r, err := moves.ParseRecord(node)
		if last := m.rests[node.Name]; last != nil {
			shown := r != nil && r.Failure != nil
			last.seen, last.over = last.seen || shown, last.over || last.seen && !shown || now.After(last.Failure.Until)
		}
		if _, own := m.marker.written[node.Name]; own || r == nil && err == nil || m.Provider.NodeGroupForNode(node.Spec.ProviderID) == nil || m.isLeaving(node, pools.Pools) {
			continue
		}
		if err == nil {
			err = m.checkTimes(r, pools, now)
		}
		switch {
		case err != nil:
			m.Log.Info("Warning: dropping a move's annotation", "node", node.Name, "err", err)
		case r.Failure != nil:
			m.rests[node.Name] = &rest{Record: r, seen: true, over: now.After(r.Failure.Until)}
		default:
			m.adoptNode(node, r, now)
		}
	}
	maps.DeleteFunc(m.rests, func(name string, _ *rest) bool { return !present[name] })
}

// adoptNode adds a Node to the move that is written on it. A move takes only the nodes that carry its record.
func (m *Mover) adoptNode(node *corev1.Node, r *moves.Record, now time.Time) {
	if m.takes(node.Name) {
		return
	}
	at := slices.IndexFunc(m.active, func(mv *move) bool {
		return !mv.adoptedAt.IsZero() && mv.record.Started.Equal(r.Started) && slices.Equal(mv.record.Nodes, r.Nodes)
	})
	if at < 0 {
		at, m.active = len(m.active), append(m.active, &move{
			Move:   &moves.Move{Kind: r.Kind, Pods: r.Pods, Saving: r.Saving, Began: r.Started, Baseline: r.Baseline},
			record: *r, uids: map[string]types.UID{}, excludedAt: map[string]time.Time{}, adoptedAt: now, closedAt: now, deadline: r.Deadline,
		})
		if r.Kind == moves.Repair {
			// Its pods may fit elsewhere, and it must wait for its node all the same.
			for id := range r.Gain {
				m.active[at].New = append(m.active[at].New, moves.NewNode{Offering: id})
			}
		}
		patience := moves.Patience(m.Flags)
		m.active[at].extend(now.Add(readLag+patience), patience)
		if !doksnode.HasTaint(node, doksnode.TaintDraining) {
			// Its nodes have been in use since, so it must pass the checks before a drain again.
			m.active[at].record.Left = 0
		}
		m.Log.Info("Going on with a move that was found on a Node", "kind", r.Kind, "nodes", r.Nodes)
	}
	mv := m.active[at]
	if mv.Nodes, mv.uids[node.Name] = append(mv.Nodes, node.Name), node.UID; marksOn(node).excluded {
		mv.excludedAt[node.Name] = now
	}
}

// checkTimes refuses times that we would not have written, as they could hold a node for ever, and a move that was given up long ago.
func (m *Mover) checkTimes(r *moves.Record, pools digitalocean.Status, now time.Time) error {
	// The last process may have had longer delays, and the next may take a while to start.
	const slack, restart = 24 * time.Hour, 10 * time.Minute
	flags := state.Flags(m.Flags, pools)
	wait, _ := shortestWait(pools.Pools)
	switch longest := max(flags.Loops(failedLoops), flags.Provision, wait); {
	case r.Started.After(now.Add(time.Minute)):
		return errors.New("it starts in the future")
	case r.Deadline.After(now.Add(longest + slack)), r.Failure != nil && r.Failure.Until.After(now.Add(longest<<mostDoublings+slack)):
		return errors.New("it ends too far in the future")
	case r.Failure == nil && now.After(r.Deadline.Add(restart)):
		return errors.New("its deadline has passed")
	}
	return nil
}

// noteAdoption finds the nodes that the last leader may have deleted already.
func (st stage) noteAdoption() {
	if st.emptyAtAdoption != nil {
		return
	}
	st.emptyAtAdoption = sets.New[string]()
	for _, n := range st.Sources {
		if !st.adoptedAt.IsZero() && len(st.remains(n, slices.Clone(n.Pods))) == 0 {
			st.emptyAtAdoption.Insert(n.Name)
		}
	}
}
