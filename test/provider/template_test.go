package provider_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

const (
	nvidiaSize = "gpu-h100x1-80gb"
	amdSize    = "gpu-mi300x8-1536gb"
)

func (f *fixture) template(p *dokstest.Pool) *corev1.Node {
	f.Helper()
	node, err := f.NodeGroup(p.ID()).TemplateNodeInfo()
	require.NoError(f, err)
	return node
}

func TestTemplatesOfEmptyPools(t *testing.T) {
	for _, status := range []int{0, http.StatusForbidden, http.StatusNotFound, http.StatusInternalServerError} {
		simulate(t, func(f *fixture) {
			f.sim.SetBehavior(dokstest.Behavior{FixedTemplateStatus: status})
			cpu := f.add("cpu", small, 0, "min:0", "scale-to-zero:true")
			cpu.SetLabels(map[string]string{"team": "a"})
			cpu.SetTaints(dokstest.Taint{Key: "only", Value: "a", Effect: "NoSchedule"})
			amd := f.add("amd", amdSize, 0, "min:0", "scale-to-zero:true")
			f.start()

			node := f.template(cpu)
			want := "1895m 3110Mi" // as a registered Node has
			if status != 0 {
				want = "1895m 3000Mi" // no more than the least that a Node has been seen to have
			}
			assert.Equal(f, want, fmt.Sprint(node.Status.Allocatable.Cpu(), node.Status.Allocatable.Memory()))
			assert.Greater(f, node.Status.Allocatable.StorageEphemeral().Value(), int64(1<<30))
			assert.EqualValues(f, 110, node.Status.Allocatable.Pods().Value())
			assert.EqualValues(f, 2000, node.Status.Capacity.Cpu().MilliValue())
			assert.Equal(f, []corev1.Taint{{Key: "only", Value: "a", Effect: "NoSchedule"}}, node.Spec.Taints)
			assert.Subset(f, node.Labels, map[string]string{
				"team":                               "a",
				"region":                             dokstest.Region,
				"doks.digitalocean.com/version":      dokstest.Version,
				"doks.digitalocean.com/node-pool-id": cpu.ID(),
			})

			node = f.template(amd)
			assert.EqualValues(f, 8, node.Status.Allocatable.Name("amd.com/gpu", "").Value())
			assert.Subset(f, node.Labels, map[string]string{
				"doks.digitalocean.com/gpu-brand": "amd",
				"doks.digitalocean.com/gpu-model": "mi300x",
			})
			assert.Equal(f, []corev1.Taint{{Key: "amd.com/gpu", Effect: "NoSchedule"}}, node.Spec.Taints)
		})
	}
}

func TestTemplateIsCachedUntilThePoolChanges(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.p.SetLabels(map[string]string{"old": "1"})
		f.grow(f.start(), 1)
		f.template(f.p).Labels["scribbled"] = "1"
		f.run(10 * time.Minute)
		assert.Zero(f, f.requests(http.MethodGet, dokstest.RouteTemplate))

		f.p.SetLabels(map[string]string{"new": "1"})
		f.sim.Inject(dokstest.Fault{Route: dokstest.RouteTemplate, Times: 1})
		f.run(30 * time.Second)
		labels := f.template(f.p).Labels
		assert.Equal(f, [3]string{"", "", "1"}, [3]string{labels["scribbled"], labels["old"], labels["new"]})
		f.run(10 * time.Minute)
		assert.Equal(f, 2, f.requests(http.MethodGet, dokstest.RouteTemplate))
	})
}

func TestPoolsOfOneNameGetTheirOwnTemplates(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.p.SetLabels(map[string]string{"first": "1"})
		twin := f.add("P", large, 1)
		f.start()
		assert.EqualValues(f, 8, f.template(twin).Status.Capacity.Cpu().Value())
		assert.NotContains(f, f.template(twin).Labels, "first")
	})
}

