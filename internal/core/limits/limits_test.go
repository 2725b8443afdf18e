package limits_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
)

// Whatever rules meet, the autoscaler is never led to plan a change that a write would refuse.
func TestPlansAndWritesAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := func(label string) int { return rapid.IntRange(0, 12).Draw(t, label) }
		s := limits.State{
			Min:      number("min"),
			Target:   number("target"),
			Surge:    rapid.Bool().Draw(t, "surge"),
			Occupied: number("occupied"),
			Open:     number("open"),
		}
		s.Max = s.Min + number("range")
		for effect := range limits.RefuseProvisioningDelete + 1 {
			if number("restricted") == 3 {
				s.Restrictions = append(s.Restrictions, limits.Restriction{Effect: effect})
			}
		}
		if rapid.Bool().Draw(t, "budget") {
			s.Spending = &limits.Spending{
				Ceiling: float64(number("ceiling")),
				Others:  float64(number("others")),
				Price:   0.5,
			}
		}

		l := limits.Of(s)
		assert.LessOrEqual(t, l.Min, l.Max)
		assert.LessOrEqual(t, l.Max, max(s.Max, s.Target))
		for size := s.Target + 1; size <= l.Max; size++ {
			require.NoError(t, l.MayGrowTo(size))
		}
		for size := l.Min; size < s.Target; size++ {
			require.NoError(t, l.MayShrinkTo(size))
			require.NoError(t, l.MayRemove())
		}
		stops := func(n limits.Note) bool { return n.StopsGrowth }
		if s.Target < s.Max {
			assert.Equal(
				t,
				l.Max <= s.Target,
				slices.ContainsFunc(l.Notes(), stops),
				"a note says that it stops growth just when it does",
			)
		}
		if l.Min != s.Min && s.Open == 0 || l.Max != s.Max {
			assert.NotEmpty(t, l.Notes(), "every restriction has its reason")
		}
	})
}

func TestNodeThatMayBeBeingReplacedIsNotBoughtAgainForMin(t *testing.T) {
	l := limits.Of(limits.State{Min: 3, Max: 5, Target: 2, Occupied: 1})
	assert.Equal(t, [2]int{2, 4}, [2]int{l.Min, l.Max})
	assert.Error(t, l.MayShrinkTo(1))
}

func TestRestrictionsHoldForTheirScopeUntilTheyExpire(t *testing.T) {
	var store limits.Store
	now := time.Now()
	add := func(scope limits.Scope, reason limits.Reason, message string, lasts time.Duration) {
		store.Add(scope, limits.Restriction{Note: limits.Note{Reason: reason, Message: message, Until: now.Add(lasts)}})
	}
	on := func(pool, size string, after time.Duration) (messages []string) {
		for _, r := range store.For(limits.Scope{Pool: pool, Size: size}, now.Add(after)) {
			messages = append(messages, r.Message)
		}
		return messages
	}
	add(limits.Scope{}, "a", "account", time.Minute)
	add(limits.Scope{Pool: "p"}, "a", "pool", time.Hour)
	add(limits.Scope{Size: "s"}, "b", "size", time.Hour)

	assert.Equal(t, []string{"account", "size"}, on("p", "s", 0))
	assert.Equal(t, []string{"account"}, on("q", "t", 0))
	assert.Equal(t, []string{"pool", "size"}, on("p", "s", time.Minute))
	store.Lift(limits.Scope{Size: "s"}, "b")
	store.Forget(limits.Scope{Pool: "p"})
	assert.Empty(t, on("p", "s", time.Minute))
}
