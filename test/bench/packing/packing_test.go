package packing_test

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/bench/packing"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

type app = workloads.App

// twoSizes leaves 1000m and 600m beside DOKS's DaemonSet, and 1000Mi on each.
func twoSizes() []dokstest.Size {
	size := func(milliCPU int, price float64) dokstest.Size {
		return dokstest.Size{
			AllocatableMilliCPU: milliCPU + workloads.SystemMilliCPU,
			AllocatableMiB:      1000 + workloads.SystemMiB,
			HourlyPrice:         price,
		}
	}
	return []dokstest.Size{size(1000, 1), size(600, 0.7)}
}

func apps(all ...app) (objects workloads.Objects) {
	for i, a := range all {
		a.Name = strconv.Itoa(i)
		objects = workloads.Join(objects, a.Objects())
	}
	return objects
}

// edited changes the pods of the first Deployment.
func edited(objects workloads.Objects, edit func(*corev1.PodSpec)) workloads.Objects {
	edit(&objects.Deployments[0].Spec.Template.Spec)
	return objects
}

// exporter is a DaemonSet on the host's network, with a limit of 100m and no request.
func exporter(port int32) workloads.Objects {
	daemons := workloads.NewCharts(0, 0).Prometheus().DaemonSets
	container := &daemons[0].Spec.Template.Spec.Containers[0]
	container.Ports[0].ContainerPort = port
	container.Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}
	return workloads.Objects{DaemonSets: daemons}
}

func best(objects workloads.Objects) (packing.Packing, error) {
	return packing.Best(workloads.Join(workloads.SystemDaemonSet(), objects), twoSizes())
}

