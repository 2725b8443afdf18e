package usage

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
)

func march(day int) time.Time { return time.Date(2026, time.March, day, 0, 0, 0, 0, time.UTC) }

func sampleOf(name string, s Sample) WorkloadSample {
	return WorkloadSample{
		Workload:   Workload{Namespace: "shop", Kind: "Deployment", Name: name},
		Containers: map[string]Sample{"app": s},
	}
}

// watch adds a sample for every five minutes of some days.
func (r *Record) watch(from, to int, use func(time.Time) Sample) {
	for at := march(from); at.Before(march(to)); at = at.Add(5 * time.Minute) {
		r.Add(at, []WorkloadSample{sampleOf("web", use(at))})
	}
}

func TestCPUFollowsAWeeklyPeakAndNeitherASpikeNorOneIncident(t *testing.T) {
	var r Record
	r.watch(1, 15, func(at time.Time) Sample {
		switch {
		case at.Minute() == 0 && at.Hour()%4 == 0, at.Day() == 4 && at.Hour() < 6:
			return Sample{MiB: 900, MilliCPU: 3000}
		case at.Weekday() == time.Monday && at.Hour() >= 18:
			return Sample{MiB: 200, MilliCPU: 400}
		}
		return Sample{MiB: 200, MilliCPU: 100}
	})
	c := r.Containers(r.At)[0]
	assert.EqualValues(t, 400, c.MilliCPU)
	assert.EqualValues(t, 900, c.PeakMiB, "memory has no percentile")
	assert.InDelta(t, 14*24, c.Hours, 0.1)
}

func TestARecordForgetsAfterTwoWeeks(t *testing.T) {
	var r Record
	r.watch(1, 2, func(at time.Time) Sample { return Sample{MiB: 900, KilledAt: at, KilledAtMiB: 900} })
	r.Add(r.At, []WorkloadSample{sampleOf("gone", Sample{MiB: 1})})
	r.watch(2, 15, func(time.Time) Sample { return Sample{MiB: 100} })
	assert.Equal(t, Kill{OOMKilled: true, LimitMiB: 900}, r.Containers(r.At)[0].Kill)
	assert.EqualValues(t, 900<<20, r.Peaks()["Deployment shop/web"].Bytes)

	all := r.Containers(march(16))
	require.Len(t, all, 1)
	assert.EqualValues(t, 100, all[0].PeakMiB)
	assert.Zero(t, all[0].Kill)
}

func TestAFullRecordFitsItsConfigMapAndMakesRoomEachDay(t *testing.T) {
	many := func(prefix string) (all []WorkloadSample) {
		for i := range 3000 {
			all = append(all, sampleOf(fmt.Sprint(prefix, strings.Repeat("x", 50), i), Sample{
				MiB:         999_999,
				MilliCPU:    999_999,
				KilledAt:    march(1),
				KilledAtMiB: 999_999,
			}))
		}
		return all
	}
	var r Record
	for day := 1; day <= 15; day++ {
		r.Add(march(day), many("old"))
		for _, s := range r.Series {
			s.Seconds[0] = 86400
		}
	}
	data, err := json.Marshal(r)
	require.NoError(t, err)
	assert.Less(t, len(data), 1000<<10)
	assert.Greater(t, len(r.Series), 1500)

	r.Add(march(16), many("new"))
	r.Add(march(17), many("new"))
	assert.Contains(t, r.Series[0].Name, "new")
}

func TestTheStoredRecordOpensWholeAndADamagedOneIsReported(t *testing.T) {
	const version1 = `{"clusterID":"c","at":"2026-03-02T00:00:00Z","containers":[{"namespace":"shop","kind":"Deployment","name":"web","container":"app",
		"since":"2026-03-01T00:00:00Z","seconds":[0,86400],"peakMiB":[0,300],"milliCPU":[0,120],"killedAt":"2026-03-01T08:00:00Z","killedAtLimitMiB":256}]}`
	load := func(text string) (*Record, error) {
		stored := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ours", Name: Name},
			Data:       map[string]string{key: text},
		}
		return Find(t.Context(), fake.NewSimpleClientset(stored), "elsewhere", "c")
	}
	r, err := load(version1)
	require.NoError(t, err)
	again, err := json.Marshal(r)
	require.NoError(t, err)
	assert.JSONEq(t, version1, string(again))

	for _, damage := range [][2]string{{"{", "["}, {"[0,300]", "[300]"}, {"120", "-1"},
		{`"containers":[`, `"containers":[null,`}, {"2026-03-02", "2999-03-02"}} {
		r, err := load(strings.Replace(version1, damage[0], damage[1], 1))
		require.ErrorIs(t, err, ErrDamaged, damage)
		assert.Empty(t, r.Series)
	}
}
