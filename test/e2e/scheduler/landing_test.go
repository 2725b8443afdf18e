//go:build e2e

package scheduler_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// usualLandings is enough that the scheduler's lots cannot bring a rate down to its floor.
const usualLandings = 200

// landings counts the pods that had several nodes to choose from.
type landings struct {
	// predicted counts those that went to the node that we picked, and amongBest those that went to any with our
	// highest score.
	all, predicted, amongBest int
	// byChance is how many a blind guess among the fitting nodes would get right.
	byChance float64
}

func TestPodsLandWhereWePredict(t *testing.T) {
	wanted := setting(t, "E2E_LANDINGS", usualLandings)
	first := firstSeed(t)
	server := startServer(t)
	var l landings
	seed := first
	for ; l.all < wanted; seed++ {
		ran := false
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { l.compare(t, server, seed); ran = true })
		require.True(t, ran, "seed %d did not run to its end; choose seeds with E2E_SEED, and not with -run", seed)
	}
	t.Logf(
		"Kubernetes %s, seeds %d to %d: of %d pods, %.1f%% landed on the node that we picked, and %.1f%% on one with "+
			"our highest score; a guess would get %.1f%%",
		server.version,
		first,
		seed-1,
		l.all,
		percent(l.predicted, l.all),
		percent(l.amongBest, l.all),
		100*l.byChance/float64(l.all),
	)
	if wanted >= usualLandings {
		// The floors allow for schedulers before 1.36, which score the balance of CPU and memory in another way.
		assert.GreaterOrEqual(t, percent(l.predicted, l.all), 80.0)
		assert.GreaterOrEqual(t, percent(l.amongBest, l.all), 85.0)
	}
}

func (l *landings) compare(t *testing.T, server *server, seed int) {
	t.Helper()
	c := landingScenario(seed)
	server.load(t, c)
	snapshot, newcomers := server.snapshot(t, c)
	scheduler := server.startScheduler(t)
	for _, p := range newcomers {
		judge := snapshot.Judge(p)
		fitting := slices.DeleteFunc(slices.Clone(snapshot.Nodes), func(n *cluster.Node) bool { return !judge.Fits(n) })
		if len(fitting) < 2 {
			continue
		}
		scores := judge.Scores(fitting)
		revert := snapshot.Fork()
		picked := snapshot.Schedule(p, snapshot.Nodes)
		revert()

		theirs := scheduler.bind(t, p.Pod)
		i := slices.IndexFunc(fitting, func(n *cluster.Node) bool { return n.Name == theirs.node })
		require.GreaterOrEqual(
			t,
			i,
			0,
			"seed %d, pod %s: the scheduler chose no node that we say fits: %+v",
			seed,
			p,
			theirs,
		)
		l.all++
		l.byChance += 1 / float64(len(fitting))
		if fitting[i] == picked {
			l.predicted++
		}
		if scores[i] == slices.Max(scores) {
			l.amongBest++
		} else {
			t.Logf(
				"Pod %s landed on %s, which we score %d, and not on %s, which we score %d.",
				p,
				theirs.node,
				scores[i],
				picked.Name,
				slices.Max(scores),
			)
		}
		// The snapshot follows the scheduler, so that one miss does not cause the next.
		snapshot.Place(p, fitting[i])
	}
}
