package sim

import (
	"fmt"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// jobsKept is how many finished Jobs a CronJob keeps by default.
const jobsKept = 3

// routine is something that recurs until the world is healed.
type routine struct {
	every time.Duration
	next  time.Time
	run   func()
}

func (w *World) runRoutines() {
	for _, r := range w.routines {
		for w.reached(r.next) {
			r.next = r.next.Add(r.every)
			r.run()
		}
	}
}

// Cron runs a small Job now and at intervals, as a CronJob does.
func (w *World) Cron(name string, every, runsFor time.Duration) {
	defer w.disturb("%s runs every %v for %v", name, every, runsFor)()
	runs := 0
	w.routines = append(w.routines, &routine{every: every, next: time.Now(), run: func() {
		w.apply(workloads.SmallJob(fmt.Sprint(name, "-", runs), runsFor))
		w.deleteApp(fmt.Sprint(name, "-", runs-jobsKept-1))
		runs++
	}})
}

// Autoscale gives an app a random number of replicas at intervals, as a HorizontalPodAutoscaler does under a changing
// load.
func (w *World) Autoscale(app string, least, most int, every time.Duration) {
	defer w.disturb("%s has %d to %d replicas, anew every %v", app, least, most, every)()
	w.routines = append(w.routines, &routine{every: every, next: time.Now().Add(every), run: func() {
		replicas := least + w.luck.IntN(most-least+1)
		w.noteDisturbance("%s is scaled to %d", app, replicas)
		w.scale(app, replicas)
	}})
}
