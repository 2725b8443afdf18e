package expander

import (
	"context"

	"google.golang.org/grpc"

	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// order is what the autoscaler will ask for after a choice, and what the plan has instead.
type order struct {
	group          string
	asked, planned int
	// mix is what holds once it has been placed.
	mix mix
}

// Trim intercepts the provider's calls, as the expander's reply cannot change a count. The pods that
// a trimmed order leaves out come back in the next loop, and the autoscaler counts the nodes of a raised one as coming.
func (e *Expander) Trim(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	switch req := req.(type) {
	case *protos.RefreshRequest:
		e.beginLoop()
	case *protos.NodeGroupIncreaseSizeRequest:
		req.Delta = int32(e.trimmed(req.GetId(), int(req.GetDelta())))
		reply, err := handle(ctx, req)
		if err != nil {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.mix.rest = nil // it was planned beside the nodes that have failed
		}
		return reply, err
	}
	return handle(ctx, req)
}

func (e *Expander) beginLoop() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.asked {
		e.orders = 0
		e.mix.rest = nil
	}
	e.chosen = nil
	e.asked = false
}

// trimmed leaves alone every order but the very one that follows the choice.
func (e *Expander) trimmed(group string, delta int) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	chosen := e.chosen
	e.chosen = nil
	g := e.Provider.NodeGroup(group)
	if chosen == nil || g == nil || chosen.group != group || chosen.asked != delta {
		return delta
	}
	e.mix = chosen.mix
	// If the autoscaler has dropped the choice, this may be an order of the same size for a raised min.
	nodes := max(chosen.planned, min(g.MinSize()-g.TargetSize(), delta))
	e.metrics.trimmed.Add(float64(max(delta-nodes, 0)))
	return nodes
}
