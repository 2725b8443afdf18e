package consolidation

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

func TestScaleDownKeepsItsTagsAndFlags(t *testing.T) {
	const never = 0
	onNode := func(key string) func(*world, string) {
		return func(w *world, name string) {
			w.editNode(name, func(node *corev1.Node) { node.Annotations = map[string]string{key: "true"} })
		}
	}
	with := func(a app) func(*world, string) {
		return func(w *world, name string) {
			a.name, a.replicas, a.memoryMiB, a.on = "app", 1, 100, []string{name}
			w.deploy(&a)
		}
	}
	scratch := func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	}
	for name, c := range map[string]struct {
		arrange   func(*world, string)
		tag, flag string
		minutes   int
	}{
		"empty":                    {minutes: 10},
		"empty, by a tag":          {tag: "scale-down-unneeded-time:15m", minutes: 15},
		"empty, and new":           {flag: "--scale-down-delay-after-add=25m", minutes: 25},
		"a threshold of zero":      {tag: "scale-down-utilization:0", minutes: never},
		"the family's min":         {tag: "family-min:2", minutes: never},
		"scale-down-disabled":      {arrange: onNode(doksnode.ScaleDownDisabled), minutes: never},
		"do-not-disrupt":           {arrange: onNode(doksnode.DoNotDisrupt), minutes: never},
		"below the threshold":      {arrange: with(app{milliCPU: 500}), minutes: 10},
		"above a lower threshold":  {arrange: with(app{milliCPU: 500}), tag: "scale-down-utilization:20", minutes: never},
		"with a volume":            {arrange: with(app{milliCPU: 500, stateful: true}), minutes: 11},
		"not safe to evict":        {arrange: with(app{edits: []func(*corev1.Pod){annotated(doksnode.SafeToEvict, "false")}}), minutes: never},
		"local storage":            {arrange: with(app{edits: []func(*corev1.Pod){scratch}}), minutes: never},
		"local storage, by a flag": {arrange: with(app{edits: []func(*corev1.Pod){scratch}}), flag: "--skip-nodes-with-local-storage=false", minutes: 10},
		"a Job of 15 minutes":      {arrange: with(app{runsFor: 15 * time.Minute}), minutes: 25},
		"an expendable pod":        {arrange: with(app{edits: []func(*corev1.Pod){func(pod *corev1.Pod) { pod.Spec.Priority = new(int32(-11)) }}}), minutes: 10},
		"unready": {arrange: func(w *world, name string) {
			with(app{milliCPU: 1000, stateful: true})(w, name)
			w.breakDown(name)
		}, minutes: 21},
		"unready, and left by a flag": {arrange: (*world).breakDown, flag: "--scale-down-unready-enabled=false", minutes: never},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				pool := w.pool("web", large, 2, "consolidate-after:24h", cmp.Or(c.tag, "max:10"))
				nodes, began := pool.State().Nodes, time.Now()
				w.deploy(&app{name: "busy", replicas: 1, milliCPU: 2000, memoryMiB: 100, on: []string{nodes[0].Name}})
				if w.flags = []string{c.flag}; c.arrange != nil {
					c.arrange(w, nodes[1].Name)
				}
				if removed := w.runUntil(40*time.Minute, func() bool { return pool.State().Target == 1 }); assert.Equal(w, c.minutes != never, removed, w.Status().Summary) && removed {
					assert.Equal(w, c.minutes, int(time.Since(began).Minutes()))
					assert.Len(w, w.podsOn(nodes[1].Name), map[bool]int{true: 1}[name == "unready"])
				}
			})
		})
	}
}

func TestNothingIsRemovedWhileMostNodesAreUnready(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, n := range w.pool("web", large, 6, consolidate).State().Nodes[:4] {
			w.breakDown(n.Name)
		}
		w.run(time.Hour)
		assert.Empty(w, w.sim.Writes())
		assert.Contains(w, w.Status().Summary, "too many nodes are unready")
	})
}
