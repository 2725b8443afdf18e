package drain

import (
	"context"
	"fmt"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
)

// taskWithin outlasts one write to DigitalOcean.
const taskWithin = time.Minute

// tasks runs I/O beside the controller's goroutine, and hands each outcome back to that. Only it calls the methods.
type tasks struct {
	// running holds the function that ends each task early.
	running map[*context.CancelFunc]bool
	done    chan func()
}

func newTasks() *tasks {
	return &tasks{running: map[*context.CancelFunc]bool{}, done: make(chan func())}
}

// start runs some work, which returns what the controller's goroutine is to do with the outcome. The work outlasts
// the controller's context, so that a stop leaves no write with an unknown outcome.
func (t *tasks) start(work func(context.Context) (takeIn func())) {
	ctx, cancel := context.WithTimeout(context.Background(), taskWithin)
	t.running[&cancel] = true
	go func() {
		takeIn := work(ctx)
		cancel()
		t.done <- func() {
			delete(t.running, &cancel)
			takeIn()
		}
	}()
}

// wait returns after a time, or once it has taken in an outcome and all others that are ready.
func (t *tasks) wait(ctx context.Context, longest time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(longest):
	case takeIn := <-t.done:
		takeIn()
	}
	for {
		select {
		case takeIn := <-t.done:
			takeIn()
		default:
			return
		}
	}
}

// finish takes in every outcome. It ends the tasks that outlast ctx.
func (t *tasks) finish(ctx context.Context) {
	for cancel := range t.running {
		defer context.AfterFunc(ctx, *cancel)()
	}
	for len(t.running) > 0 {
		(<-t.done)()
	}
}

// safely turns a panic into an error, so that it harms one move alone.
func safely(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", disruption.ErrFailed, cause)
		}
	}()
	return work()
}
