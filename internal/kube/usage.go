package kube

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// ErrNoMetrics means that metrics.k8s.io is not served, as on DOKS until metrics-server is installed.
var ErrNoMetrics = errors.New("metrics.k8s.io is not served")

// NodeUse returns what each node uses, by name.
func (c *Connection) NodeUse(ctx context.Context) (map[string]objects.Reading, error) {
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
		all[node.Name] = objects.Reading{
			Bytes:    node.Usage.Memory().Value(),
			MilliCPU: node.Usage.Cpu().MilliValue(),
			At:       node.Timestamp.Time,
		}
	}
	return all, nil
}

// PodUse returns what the containers of each pod use. It is for after [Connection.NodeUse] has worked.
func (c *Connection) PodUse(ctx context.Context) (map[types.NamespacedName][]metricsv1.ContainerMetrics, error) {
	list, err := c.Metrics.PodMetricses(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot list the pods in metrics.k8s.io: %w", err)
	}
	all := make(map[types.NamespacedName][]metricsv1.ContainerMetrics, len(list.Items))
	for _, pod := range list.Items {
		all[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}] = pod.Containers
	}
	return all, nil
}
