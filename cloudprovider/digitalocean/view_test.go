package digitalocean_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
)

// view shows a Node for each of a pool's running nodes, and some pods.
type view struct {
	pool *dokstest.Pool
	pods []*corev1.Pod
}

func (v view) Nodes(context.Context) ([]*corev1.Node, error) {
	var nodes []*corev1.Node
	for _, running := range v.pool.State().In(dokstest.Running) {
		node := &corev1.Node{Spec: corev1.NodeSpec{ProviderID: running.ProviderID()}}
		node.Name = running.Name
		nodes = append(nodes, node)
	}
	return nodes, nil
}

func (v view) Pods(context.Context) ([]*corev1.Pod, error) { return v.pods, nil }

func TestANodeOfAWithdrawnOrderStaysOnlyIfAPodIsPending(t *testing.T) {
	unschedulable := corev1.PodCondition{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}
	pending := &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{unschedulable}}}
	for want, pods := range map[int][]*corev1.Pod{3: nil, 4: {pending}} {
		simulate(t, func(t *testing.T, cloud *dokstest.Simulator, web *dokstest.Pool) {
			cloud.SetTimings(dokstest.Timings{Listed: time.Minute, Droplet: time.Minute, Running: 2 * time.Minute})
			provider := load(t, cloud, digitalocean.WithClusterView(view{pool: web, pods: pods}))
			group := provider.NodeGroupByName("web")
			require.NoError(t, group.IncreaseSize(t.Context(), 1))
			require.NoError(t, group.DecreaseTargetSize(t.Context(), -1))
			for range 30 {
				time.Sleep(10 * time.Second)
				require.NoError(t, provider.Refresh(t.Context()))
			}
			assert.Equal(t, want, web.State().Target)
			assert.Equal(t, want, group.TargetSize())
		})
	}
}
