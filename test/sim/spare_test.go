package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	records "github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

// packed runs a test with twelve replicas of web that fill four nodes.
func packed(t *testing.T, settings []string, test func(*testing.T, *scene, sim.Pool)) {
	t.Helper()
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		pool := w.AddPool("apps", medium, 4, append(settings, consolidate)...)
		w.Deploy(sim.App{Name: "web", Replicas: 12, MilliCPU: 1000, MemoryMiB: 512})
		test(t, w, pool)
	})
}

// longestWait lets some time pass, and returns how long a pod that is made meanwhile has waited for a node at most.
func (w *scene) longestWait(d time.Duration) (longest time.Duration) {
	began := time.Now()
	w.Run(d)
	for _, wait := range waitsBetween(w.World, began, time.Now()) {
		longest = max(longest, wait)
	}
	return longest
}

func TestSpareRoomIsBoughtOnceAndKept(t *testing.T) {
	packed(t, []string{"spare:25"}, func(t *testing.T, w *scene, pool sim.Pool) {
		w.Run(time.Hour)
		w.Restart()
		w.Run(time.Hour)
		assert.Equal(t, 5, pool.Target())
		assert.Equal(t, 1, w.ordered())
		assert.Zero(t, w.deleted())
		assert.NotEmpty(t, w.Logs("has the tag spare, and lacks room"), "the order says why")

		pool.SetTags(sim.Tags(consolidate)...)
		w.Await("the spare node to go", func() bool { return pool.Target() == 4 })
		assert.Empty(t, w.Evictions())
	})
}

func TestSpareRoomSparesTheNextPodsABootAndIsAccountedFor(t *testing.T) {
	packed(t, []string{"spare:25"}, func(t *testing.T, w *scene, pool sim.Pool) {
		w.Run(time.Hour)
		w.Scale("web", 15)
		assert.Less(t, w.longestWait(time.Minute), 5*time.Second)
		w.Await("the room to be bought again", func() bool { return pool.Target() > 5 })

		w.Run(6 * time.Minute)
		found := records.Find(t.Context(), w.Admin().Client, sim.Namespace, dokstest.ClusterID)
		require.NoError(t, found.Err)
		spare := found.Usage.Months[records.MonthKey(time.Now())].Spare
		assert.Equal(t, 3, spare.Pods)
		assert.InEpsilon(t, pool.State().Size.HourlyPrice, spare.Cost, 0.15, "one node for about an hour")
	})
}

func TestSpareRoomStaysWithinMax(t *testing.T) {
	packed(t, []string{"spare:100", "max:5"}, func(t *testing.T, w *scene, pool sim.Pool) {
		w.Run(time.Hour)
		assert.Equal(t, 5, pool.Target())
		assert.Len(t, w.Cloud.Writes(), 1)
	})
}

func TestAPendingPodBuysNoNodeBesideTheSpareOneThatIsComing(t *testing.T) {
	packed(t, []string{"spare:10"}, func(t *testing.T, w *scene, _ sim.Pool) {
		w.Await("the order", w.hasOrdered)
		w.Scale("web", 13)
		w.Run(30 * time.Minute)
		assert.True(t, w.AllRun())
		assert.Equal(t, 1, w.ordered())
	})
}

func TestSpareRoomIsNotBoughtAgainWhileItsNodeTakesNoPod(t *testing.T) {
	packed(t, []string{"spare:25"}, func(t *testing.T, w *scene, pool sim.Pool) {
		w.TaintNewNodes("agent-not-ready")
		w.RunUntil(3*time.Hour, func() bool { return pool.Target() > 5 })
		assert.LessOrEqual(t, pool.Target(), 5)
		assert.LessOrEqual(t, w.ordered(), 6, "the hold on churn leaves one order an hour")
	})
}

func TestAutoKeepsRoomForARollout(t *testing.T) {
	packed(t, []string{"spare:auto"}, func(t *testing.T, w *scene, pool sim.Pool) {
		w.Run(20 * time.Minute)
		require.Equal(t, 5, pool.Target())
		for range 3 {
			w.RollOut("web", nil)
			assert.Less(t, w.longestWait(40*time.Minute), 30*time.Second)
		}
		assert.Equal(t, 1, w.ordered())
		assert.Zero(t, w.deleted())
	})
}

func TestAutoKeepsRoomForAnHPAThatCanGrow(t *testing.T) {
	for name, c := range map[string]struct{ maxReplicas, nodes int }{"below its max": {20, 5}, "at its max": {12, 4}} {
		t.Run(name, func(t *testing.T) {
			inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
				pool := w.AddPool("apps", medium, 4, consolidate, "spare:auto")
				w.Deploy(sim.App{Name: "web", Replicas: 12, MilliCPU: 1000, MemoryMiB: 512, Recreate: true})
				w.AddHPA("web", c.maxReplicas)
				w.Run(20 * time.Minute)
				assert.Equal(t, c.nodes, pool.Target())
			})
		})
	}
}

func TestRolloutsOnAPackedClusterBuyNoNodeInVain(t *testing.T) {
	packed(t, nil, func(t *testing.T, w *scene, _ sim.Pool) {
		w.SetBehavior("web", sim.Behavior{StartsIn: 20 * time.Second})
		w.Run(5 * time.Minute)
		for range 3 {
			w.RollOut("web", nil)
			w.Run(30 * time.Minute)
			assert.True(t, w.AllRun())
		}
		assert.Zero(t, w.ordered())
	})
}

func TestARolloutThatCannotGoOnWithoutANodeGetsOneAtOnce(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.AddPool("apps", medium, 1, consolidate)
		w.Deploy(sim.App{Name: "web", Replicas: 3, MilliCPU: 1000, MemoryMiB: 512})
		w.Run(5 * time.Minute)
		w.RollOut("web", nil)
		assert.True(t, w.RunUntil(30*time.Second, w.hasOrdered))
	})
}

func TestAScaleOutDuringARolloutGetsItsNodes(t *testing.T) {
	packed(t, nil, func(t *testing.T, w *scene, _ sim.Pool) {
		w.SetBehavior("web", sim.Behavior{StartsIn: time.Minute})
		w.Run(5 * time.Minute)
		w.RollOut("web", nil)
		w.Scale("web", 15)
		assert.True(t, w.RunUntil(30*time.Second, w.hasOrdered))
	})
}

func TestSpareRoomIsBoughtInAPause(t *testing.T) {
	packed(t, []string{"spare:25"}, func(t *testing.T, w *scene, pool sim.Pool) {
		w.pause()
		w.Run(10 * time.Minute)
		assert.Equal(t, 5, pool.Target())
	})
}
