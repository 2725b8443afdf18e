//go:build e2e

package moves

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

func preferApart(spec *corev1.PodSpec) {
	spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{
			{Weight: 1, PodAffinityTerm: corev1.PodAffinityTerm{
				TopologyKey:   corev1.LabelHostname,
				LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{workloads.SetLabel: "app"}},
			}},
		},
	}}
}

func preferSpread(spec *corev1.PodSpec) {
	spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway,
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{workloads.SetLabel: "app"}},
	}}
}

func TestReplicasThatAreApartStayApart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		replicas, nodes int
		edit            func(*corev1.PodSpec)
	}{
		"two that prefer it":      {2, 2, preferApart},
		"four that prefer it":     {4, 3, preferApart},
		"four with a soft spread": {4, 3, preferSpread},
		"three that did not ask":  {3, 2, nil},
	} {
		playAs(t, name, func(t *testing.T, s *scene) {
			old := nodesOf(s.pool("dear", huge, c.replicas))
			s.pool("cheap", small, 0)
			s.deploy(harness.Pods{Name: "app", Count: c.replicas, CPU: "200m", Memory: "256Mi", Edit: c.edit}, old...)
			s.launch()
			s.waitUntilGone(old...)
			s.waitForRest()
			assert.Equal(t, fmt.Sprint(c.nodes, " x ", small), s.cloud.Mix())
		})
	}
}

func TestNoReadyReplicaGoesWhileAnotherIsNotReady(t *testing.T) {
	play(t, func(s *scene) {
		old := nodesOf(s.pool("dear", huge, 1))[0]
		other := nodesOf(s.pool("kept", small, 1, "min:1", "max:1"))[0]
		s.pool("cheap", small, 0)
		app := harness.Pods{Name: "app", Count: 1, CPU: "1", Memory: "256Mi"}
		s.deploy(app, old)
		release := s.HoldReadiness("app")
		app.Count = 2
		s.Scale("app", app.Count)
		s.place(app, other)
		s.launch()
		s.WaitLoops(settle)
		s.assertUntouched()

		release()
		s.waitUntilGone(old)
		assert.Equal(t, 1, s.leastReady())
	})
}

func TestAJobIsLeftToFinish(t *testing.T) {
	t.Parallel()
	// A move waits for a young Job. An old one keeps its node out of moves until it ends.
	for name, runsFor := range map[string]time.Duration{"a short one": settle * loop * 3 / 2,
		"a long one": (patience + settle) * loop} {
		playAs(t, name, func(t *testing.T, s *scene) {
			old := nodesOf(s.pool("dear", huge, 1))[0]
			s.pool("cheap", xlarge, 0)
			s.deploy(harness.Pods{Name: "app", Count: 2, CPU: "2", Memory: "256Mi"}, old)
			job := harness.Pods{Name: "batch", Count: 1, CPU: "1", Memory: "256Mi"}
			s.RunJob(job, runsFor)
			s.place(job, old)
			s.launch()
			s.waitUntilGone(old)

			ended, err := s.Client.BatchV1().
				Jobs(metav1.NamespaceDefault).
				Get(t.Context(), job.Name, metav1.GetOptions{})
			require.NoError(t, err)
			assert.EqualValues(t, 1, ended.Status.Succeeded)
			assert.Zero(t, ended.Status.Failed)
			assert.Equal(t, 1, s.cloud.Outcomes().Ordered.API)
		})
	}
}

// The nodes are above the threshold, as the autoscaler too would remove one that is below.
func TestPodsWithoutRequestsKeepTheirMemory(t *testing.T) {
	play(t, func(s *scene) {
		old := nodesOf(s.pool("web", xlarge, 2, "size-family:s", "scale-down-utilization:1"))
		// Each pod is a workload of its own, so that no guard for replicas keeps them apart.
		for i := range 20 {
			s.join()
			s.Deploy(harness.Pods{Name: fmt.Sprint("tool-", i), Count: 1})
		}
		for i := range 20 {
			s.place(harness.Pods{Name: fmt.Sprint("tool-", i), Count: 1}, old[i%2])
		}
		s.launch()
		s.waitForRest()
		s.assertUntouched()
		assert.Contains(t, s.status(), "request")
	})
}

func TestAPodGoesOnlyToANodeThatHoldsItsLimit(t *testing.T) {
	play(t, func(s *scene) {
		s.pool("roomy", xlarge, 0)
		old, cheap := s.wasteful(harness.Pods{Count: 1, Edit: func(spec *corev1.PodSpec) {
			spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("10Gi")}
		}})
		s.launch()
		s.waitUntilGone(old)
		s.waitForRest()
		assert.Equal(t, "1 x "+xlarge, s.cloud.Mix())
		assert.Zero(t, cheap.Outcomes().Ordered.API)
	})
}

func TestAMoveDrainsOnlyTheNodesThatItNames(t *testing.T) {
	play(t, func(s *scene) {
		// The databases' nodes are the emptier ones, and yet above the threshold.
		nodes := nodesOf(s.pool("web", large, 8, "scale-down-utilization:20"))
		apps := nodes[:3]
		databases := nodes[3:]
		for i, node := range apps {
			s.deploy(harness.Pods{Name: fmt.Sprint("app-", i), Count: 1, CPU: "2", Memory: "256Mi"}, node)
		}
		for i, node := range databases {
			s.deployStateful(harness.Pods{Name: fmt.Sprint("db-", i), Count: 1, CPU: "500m", Memory: "256Mi"}, node)
		}
		s.launch()
		s.waitFor("three nodes to go", func() bool { return len(s.deleted()) >= 3 })
		s.waitForRest()
		assert.ElementsMatch(t, apps, s.deleted())
	})
}

func TestNodesThatAnEmptyDirPinsAreNamedWithTheFix(t *testing.T) {
	play(t, func(s *scene) {
		old, _ := s.wasteful(harness.Pods{Edit: withEmptyDir})
		s.launch()
		s.WaitLoops(settle)
		s.assertUntouched()
		assert.Contains(t, s.status(), "the volume scratch")
		assert.Contains(t, s.status(), "safe-to-evict")

		for _, pod := range s.pods("app") {
			patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"true"}}}`, safeToEvict)
			_, err := s.Client.CoreV1().
				Pods(pod.Namespace).
				Patch(t.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			require.NoError(t, err)
		}
		s.waitUntilGone(old)
	})
}

func withEmptyDir(spec *corev1.PodSpec) {
	spec.Volumes = append(spec.Volumes, corev1.Volume{
		Name:         "scratch",
		VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}},
	})
}

func TestNothingMovesDuringAnUpgrade(t *testing.T) {
	play(t, func(s *scene) {
		old, _ := s.wasteful(harness.Pods{})
		s.cloud.StartUpgrade(0)
		s.launch()
		s.WaitLoops(settle)
		s.assertUntouched()
		assert.Contains(t, s.status(), "upgrad")

		s.cloud.FinishUpgrade()
		s.waitUntilGone(old)
	})
}
