//go:build e2e

package moves

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// evicted returns the pods that were evicted, in order.
func (s *scene) evicted() (pods []*corev1.Pod) {
	for _, m := range s.history.Moments() {
		if m.Evicted != nil {
			pods = append(pods, m.Evicted)
		}
	}
	return pods
}

func TestAStorageAgentGoesLastAndIsNotMadeAgain(t *testing.T) {
	play(t, func(s *scene) {
		old, cheap := s.wasteful(harness.Pods{})
		s.EditNode(old, func(node *corev1.Node) { node.Spec.Unschedulable = false })
		s.Install(workloads.Longhorn{Namespace: metav1.NamespaceDefault})
		s.waitForReady(workloads.StorageAgent, 1)
		s.launch()
		s.assertReplacedOnce(old)

		evicted := s.evicted()
		require.Len(t, evicted, 3)
		assert.Equal(t, workloads.StorageAgent+"-"+old, evicted[2].Name)
		s.waitForReady(workloads.StorageAgent, 1)
		assert.Equal(t, nodesOf(cheap)[0], s.pods(workloads.StorageAgent)[0].Spec.NodeName)
	})
}

func TestThePrimaryOfADatabaseIsReplacedAfterASwitchover(t *testing.T) {
	play(t, func(s *scene) {
		web := s.cloud.AddPool(dokstest.PoolSpec{
			Name:  "web",
			Size:  small,
			Count: 2,
			Tags:  harness.Tags("enabled:true", "min:2", "max:3"),
		})
		db := workloads.CloudNativePG{Namespace: metav1.NamespaceDefault, Name: "db"}
		isPrimary := func(pod corev1.Pod) bool { return pod.Labels[workloads.RoleLabel] == "primary" }
		s.join()
		s.Apply(db.Budget())
		s.Install(db)
		for _, node := range nodesOf(web) {
			s.EditNode(node, func(node *corev1.Node) { node.Spec.Unschedulable = false })
		}
		s.waitForReady("db", 2)
		harness.WaitFor(t, "a primary", func() bool { return slices.ContainsFunc(s.pods("db"), isPrimary) })
		pods := s.pods("db")
		old := pods[slices.IndexFunc(pods, isPrimary)].Spec.NodeName
		s.launch()
		s.WaitLoops(settle)

		s.Laptop(s.cloud, harness.Binary(t)).Run("doks-autoscaler replace --yes --delete-emptydir-data " + old)
		s.waitUntilGone(old)
		s.waitForReady("db", 2)
		require.Len(t, s.evicted(), 1)
		assert.False(t, isPrimary(*s.evicted()[0]))
	})
}

func TestACIRunnerIsLeftToFinish(t *testing.T) {
	play(t, func(s *scene) {
		const runsFor = settle * loop * 3 / 2
		old := nodesOf(s.pool("builds", large, 1))[0]
		s.spareNode()
		s.join()
		runner := workloads.Runner(metav1.NamespaceDefault, "build", 200, runsFor)
		began := time.Now()
		_, err := s.Client.CoreV1().Pods(runner.Namespace).Create(t.Context(), runner, metav1.CreateOptions{})
		require.NoError(t, err)
		s.place(harness.Pods{Name: "build", Count: 1}, old)
		s.launch()
		s.waitUntilGone(old)
		// DOKS evicts what is left on a node that it deletes.
		for _, pod := range s.evicted() {
			assert.True(t, harness.HasEnded(pod))
		}
		assert.Greater(t, s.deletedAt(old).Sub(began), runsFor-time.Second, "a pod's start time is rounded to seconds")
	})
}
