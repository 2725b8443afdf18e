package sim_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

var (
	firstHistory = flag.Uint64("first", 0, "the seed of the first history")
	histories    = flag.Uint64("histories", 2, "how many histories TestHistories plays")
)

// troubledFor is the part of a history in which things go wrong. With the time to settle, that makes about three and a
// half hours.
const troubledFor = 150 * time.Minute

// history is a random day in the life of a cluster.
type history struct {
	*sim.World
	t      *testing.T
	seed   uint64
	random *rand.Rand
	// apps holds the Deployments and StatefulSets.
	apps  []sim.App
	sizes []string
	// visitors counts the apps that come only for a while.
	visitors int
	// stuck names the apps that have been given an image which does not exist.
	stuck    []string
	replicas []*sim.Process
	// agenda holds what is to happen later, such as the end of a fault.
	agenda []appointment
	// writes counts the daemon's writes to Nodes, pods and pools. The one with the number fatalWrite kills it.
	writes, fatalWrite atomic.Int64
}

type appointment struct {
	at time.Time
	do func()
}

// TestHistories lets the invariants judge random days. To play one again, pass -first SEED -histories 1.
func TestHistories(t *testing.T) {
	for seed := *firstHistory; seed < *firstHistory+*histories; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			o := sim.Options{Seed: seed, Surge: seed%2 == 1, Unsettled: true}
			sim.Run(t, o, func(t *testing.T, w *sim.World) {
				began := time.Now()
				h := &history{World: w, t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0))}
				h.drawPools()
				h.drawApps()
				h.startReplicas()
				h.live()
				if t.Failed() {
					return
				}
				w.Settle()
				// The tag spare asks for nodes that the stock autoscaler would remove.
				if !h.keepsSpare() {
					w.JudgeAgainstStock()
				}
				assert.Empty(t, w.Logs("too long for its next eviction"), "a move was stuck, and did not say why")
				h.deleteStuck()
				w.Await("every workload to be whole", w.AllRun)
				if h.keepsSpare() {
					h.buyInVain()
				}
				t.Logf("%v: %d moves, %d finished, %d evictions", time.Since(began),
					len(w.Logs(moveStarted)), len(w.Logs(moveFinished)), len(w.Evictions()))
			})
		})
	}
}

func (h *history) keepsSpare() bool { return h.seed%8 >= 6 }

func (h *history) oneIn(n int) bool { return h.random.IntN(n) == 0 }

func (h *history) number(least, most int) int { return least + h.random.IntN(most-least+1) }

func (h *history) duration(least, most time.Duration) time.Duration {
	return least + time.Duration(h.random.Int64N(int64(most-least))).Truncate(100*time.Millisecond)
}

func pick[T any](h *history, from ...T) T { return from[h.random.IntN(len(from))] }

func (h *history) drawPools() {
	settings := []string{pick(h, "consolidate-after:2m", consolidate, "consolidate-after:10m")}
	if h.oneIn(2) {
		settings = append(settings, "consolidate-volumes:true")
	}
	if h.oneIn(2) {
		settings = append(settings, "repair-after:5m")
	}
	// These are drawn apart, so that a seed keeps the rest of its history.
	if spare := []string{"spare:auto", "spare:20"}; h.keepsSpare() {
		settings = append(settings, spare[h.seed/8%2])
	}
	h.sizes = []string{small, medium, large, expensive}
	if h.oneIn(3) {
		h.AddPool(
			"family",
			expensive,
			h.number(1, 3),
			append(settings, "size:"+small, "size:"+medium, "size:"+large)...)
		return
	}
	for i, size := range h.sizes {
		own := settings
		if i == 1 && h.oneIn(4) {
			own = nil // the autoscaler scales it down
		}
		h.AddPool(fmt.Sprint("pool-", i), size, h.number(0, 1)+i/2, own...)
	}
}

