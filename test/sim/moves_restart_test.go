package sim_test

import (
	"fmt"
	"slices"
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

func TestAMoveSurvivesAKillAtEachOfItsWrites(t *testing.T) {
	const mostSteps = 11
	for _, replicas := range []int{1, 2} {
		for step := 1; step <= mostSteps; step++ {
			t.Run(fmt.Sprintf("%d replicas, write %d", replicas, step), func(t *testing.T) {
				onCostlyNode(t, sim.Options{Surge: true}, webOf(replicas), func(t *testing.T, w *scene) {
					w.Run(time.Minute)
					served := w.always("the app is served", w.isServed, w.isRemoved)
					w.killAtStep(step, served)
					w.Await("the old node to go", served)
					w.assertMoved()
					assert.Len(t, w.Evictions(), replicas)
				})
			})
		}
	}
}

func TestAMoveSurvivesAKillBetweenItsWrites(t *testing.T) {
	for second := 295; second < 450; second += 13 {
		t.Run(fmt.Sprint("second ", second), func(t *testing.T) {
			replicas := 1 + second%2
			onCostlyNode(t, sim.Options{Surge: true}, webOf(replicas), func(t *testing.T, w *scene) {
				w.Run(time.Duration(second) * time.Second)
				w.Restart()
				w.Await("the old node to go", w.always("the app is served", w.isServed, w.isRemoved))
				w.assertMoved()
				assert.Len(t, w.Evictions(), replicas)
			})
		})
	}
}

func TestAStopGivesTheNodesBack(t *testing.T) {
	app := webOf(1)
	app.Behavior.StartsIn = time.Minute
	onCostlyNode(t, sim.Options{Surge: true}, app, func(t *testing.T, w *scene) {
		w.Await("the successor", func() bool { return len(w.Pods("web")) == 2 })
		w.Leader().Stop()
		w.Run(5 * time.Minute)
		assert.Equal(t, []string{w.node + ": move"}, w.Marks(), "only the record stays, for the next leader")
		require.Len(t, w.Serving("web"), 1)
		assert.NotNil(t, metav1.GetControllerOf(w.Serving("web")[0]))

		w.Restart()
		w.assertMoved()
	})
}

func TestADeposedLeaderLeavesTheMoveAndItsMarksToTheNext(t *testing.T) {
	app := webOf(3)
	app.Behavior.StartsIn = time.Minute
	onCostlyNode(t, sim.Options{}, app, func(t *testing.T, w *scene) {
		former := w.Start("former")
		w.Run(time.Minute)
		next := w.Start("next")
		w.Await("an eviction", w.hasEvicted)
		assert.False(
			t,
			slices.ContainsFunc(w.Writes("nodes"), func(write sim.Write) bool { return write.Process == next }),
		)

		mend := former.Isolate()
		w.Await("the next leader", func() bool { return w.Leader() == next })
		w.Run(5 * time.Second)
		mend()
		w.Await("the old node to go", w.always("the node is closed", w.isDraining, w.isRemoved))
		w.assertMoved()
		require.Len(t, w.Evictions(), 3)
		for _, e := range w.Evictions()[1:] {
			assert.Same(t, next, e.Process)
		}
	})
}

// unphasedMove is a sound move as it was written before moves had phases. Virtual time begins when it does.
const unphasedMove = `{"version":1,"kind":"replace","started":"2000-01-01T00:00:00Z","nodes":["NODE"],"pods":1,` +
	`"hourlySaving":0.3,"gain":{"CHEAP":1},"lose":{"DEAR":0},"left":0,"deadline":"2000-01-01T00:20:00Z"}`

func editedMove(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(unphasedMove) }

// plantMove writes a text on the node, whose pods have to be left alone for too long for a move of our own.
func (w *scene) plantMove(text string) {
	w.costly.SetTags(sim.Tags("consolidate-after:24h")...)
	names := strings.NewReplacer("NODE", w.node, "CHEAP", w.cheap.ID(), "DEAR", w.costly.ID())
	w.annotate(w.node, doksnode.Move, names.Replace(text))
}

// plantDrain closes the node as a drain that was killed has left it.
func (w *scene) plantDrain() {
	w.EditNode(w.node, func(node *corev1.Node) {
		node.Labels[corev1.LabelNodeExcludeBalancers] = doksnode.ExcludedByMove
		taint := corev1.Taint{Key: doksnode.TaintDraining, Value: "former", Effect: corev1.TaintEffectNoSchedule}
		node.Spec.Taints = append(node.Spec.Taints, taint)
	})
}

func TestAnEditedAnnotationIsDroppedAndBuysNothing(t *testing.T) {
	for name, text := range map[string]string{
		"as it is":          unphasedMove,
		"negative pods":     editedMove(`"pods":1`, `"pods":-1`, `"DEAR":0`, `"DEAR":1`),
		"a gain of 150":     editedMove(`"CHEAP":1`, `"CHEAP":150`),
		"no nodes":          editedMove(`["NODE"]`, `[]`),
		"another kind":      editedMove("replace", "teleport"),
		"a start to come":   editedMove("2000-01-01T00:00", "2999-01-01T00:00"),
		"no end":            editedMove("2000-01-01T00:20", "2999-01-01T00:20"),
		"negative failures": editedMove(`"left"`, `"failure":{"inARow":-5,"until":"2000-01-01T01:00:00Z"},"left"`),
		"negative memory":   editedMove(`"left"`, `"baseline":{"memory":{"a":-1}},"left"`),
		"long past":         editedMove("2000-01-01T", "1999-01-01T"),
		"not JSON":          "{",
	} {
		t.Run(name, func(t *testing.T) {
			onCostlyNode(t, sim.Options{}, webOf(2), func(t *testing.T, w *scene) {
				w.plantMove(text)
				w.Run(2 * time.Minute)
				w.assertUntouched()
				assert.NotContains(t, w.Node(w.node).Annotations, doksnode.Move)
				assert.Len(t, w.Logs("Warning: dropping a move"), 1)
				assert.Zero(t, w.minOf(w.cheap), "nothing is held any more")
			})
		})
	}
}

func TestAMoveWithoutAPhaseIsFinishedIfItsNodeWasOrdered(t *testing.T) {
	for _, left := range []string{`"left":0`, `"left":1`} {
		for _, tainted := range []bool{false, true} {
			t.Run(fmt.Sprint(left, ", tainted ", tainted), func(t *testing.T) {
				withTwoReplicas(t, func(t *testing.T, w *scene) {
					// A daemon stands in for the one that has placed the order.
					text := editedMove(`"left":0`, left)
					w.plantMove(text)
					w.Run(15 * time.Second)
					w.buy(w.cheap)
					w.Leader().Kill()
					w.plantMove(text)
					if tainted {
						w.plantDrain()
					}
					w.Restart()
					w.assertMoved()
					assert.Empty(t, w.Logs(moveStarted))
					assert.Len(t, w.Logs(moveFinished), 1)
				})
			})
		}
	}
}

func TestADrainWithoutAPhaseIsEndedIfItsPodsHaveNoRoom(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		w.plantMove(editedMove(`"left":0`, `"left":1`))
		w.plantDrain()
		w.Run(2 * time.Minute)
		w.assertUntouched()
		assert.NotContains(t, w.Node(w.node).Annotations, doksnode.Move)
	})
}

