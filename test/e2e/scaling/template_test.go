//go:build e2e

package scaling

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// Each pod takes nearly all that a real node has left beside the system pods, and a little more fits no node.
func TestTheAutoscalerSeesTheNodeThatArrives(t *testing.T) {
	t.Parallel()
	for name, behavior := range map[string]dokstest.Behavior{
		"net template": {}, "gross template": {TemplateIsGross: true},
		"derived template": {FixedTemplateStatus: http.StatusNotFound},
	} {
		playAs(t, name, func(t *testing.T, s *scene) {
			behavior.OrdersOutliveNodes = true
			s.cloud.SetBehavior(behavior)
			pools := []*dokstest.Pool{
				s.pool("tiny", "s-1vcpu-2gb", 0),
				s.pool("small", small, 0),
				s.pool("big", "s-8vcpu-16gb", 0),
			}
			s.join()
			for _, pool := range pools {
				state := pool.State()
				cpu := state.Size.AllocatableMilliCPU - harness.SystemMilliCPU
				memory := state.Size.AllocatableMiB - harness.SystemMiB
				fits := memory
				if behavior.FixedTemplateStatus != 0 {
					fits -= 174 // nodes of one size differ, and a derived template errs low
				}
				s.CreatePods(harness.Pods{
					Name:   "fits",
					Count:  1,
					Pool:   state.Name,
					CPU:    fmt.Sprint(cpu-1, "m"),
					Memory: fmt.Sprint(fits, "Mi"),
				})
				s.CreatePods(harness.Pods{Name: "cpu", Count: 1, Pool: state.Name, CPU: fmt.Sprint(cpu+1, "m")})
				s.CreatePods(harness.Pods{
					Name:   "memory",
					Count:  1,
					Pool:   state.Name,
					Memory: fmt.Sprint(memory+1, "Mi"),
				})
			}
			s.start()
			s.WaitForPods("fits", 3)
			s.WaitLoops(settle)
			assert.Equal(t, 3, s.cloud.Outcomes().Ordered.API)
		})
	}
}

func TestWhatNodesGetIsKeptAcrossARestart(t *testing.T) {
	play(t, func(s *scene) {
		pool := s.pool("work", small, 0)
		s.JoinNodes(s.cloud, harness.NodeOptions{Edit: func(node *corev1.Node) {
			if node.Labels[harness.PoolLabel] == "work" {
				node.Labels["nvidia.com/gpu.product"] = "none"
				harness.Offer(node, "example.com/fuse", 2)
			}
		}})
		s.start()
		s.demand("first", 1)
		s.WaitForPods("first", 1)
		s.DeletePods("first")
		s.waitForSize(pool, 0)
		pool.SetLabels(map[string]string{"team": "a"})
		s.WaitLoops(3)
		s.RestartWithProvider()

		s.CreatePods(harness.Pods{
			Name:     "job",
			Count:    1,
			GPU:      "example.com/fuse",
			Selector: map[string]string{"nvidia.com/gpu.product": "none", "team": "a"},
		})
		s.WaitForPods("job", 1)
		assert.Equal(t, 2, ordered(pool))
	})
}

func TestAFabricPoolGrowsFromZero(t *testing.T) {
	play(t, func(s *scene) {
		size := dokstest.Size{
			Slug:                "gpu-h200x8-1128gb-fabric-contracted",
			VCPUs:               192,
			MemoryMiB:           2048 << 10,
			DiskGB:              2046,
			HourlyPrice:         27.52,
			AllocatableMilliCPU: 191420,
			AllocatableMiB:      2015667,
			GPU:                 dokstest.GPU{Vendor: "nvidia", Model: "h200", Count: 8},
		}
		s.cloud.AddSize(size)
		pool := s.pool("fabric", size.Slug, 0)
		s.join()
		s.CreatePods(harness.Pods{
			Name:     "train",
			Count:    1,
			GPU:      "rdma/fabric0",
			Selector: map[string]string{"doks.digitalocean.com/is-gpu-fabric-connected": "true"},
		})
		s.start()
		s.WaitForPods("train", 1)
		assert.Equal(t, 1, ordered(pool))
	})
}

// A template cannot carry a volume limit, so these nodes come one after the other. None is bought in vain.
func TestPodsBeyondTheVolumeLimitGetTheirNodes(t *testing.T) {
	play(t, func(s *scene) {
		pool := s.pool("data", large, 0)
		s.join()
		for i := range 4 * harness.VolumesPerNode {
			s.CreatePods(harness.Pods{Name: "db", Count: 1, CPU: "10m", Claim: s.boundClaim(fmt.Sprint("data-", i))})
		}
		s.start("--scale-down-unneeded-time=1h")
		s.WaitForPods("db", 4*harness.VolumesPerNode)
		assert.Equal(t, 4, ordered(pool))
		assert.NotContains(t, s.providerLog(), "unused_nodes")
	})
}

func (s *scene) boundClaim(name string) string {
	ctx := s.t.Context()
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	_, err := s.Client.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes: modes,
			Capacity:    size,
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: harness.CSIDriver, VolumeHandle: name},
			},
		},
	}, metav1.CreateOptions{})
	require.NoError(s.t, err)
	_, err = s.Client.CoreV1().
		PersistentVolumeClaims(metav1.NamespaceDefault).
		Create(ctx, &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{
				Name:        name,
				Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"},
			},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: modes,
				VolumeName:  name,
				Resources:   corev1.VolumeResourceRequirements{Requests: size},
			},
		}, metav1.CreateOptions{})
	require.NoError(s.t, err)
	return name
}
