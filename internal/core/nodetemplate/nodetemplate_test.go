package nodetemplate_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodetemplate"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// The figures are those that users have published of real DOKS nodes.
func TestDerivationErrsSmallAgainstRealNodes(t *testing.T) {
	for _, real := range []struct {
		vcpus, memoryGiB int
		cpu, memory      string
	}{
		{2, 4, "1900m", "3110Mi"},
		{2, 4, "1900m", "3074892Ki"},
		{4, 8, "3890m", "6.3Gi"},
		{8, 16, "7880m", "13639Mi"},
		{8, 64, "7880m", "57.62Gi"},
		// The nominal memory of these is not on record; their nodes have 1,260, 2,016 and 3,528 GiB of capacity.
		{160, 1280, "159500m", "1287435600Ki"},
		{192, 2048, "191420m", "2064043328Ki"},
		{224, 3600, "223340m", "3617268336Ki"},
	} {
		node, complete := nodetemplate.Build(
			nodetemplate.Sources{Size: doks.Size{VCPUs: real.vcpus, MemoryMiB: real.memoryGiB << 10}},
		)
		require.True(t, complete)
		ratio := func(got *resource.Quantity, want string) float64 {
			return float64(got.MilliValue()) / float64(new(resource.MustParse(want)).MilliValue())
		}
		cpu := ratio(node.Status.Allocatable.Cpu(), real.cpu)
		memory := ratio(node.Status.Allocatable.Memory(), real.memory)
		assert.True(t, 0.99 < cpu && cpu <= 1, "%v: CPU at %.3f", real, cpu)
		assert.True(t, 0.96 < memory && memory <= 1, "%v: memory at %.3f", real, memory)
	}
}

func TestEndpointComesFirstAndTheSizeFillsItsGaps(t *testing.T) {
	node, _ := nodetemplate.Build(nodetemplate.Sources{
		Pool: doks.Pool{ID: "id", Name: "gpu", Size: "gpu-h100x8-640gb", Labels: map[string]string{"empty": ""}},
		Size: doks.Size{VCPUs: 8, MemoryMiB: 16 << 10, DiskGB: 100},
		Template: doks.Template{
			Allocatable: doks.Resources{MilliCPU: 7378},
			Taints: []doks.Taint{
				{Key: "nvidia.com/gpu", Effect: "NoSchedule"},
				{Key: doksnode.StartupTaints()[0], Value: "pending", Effect: "NoSchedule"},
			},
		},
		Region: "ams3", Version: "1.36.0-do.2",
	})
	got := map[corev1.ResourceName]string{}
	for name, q := range node.Status.Allocatable {
		got[name] = q.String()
	}
	assert.Equal(
		t,
		map[corev1.ResourceName]string{
			"cpu":               "7880m",
			"memory":            "13529Mi",
			"pods":              "110",
			"ephemeral-storage": "90G",
			"nvidia.com/gpu":    "8",
		},
		got,
	)
	assert.Equal(t, []corev1.Taint{{Key: "nvidia.com/gpu", Effect: "NoSchedule"}}, node.Spec.Taints)
	assert.Equal(t, map[string]string{
		"doks.digitalocean.com/managed":            "true",
		"doks.digitalocean.com/version":            "1.36.0-do.2",
		"doks.digitalocean.com/node-id":            "template-id",
		"kubernetes.io/hostname":                   "template-id",
		"doks.digitalocean.com/node-pool":          "gpu",
		"doks.digitalocean.com/node-pool-id":       "id",
		"doks.digitalocean.com/gpu-brand":          "nvidia",
		"doks.digitalocean.com/gpu-model":          "h100",
		"nvidia.com/gpu":                           "8",
		"kubernetes.io/os":                         "linux",
		"beta.kubernetes.io/os":                    "linux",
		"kubernetes.io/arch":                       "amd64",
		"beta.kubernetes.io/arch":                  "amd64",
		"node.kubernetes.io/instance-type":         "gpu-h100x8-640gb",
		"beta.kubernetes.io/instance-type":         "gpu-h100x8-640gb",
		"region":                                   "ams3",
		"topology.kubernetes.io/region":            "ams3",
		"failure-domain.beta.kubernetes.io/region": "ams3",
		"empty": "",
	}, node.Labels)
}

