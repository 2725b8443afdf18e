//go:build e2e

package scaling

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// The autoscaler may buy for the lost node's pod before the repair begins, or at the same moment.
func TestARepairAndTheAutoscalerBuyOneNodeBetweenThem(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		repairAfter string
		// evicted stands for Kubernetes, which deletes the pods of an unreachable node when their toleration ends.
		evicted bool
	}{"the repair first": {"1s", false}, "both at once": {"1s", true}, "the autoscaler first": {"30s", true}} {
		playAs(t, name, func(t *testing.T, s *scene) {
			web := s.pool("web", small, 2, "repair-after:"+c.repairAfter)
			s.join()
			s.Deploy(harness.Pods{
				Name:   "app",
				Count:  2,
				CPU:    "1",
				Memory: "256Mi",
				Edit:   func(spec *corev1.PodSpec) { spec.TerminationGracePeriodSeconds = new(int64(1)) },
			})
			s.WaitForPods("app", 2)
			s.launch()
			s.WaitLoops(settle)
			lost := web.State().Nodes[0]
			s.LoseNode(lost.Name)
			if c.evicted {
				pods := s.Client.CoreV1().Pods(metav1.NamespaceDefault)
				require.NoError(t, pods.DeleteCollection(
					t.Context(),
					metav1.DeleteOptions{},
					metav1.ListOptions{FieldSelector: "spec.nodeName=" + lost.Name},
				))
			}

			s.waitForEvent("MoveFinished")
			s.waitForSize(web, 2)
			s.WaitForPods("app", 2)
			s.WaitLoops(settle)
			assert.NotEqual(t, lost.Name, web.State().Nodes[0].Name)
			assert.Equal(t, 1, ordered(web))
		})
	}
}
