package history

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/invoice"
)

func march(day, hour int) time.Time { return time.Date(2026, time.March, day, hour, 0, 0, 0, time.UTC) }

// sample has one pool of a dollar an hour, whose nodes came at some times.
func sample(at time.Time, since ...time.Time) Sample {
	return Sample{
		At: at,
		Pools: map[string]PoolSample{
			"web": {Pool: Pool{ID: "1", Name: "web", Rate: invoice.RateOf(1, 672)}, Since: since},
		},
	}
}

func TestAGapIsEstimatedFromBothEnds(t *testing.T) {
	for name, c := range map[string]struct {
		after []time.Time
		hours float64
	}{
		"the same two nodes":      {[]time.Time{march(1, 0), march(1, 0)}, 20},
		"one more for two hours":  {[]time.Time{march(1, 0), march(1, 0), march(1, 8)}, 22},
		"one has gone":            {[]time.Time{march(1, 0)}, 15},
		"both have been replaced": {[]time.Time{march(1, 9), march(1, 9)}, 20},
	} {
		var u Usage
		u.Advance(sample(march(1, 0), march(1, 0), march(1, 0)))
		u.Advance(sample(march(1, 10), c.after...))
		assert.InDelta(t, c.hours, u.Invoice("2026-03")[0].SoFar, 1e-6, name)
		assert.Equal(t, []Gap{{march(1, 0), march(1, 10)}}, u.Months["2026-03"].Gaps, name)
	}
}

func TestOnlyThisMonthAndTheLastAreKept(t *testing.T) {
	var u Usage
	for _, at := range []time.Time{march(20, 0), march(20, 0).AddDate(1, 0, 0), march(1, 0)} {
		u.Advance(sample(at, march(10, 0)))
	}
	assert.Len(t, u.Months, 2)
	assert.InDelta(t, 672, u.Invoice("2027-02")[0].SoFar, 1e-6)
	assert.InDelta(t, 19*24, u.Invoice("2027-03")[0].SoFar, 1e-6, "a clock that goes back changes nothing")
}

func TestWhatMovesSaveFollowsTheBill(t *testing.T) {
	var u Usage
	now := march(1, 0)
	hourWith := func(nodes int, moving bool) {
		for range 60 {
			s := sample(now, slices.Repeat([]time.Time{march(1, 0)}, nodes)...)
			web := s.Pools["web"]
			web.Consolidates = true
			s.Pools["web"] = web
			s.Moving = moving
			u.Advance(s)
			now = now.Add(time.Minute)
		}
	}
	hourWith(10, false)
	hourWith(11, true)
	hourWith(7, false)
	assert.InDelta(t, 3, u.MoveSaving, 1e-9, "a move's own purchase is no higher bill to save on")
	for range 3 {
		hourWith(8, false)
		hourWith(7, false)
	}
	assert.InDelta(t, 3, u.MoveSaving, 1e-9, "the node that a deploy takes and gives back saves nothing")
	assert.InDelta(t, 3+3*(2+3), u.Months["2026-03"].Moves.Saved, 0.1)
	hourWith(12, false)
	assert.Zero(t, u.MoveSaving)
}

func TestTheBiggestSpenderIsNamedHoweverManyCameBefore(t *testing.T) {
	costs := Costs{
		Namespaces: map[string]float64{},
		Workloads:  map[string]float64{},
		Labels:     map[string]map[string]float64{"team": {}},
	}
	charge := func(name string, dollars float64) {
		costs.Namespaces[name] = dollars
		costs.Workloads[name] = dollars
		costs.Labels["team"][name] = dollars
	}
	for i := range 500 {
		charge(fmt.Sprint("tiny-", i), 1)
	}
	var u Usage
	for minutes := 0; minutes < 48*60; minutes += 5 {
		if minutes == 40*60 {
			charge("late", 2000)
		}
		s := sample(march(1, 0).Add(time.Duration(minutes)*time.Minute), march(1, 0))
		s.Costs = costs
		u.Advance(s)
	}
	month := u.Months["2026-03"].Costs
	for _, shares := range []map[string]float64{month.Namespaces, month.Workloads, month.Labels["team"]} {
		assert.InDelta(t, 8*0.8, shares["late"], 0.1)
	}
	assert.InDelta(t, 48, month.Total(), 0.1)
}

