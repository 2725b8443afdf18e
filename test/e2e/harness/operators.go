package harness

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// Install runs an operator on the default namespace until the test ends.
func (c *Cluster) Install(operator workloads.Operator) {
	ctx := c.t.Context()
	var running sync.WaitGroup
	c.t.Cleanup(running.Wait)
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			// Whatever fails is tried again in the next round.
			if err := c.reconcile(ctx, operator); err != nil && ctx.Err() == nil {
				c.t.Logf("operator stand-in: %v", err)
			}
		}, 4*pollInterval)
	})
}

func (c *Cluster) reconcile(ctx context.Context, operator workloads.Operator) error {
	api := c.Client.CoreV1()
	var nodes []*corev1.Node
	var pods []*corev1.Pod
	err := errors.Join(
		kube.Each(ctx, api.Nodes().List, metav1.ListOptions{}, func(node *corev1.Node) { nodes = append(nodes, node) }),
		kube.Each(ctx, api.Pods(metav1.NamespaceDefault).List, metav1.ListOptions{}, func(pod *corev1.Pod) {
			pods = append(pods, pod)
		}),
	)
	for _, pod := range operator.Reconcile(nodes, pods) {
		switch {
		case err != nil:
		case pod.ResourceVersion == "":
			_, err = api.Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
		default:
			_, err = api.Pods(pod.Namespace).Update(ctx, pod, metav1.UpdateOptions{})
		}
	}
	return unlessRaced(err)
}