func TestGPUOfSlug(t *testing.T) {
	for slug, want := range map[string]doks.GPU{
		"s-2vcpu-4gb":                          {},
		"gpu-4000adax1-20gb":                   {Vendor: "nvidia", Model: "4000ada", Count: 1},
		"gpu-l40sx1-48gb":                      {Vendor: "nvidia", Model: "l40s", Count: 1},
		"gpu-mi300x1-192gb":                    {Vendor: "amd", Model: "mi300x", Count: 1},
		"gpu-mi350x8-2304gb-fabric-contracted": {Vendor: "amd", Model: "mi350x", Count: 8},
	} {
		assert.Equal(t, want, doksnode.GPUOfSlug(slug))
	}
}

// These are the labels and resources of three published Nodes.
func TestFabricTemplatesMatchRealNodes(t *testing.T) {
	for slug, real := range map[string]struct {
		vendor, model string
		ports         int
	}{
		"gpu-b300x8-2304gb-lc-fabric-contracted": {"nvidia", "b300", 16},
		"gpu-mi325x8-2048gb-fabric-contracted":   {"amd", "mi325x", 8},
		"gpu-mi350x8-2304gb-fabric-contracted":   {"amd", "mi350x", 8},
	} {
		sources := nodetemplate.Sources{Pool: doks.Pool{Size: slug}, Size: doks.Size{VCPUs: 160, MemoryMiB: 1280 << 10}}
		node, _ := nodetemplate.Build(sources)
		gpus := real.vendor + ".com/gpu"
		offers := func(name string) int64 { return node.Status.Allocatable.Name(corev1.ResourceName(name), "").Value() }
		assert.Subset(t, node.Labels, map[string]string{
			gpus:                   "8",
			doksnode.LabelGPUBrand: real.vendor,
			doksnode.LabelGPUModel: real.model,
			"doks.digitalocean.com/is-gpu-fabric-connected": "true",
		})
		assert.Equal(t, []int64{8, 100, 100, 0}, []int64{
			offers(gpus),
			offers("rdma/fabric0"),
			offers(fmt.Sprint("rdma/fabric", real.ports-1)),
			offers(fmt.Sprint("rdma/fabric", real.ports)),
		})

		sources.PluginsOff = []string{real.vendor, "rdma"}
		node, _ = nodetemplate.Build(sources)
		assert.Zero(t, offers(gpus)+offers("rdma/fabric0"))
	}
}

func TestOnlyWhatANewNodeWillGetIsLearned(t *testing.T) {
	var learned nodetemplate.Learned
	now := time.Now()
	node := func(keys ...string) *corev1.Node {
		now = now.Add(time.Minute)
		n := &corev1.Node{}
		n.CreationTimestamp.Time, n.Labels, n.Status.Allocatable = now, map[string]string{
			corev1.LabelHostname: now.String(),
		}, corev1.ResourceList{}
		for _, key := range keys {
			n.Labels[key] = "1"
			n.Status.Allocatable[corev1.ResourceName(key)] = resource.MustParse("1")
		}
		return n
	}
	see := func(poolLabels map[string]string, nodes ...*corev1.Node) []string {
		now = now.Add(time.Minute)
		learned = learned.With(poolLabels, nodes, now)
		return slices.Sorted(maps.Keys(learned.Labels))
	}
	own := map[string]string{"team": "1"}
	byHand := node("plugin", "team", "hand")
	plain := node("plugin", "team")
	assert.Equal(t, []string{"plugin"}, see(own, byHand, plain))
	assert.Equal(t, []string{"plugin"}, see(own, byHand), "it stays in doubt when the other node has gone")
	assert.NotContains(t, learned.Allocatable, corev1.ResourceName("hand"))
	assert.Equal(t, []string{"plugin"}, see(nil, byHand), "a label that the pool drops stays on its old nodes")
	assert.Equal(t, []string{"plugin"}, see(nil), "an empty pool keeps what was learned")
	assert.Equal(t, []string{"hand"}, see(nil, node("hand")), "a new node settles it")
}
