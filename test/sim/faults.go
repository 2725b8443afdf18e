package sim

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
)

// stateConfigMap is never delayed. The library holds a mutex while it saves there, and virtual time stands still for
// as long as any goroutine waits for a mutex.
const stateConfigMap = "doks-autoscaler-state"

// Fault spoils those of the daemon's requests to Kubernetes that match it. Watches have [World.BreakWatches], and
// DigitalOcean's API has the faults of [World.Cloud].
type Fault struct {
	// Verb is as in a role. If it is empty, every write matches, dry runs included.
	Verb string
	// Resource is as in a role too, such as "nodes" or "pods/eviction". If it or Name is empty, any matches.
	Resource, Name string
	// Times is how many requests it spoils. Zero means all, until it is removed.
	Times int

	// Delay is how long a request takes to arrive.
	Delay time.Duration
	// Status, unless it is zero, is the error that the client gets.
	Status int
	// Applied lets a request take effect even if the client gets an error, gives up or is killed.
	Applied bool
	// Panic makes the request panic on its caller's goroutine.
	Panic bool
}

// Inject adds a fault. Of several that match, the oldest acts.
func (w *World) Inject(f Fault) (remove func()) {
	defer w.disturb("Kubernetes has the fault %+v", f)()
	active := new(f)
	w.faults = append(w.faults, active)
	return func() {
		defer w.disturb("Kubernetes no longer has the fault %+v", f)()
		w.dropFault(active)
	}
}

func (w *World) dropFault(f *Fault) {
	w.faults = slices.DeleteFunc(w.faults, func(other *Fault) bool { return other == f })
}

func (f *Fault) matches(req *request) bool {
	return (f.Verb == req.verb || f.Verb == "" && req.isWrite()) &&
		cmp.Or(f.Resource, req.resource) == req.resource &&
		cmp.Or(f.Name, req.name) == req.name
}

func (w *World) takeFault(req *request) (Fault, bool) {
	defer w.lock()()
	i := slices.IndexFunc(w.faults, func(f *Fault) bool { return f.matches(req) })
	if i < 0 || req.process == nil {
		return Fault{}, false
	}
	f := w.faults[i]
	if req.resource == "pods/eviction" {
		w.evictionFailedAt = time.Now()
	}
	f.Times--
	if f.Times == 0 {
		w.dropFault(f)
	}
	return *f, true
}

func (w *World) serveWithFaults(ctx context.Context, req *request) (runtime.Object, error) {
	f, found := w.takeFault(req)
	if !found {
		return w.serve(req)
	}
	if f.Panic {
		panic("injected panic in " + req.verb + " " + req.resource)
	}
	if req.name == stateConfigMap || req.resource == "configmaps" && req.verb == "create" {
		f.Delay = 0
	}
	if !sleep(ctx.Done(), f.Delay) || !req.process.reachesKubernetes() {
		if f.Applied {
			w.running.Go(func() {
				time.Sleep(time.Until(req.sent.Add(f.Delay)))
				_, _ = w.serve(req) // nobody waits for the answer
			})
		}
		return nil, cmp.Or(ctx.Err(), errCut)
	}
	if f.Status == 0 {
		return w.serve(req)
	}
	err := refusal(f.Status, "injected fault")
	if f.Applied {
		_, _ = w.serve(req) // the answer is lost
	} else if req.isWrite() {
		defer w.lock()()
		w.recordWrite(req, err)
	}
	return nil, err
}
