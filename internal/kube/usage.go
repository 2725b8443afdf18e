package kube

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// ErrNoMetrics means that metrics.k8s.io is not served, as on DOKS until metrics-server is installed.
var ErrNoMetrics = errors.New("metrics.k8s.io is not served")

// NodeMemory returns the working set of each node, by name.
func (c *Connection) NodeMemory(ctx context.Context) (map[string]objects.Reading, error) {
	if c.Metrics == nil {
		return nil, ErrNoMetrics
	}
	list, err := c.Metrics.NodeMetricses().List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil, ErrNoMetrics
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list the nodes in metrics.k8s.io: %w", err)
	}
	all := make(map[string]objects.Reading, len(list.Items))
	for _, node := range list.Items {
		all[node.Name] = objects.Reading{Bytes: node.Usage.Memory().Value(), At: node.Timestamp.Time}
	}
	return all, nil
}

// PodMemory returns the working set of each pod of a namespace in bytes, by name. It is for after [Connection.NodeMemory] has worked.
func (c *Connection) PodMemory(ctx context.Context, namespace string) (map[string]int64, error) {
	list, err := c.Metrics.PodMetricses(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot list the pods of namespace %s in metrics.k8s.io: %w", namespace, err)
	}
	all := make(map[string]int64, len(list.Items))
	for _, pod := range list.Items {
		for _, container := range pod.Containers {
			all[pod.Name] += container.Usage.Memory().Value()
		}
	}
	return all, nil
}
