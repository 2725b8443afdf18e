package sim

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/recording"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

const (
	// tick is how often the Lease is renewed and the Droplets are looked at. All else happens when it is due.
	tick = 2 * time.Second
	// The controllers take between these times to act on a change.
	quickestReaction, slowestReaction = 50 * time.Millisecond, 300 * time.Millisecond
)

// Options describes a world. The zero value is a healthy cluster with the default delays.
type Options struct {
	// Seed decides all that the world draws.
	Seed uint64
	// Flags are the autoscaler's, such as "--scan-interval=1m". The daemon gets them too.
	Flags []string
	// Surge is the chart's consolidation.surge. Most tests leave it off, as an eviction is the harder case.
	Surge bool
	// Configure may change the options of each daemon before it starts.
	Configure func(*daemon.Options)

	// PodStartsIn defaults to 5 s, and PodEndsIn to 3 s; see [Behavior].
	PodStartsIn, PodEndsIn time.Duration
	// NodeReadyIn is how long a new Node is unready, 10 s by default.
	NodeReadyIn time.Duration
	// GPUsIn is how long after that it offers its GPUs.
	GPUsIn time.Duration
	// DetachesIn is how long a volume stays attached after its pod has gone, 20 s by default.
	DetachesIn time.Duration
	// WatchLag is the first value of [World.SetWatchLag], 200 ms by default.
	WatchLag time.Duration
	// ScoreNoise is above what the scheduler adds to a score, 100 by default. With 1 it draws lots only for ties.
	ScoreNoise int64

	// Begins is the time at the start. It defaults to that of synctest, a Saturday at midnight in 2000.
	Begins time.Time
	// From gives the world a recording's pools and workloads in place of the system pool. Nodes and pods get new names,
	// no operator runs, and each task has half an hour to go.
	From *recording.Recording

	// Unsettled leaves out the [World.Settle] at the end, for a measurement.
	Unsettled bool
}

func (o Options) withDefaults() Options {
	o.PodStartsIn = cmp.Or(o.PodStartsIn, 5*time.Second)
	o.PodEndsIn = cmp.Or(o.PodEndsIn, 3*time.Second)
	o.NodeReadyIn = cmp.Or(o.NodeReadyIn, 10*time.Second)
	o.DetachesIn = cmp.Or(o.DetachesIn, 20*time.Second)
	o.WatchLag = cmp.Or(o.WatchLag, 200*time.Millisecond)
	o.ScoreNoise = cmp.Or(o.ScoreNoise, 100)
	return o
}

// World is a DOKS cluster in virtual time. The objects that its methods return are shared, and must not be changed.
type World struct {
	// Cloud is DigitalOcean, with its own faults and its request log.
	Cloud *dokstest.Simulator

	t       *testing.T
	options Options
	began   time.Time
	running sync.WaitGroup
	woken   chan struct{}

	// mu covers all that follows. Nobody sleeps while holding it, as that would stop virtual time.
	mu sync.Mutex
	*store
	// luck is the scheduler's and the controllers'.
	luck *rand.Rand
	// due is when the controllers must run next, or zero.
	due time.Time

	// The API server.
	rights                                map[string]bool
	faults                                []*Fault
	refusesEviction, refusesPod           func(*corev1.Pod) bool
	refusesEvictionSince, refusesPodSince time.Time
	onWrite                               func(Write)
	evictionFailedAt                      time.Time
	// buffers holds the CapacityBuffers, as JSON.
	buffers []string
	// use holds that of each pod of an app. It is nil while metrics.k8s.io is not served.
	use map[string]use

	// The controllers and the kubelets.
	revisions    map[types.UID]revision
	machines     map[string]*machine
	containers   map[types.UID]*container
	behaviors    map[string]Behavior
	placements   map[string][]string
	detachAt     map[string]time.Time
	balancers    map[string]*balancer
	routines     []*routine
	operators    []workloads.Operator
	registryDown bool
	newNodeTaint string
	// surgedAt holds when each pod was surged, and strays since when no drain has been looking after it.
	surgedAt, strays map[types.UID]time.Time

	processes []*Process
	observations
	availability
	purchases
	timeline
}

// Run gives a test a world with a system pool that takes none of its pods. The first daemon starts when time first
// passes, unless the test has started one. The invariants are checked throughout, and the world must settle at the end.
func Run(t *testing.T, o Options, test func(*testing.T, *World)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(o.Begins))
		w := newWorld(t, o.withDefaults())
		ctx, stop := context.WithCancel(t.Context())
		defer w.close(stop)
		w.running.Go(func() { w.live(ctx) })
		test(t, w)
		if !t.Failed() && !o.Unsettled {
			w.Settle()
		}
	})
}