func TestAPoolThatGainsANamesakeKeepsItsOwnTemplate(t *testing.T) {
	simulate(t, func(f *fixture) {
		later := f.add("Q", large, 1)
		mend := f.sim.Inject(dokstest.Fault{Route: dokstest.RouteTemplate})
		f.start()
		f.p.Rename("Q")
		f.run(time.Minute)
		mend()
		f.run(10 * time.Minute)
		assert.EqualValues(f, 8, f.template(later).Status.Capacity.Cpu().Value())
	})
}

func TestMissingTemplateAffectsOnePool(t *testing.T) {
	simulate(t, func(f *fixture) {
		z := f.add("Z", large, 0, "min:0", "scale-to-zero:true")
		f.sim.HideSizes(large)
		mend := f.sim.Inject(dokstest.Fault{Route: dokstest.RouteTemplate})
		f.grow(f.start(), 1)
		assert.NotNil(f, f.template(f.p))
		_, err := f.NodeGroup(z.ID()).TemplateNodeInfo()
		require.ErrorIs(f, err, nodepools.ErrNoTemplate)
		assert.Len(f, f.log.Lines("Warning", `"Z"`, "cannot grow from zero"), 1)

		mend()
		f.run(loop)
		assert.NotNil(f, f.template(z))
	})
}

func TestForeignGPUPoolsAreFrozenGroups(t *testing.T) {
	simulate(t, func(f *fixture) {
		nvidia := f.sim.AddPool(dokstest.PoolSpec{
			Name:      "nvidia",
			Size:      nvidiaSize,
			Count:     1,
			AutoScale: true,
			MaxNodes:  4,
		})
		amd := f.sim.AddPool(dokstest.PoolSpec{Name: "amd", Size: amdSize, Count: 1})
		f.sim.Inject(dokstest.Fault{Route: dokstest.RouteTemplate})
		f.sim.Inject(dokstest.Fault{Route: dokstest.RouteSizes})
		f.start()
		assert.Equal(f, "doks.digitalocean.com/gpu-brand", f.GPULabel())
		assert.NotNil(f, f.NodeGroup(amd.ID()))

		g := f.NodeGroupForNode(nvidia.State().Nodes[0].ProviderID())
		require.NotNil(f, g)
		assert.Equal(f, [3]int{1, 1, 1}, sizes(g))
		assert.Contains(f, f.GetAvailableGPUTypes(), f.template(nvidia).Labels[f.GPULabel()])
		assert.EqualValues(f, 1, f.template(nvidia).Status.Capacity.Name("nvidia.com/gpu", "").Value())
		require.Error(f, f.remove(g, ids(g)...))
		assert.Empty(f, f.sim.Writes())
	})
}

func TestATemplateHasTheClustersLimitOfPods(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.SetMaxPodsPerNode(450)
		f.p.SetTags(enabled("max:10", "size:c-4")...)
		f.start()
		require.Len(f, f.NodeGroups(), 2, "the pool, and a size that the template endpoint cannot describe")
		for _, g := range f.NodeGroups() {
			node, err := g.TemplateNodeInfo()
			require.NoError(f, err)
			assert.EqualValues(f, 450, node.Status.Allocatable.Pods().Value(), g.Name())
			assert.EqualValues(f, 450, node.Status.Capacity.Pods().Value(), g.Name())
		}
	})
}

func TestATemplateDeclaresTheFeaturesOfTheClustersNodes(t *testing.T) {
	simulate(t, func(f *fixture) {
		k, options := f.kubernetes()
		features := []string{"RestartAllContainersOnContainerExits"}
		k.edit = func(node *corev1.Node) bool { node.Status.DeclaredFeatures = features; return true }
		empty := f.add("empty", small, 0, "enabled:true", "min:0", "scale-to-zero:true")
		f.start(options...)
		f.run(loop)
		assert.Equal(f, features, f.template(empty).Status.DeclaredFeatures)
	})
}
