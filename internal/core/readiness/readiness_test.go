package readiness

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

func TestStarted(t *testing.T) {
	var nodes []corev1.Node
	want := map[string]bool{}
	add := func(id string, started bool, change func(*corev1.Node)) {
		node := corev1.Node{Spec: corev1.NodeSpec{ProviderID: id}}
		node.Status.Conditions = []corev1.NodeCondition{
			{
				Type:   corev1.NodeReady,
				Status: corev1.ConditionTrue,
			},
			{Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionFalse},
		}
		change(&node)
		nodes = append(nodes, node)
		if started {
			want[id] = true
		}
	}
	add("no conditions", false, func(n *corev1.Node) { n.Status.Conditions = nil })
	add("not ready", false, func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionUnknown })
	add("no network", false, func(n *corev1.Node) { n.Status.Conditions[1].Status = corev1.ConditionTrue })
	for key, started := range map[string]bool{
		"dedicated": true, corev1.TaintNodeUnschedulable: true,
		corev1.TaintNodeNotReady: false, doksnode.StartupTaints()[0]: false,
		"startup-taint.cluster-autoscaler.kubernetes.io/csi": false,
	} {
		add(key, started, func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: key}} })
	}
	for _, name := range []corev1.ResourceName{"nvidia.com/gpu", "amd.com/gpu"} {
		for _, count := range []string{"0", "1"} {
			add(count+" "+string(name), count == "1", func(n *corev1.Node) {
				n.Labels = map[string]string{doksnode.LabelGPUBrand: "any"}
				n.Status.Allocatable = corev1.ResourceList{name: resource.MustParse(count)}
			})
		}
	}

	oneToAPage := func(_ context.Context, options metav1.ListOptions) (*corev1.NodeList, error) {
		assert.Equal(t, doksnode.LabelPoolID+" in (a,b)", options.LabelSelector)
		i, _ := strconv.Atoi(options.Continue)
		page := &corev1.NodeList{Items: nodes[i : i+1]}
		if i+1 < len(nodes) {
			page.Continue = strconv.Itoa(i + 1)
		}
		return page, nil
	}
	started, err := Started(t.Context(), oneToAPage, []string{"a", "b"})
	require.NoError(t, err)
	assert.Equal(t, want, started)
}