func TestEachConstraintHasItsPrice(t *testing.T) {
	shunsTheOther := apps(app{Replicas: 1, Placement: workloads.HardAntiAffinity}, app{Replicas: 5})
	shunsTheOther.Deployments[0].Spec.Template.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector = shunsTheOther.Deployments[1].Spec.Selector
	for name, c := range map[string]struct {
		objects      workloads.Objects
		price, bound float64
	}{
		"no pods": {apps(app{}), 0, 0},
		"CPU":     {apps(app{Replicas: 3, MilliCPU: 600}, app{Replicas: 2, MilliCPU: 400}), 2.7, 2.7},
		"memory":  {apps(app{Replicas: 3, MemoryMiB: 500}), 1.4, 1.05},
		"soft constraints": {apps(app{Replicas: 4, Placement: workloads.SoftSpread},
			app{Replicas: 4, Placement: workloads.SoftAntiAffinity}), 0.7, 0.7},
		"anti-affinity": {apps(app{Replicas: 3, Placement: workloads.HardAntiAffinity},
			app{Replicas: 2, Placement: workloads.HardAntiAffinity}), 2.1, 2.1},
		"anti-affinity to another": {shunsTheOther, 1.4, 1.4},
		"host ports": {apps(app{Replicas: 3, Placement: workloads.HostPorts},
			app{Replicas: 2, Placement: workloads.HostPorts}), 3.5, 3.5},
		"spread": {apps(app{Replicas: 4, Placement: workloads.HardSpread}), 2.8, 2.8},
		"spread with a skew of 2": {edited(apps(app{Replicas: 4, Placement: workloads.HardSpread}),
			func(s *corev1.PodSpec) {
				s.TopologySpreadConstraints[0].MaxSkew = 2
			}), 1.4, 1.4},
		"15 volumes": {apps(app{Replicas: 7, Stateful: true}, app{Replicas: 8, Stateful: true}), 0.7,
			0.7},
		"16 volumes": {apps(app{Replicas: 8, Stateful: true}, app{Replicas: 8, Stateful: true}), 1.4,
			0.7 * 16 / 15},
		"109 pods without requests": {apps(app{Replicas: 109}), 0.7, 0.7},
		"110 pods without requests": {apps(app{Replicas: 110}), 1.4, 0.7 * 110 / 109},
		"a DaemonSet's limit":       {workloads.Join(exporter(9100), apps(app{Replicas: 2, MilliCPU: 550})), 2, 2},
		"a DaemonSet's pod slot":    {workloads.Join(exporter(9100), apps(app{Replicas: 109})), 1.4, 0.7 * 109 / 108},
		"a sidecar": {edited(apps(app{Replicas: 1, MilliCPU: 400}), func(s *corev1.PodSpec) {
			s.InitContainers = []corev1.Container{{Resources: s.Containers[0].Resources,
				RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
		}), 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			found, err := best(c.objects)
			require.NoError(t, err)
			assert.InDelta(t, c.price, found.Price, 1e-6)
			assert.InDelta(t, c.bound, found.Bound, 1e-6)
		})
	}
}

func TestWhatCannotBePackedIsAnError(t *testing.T) {
	for name, c := range map[string]struct {
		objects workloads.Objects
		want    error
	}{
		"too large": {apps(app{Replicas: 1, MilliCPU: 1001}), packing.ErrNoFit},
		"a DaemonSet's port": {workloads.Join(exporter(443), apps(app{Replicas: 1, Placement: workloads.HostPorts})),
			packing.ErrNoFit},
		"a node selector": {edited(apps(app{Replicas: 1}),
			func(s *corev1.PodSpec) { s.NodeSelector = map[string]string{"disk": "ssd"} }), packing.ErrNotModelled},
		"spread over zones": {edited(apps(app{Replicas: 1, Placement: workloads.HardSpread}), func(s *corev1.PodSpec) {
			s.TopologySpreadConstraints[0].TopologyKey = corev1.LabelTopologyZone
		}), packing.ErrNotModelled},
	} {
		_, err := best(c.objects)
		assert.ErrorIs(t, err, c.want, name)
	}
}

// Small random problems can be solved by trying every way to divide their pods.
func TestTheTrueOptimumLiesBetweenTheBoundAndThePrice(t *testing.T) {
	const problems = 200
	random := rand.New(rand.NewPCG(1, 2))
	optimal := 0
	placements := []workloads.Placement{
		workloads.Anywhere,
		workloads.Anywhere,
		workloads.HardAntiAffinity,
		workloads.HardSpread,
		workloads.HostPorts,
	}
	for range problems {
		all := make([]app, 4)
		for i := range all {
			all[i] = app{
				Replicas:  1 + random.IntN(2),
				MilliCPU:  random.IntN(700),
				MemoryMiB: random.IntN(600),
				Placement: placements[random.IntN(len(placements))],
			}
		}
		found, err := best(apps(all...))
		require.NoError(t, err)
		optimum := exhaustive(all)
		require.LessOrEqual(t, found.Bound, optimum+1e-6, "%+v", all)
		require.GreaterOrEqual(t, found.Price, optimum-1e-6, "%+v", all)
		if found.Price < optimum+1e-6 {
			optimal++
		}
	}
	assert.GreaterOrEqual(t, optimal, problems*95/100)
}

// exhaustive returns the lowest price of the apps on the two sizes. A set of pods is the bits of a number.
func exhaustive(all []app) float64 {
	var pods []int
	for i, a := range all {
		for range a.Replicas {
			pods = append(pods, i)
		}
	}
	lowest := make([]float64, 1<<len(pods))
	for set := 1; set < len(lowest); set++ {
		lowest[set] = priceOfOneNode(all, pods, set)
		for part := (set - 1) & set; part > 0; part = (part - 1) & set {
			lowest[set] = min(lowest[set], lowest[part]+lowest[set^part])
		}
	}
	return lowest[len(lowest)-1]
}

func priceOfOneNode(all []app, pods []int, set int) float64 {
	milliCPU := 0
	memoryMiB := 0
	withPorts := 0
	tooClose := false
	seen := map[int]bool{}
	for bit, i := range pods {
		if set&(1<<bit) == 0 {
			continue
		}
		milliCPU += all[i].MilliCPU
		memoryMiB += all[i].MemoryMiB
		if all[i].Placement == workloads.HostPorts {
			withPorts++
		}
		tooClose = tooClose || seen[i] && all[i].Placement != workloads.Anywhere
		seen[i] = true
	}
	switch {
	case tooClose || withPorts > 1 || memoryMiB > 1000 || milliCPU > 1000:
		return math.Inf(1)
	case milliCPU > 600:
		return 1
	}
	return 0.7
}