func newWorld(t *testing.T, o Options) *World {
	w := &World{
		Cloud:        dokstest.New(),
		t:            t,
		options:      o,
		began:        time.Now(),
		woken:        make(chan struct{}, 1),
		luck:         rand.New(rand.NewPCG(o.Seed, 1)),
		rights:       chartRights(o.Surge),
		revisions:    map[types.UID]revision{},
		machines:     map[string]*machine{},
		containers:   map[types.UID]*container{},
		behaviors:    map[string]Behavior{},
		placements:   map[string][]string{},
		surgedAt:     map[types.UID]time.Time{},
		detachAt:     map[string]time.Time{},
		balancers:    map[string]*balancer{},
		observations: observations{waits: map[types.UID]*Wait{}},
		purchases:    newPurchases(),
		timeline:     timeline{violated: map[string]bool{}},
	}
	w.store = newStore(rand.New(rand.NewPCG(o.Seed, 2)), w.react)
	for _, k := range w.kinds {
		k.lag = o.WatchLag
	}
	w.installStorage()
	if o.From != nil {
		w.restore(o.From.Open())
		return w
	}
	w.apply(workloads.SystemDaemonSet())
	w.Cloud.AddPool(dokstest.PoolSpec{
		Name:   systemPool,
		Count:  1,
		Taints: []dokstest.Taint{{Key: workloads.SystemTaint, Effect: string(corev1.TaintEffectNoSchedule)}},
	})
	w.syncCloud()
	return w
}

func (w *World) close(stop context.CancelFunc) {
	unlock := w.lock()
	w.printTimeline()
	w.onWrite = nil
	for _, p := range w.processes {
		w.kill(p)
	}
	unlock()
	stop()
	w.Cloud.ClearFaults()
	w.running.Wait()
	// Some of client-go's goroutines end only after a sleep, and nobody can wait for them.
	time.Sleep(time.Hour)
}

func (w *World) lock() (unlock func()) {
	w.mu.Lock()
	return w.mu.Unlock
}

// live runs the controllers whenever something has changed or is due.
func (w *World) live(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	nextTick := time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.woken:
		case <-timer.C:
		}
		w.mu.Lock()
		if !time.Now().Before(nextTick) {
			nextTick = time.Now().Add(tick)
			w.syncLease()
			w.syncCloud()
			w.judgeCloud()
		}
		if !w.due.IsZero() && !time.Now().Before(w.due) {
			w.step()
		}
		timer.Reset(time.Until(earlier(nextTick, w.due)))
		w.mu.Unlock()
	}
}

// step runs each controller once. The scheduler comes before those that make pods, so a new pod is seen without a node.
func (w *World) step() {
	w.due = time.Time{}
	w.runRoutines()
	w.syncNodes()
	w.schedule()
	w.syncAttachments()
	w.syncPods()
	w.collectGarbage()
	w.syncDeployments()
	w.syncReplicaSets()
	w.syncStatefulSets()
	w.syncDaemonSets()
	w.syncJobs()
	w.syncOperators()
	w.syncBudgets()
	w.syncBalancers()
	w.followWorkloads()
	w.followDemand()
	w.judgeStrays()
}

// react has the controllers run soon.
func (w *World) react() {
	if w.due.IsZero() || time.Until(w.due) > slowestReaction {
		w.reached(time.Now().Add(between(w.luck, quickestReaction, slowestReaction)))
	}
}

// reached reports whether a time has come. If it has not, the controllers run again then.
func (w *World) reached(t time.Time) bool {
	if !time.Now().Before(t) {
		return true
	}
	if w.due.IsZero() || t.Before(w.due) {
		w.due = t
		signal(w.woken)
	}
	return false
}

// Run lets time pass.
func (w *World) Run(d time.Duration) {
	if len(w.Processes()) == 0 {
		w.Start(firstHostname)
	}
	time.Sleep(d)
	synctest.Wait()
}

// RunUntil asks each second whether a condition holds, and reports whether it did within a time.
func (w *World) RunUntil(d time.Duration, done func() bool) bool {
	for end := time.Now().Add(d); !done(); w.Run(time.Second) {
		if !time.Now().Before(end) {
			return false
		}
	}
	return true
}

// Await ends the test unless a condition comes true within an hour.
func (w *World) Await(what string, done func() bool) {
	w.t.Helper()
	if !w.RunUntil(time.Hour, done) {
		require.FailNow(w.t, "waited in vain for "+what, "the status is: %s", w.Status())
	}
}

// AwaitLog waits for a line of the daemon's log that has all of some texts.
func (w *World) AwaitLog(texts ...string) {
	w.t.Helper()
	w.Await(texts[0], func() bool { return len(w.Logs(texts...)) > 0 })
}
