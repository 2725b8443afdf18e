package sim

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

// observations is what a test can ask about the past.
type observations struct {
	writes                      []Write
	evictions, perNodeEvictions []Eviction
	logs                        []LogLine
	waits                       map[types.UID]*Wait
	// activeAt is when the daemon last wrote to a Node, a pod or a pool.
	activeAt time.Time
}

// The resources of the writes to DigitalOcean.
const (
	CloudPools = "digitalocean/pools"
	CloudNodes = "digitalocean/nodes"
)

// Write is one of the daemon's requests for a change, to Kubernetes or to DigitalOcean.
type Write struct {
	At      time.Time
	Process *Process
	// Verb and Resource are as in a role, or else the resource is [CloudPools] or [CloudNodes].
	Verb, Resource, Name string
	DryRun               bool
	// Status is that of the answer, or zero if none came.
	Status int
}

// Eviction is one that took effect.
type Eviction struct {
	At time.Time
	// Pod is as it was just before, and Serving says whether it was available.
	Pod     *corev1.Pod
	Serving bool
	// Process is nil unless a daemon has evicted it.
	Process *Process
}

// LogLine is one of a daemon's.
type LogLine struct {
	At      time.Time
	Process *Process
	Text    string
}

// Wait is the time in which a pod had no node. Until is zero while it lasts.
type Wait struct{ From, Until time.Time }

// OnWrite sets a function that runs after each of the daemon's writes, on its goroutine and before it has the answer.
// The function may call the world, and a [Process.Kill] there is one between a write and its answer.
func (w *World) OnWrite(hook func(Write)) {
	defer w.lock()()
	w.onWrite = hook
}

func (w *World) recordWrite(req *request, err error) Write {
	write := Write{
		At:       time.Now(),
		Process:  req.process,
		Verb:     req.verb,
		Resource: req.resource,
		Name:     req.name,
		DryRun:   req.dryRun,
		Status:   http.StatusOK,
	}
	outcome := ""
	if refused, ok := errors.AsType[*apierrors.StatusError](err); ok {
		write.Status = int(refused.ErrStatus.Code)
		outcome = fmt.Sprint(": ", write.Status)
	} else if node := w.nodes.get("", req.name); node != nil {
		outcome = fmt.Sprint(": ", marksOn(node))
	}
	w.writes = append(w.writes, write)
	if k := w.kinds[req.resource]; k != nil && k.inert && write.Status != http.StatusForbidden {
		return write
	}
	if req.dryRun {
		outcome += " (dry run)"
	} else {
		w.activeAt = time.Now()
	}
	w.note("%s > %s %s %s%s", req.process.Hostname, req.verb, req.resource, req.name, outcome)
	return write
}

func (w *World) beforeCloudWrite(p *Process, r *http.Request) Write {
	defer w.lock()()
	write := Write{Process: p, Verb: verbOf(r.Method, nil), Resource: CloudPools}
	id := path.Base(r.URL.Path)
	for _, pool := range w.Cloud.Pools() {
		if pool.ID() == id {
			write.Name = pool.State().Name
		}
	}
	if path.Base(path.Dir(r.URL.Path)) == "nodes" {
		write.Resource = CloudNodes
		write.Name = id
	}
	for name, m := range w.machines {
		if m.id == id {
			write.Name = name
			w.judgeDeletion(p, w.nodes.get("", name))
		}
	}
	return write
}

func (w *World) afterCloudWrite(write Write) {
	unlock := w.lock()
	write.At = time.Now()
	w.writes = append(w.writes, write)
	w.activeAt = write.At
	w.note("%s > %s %s %s: %d", write.Process.Hostname, write.Verb, write.Resource, write.Name, write.Status)
	w.syncCloud()
	w.judgeCloud()
	hook := w.onWrite
	unlock()
	if hook != nil {
		hook(write)
	}
}