func (h *history) drawApps() {
	for i := range h.number(4, 9) {
		a := sim.App{
			Name:      fmt.Sprint("app-", i),
			Replicas:  pick(h, 1, 1, 2, 3, 5),
			MilliCPU:  h.number(50, 900),
			MemoryMiB: h.number(64, 1500),
			Placement: pick(h, workloads.Anywhere, workloads.Anywhere, workloads.SoftSpread,
				workloads.SoftAntiAffinity),
			Stateful:        h.oneIn(6),
			Recreate:        h.oneIn(8),
			MinReadySeconds: pick[int32](h, 0, 0, 10, 30),
			LoadBalancer:    h.oneIn(6),
			Behavior: sim.Behavior{
				StartsIn: pick(h, time.Second, 5*time.Second, 20*time.Second, 90*time.Second),
				EndsIn:   pick(h, time.Second, 3*time.Second, time.Hour),
			},
		}
		a.CheckEvery = pick(h, 0, 0, 10)
		a.Webhook = i == 1 && h.oneIn(3)
		if h.oneIn(3) {
			a.MaxUnavailable = 1
		}
		switch h.random.IntN(20) {
		case 0, 1:
			a.Placement = workloads.HardAntiAffinity
			a.Replicas = min(a.Replicas, 3)
		case 2:
			a.MemoryMiB = 0
		case 3:
			a.Replicas = 1
			a.Edit = doNotDisrupt
		case 4, 5:
			a.Edit = func(t *corev1.PodTemplateSpec) { t.Spec.TerminationGracePeriodSeconds = new(int64(300)) }
		}
		h.Deploy(a)
		h.apps = append(h.apps, a)
	}
	if h.oneIn(4) {
		h.Install(workloads.Longhorn{Namespace: sim.AppNamespace})
	}
	if h.oneIn(4) {
		starts := sim.Behavior{StartsIn: pick(h, time.Second, 2*time.Minute)}
		h.Deploy(sim.App{
			Name:         "ingress",
			PerNode:      true,
			MilliCPU:     10,
			MemoryMiB:    10,
			LoadBalancer: h.oneIn(2),
			Behavior:     starts,
		})
	}
	if h.oneIn(2) {
		h.Cron("cron", h.duration(3*time.Minute, 20*time.Minute), h.duration(10*time.Second, 2*time.Minute))
	}
	if h.oneIn(2) {
		h.Autoscale(h.apps[0].Name, 1, 6, h.duration(5*time.Minute, 30*time.Minute))
	}
}

// deleteStuck comes once the cluster has been judged at rest with its broken pods.
func (h *history) deleteStuck() {
	for _, app := range h.stuck {
		h.Delete(app)
	}
}

func doNotDisrupt(t *corev1.PodTemplateSpec) {
	metav1.SetMetaDataAnnotation(&t.ObjectMeta, doksnode.DoNotDisrupt, "true")
}

func (h *history) startReplicas() {
	h.OnWrite(func(write sim.Write) {
		if write.Resource != "configmaps" && write.Resource != "events" && h.writes.Add(1) == h.fatalWrite.Load() {
			write.Process.Kill()
		}
	})
	for i := range pick(h, 1, 1, 2) {
		h.replicas = append(h.replicas, h.Start(fmt.Sprint("replica-", i)))
	}
}

// live keeps giving the daemon something to move. It mixes in only a few kinds of incident, as all at once would leave
// no move to go wrong. Half of the incidents wait for the daemon to be at work.
func (h *history) live() {
	var kinds []func()
	for _, incident := range h.incidents() {
		if h.oneIn(3) {
			kinds = append(kinds, incident)
		}
	}
	for end := time.Now().Add(troubledFor); time.Now().Before(end) && !h.t.Failed(); {
		pick(h, h.changeLoad, h.visit, h.visit, h.requestReplacement, func() {})()
		if h.oneIn(2) {
			h.pass(h.duration(time.Minute, 8*time.Minute), func() bool { return false })
		} else {
			awaited := h.writes.Load() + int64(h.number(1, 8))
			h.pass(min(15*time.Minute, time.Until(end)), func() bool { return h.writes.Load() >= awaited })
		}
		if len(kinds) > 0 {
			pick(h, kinds...)()
		}
	}
	for _, a := range h.agenda {
		a.do()
	}
}

// pass keeps the appointments, and restarts a replica that has ended, as a kubelet would.
func (h *history) pass(d time.Duration, done func() bool) {
	h.RunUntil(d, func() bool {
		h.agenda = slices.DeleteFunc(h.agenda, func(a appointment) bool {
			due := !time.Now().Before(a.at)
			if due {
				a.do()
			}
			return due
		})
		for i, p := range h.replicas {
			if !p.Alive() && h.oneIn(20) {
				h.replicas[i] = h.Start(pick(h, p.Hostname, fmt.Sprint("replica-", len(h.Processes()))))
			}
		}
		return done()
	})
}

// later does something after a random time of up to most.
func (h *history) later(most time.Duration, do func()) {
	h.agenda = append(h.agenda, appointment{time.Now().Add(h.duration(most/20, most)), do})
}
