package consolidation

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// adopt takes up the newest move that is written on a Node, and removes the records that have ended or cannot be right.
func (m *Mover) adopt(ctx context.Context, status digitalocean.Status, nodes []*corev1.Node, leading bool) {
	records := map[string]*moves.Record{}
	for _, node := range nodes {
		if m.Provider.NodeGroupForNode(node.Spec.ProviderID) == nil {
			continue
		}
		r, err := moves.ParseRecord(node)
		if r != nil {
			err = m.checkTimes(r, status)
		}
		// Without the right to remove it, write warns once.
		if err != nil && leading && m.write(ctx, node.Name, nil) == nil {
			m.Log.Info("Warning: dropping a move's annotation, which has been edited", "node", node.Name, "err", err)
		}
		if r == nil || err != nil {
			continue
		}
		records[node.Name] = r
		if r.Failure != nil && r.Started.After(m.ended) {
			m.ended, m.failures = r.Started, r.Failure.InARow
		}
	}
	for name, r := range records {
		switch {
		case r.Failure != nil:
			if m.rest(*r.Failure); leading && time.Now().After(r.Failure.Until) {
				_ = m.write(ctx, name, nil) // tried again at the next step
			}
		case r.Started.After(m.ended):
			if m.current == nil || r.Started.After(m.current.Started) {
				m.current, m.adopted = r, &adoption{}
			}
		case leading:
			_ = m.write(ctx, name, nil) // likewise
		}
	}
}

// checkTimes refuses times that we would not have written, as they could hold scale-down or moves back for ever.
func (m *Mover) checkTimes(r *moves.Record, status digitalocean.Status) error {
	// The last process may have had longer delays.
	const slack = 24 * time.Hour
	now, flags := time.Now(), state.Flags(m.Flags, status)
	wait, _ := shortestWait(status)
	switch step := max(drainTime(flags), flags.Provision, wait); {
	case r.Started.After(now.Add(time.Minute)):
		return errors.New("it starts in the future")
	case r.Deadline.After(now.Add(step + slack)), r.Failure != nil && r.Failure.Until.After(now.Add(step<<mostDoublings+slack)):
		return errors.New("it ends too far in the future")
	}
	return nil
}

// adoption marks a move that was read back from a Node. Such a move buys nothing, as anyone may have edited it.
type adoption struct {
	// unorderedSince is when its new nodes were first seen not to be on order.
	unorderedSince time.Time
}

// readLag is how long the pools get to show the last leader's order.
const readLag = 30 * time.Second

// awaitOrder reports whether a move that was read back cannot go on, as its nodes are not on order. It is
// then dropped, and planned anew if it is worth making.
func (m *Mover) awaitOrder(p progress, status digitalocean.Status, now time.Time) bool {
	missing := len(p.Gain)
	for _, g := range p.Offerings {
		if final, gains := p.Gain[g.ID]; gains && (g.Count >= final || m.ordered[g.ID]) {
			missing--
		}
	}
	if m.adopted == nil || missing == 0 {
		return false
	}
	if m.adopted.unorderedSince.IsZero() {
		m.adopted.unorderedSince = now
	}
	if now.Sub(m.adopted.unorderedSince) >= readLag {
		m.Log.Info("Warning: dropping a move that was found on a Node, as its new nodes are not on order", "nodes", p.Nodes)
		m.current, m.ended = nil, p.Started
		clear(m.ordered)
	}
	m.freeze(status)
	return true
}

// rest keeps the groups of a failed move out of others.
func (m *Mover) rest(f moves.Failure) {
	for _, id := range f.Groups {
		if f.Until.After(m.resting[id].Until) {
			m.resting[id] = f
		}
	}
}

// publish writes a move on each of its Nodes, as the autoscaler may remove any of them first. One is enough.
func (m *Mover) publish(ctx context.Context, r *moves.Record) (written bool) {
	for _, name := range r.Nodes {
		written = m.write(ctx, name, r) == nil || written
	}
	return written
}

// write removes the annotation if r is nil.
func (m *Mover) write(ctx context.Context, node string, r *moves.Record) error {
	var value *string
	if r != nil {
		encoded, err := json.Marshal(r)
		if err != nil {
			return err
		}
		value = new(string(encoded))
	}
	patch, err := json.Marshal(map[string]map[string]map[string]*string{"metadata": {"annotations": {doksnode.Move: value}}})
	if err != nil {
		return err
	}
	_, err = m.Nodes.Patch(ctx, node, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		return err
	}
	if err != nil && !m.refused {
		m.Log.Info("Warning: a move cannot be written on its Node; scaling goes on", "node", node, "fix", "allow the ServiceAccount to patch nodes", "err", err)
	}
	m.refused = err != nil
	return err
}
