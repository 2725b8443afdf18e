//go:build e2e

package moves

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

func (s *scene) deployment(name string) *appsv1.Deployment {
	s.t.Helper()
	deployment, err := s.Client.AppsV1().
		Deployments(metav1.NamespaceDefault).
		Get(s.t.Context(), name, metav1.GetOptions{})
	require.NoError(s.t, err)
	return deployment
}

func (s *scene) waitForSuccessor() {
	s.t.Helper()
	s.waitFor("a second pod", func() bool { return len(s.pods("app")) == 2 })
}

func TestALoneReplicaIsReplacedBeforeItGoes(t *testing.T) {
	play(t, func(s *scene) {
		old, _ := s.wasteful(harness.Pods{Count: 1, ReadyAfter: time.Second})
		before := s.deployment("app")
		s.launch(s.asAccount(right("pods/eviction", "create"), right("pods", "patch")))
		s.waitUntilGone(old)
		s.waitForReady("app", 1)
		assert.Equal(t, 1, s.leastReady())
		assert.Equal(t, 1, s.Evictions())
		after := s.deployment("app")
		assert.Equal(t, before.Generation, after.Generation)
		assert.Equal(t, before.Annotations, after.Annotations)
	})
}

func TestALoneReplicaThatCannotSurgeIsEvicted(t *testing.T) {
	t.Parallel()
	for name, launch := range map[string]func(*scene){
		"with surge turned off": func(s *scene) {
			s.launch("--surge=false",
				s.asAccount(right("pods/eviction", "create")))
		},
		"with the strategy Recreate": func(s *scene) {
			_, err := s.Client.AppsV1().Deployments(metav1.NamespaceDefault).Patch(s.t.Context(), "app",
				types.MergePatchType,
				[]byte(`{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}`), metav1.PatchOptions{})
			require.NoError(s.t, err)
			s.launch()
		},
	} {
		playAs(t, name, func(t *testing.T, s *scene) {
			old, _ := s.wasteful(harness.Pods{Count: 1})
			launch(s)
			s.waitUntilGone(old)
			s.waitForReady("app", 1)
			assert.Equal(t, 1, s.Evictions())
			assert.False(
				t,
				slices.ContainsFunc(s.history.Moments(), func(m harness.Moment) bool {
					return len(m.Replicas("app")) > 1
				}),
				"two replicas ran at once",
			)
		})
	}
}

func TestALoneReplicaStaysIfTheRightToSurgeIsMissing(t *testing.T) {
	play(t, func(s *scene) {
		s.wasteful(harness.Pods{Count: 1})
		s.launch(s.asAccount(right("pods/eviction", "create")))
		assert.Contains(t, s.waitForEvent("MoveFailed", "MoveCalledOff"), "--surge=false")
		s.assertUntouched()
	})
}

func TestASurgeSatisfiesABudgetOfOneAvailablePod(t *testing.T) {
	play(t, func(s *scene) {
		old, _ := s.wasteful(harness.Pods{Count: 1, ReadyAfter: time.Second})
		_, err := s.Client.PolicyV1().
			PodDisruptionBudgets(metav1.NamespaceDefault).
			Create(t.Context(), &policyv1.PodDisruptionBudget{
				ObjectMeta: metav1.ObjectMeta{Name: "app"},
				Spec: policyv1.PodDisruptionBudgetSpec{
					MinAvailable: new(intstr.FromInt32(1)),
					Selector:     s.deployment("app").Spec.Selector,
				},
			}, metav1.CreateOptions{})
		require.NoError(t, err)
		s.launch()
		s.assertReplacedOnce(old)
		assert.Equal(t, 1, s.leastReady())
	})
}

func TestAKillWhileTheSuccessorStartsLeavesOneReplica(t *testing.T) {
	play(t, func(s *scene) {
		old, _ := s.wasteful(harness.Pods{Count: 1})
		release := s.HoldReadiness("app")
		s.launch()
		s.waitForSuccessor()
		s.Restart()
		release()
		s.assertReplacedOnce(old)
		s.waitForReady("app", 1)
		assert.Equal(t, 1, s.leastReady())
	})
}

func TestALoneReplicaStaysIfItsSuccessorIsNeverReady(t *testing.T) {
	play(t, func(s *scene) {
		s.wasteful(harness.Pods{Count: 1})
		original := s.pods("app")[0]
		s.HoldReadiness("app")
		s.launch()
		s.waitForSuccessor()
		s.waitForEvent("MoveFailed")
		s.waitFor("the successor to go", func() bool { return len(s.pods("app")) == 1 })

		kept := s.pods("app")[0]
		assert.Equal(t, original.UID, kept.UID)
		assert.Equal(t, original.Labels, kept.Labels)
		assert.Equal(t, original.Annotations, kept.Annotations)
		assert.Equal(t, 1, s.leastReady())
	})
}
