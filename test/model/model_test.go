// Package model checks the provider's promises against random histories, in virtual time.
//
// MODEL_OPERATIONS sets how many operations to run, and MODEL_SEED the first seed.
package model

import (
	"cmp"
	"flag"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const (
	historiesPerSeed = 100
	clock            = "15:04:05.0"
)

// totals is what a whole run has done, to show that the histories reach the cases that matter.
type totals struct {
	operations, histories      int
	writes, faultedWrites      int
	repeatedOrders             int
	cancelled, deletedUnwanted int
	bought, deleted            int
	// These are in the window. lostToDelete needs an API that counts a second delete of one node.
	lostToResize, lostToDelete, extraBought int
	poolsCreated, poolsDeleted              int
}

func TestModel(t *testing.T) {
	sum := explore(t, runHistory)
	require.Positive(t, sum.faultedWrites)
	require.Positive(t, sum.repeatedOrders)
	require.Positive(t, sum.bought)
	require.Positive(t, sum.deleted)
	require.Positive(t, sum.deletedUnwanted)
}

// explore runs histories until they have had enough operations.
func explore(t *testing.T, history func(*rapid.T, *totals)) totals {
	t.Helper()
	want := setting(t, "MODEL_OPERATIONS", "20000")
	seed := setting(t, "MODEL_SEED", "1")
	require.NoError(t, flag.Set("rapid.checks", strconv.Itoa(historiesPerSeed)))
	require.NoError(t, flag.Set("rapid.nofailfile", "true"))

	var sum totals
	for ; sum.operations < want && !t.Failed(); seed++ {
		// rapid derives a run's seeds by adding to the first, so runs must start far apart.
		require.NoError(t, flag.Set("rapid.seed", strconv.Itoa(seed*1_000_003)))
		rapid.Check(t, func(t *rapid.T) {
			rapid.SyncTest(t, func(t *rapid.T) { history(t, &sum) })
		})
	}
	t.Logf("%+v", sum)
	return sum
}

func runHistory(t *rapid.T, sum *totals) {
	w := newWorld(t, sum)
	defer func() {
		w.calls.Wait()
		w.provider.Cleanup()
	}()
	actions := w.actions()
	for range rapid.IntRange(20, 150).Draw(t, "length") {
		action := actions[uniform(t, "action", len(actions))]
		w.logf("%s %s", time.Now().Format(clock), action.name)
		action.do()
		w.check()
		sum.operations++
	}
	w.settle()
	w.check()
	sum.histories++
	sum.bought += w.sim.Outcomes().Bought.API
	sum.deleted += w.sim.Outcomes().Deleted
}

func setting(t *testing.T, name, fallback string) int {
	t.Helper()
	n, err := strconv.Atoi(cmp.Or(os.Getenv(name), fallback))
	require.NoError(t, err, name)
	return n
}

// uniform draws from 0 to n-1 evenly; rapid's own ranges favour small numbers.
func uniform(t *rapid.T, label string, n int) int {
	return rapid.Custom(func(t *rapid.T) int {
		v := 0
		for range 10 {
			v *= 2
			if rapid.Bool().Draw(t, "bit") {
				v++
			}
		}
		return v % n
	}).Draw(t, label)
}

func pick[T any](t *rapid.T, label string, values ...T) T {
	return values[uniform(t, label, len(values))]
}
