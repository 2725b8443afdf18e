package nodepools

import (
	"context"
	"sync"
	"time"
)

// LoopWait is how long a Refresh waits for a task. One that takes longer is of use to a later loop.
const LoopWait = time.Second

// task is work that a Refresh starts, so that a hanging request holds up no loop. It runs once at a time.
type task struct {
	mu      sync.Mutex
	current *run
}

type run struct {
	began  time.Time
	done   chan struct{}
	cancel context.CancelFunc
}

// do starts work unless the last is still running. It waits until that ends, or has run for wait.
func (t *task) do(ctx context.Context, wait time.Duration, work func(context.Context)) {
	t.mu.Lock()
	r := t.current
	if r == nil {
		detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), refreshTimeout)
		r = &run{began: time.Now(), done: make(chan struct{}), cancel: cancel}
		t.current = r
		go func() {
			defer close(r.done)
			defer cancel()
			work(detached)
			t.mu.Lock()
			defer t.mu.Unlock()
			t.current = nil
		}()
	}
	t.mu.Unlock()

	ctx, cancel := context.WithDeadline(ctx, r.began.Add(wait))
	defer cancel()
	select {
	case <-r.done:
	case <-ctx.Done():
	}
}

// stop cancels the work, and waits for it.
func (t *task) stop() {
	t.mu.Lock()
	r := t.current
	t.mu.Unlock()
	if r != nil {
		r.cancel()
		<-r.done
	}
}
