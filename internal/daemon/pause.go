package daemon

import (
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/pause"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// pauseReadTimeout is short, as the autoscaler's loop waits for the read.
const pauseReadTimeout = 2 * time.Second

// pauseState is what the daemon knows of `pause`.
type pauseState struct {
	mu sync.Mutex
	// read is the result of the last good read, which began at readAt.
	read   *pause.Pause
	readAt time.Time
	// applied is what the provider was last told, or "" for no pause.
	applied string
}

// paused returns the pause that is in force by the last read, or nil.
func (d *Daemon) paused() *pause.Pause {
	d.pause.mu.Lock()
	defer d.pause.mu.Unlock()
	if !d.pause.read.InForce(time.Now()) {
		return nil
	}
	return d.pause.read
}

// readPause returns the pause that is in force now, or nil. A daemon that may not read it goes by what it last knew.
func (d *Daemon) readPause(ctx context.Context) (*pause.Pause, error) {
	c := d.cluster
	if c.view == nil || d.options.DryRun != nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, pauseReadTimeout)
	defer cancel()
	began := time.Now()
	found, err := pause.Read(ctx, c.conn.Client.CoreV1().ConfigMaps(c.namespace()))
	if apierrors.IsForbidden(err) {
		return d.paused(), nil // the provider warns of this as state_not_stored
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read whether scale-down is paused: %w", err)
	}
	d.pause.mu.Lock()
	defer d.pause.mu.Unlock()
	if !began.Before(d.pause.readAt) {
		d.pause.read = found
		d.pause.readAt = began
	}
	return found, nil
}

// obeyPause reads the pause before each loop, and before each delete that the autoscaler asks for.
func (d *Daemon) obeyPause(
	ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler,
) (any, error) {
	switch req.(type) {
	case *protos.RefreshRequest, *protos.NodeGroupDeleteNodesRequest:
		_, _ = d.readPause(ctx) // after a failure, the last good read stands
		d.applyPause(d.paused())
	}
	return handle(ctx, req)
}

// applyPause tells the provider of a change, and records it.
func (d *Daemon) applyPause(p *pause.Pause) {
	record := decision.Decision{
		Kind:    decision.Pause,
		Outcome: decision.Ended,
		What:    "Nodes may be removed again",
		Why:     "doks-autoscaler resume has ended the pause",
		Pause:   &decision.PauseDetails{Reason: string(nodepools.ReasonPaused), Last: true},
	}
	why := ""
	if p != nil {
		why = p.String()
		record.Outcome = decision.Started
		record.What = "No node is drained or removed"
		record.Why = why
	}
	d.pause.mu.Lock()
	defer d.pause.mu.Unlock()
	if p == nil && d.pause.read != nil && !d.pause.read.Until.IsZero() {
		record.Why = "the time that was given to doks-autoscaler pause --for is up"
	}
	if why != d.pause.applied {
		d.pause.applied = why
		d.provider.SetPaused(why)
		d.journal.Record(record)
	}
}
