package sim_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

// wasteful adds one expensive node and an empty pool of cheap ones, and returns the node's name.
func wasteful(w *sim.World, settings ...string) string {
	settings = append(settings, consolidate)
	w.AddPool("cheap", medium, 0, settings...)
	return w.AddPool("old", expensive, 1, settings...).Nodes()[0]
}

// lone is an app with one small replica on a node.
func lone(name, node string) sim.App {
	return sim.App{Name: name, Replicas: 1, MilliCPU: 200, MemoryMiB: 200, On: []string{node}}
}

// deployLone deploys a lone replica on each of some nodes, and returns the names of the apps.
func deployLone(w *sim.World, nodes ...string) (apps []string) {
	for i, node := range nodes {
		apps = append(apps, fmt.Sprint("lone-", i))
		w.Deploy(lone(apps[i], node))
	}
	return apps
}

// confine puts an app on an expensive node, from which it can go only to a new node of a pool of its own.
func confine(w *sim.World, app sim.App, after string) (node string) {
	pools := []string{app.Name + "-old", app.Name + "-cheap"}
	node = w.AddPool(pools[0], expensive, 1, "consolidate-after:"+after).Nodes()[0]
	w.AddPool(pools[1], medium, 0, "consolidate-after:"+after)
	app.Edit = inPools(pools...)
	w.Deploy(app)
	return node
}

// inPools keeps a pod to some pools.
func inPools(pools ...string) func(*corev1.PodTemplateSpec) {
	return func(t *corev1.PodTemplateSpec) {
		named := corev1.NodeSelectorRequirement{
			Key:      doksnode.LabelPool,
			Operator: corev1.NodeSelectorOpIn,
			Values:   pools,
		}
		required := &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{named}}},
		}
		t.Spec.Affinity = &corev1.Affinity{
			NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required},
		}
	}
}

// mostDown lets time pass, and returns how many of some apps had no serving pod at once.
func mostDown(w *sim.World, d time.Duration, apps []string) (most int) {
	w.RunUntil(d, func() bool {
		down := slices.DeleteFunc(slices.Clone(apps), func(app string) bool { return len(w.Serving(app)) > 0 })
		most = max(most, len(down))
		return false
	})
	return most
}

// hasMark reports whether any Node or pod has a mark, such as "draining".
func hasMark(w *sim.World, mark string) bool {
	return slices.ContainsFunc(w.Marks(), func(found string) bool { return strings.HasSuffix(found, ": "+mark) })
}

func hasEvicted(w *sim.World) bool { return len(w.Evictions()) > 0 }

func awaitEviction(w *sim.World) {
	w.Await("an eviction", func() bool { return len(w.Evicted()) > 0 })
}

func awaitEndOfMove(w *sim.World) {
	w.Await("a move to end", func() bool {
		return len(w.Logs(moveFinished))+len(w.Logs(moveCalledOff))+len(w.Logs(moveFailed)) > 0
	})
}
