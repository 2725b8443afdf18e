package drain

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

func podOf(kind, cpu string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       "shop",
			Annotations:     map[string]string{},
			OwnerReferences: []metav1.OwnerReference{{Kind: kind, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{
			NodeName: "node",
			Containers: []corev1.Container{
				{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse(cpu)}}},
			},
		},
	}
}

// nodeWith returns a node of 5 CPUs with the pods of some objects.
func nodeWith(o objects.Set, flags Flags) *cluster.Node {
	o.Nodes = []*corev1.Node{
		{
			ObjectMeta: metav1.ObjectMeta{Name: "node"},
			Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{"cpu": resource.MustParse("5")}},
		},
	}
	return cluster.New(o, cluster.Options{ExpendableBelow: flags.ExpendableBelow}).Nodes[0]
}

func TestUtilizationFollowsTheFlags(t *testing.T) {
	pods := []*corev1.Pod{podOf("DaemonSet", "1"), podOf("Job", "1"), podOf("Job", "2")}
	pods[2].Spec.Priority = new(int32(-11))
	for arg, want := range map[string]float64{"--v=2": 0.4, "--ignore-daemonsets-utilization": 0.25,
		"--expendable-pods-priority-cutoff=-20": 0.8} {
		r := Rules{Flags: ParseFlags([]string{arg})}
		used, of := r.Utilization(nodeWith(objects.Set{Pods: pods}, r.Flags))
		assert.InDelta(t, want, used, 1e-9, arg)
		assert.Equal(t, corev1.ResourceCPU, of)
	}
}

func TestFlagsAreReadAmongOthersAndSpelledBack(t *testing.T) {
	f := ParseFlags([]string{
		"/cluster-autoscaler",
		"--nodes",
		"1:2:a",
		"-v=4",
		"--scale_down_unneeded_time",
		"4s",
		"--leader-elect",
		"--scale-down-enabled=false",
	})
	assert.Equal(t, []string{"--scale-down-enabled=false", "--scale-down-unneeded-time=4s"}, f.Args())
	assert.Equal(t, f, ParseFlags(f.Args()))
}

func TestTheLeaseFollowsTheFlags(t *testing.T) {
	assert.True(t, ParseFlags(nil).Elects)
	assert.False(t, ParseFlags([]string{"--leader-elect=false"}).Elects)
	assert.Equal(t, "cluster-autoscaler", ParseFlags(nil).Lease)
	assert.Equal(t, "ours", ParseFlags([]string{"--leader-elect-resource-name", "ours"}).Lease)
}