func TestTheRecordsStayWithinTheirSize(t *testing.T) {
	name := func(i int) string { return fmt.Sprintf("%063d", i) }
	u := Usage{ClusterID: "c"}
	for day := range 61 {
		s := sample(march(1, 12).AddDate(0, 0, day), march(1, 0))
		s.Costs = Costs{
			Namespaces: map[string]float64{},
			Workloads:  map[string]float64{},
			Labels:     map[string]map[string]float64{},
		}
		for i := range 100 {
			s.Costs.Namespaces[name(100*day+i)] = 1
			s.Costs.Workloads[name(day)+"/"+name(i)] = 1
			s.Costs.Labels[name(i+day)] = map[string]float64{name(day): 1, name(100 + day): 1}
		}
		u.Advance(s)
	}
	data, err := json.Marshal(u)
	require.NoError(t, err)
	assert.Less(t, len(data), 450<<10, "a ConfigMap must hold it twice, as one may be set aside")
	april := u.Months["2026-04"]
	assert.InDelta(t, 29.5*24, april.Costs.Total(), 1e-6, "what has no room goes to the others")
	assert.True(t, april.Costs.KeysLeftOut)

	kube := fake.NewSimpleClientset()
	store := Store{ConfigMaps: kube.CoreV1().ConfigMaps("ours"), ClusterID: "c"}
	for _, why := range []string{"short", strings.Repeat("long ", 1000)} {
		var many []decision.Decision
		for i := range 600 {
			many = append(many, decision.Decision{
				At:   march(len(why)%20, 0).Add(time.Duration(i) * time.Second),
				What: fmt.Sprint(i),
				Why:  why,
			})
		}
		stored, err := store.Append(t.Context(), many)
		require.NoError(t, err)
		kept := Find(t.Context(), kube, "ours", "c").Decisions
		assert.LessOrEqual(t, len(stored.Data[key]), mostBytes)
		assert.InDelta(t, 400, len(kept.All), 100)
		assert.Equal(t, "599", kept.All[len(kept.All)-1].What)
		assert.Equal(t, kept.All[0].At.Add(-time.Second), kept.DroppedUntil)
	}
}

func TestADamagedRecordIsSetAside(t *testing.T) {
	for _, text := range []string{
		"{", "[]", `{"clusterID":"other"}`, `{"clusterID":"c","months":{"2026-03":null}}`,
		`{"clusterID":"c","latest":{"a":null}}`, `{"clusterID":"c","at":"2999-01-01T00:00:00Z"}`,
		`{"clusterID":"c","months":{"2026-03":{"pools":{"a":{"seconds":{"-1":5}}}}}}`,
		`{"clusterID":"c","dryRun":{"actual":{"a":null}}}`,
	} {
		kube := fake.NewSimpleClientset(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ours", Name: UsageName},
			Data:       map[string]string{key: text},
		})
		store := Store{ConfigMaps: kube.CoreV1().ConfigMaps("ours"), ClusterID: "c"}
		require.ErrorIs(t, Find(t.Context(), kube, "ours", "c").Err, ErrDamaged, text)
		u, err := store.LoadUsage(t.Context())
		require.ErrorIs(t, err, ErrDamaged, text)
		require.NoError(t, store.SaveUsage(t.Context(), u))
		m, err := store.ConfigMaps.Get(t.Context(), UsageName, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, text, m.Data[setAsideKey])
	}
}

// The two files are in the first format, which every later release must open whole.
func TestTheFirstFormatOpensWhole(t *testing.T) {
	stored := func(name, file string) *corev1.ConfigMap {
		text, err := os.ReadFile("testdata/" + file)
		require.NoError(t, err)
		return &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ours", Name: name},
			Data:       map[string]string{key: string(text)},
		}
	}
	usage := stored(UsageName, "usage-v1.json")
	decisions := stored(DecisionsName, "decisions-v1.json")
	found := Find(
		t.Context(),
		fake.NewSimpleClientset(usage, decisions),
		"elsewhere",
		"c1a57e40-0000-4000-8000-000000000001",
	)
	require.NoError(t, found.Err)
	again, err := json.Marshal(found.Usage)
	require.NoError(t, err)
	assert.JSONEq(t, usage.Data[key], string(again))
	again, err = json.Marshal(found.Decisions)
	require.NoError(t, err)
	assert.JSONEq(t, decisions.Data[key], string(again))
	assert.InDelta(t, 12.5+0.125*(2*2+1), found.Usage.Invoice("2026-03")[0].SoFar, 1e-9)
}
