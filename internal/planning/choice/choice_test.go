package choice_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/choice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

func TestMake(t *testing.T) {
	cpus := func(n int64) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(n, resource.DecimalSI)}
	}
	problem := pack.Problem{
		Sizes:   []pack.Size{{Price: 1, Room: cpus(1), Max: 99}, {Price: 3, Room: cpus(4), Max: 99}},
		Classes: []pack.Class{{Count: 9, Requests: cpus(1), Sizes: []int{0, 1}}},
	}
	small, large := choice.Option{Nodes: 9, Pods: []int{9}}, choice.Option{Nodes: 3, Pods: []int{9}}
	for name, c := range map[string]struct {
		small  choice.Option
		orders int
		want   choice.Choice
	}{
		"a mix":            {small, 2, choice.Choice{Option: 1, Nodes: 2, Basis: choice.Planned, Mix: []int{1, 2}, Cost: 7}},
		"the last order":   {small, 1, choice.Choice{Option: 1, Nodes: 3, Basis: choice.Whole, Mix: []int{0, 3}, Cost: 9}},
		"a capped option":  {choice.Option{Nodes: 2, Pods: []int{2}}, 1, choice.Choice{Option: 1, Nodes: 3, Basis: choice.Whole, Mix: []int{0, 3}, Cost: 9}},
		"nodes are coming": {choice.Option{Nodes: 9, Pods: []int{9}, InFlight: 4}, 2, choice.Choice{Nodes: 4, Basis: choice.InFlight, Mix: []int{4, 0}, Cost: 4, RunnerUp: 1}},
	} {
		assert.Equal(t, c.want, choice.Make(t.Context(), problem, []choice.Option{c.small, large}, c.orders), name)
	}

	problem.Classes = []pack.Class{{Count: 1, Requests: cpus(1), Sizes: []int{0, 1}}, {Count: 2, Requests: cpus(4), Sizes: []int{1}}}
	assert.Equal(t, choice.Choice{Nodes: 1, Basis: choice.Planned, Mix: []int{1, 2}, Cost: 7, RunnerUp: 1},
		choice.Make(t.Context(), problem, []choice.Option{{Nodes: 1, Pods: []int{1, 0}}, {Nodes: 3, Pods: []int{1, 2}}}, 2),
		"for unlike pods, the small nodes come first")
}
