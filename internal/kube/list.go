package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// PageSize keeps a page of Nodes, which list all their images, within a few megabytes.
const PageSize = 200

// Each pages through a typed client's List and calls visit with every item. The options may set another size of page.
func Each[Item, List runtime.Object](
	ctx context.Context,
	list func(context.Context, metav1.ListOptions) (List, error),
	options metav1.ListOptions,
	visit func(Item),
) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	pages.PageSize = PageSize
	pages.PageBufferSize = 1
	return pages.EachListItemWithAlloc(ctx, options, func(object runtime.Object) error {
		item, ok := object.(Item)
		if !ok {
			return fmt.Errorf("unexpected %T in a list", object)
		}
		visit(item)
		return nil
	})
}

// Node is the little that the operator's commands need of a Node, so that a large cluster fits in a small pod.
type Node struct {
	Name       string
	ProviderID string
	Labels     map[string]string
	// Ready is set while its condition of that name is true.
	Ready bool
}

// Nodes lists every Node.
func Nodes(ctx context.Context, client kubernetes.Interface) ([]Node, error) {
	var nodes []Node
	err := Each(ctx, client.CoreV1().Nodes().List, metav1.ListOptions{}, func(node *corev1.Node) {
		nodes = append(nodes, Node{
			Name:       node.Name,
			ProviderID: node.Spec.ProviderID,
			Labels:     node.Labels,
			Ready:      doksnode.IsReady(node),
		})
	})
	if err != nil {
		return nil, fmt.Errorf("list Nodes: %w", err)
	}
	return nodes, nil
}
