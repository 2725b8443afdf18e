package externalgrpc

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/peer"
)

// shortestSilence is longer than any one call, during which the autoscaler makes no other.
const shortestSilence = 45 * time.Second

// leader tells from the autoscaler's calls whether it holds the lease.
type leader struct {
	// takingOver makes all calls wait for the one that reloads the pools.
	takingOver sync.Mutex

	mu                 sync.Mutex
	conn               *peer.Peer // of the last call
	lastCall, lastLoop time.Time
	// period is the time between loops. It falls slowly, as loops run back to back while pods are pending.
	period time.Duration
}

func (l *leader) active() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.lastCall) < max(shortestSilence, 3*l.period)
}

// called notes a call, and first runs takeOver if it ends a silence on a new connection: that is a
// new process, and another replica may have led meanwhile.
func (l *leader) called(ctx context.Context, takeOver func()) {
	conn, _ := peer.FromContext(ctx)
	l.takingOver.Lock()
	defer l.takingOver.Unlock()
	tookOver := conn != l.conn && !l.active()
	if tookOver {
		takeOver()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conn = conn
	l.lastCall = time.Now()
	if tookOver {
		l.lastLoop = time.Time{}
		l.period = 0
	}
}

func (l *leader) looped() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.lastLoop.IsZero() {
		l.period = max(time.Since(l.lastLoop), l.period/10*9)
	}
	l.lastLoop = time.Now()
}

func (l *leader) exited() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastCall = time.Time{}
}
