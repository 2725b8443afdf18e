package sim_test

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

func TestScaleDownKeepsItsTagsAndFlags(t *testing.T) {
	const never = 0
	onNode := func(key string) func(*scene) {
		return func(w *scene) { w.annotate(w.node, key, "true") }
	}
	with := func(app sim.App) func(*scene) {
		return func(w *scene) {
			app.Name = "app"
			app.Replicas = 1
			app.MemoryMiB = 100
			app.On = []string{w.node}
			w.Deploy(app)
		}
	}
	scratch := with(sim.App{Edit: func(t *corev1.PodTemplateSpec) {
		source := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
		t.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
	}})
	expendable := with(sim.App{Edit: func(t *corev1.PodTemplateSpec) { t.Spec.Priority = new(int32(-11)) }})
	unready := func(w *scene) {
		with(sim.App{MilliCPU: 1000, Stateful: true})(w)
		w.breakDown(w.node)
	}
	for name, c := range map[string]struct {
		arrange       func(*scene)
		tag, flag     string
		minutes, left int
	}{
		"empty":               {minutes: 10},
		"empty, by a tag":     {tag: "scale-down-unneeded-time:15m", minutes: 15},
		"a threshold of zero": {tag: "scale-down-utilization:0", minutes: never},
		"the family's min":    {tag: "family-min:2", minutes: never},
		"scale-down-disabled": {arrange: onNode(doksnode.ScaleDownDisabled), minutes: never},
		"do-not-disrupt":      {arrange: onNode(doksnode.DoNotDisrupt), minutes: never},
		"below the threshold": {arrange: with(sim.App{MilliCPU: 500}), minutes: 10},
		"above a lower threshold": {arrange: with(sim.App{MilliCPU: 500}), tag: "scale-down-utilization:20",
			minutes: never},
		"with a volume": {arrange: with(sim.App{MilliCPU: 500, Stateful: true}), minutes: 11},
		"not safe to evict": {arrange: with(sim.App{Edit: withAnnotation(doksnode.SafeToEvict, "false")}),
			minutes: never},
		"local storage":            {arrange: scratch, minutes: never},
		"local storage, by a flag": {arrange: scratch, flag: "--skip-nodes-with-local-storage=false", minutes: 10},
		"a Job of 15 minutes":      {arrange: with(sim.App{RunsFor: 15 * time.Minute}), minutes: 15},
		"an expendable pod":        {arrange: expendable, minutes: 10},
		"unready":                  {arrange: unready, minutes: 20, left: 1},
		"unready, and left by a flag": {
			arrange: func(w *scene) { w.breakDown(w.node) },
			flag:    "--scale-down-unready-enabled=false",
			minutes: never,
		},
		"empty, and new": {
			arrange: func(w *scene) {
				w.EditNode(w.node,
					func(node *corev1.Node) { node.CreationTimestamp = metav1.Now() })
			},
			flag:    "--scale-down-delay-after-add=25m",
			minutes: 25,
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := sim.Options{Flags: strings.Fields(c.flag), DetachesIn: time.Minute}
			inScene(t, o, func(t *testing.T, w *scene) {
				w.costly = w.AddPool("web", medium, 2, "consolidate-after:24h", cmp.Or(c.tag, "max:10"))
				w.node = w.costly.Nodes()[1]
				w.Deploy(sim.App{Name: "busy", Replicas: 1, MilliCPU: 2000, MemoryMiB: 100, On: w.costly.Nodes()[:1]})
				if c.arrange != nil {
					c.arrange(w)
				}
				began := time.Now()
				removed := w.RunUntil(30*time.Minute, w.isRemoved)
				require.Equal(t, c.minutes != never, removed, w.Status())
				if removed {
					const drain = 90 * time.Second
					due := began.Add(time.Duration(c.minutes) * time.Minute)
					assert.WithinRange(t, time.Now(), due, due.Add(drain))
					assert.Len(t, w.PodsOn(w.node), c.left)
				}
			})
		})
	}
}

func TestNothingIsRemovedWhileMostNodesAreUnready(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.breakDown(w.AddPool("web", medium, 6, consolidate).Nodes()[:4]...)
		w.Run(time.Hour)
		assert.Empty(t, w.Cloud.Writes())
		assert.Contains(t, w.Status(), "too many nodes are unready")
	})
}
