package disruption

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

func demandOf(name string, replicas, size float64) demand {
	pod := cluster.Sample{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}}
	return demand{pod: pod, size: size, replicas: replicas, peak: replicas}
}

func TestAutoKeepsRoomShortlyBeforeYesterdaysGrowth(t *testing.T) {
	grew := time.Date(2030, 1, 1, 9, 0, 0, 0, time.UTC)
	l := load{workloads: map[types.UID]demand{"web": demandOf("web", 40, 1)}}
	l.levels = l.levels.with(grew.Add(-time.Hour), 0).with(grew, 16).with(grew.Add(8*time.Hour), -16)
	family := state.Family{ConsolidateAfter: 5 * time.Minute, Spare: pooltags.SpareRoom{Auto: true}}
	for after, want := range map[time.Duration]float64{
		5 * time.Minute:      4,
		time.Hour:            0,
		day - time.Hour:      0,
		day - 10*time.Minute: 4,
		day + time.Minute:    0,
	} {
		past := l
		past.levels = l.levels.before(grew.Add(after))
		assert.InDelta(
			t,
			want,
			past.neededSpare(state.New(nil, drain.ParseFlags(nil), grew.Add(after)), family),
			0,
			after,
		)
	}
}

func TestAPercentIsKeptAsPodsLikeThoseThatRun(t *testing.T) {
	l := load{workloads: map[types.UID]demand{
		"huge": demandOf("huge", 1, 8), "api": demandOf("api", 10, 1), "web": demandOf("web", 20, 0.25),
	}}
	s := state.New(nil, drain.ParseFlags(nil), time.Now())
	pods, size := l.sparePods(s, state.Family{Spare: pooltags.SpareRoom{Percent: 20}})
	counts := map[string]int{}
	for _, pod := range pods {
		counts[pod.Name]++
	}
	assert.Equal(t, map[string]int{"api": 4, "web": 3}, counts, "one huge pod would be far more than a fifth")
	assert.GreaterOrEqual(t, size, 0.2*l.total())
}
