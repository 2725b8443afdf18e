package disruption

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// BenchmarkDecide times the first search of a process on 1,000 nodes with 30,000 pods of 1,000 apps. One node in fifty
// must stay. That search also works out why no move begins, if none does.
func BenchmarkDecide(b *testing.B) {
	for _, c := range []struct {
		name     string
		milliCPU int
		spare    pooltags.SpareRoom
	}{
		{"70% full", 180, pooltags.SpareRoom{}},
		{"97% full", 250, pooltags.SpareRoom{}},
		{"70% full with spare 20", 180, pooltags.SpareRoom{Percent: 20}},
		{"97% full with spare 20", 250, pooltags.SpareRoom{Percent: 20}},
	} {
		b.Run(c.name, func(b *testing.B) {
			w := largeWorld(c.milliCPU)
			w.spare = &c.spare
			var d Decision
			for b.Loop() {
				b.StopTimer()
				s := w.state()
				b.StartTimer()
				d = Decide(b.Context(), s, Input{})
			}
			b.ReportMetric(float64(len(d.Started)), "moves")
			b.ReportMetric(heapOf(&d.Memory), "MiB-remembered")
			runtime.KeepAlive(w)
		})
	}
}

func largeWorld(meanMilliCPU int) *world {
	w := newWorld()
	w.now = w.now.Add(time.Hour)
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 1000 {
		var pods []*corev1.Pod
		for place := range 30 {
			app := random.IntN(200)*5 + place%5
			pods = append(pods, w.Pod(fmt.Sprint("app-", app), meanMilliCPU+(app%5-2)*50, 256))
		}
		if i%50 == 0 {
			metav1.SetMetaDataAnnotation(&pods[0].ObjectMeta, doksnode.DoNotDisrupt, "true")
		}
		w.addNode(expensive, pods...)
	}
	return w
}

// heapOf returns the MiB that are freed when some memory is dropped, which it does.
func heapOf(m *Memory) float64 {
	var with, without runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&with)
	*m = Memory{}
	runtime.GC()
	runtime.ReadMemStats(&without)
	return (float64(with.HeapAlloc) - float64(without.HeapAlloc)) / (1 << 20)
}
