package sim

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

const (
	// backingOffFor is longer than the default time for which a node is unneeded or unready before it goes.
	backingOffFor = 25 * time.Minute
	restWithin    = 6 * time.Hour
	// givenBackWithin is how long a daemon that can work may leave a surged pod outside its ReplicaSet with no drain
	// for it.
	givenBackWithin = 3 * time.Minute
)

// Heal ends every fault, refusal, trouble and routine, and starts a replica if none is alive. Tags and rights stay.
func (w *World) Heal() {
	w.Cloud.ClearFaults()
	w.Cloud.SetLatency(0)
	w.Cloud.SetLag(dokstest.Lag{})
	for _, pool := range w.Cloud.Pools() {
		pool.Unstall()
	}
	unlock := w.disturb("all is healed")
	w.faults = nil
	w.routines = nil
	w.refusesEviction = nil
	w.refusesPod = nil
	w.onWrite = nil
	w.registryDown = false
	w.newNodeTaint = ""
	for _, k := range w.kinds {
		k.lag = w.options.WatchLag
		k.unwatchable = false
	}
	for app, b := range w.behaviors {
		b.Trouble = ""
		w.behaviors[app] = b
	}
	for _, m := range w.machines {
		m.downSince = time.Time{}
	}
	for _, p := range w.processes {
		p.isolated.Store(false)
	}
	unlock()
	// A process that has lost the Lease may be on its way out.
	w.Run(time.Minute)
	if !slices.ContainsFunc(w.Processes(), (*Process).Alive) {
		w.Start(firstHostname)
	}
}

// Settle heals the world, and demands that it comes to rest with no mark left.
func (w *World) Settle() {
	w.Heal()
	began := time.Now()
	for time.Since(began) < restWithin {
		w.Run(time.Minute)
		if time.Since(began) >= backingOffFor && w.sinceActivity() >= backingOffFor && len(w.Marks()) == 0 {
			return
		}
	}
	marks := w.Marks()
	resting := w.sinceActivity() >= backingOffFor
	defer w.lock()()
	if resting {
		w.violate("no mark is left", "%v", marks)
	} else {
		w.violate("a quiet cluster comes to rest", "Nodes, pods or pools are still written after %v", restWithin)
	}
}

// judgeStrays demands that a surged pod is given back once its node is no longer being drained.
func (w *World) judgeStrays() {
	leader := w.leader()
	hindered := leader == nil || leader.isolated.Load() || len(w.faults) > 0
	for _, k := range w.kinds {
		hindered = hindered || k.unwatchable
	}
	before := w.strays
	w.strays = map[types.UID]time.Time{}
	for _, pod := range filter(w.pods.all(), isSurged) {
		node := w.nodes.get("", pod.Spec.NodeName)
		if hindered || !isActive(pod) || node == nil || doksnode.HasTaint(node, doksnode.TaintDraining) {
			continue
		}
		w.strays[pod.UID] = cmp.Or(before[pod.UID], time.Now())
		if w.reached(w.strays[pod.UID].Add(givenBackWithin)) {
			w.violate("no mark is left", "%s has not been given back to its ReplicaSet", pod.Name)
		}
	}
}

func (w *World) sinceActivity() time.Duration {
	defer w.lock()()
	return time.Since(w.activeAt)
}

// Marks lists what moves have put on Nodes and pods, as in "web-1: draining". The record of a failed move is no mark.
func (w *World) Marks() (marks []string) {
	defer w.lock()()
	for _, node := range w.nodes.all() {
		for _, mark := range marksOn(node) {
			marks = append(marks, node.Name+": "+mark)
		}
	}
	for _, pod := range filter(w.pods.all(), isSurged) {
		marks = append(marks, pod.Name+": surged")
	}
	return marks
}

func marksOn(node *corev1.Node) (marks []string) {
	add := func(mark string, present bool) {
		if present {
			marks = append(marks, mark)
		}
	}
	add("move", isInMove(node))
	add("draining", doksnode.HasTaint(node, doksnode.TaintDraining))
	add("cordoned", node.Annotations["doks-autoscaler/cordoned"] != "")
	add("avoid", doksnode.HasTaint(node, doksnode.TaintAvoid))
	add("held", doksnode.HasTaint(node, doksnode.TaintHeld))
	add("excluded", node.Labels[corev1.LabelNodeExcludeBalancers] == doksnode.ExcludedByMove)
	return marks
}
