package sim_test

import (
	"os"
	"runtime/debug"
	"testing"

	"github.com/go-logr/logr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
)

// The sizes and the setting that most tests use.
const (
	small       = "s-2vcpu-4gb"
	medium      = "s-4vcpu-8gb"
	large       = "s-8vcpu-16gb"
	expensive   = "g-8vcpu-32gb"
	consolidate = "consolidate-after:5m"
)

// The daemon's log lines about a move.
const (
	moveStarted   = "Starting a move"
	moveFinished  = "Finished a move"
	moveCalledOff = "Called off a move"
	moveFailed    = "Warning: a move failed"
)

func TestMain(m *testing.M) {
	// client-go reports each injected fault to the process's logger.
	klog.SetLogger(logr.Discard())
	// One of these sleeps by a clock that all tests share, so it could sleep for years of another's virtual time.
	utilruntime.ErrorHandlers = nil
	// The heap is small, so the default would spend a fifth of the time on collections.
	debug.SetGCPercent(800)
	os.Exit(m.Run())
}
