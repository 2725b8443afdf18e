//go:build e2e

package scaling

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// busy adds a pool whose three nodes are full, and lets them join.
func (s *scene) busy(nodes harness.NodeOptions) *dokstest.Pool {
	pool := s.pool("web", small, 3)
	s.JoinNodes(s.cloud, nodes)
	s.Deploy(harness.Pods{Name: "web", Count: 3, CPU: "1"})
	s.WaitForPods("web", 3)
	return pool
}

func TestBatchesOfPodsWhileReadsLag(t *testing.T) {
	play(t, func(s *scene) {
		pool := s.busy(harness.NodeOptions{})
		s.cloud.SetLag(dokstest.Lag{List: time.Second, Pool: time.Second})
		s.Autoscaler = s.StartAutoscaler(s.cloud, harness.AutoscalerOptions{
			PromptReads: true,
			Flags:       []string{"--frequent-loops-enabled"},
		})
		for _, replicas := range []int{5, 6, 7, 8, 9} {
			s.Scale("web", replicas)
			time.Sleep(700 * time.Millisecond)
		}
		s.WaitForPods("web", 9)
		s.WaitLoops(settle)
		assert.Equal(t, 6, ordered(pool))
	})
}

func TestListsThatGoBackInTime(t *testing.T) {
	play(t, func(s *scene) {
		pool := s.busy(harness.NodeOptions{StartupTaintFor: 10 * time.Second})
		s.cloud.SetLag(dokstest.Lag{List: 8 * time.Second, Flicker: true})
		s.Autoscaler = s.StartAutoscaler(s.cloud, harness.AutoscalerOptions{PromptReads: true})
		s.Scale("web", 5)
		s.WaitForPods("web", 5)
		assert.Equal(t, 2, ordered(pool))
	})
}

func TestOnePodBuysOneNodeDuringAnUpgrade(t *testing.T) {
	t.Parallel()
	for name, draining := range map[string]bool{"surge nodes": false, "draining nodes": true} {
		playAs(t, name, func(t *testing.T, s *scene) {
			s.cloud.SetTimings(dokstest.Timings{Listed: 2 * time.Second, Running: 6 * time.Second, Gone: time.Hour})
			pool := s.busy(harness.NodeOptions{})
			old := pool.State().Nodes
			s.Protect("web", 0) // keeps the old nodes busy
			s.cloud.StartUpgrade(3)
			for _, node := range old {
				s.patchNode(node.Name, `{"spec":{"unschedulable":true}}`)
			}
			s.demand("moved", 3)
			s.WaitForPods("moved", 3)
			if draining {
				s.cloud.FinishUpgrade()
			}
			s.start()
			s.WaitLoops(3)

			s.demand("app", 1)
			s.WaitForPods("app", 1)
			s.WaitLoops(settle)
			assert.Equal(t, 1, ordered(pool))
		})
	}
}

func (s *scene) patchNode(name, patch string) {
	_, err := s.Client.CoreV1().
		Nodes().
		Patch(s.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(s.t, err)
}

func TestADropletWithoutANodeIsReplacedAtMin(t *testing.T) {
	t.Parallel()
	for name, joins := range map[string]bool{"never joined": false, "lost its Node": true} {
		playAs(t, name, func(t *testing.T, s *scene) {
			pool := s.pool("web", small, 2, "min:2")
			healthy := pool.State().Nodes[0]
			broken := pool.State().Nodes[1]
			s.JoinNodes(
				s.cloud,
				harness.NodeOptions{
					NeverJoins: func(_ dokstest.PoolState, n dokstest.Node) bool { return !joins && n.ID == broken.ID },
				},
			)
			s.start("--max-node-provision-time=20s")
			if joins {
				require.NoError(t, s.Client.CoreV1().Nodes().Delete(t.Context(), broken.Name, metav1.DeleteOptions{}))
			}

			s.WaitFor("a replacement", func() bool { return ordered(pool) > 0 })
			s.waitForSize(pool, 2)
			s.WaitLoops(settle)
			assert.Equal(t, healthy, pool.State().Nodes[0])
			assert.Equal(t, dokstest.Tally{Replacement: 1}, pool.Outcomes().Ordered)
		})
	}
}

func TestALabelSetByHandBuysTwoNodesAtMost(t *testing.T) {
	t.Parallel()
	for name, unneeded := range map[string]string{"the nodes stay": "1h", "the nodes are removed": "2s"} {
		playAs(t, name, func(t *testing.T, s *scene) {
			pool := s.pool("web", small, 1)
			s.join()
			s.occupy(pool, 1)
			s.patchNode(pool.State().Nodes[0].Name, `{"metadata":{"labels":{"disk":"fast"}}}`)
			s.start("--scale-down-unneeded-time=" + unneeded)

			s.CreatePods(harness.Pods{Name: "picky", Count: 1, CPU: "1", Selector: map[string]string{"disk": "fast"}})
			s.WaitFor("the pause", func() bool {
				return ordered(pool) > 2 || strings.Contains(s.providerLog(), "unused_nodes")
			})
			s.WaitLoops(2 * settle)
			require.LessOrEqual(t, ordered(pool), 2)
			assert.Regexp(t, `unused_nodes.*picky.*disk=fast`, s.providerLog())

			s.demand("app", 4)
			s.WaitForPods("app", 4)
		})
	}
}

func TestAReadinessTaintIsAStartupTaint(t *testing.T) {
	t.Parallel()
	for name, onPool := range map[string]bool{"put on the Node": false, "put on the pool": true} {
		playAs(t, name, func(t *testing.T, s *scene) {
			pool := s.pool("gpu", nvidia, 0)
			if onPool {
				pool.SetTaints(dokstest.Taint{Key: harness.GPUTaint, Effect: "NoSchedule"})
			}
			s.JoinNodes(s.cloud, harness.NodeOptions{GPUTaintFor: 12 * time.Second, Edit: func(node *corev1.Node) {
				node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
					return t.Key == harness.GPUTaint
				})
			}})
			s.CreatePods(harness.Pods{Name: "train", Count: 1, GPU: "nvidia.com/gpu"})
			s.start()
			s.WaitForPods("train", 1)
			assert.Equal(t, 1, ordered(pool))
		})
	}
}