func TestAFailureWithoutAPhaseKeepsItsNodeUntilItsTimeIsUp(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		const failure = `"failure":{"why":"it was so","inARow":1,"groups":null,"until":"2000-01-01T00:30:00Z"},`
		w.plantMove(editedMove(`"left"`, failure+`"left"`))
		w.costly.SetTags(sim.Tags(consolidate)...)
		w.Run(29 * time.Minute)
		w.assertUntouched()
		assert.Contains(t, w.Status(), "the next attempt is not before 2000-01-01T00:30:00Z: it was so")
		w.assertMoved()
	})
}

func TestAfterARestartAScaleOutDoesNotPassForTheSuccessor(t *testing.T) {
	db := hanging(webOf(2), 5*time.Minute)
	db.Stateful = true
	onCostlyNode(t, sim.Options{}, db, func(t *testing.T, w *scene) {
		w.costly.SetTags(sim.Tags(consolidate, "consolidate-volumes:true")...)
		w.Await("the last eviction", func() bool { return len(w.Evictions()) == 2 })
		w.Scale("web", 3)
		w.Run(time.Second)
		w.Restart()
		w.Run(4 * time.Minute)
		w.SetBehavior("web", sim.Behavior{StartsIn: 3 * time.Minute})
		w.Await("the old node to go", w.isRemoved)
		assert.Len(t, w.Serving("web"), 3)
	})
}

func TestRestartsGiveASuccessorNoMoreTime(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		w.Run(time.Minute)
		w.SetBehavior("web", sim.Behavior{Trouble: sim.NeverReady, Except: []string{w.node}})
		w.Await("an eviction", w.hasEvicted)
		for range 3 {
			w.Run(4 * time.Minute)
			w.Restart()
		}
		assert.Len(t, w.Logs(moveFailed), 1)
	})
}

func TestAWriteOfAMoveThatTimesOutDoesNotCountAsDone(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		w.Inject(sim.Fault{Resource: "nodes", Delay: 25 * time.Second})
		w.Run(10 * time.Minute)
		require.NotEmpty(t, w.Logs(moveStarted))
		assert.Empty(t, w.Cloud.Writes())
	})
}

func TestAfterARestartAFailingScaleOutDoesNotGoBackInPlaceOfTheSuccessor(t *testing.T) {
	db := hanging(webOf(1), 5*time.Minute)
	db.Stateful = true
	onCostlyNode(t, sim.Options{}, db, func(t *testing.T, w *scene) {
		w.costly.SetTags(sim.Tags(consolidate, "consolidate-volumes:true")...)
		w.Await("the eviction", w.hasEvicted)
		w.SetBehavior("web", sim.Behavior{EndsIn: db.Behavior.EndsIn, Trouble: sim.NoImage, Except: []string{w.node}})
		w.Scale("web", 2)
		w.Run(time.Second)
		w.Restart()
		w.Run(10 * time.Minute)
		assert.True(t, slices.ContainsFunc(w.Serving("web"), func(pod *corev1.Pod) bool { return pod.Name == "web-0" }))
	})
}