func (w *World) recordLog(p *Process, text string) {
	defer w.lock()()
	if p.Alive() {
		w.logs = append(w.logs, LogLine{time.Now(), p, text})
		w.note("%s: %s", p.Hostname, strings.ReplaceAll(strings.TrimPrefix(text, `"msg"=`), `"`, ""))
	}
}

func (w *World) endWait(pod *corev1.Pod) {
	if wait := w.waits[pod.UID]; wait != nil && wait.Until.IsZero() {
		wait.Until = time.Now()
	}
}

// Writes returns the daemon's writes to one resource, refused ones and dry runs included.
func (w *World) Writes(resource string) []Write {
	defer w.lock()()
	return filter(w.writes, func(write Write) bool { return write.Resource == resource })
}

// PerNodeEvictions returns those of an app whose pods come with their nodes.
func (w *World) PerNodeEvictions(app string) []Eviction {
	defer w.lock()()
	return filter(w.perNodeEvictions, func(e Eviction) bool { return AppOf(e.Pod) == app })
}

// Evictions returns all others that have taken effect, the autoscaler's own included.
func (w *World) Evictions() []Eviction {
	defer w.lock()()
	return slices.Clone(w.evictions)
}

// Evicted returns the app of each pod that was serving when it was evicted, in order.
func (w *World) Evicted() (apps []string) {
	for _, e := range w.Evictions() {
		if e.Serving {
			apps = append(apps, AppOf(e.Pod))
		}
	}
	return apps
}

// Logs returns the lines of all daemons that have all of some texts.
func (w *World) Logs(texts ...string) []LogLine {
	defer w.lock()()
	return filter(w.logs, func(line LogLine) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line.Text, text) })
	})
}

// Waits returns that of each pod that a controller other than a DaemonSet has made, in no order.
func (w *World) Waits() (waits []Wait) {
	defer w.lock()()
	for wait := range maps.Values(w.waits) {
		waits = append(waits, *wait)
	}
	return waits
}

// Nodes returns every Node.
func (w *World) Nodes() []*corev1.Node {
	defer w.lock()()
	return w.nodes.all()
}

// Node returns the Node of a name, or nil.
func (w *World) Node(name string) *corev1.Node {
	defer w.lock()()
	return w.nodes.get("", name)
}

// Pods returns the pods of an app that have not ended, terminating ones included.
func (w *World) Pods(app string) []*corev1.Pod {
	defer w.lock()()
	return filter(w.pods.all(), func(pod *corev1.Pod) bool { return AppOf(pod) == app && !hasEnded(pod) })
}

// Serving returns the pods of an app that are available, a surged one included.
func (w *World) Serving(app string) []*corev1.Pod {
	defer w.lock()()
	return filter(w.pods.all(), func(pod *corev1.Pod) bool { return AppOf(pod) == app && w.isServing(pod) })
}

// PodsOn returns the pods of a node that have not ended and are no DaemonSet's. Without a name, it returns the pending
// pods.
func (w *World) PodsOn(node string) []*corev1.Pod {
	defer w.lock()()
	return filter(w.podsOn(node), occupies)
}

// Events returns those with a reason, or all if that is empty.
func (w *World) Events(reason string) []*corev1.Event {
	defer w.lock()()
	return filter(w.events.all(), func(e *corev1.Event) bool { return reason == "" || e.Reason == reason })
}

// ConfigMap returns one of the daemon's namespace, or nil.
func (w *World) ConfigMap(name string) *corev1.ConfigMap {
	defer w.lock()()
	return w.configMaps.get(Namespace, name)
}

// Status returns what the daemon has last published about consolidation.
func (w *World) Status() string {
	var document struct{ Consolidation string }
	if stored := w.ConfigMap("doks-autoscaler-status"); stored != nil {
		if err := json.Unmarshal([]byte(stored.Data["v1.json"]), &document); err != nil {
			return err.Error()
		}
	}
	return document.Consolidation
}