// The autoscaler takes a Node that has been ready for a minute as its pool's template, with any taint that it does not
// know.
func TestAReadinessTaintThatLastsStaysOutOfTheTemplate(t *testing.T) {
	if !harness.KnowsTaintPrefixes(t) {
		t.Skip("an autoscaler before 1.36 has no --startup-taint-prefix, and this one is not known to be newer")
	}
	play(t, func(s *scene) {
		pool := s.pool("web", small, 0)
		s.JoinNodes(s.cloud, harness.NodeOptions{GPUTaintFor: time.Hour, Edit: func(node *corev1.Node) {
			node.Status.Conditions[0].LastTransitionTime.Time = time.Now().Add(-2 * time.Minute)
		}})
		s.Autoscaler = s.StartAutoscaler(s.cloud, harness.AutoscalerOptions{Provider: harness.Launched})
		s.demand("app", 1)
		s.waitForSize(pool, 1)
		s.WaitLoops(settle)
		require.Equal(t, 1, ordered(pool), "the node counts as coming")

		s.demand("late", 1)
		s.WaitLoops(settle)
		assert.Equal(t, 2, ordered(pool), "the next pod gets a node of its own")
	})
}

func TestScaleDownTagsApplyOnceTheNodesHaveStarted(t *testing.T) {
	play(t, func(s *scene) {
		pool := s.pool("web", small, 1, "scale-down-unneeded-time:10s")
		s.join()
		s.start("--scale-down-unneeded-time=10m")
		s.demand("app", 8)
		s.WaitForPods("app", 8)
		s.DeletePods("app")
		s.waitForSize(pool, 1)
		assert.Equal(t, 7, ordered(pool))
	})
}

// It takes the machine for itself, as pods that are scheduled late would look like demand.
func TestASteadyStreamOfPodsStaysWithinTheRateLimit(t *testing.T) {
	s := newScene(t)
	s.cloud.SetTimings(dokstest.Timings{Droplet: 5 * time.Second, Running: 45 * time.Second})
	s.cloud.SetRateLimit(5000, 250)
	names := []string{"a", "b", "c"}
	for _, name := range names {
		s.pool(name, large, 0).SetTags(harness.Tags("enabled:true", "min:0", "scale-to-zero:true")...)
	}
	s.join()
	s.Autoscaler = s.StartAutoscaler(s.cloud, harness.AutoscalerOptions{
		PromptReads: true, Flags: []string{"--frequent-loops-enabled", "--scale-down-unneeded-time=1h"},
	})
	before := s.cloud.RequestCount()
	for range 300 {
		s.demand("app", 1)
		time.Sleep(130 * time.Millisecond)
	}
	s.WaitFor("100 nodes on order", func() bool { return s.cloud.Outcomes().Ordered.API >= 100 })
	requests := s.cloud.RequestCount() - before
	t.Log(requests, "requests")
	assert.LessOrEqual(t, requests, 100)

	s.WaitForPods("app", 300)
	assert.Equal(t, dokstest.Tally{API: 100}, s.cloud.Outcomes().Ordered)
	assert.False(t, slices.ContainsFunc(s.cloud.Requests(), func(r dokstest.Request) bool {
		return r.Status == http.StatusTooManyRequests
	}))
}
