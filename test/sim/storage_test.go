package sim_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

// withLocalVolume mounts one volume of the node at some paths.
func withLocalVolume(source corev1.VolumeSource, paths ...string) func(*corev1.PodTemplateSpec) {
	return func(t *corev1.PodTemplateSpec) {
		t.Spec.Volumes = append(t.Spec.Volumes, corev1.Volume{Name: "local", VolumeSource: source})
		for _, path := range paths {
			mounts := &t.Spec.Containers[0].VolumeMounts
			*mounts = append(*mounts, corev1.VolumeMount{Name: "local", MountPath: path})
		}
	}
}

func withEmptyDir(paths ...string) func(*corev1.PodTemplateSpec) {
	return withLocalVolume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}, paths...)
}

func TestWhichLocalStorageTheTagLetsGo(t *testing.T) {
	notSafe := func(t *corev1.PodTemplateSpec) {
		withEmptyDir("/tmp")(t)
		withAnnotation(doksnode.SafeToEvict, "false")(t)
	}
	for name, c := range map[string]struct {
		value string
		edit  func(*corev1.PodTemplateSpec)
		goes  bool
	}{
		"/tmp":                  {"none", withEmptyDir("/tmp"), false},
		"the four directories":  {"tmp", withEmptyDir("/tmp", "/var/tmp/cache", "/run/", "/var/run/nginx"), true},
		"also mounted for data": {"tmp", withEmptyDir("/tmp", "/data"), false},
		"a name that begins so": {"tmp", withEmptyDir("/tmpdata"), false},
		"a path that leads out": {"tmp", withEmptyDir("/tmp/../data"), false},
		"data":                  {"all", withEmptyDir("/data"), true},
		"a hostPath":            {"all", withLocalVolume(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/tmp"}}, "/tmp"), false},
		"the pod's annotation":  {"all", notSafe, false},
	} {
		t.Run(c.value+" with "+name, func(t *testing.T) {
			app := webOf(2)
			app.Edit = c.edit
			onCostlyNode(t, sim.Options{}, app, func(t *testing.T, w *scene) {
				w.costly.SetTags(sim.Tags(consolidate, "evict-local-storage:"+c.value)...)
				assert.Equal(t, c.goes, w.RunUntil(30*time.Minute, w.isRemoved))
			})
		})
	}
}

// The shape is that of four public applications: 55 lone replicas on eight nodes. Eight hold data in an emptyDir, on
// five of the nodes, and ten have one for /tmp, on two more.
func TestOnlyTheNodesThatHoldDataStay(t *testing.T) {
	for value, stay := range map[string]int{"none": 7, "tmp": 5, "all": 2} {
		t.Run(value, func(t *testing.T) {
			inScene(t, sim.Options{Surge: true}, func(t *testing.T, w *scene) {
				pool := w.AddPool("apps", large, 8, consolidate, "evict-local-storage:"+value)
				nodes := pool.Nodes()
				for i := range 55 {
					app := sim.App{
						Name:      fmt.Sprint("app-", i),
						Replicas:  1,
						MilliCPU:  170,
						MemoryMiB: 200,
						On:        []string{nodes[i%8]},
					}
					if i < 8 {
						app.Edit = withEmptyDir("/data")
						app.On = []string{nodes[i%5]}
					} else if i < 18 {
						app.Edit = withEmptyDir("/tmp")
						app.On = []string{nodes[i%7]}
					}
					w.Deploy(app)
				}
				w.Run(time.Hour)
				assert.Len(t, pool.Nodes(), stay)
				if value != "all" {
					assert.Equal(t, nodes[:stay], pool.Nodes())
					evicted := w.Evicted()
					slices.Sort(evicted)
					assert.Len(t, slices.Compact(slices.Clone(evicted)), len(evicted), "no pod is moved twice")
				}
			})
		})
	}
}

func TestPodsFillTheNodeThatMustStay(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		pool := w.AddPool("apps", large, 3, consolidate)
		nodes := pool.Nodes()
		w.Deploy(sim.App{
			Name:      "data",
			Replicas:  1,
			MilliCPU:  100,
			MemoryMiB: 100,
			Edit:      withEmptyDir("/data"),
			On:        nodes[:1],
		})
		w.Deploy(sim.App{Name: "small", Replicas: 1, MilliCPU: 1000, MemoryMiB: 100, On: nodes[1:2]})
		w.Deploy(sim.App{Name: "large", Replicas: 1, MilliCPU: 4500, MemoryMiB: 100, On: nodes[2:]})
		w.Run(time.Hour)
		assert.Equal(t, nodes[:1], pool.Nodes())
		assert.ElementsMatch(t, []string{"small", "large"}, w.Evicted())
	})
}

func TestNewPodsThatCannotMoveGatherOnTheNodeThatMustStay(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		nodes := w.AddPool("apps", large, 2, "consolidate-after:1h", "scale-down-utilization:10").Nodes()
		w.Deploy(sim.App{
			Name:      "data",
			Replicas:  1,
			MilliCPU:  3000,
			MemoryMiB: 4000,
			Edit:      withEmptyDir("/data"),
			On:        nodes[:1],
		})
		w.Deploy(sim.App{Name: "web", Replicas: 1, MilliCPU: 1000, MemoryMiB: 100, On: nodes[1:]})
		w.Run(time.Minute)
		w.Deploy(tinyApp("a-deploy", nodes[0]))
		w.Run(time.Minute)
		for i := range 4 {
			name := fmt.Sprint("cache-", i)
			w.Deploy(sim.App{Name: name, Replicas: 1, MilliCPU: 200, MemoryMiB: 200, Edit: withEmptyDir("/cache")})
			w.Run(time.Minute)
			assert.Equal(t, nodes[0], w.Pods(name)[0].Spec.NodeName)
		}
	})
}
