package builtin

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/autoscaler/cluster-autoscaler/cloudprovider"
	"k8s.io/autoscaler/cluster-autoscaler/utils/errors"
	"k8s.io/autoscaler/cluster-autoscaler/utils/gpu"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
)

// provider returns ErrNotImplemented unwrapped, here and in nodeGroup: callers compare it with ==.
type provider struct {
	core    *adapter.Provider
	limiter *cloudprovider.ResourceLimiter
}

func (p *provider) Name() string { return name }

func (p *provider) Refresh() error { return p.core.Refresh(context.Background()) }

func (p *provider) Cleanup() error {
	p.core.Cleanup()
	return nil
}

func (p *provider) NodeGroups() []cloudprovider.NodeGroup {
	var groups []cloudprovider.NodeGroup
	for _, g := range p.core.NodeGroups() {
		groups = append(groups, nodeGroup{g})
	}
	return groups
}

func (p *provider) NodeGroupForNode(node *corev1.Node) (cloudprovider.NodeGroup, error) {
	if g := p.core.NodeGroupForNode(node.Spec.ProviderID); g != nil {
		return nodeGroup{g}, nil
	}
	// A plain nil: the autoscaler does not look inside the interface.
	return nil, nil
}

func (p *provider) HasInstance(node *corev1.Node) (bool, error) {
	if exists, known := p.core.HasInstance(node.Spec.ProviderID); known {
		return exists, nil
	}
	// The autoscaler then goes by its own deletion taint.
	return true, cloudprovider.ErrNotImplemented
}

func (p *provider) GetResourceLimiter() (*cloudprovider.ResourceLimiter, error) {
	return p.limiter, nil
}

func (p *provider) GPULabel() string { return p.core.GPULabel() }

func (p *provider) GetAvailableGPUTypes() map[string]struct{} { return p.core.GetAvailableGPUTypes() }

func (p *provider) GetNodeGpuConfig(node *corev1.Node) *cloudprovider.GpuConfig {
	return gpu.GetNodeGPUFromCloudProvider(p, node)
}

func (p *provider) GetAvailableMachineTypes() ([]string, error) { return nil, nil }

func (p *provider) NewNodeGroup(
	string,
	map[string]string,
	map[string]string,
	[]corev1.Taint,
	map[string]resource.Quantity,
) (cloudprovider.NodeGroup, error) {
	return nil, cloudprovider.ErrNotImplemented
}

func (p *provider) Pricing() (cloudprovider.PricingModel, errors.AutoscalerError) {
	return pricing{p.core}, nil
}

type pricing struct{ core *adapter.Provider }

func (p pricing) NodePrice(node *corev1.Node, start, end time.Time) (float64, error) {
	return p.core.NodePrice(fromNode(node), start, end), nil
}

func (p pricing) PodPrice(pod *corev1.Pod, start, end time.Time) (float64, error) {
	return p.core.PodPrice(pod, start, end), nil
}

func fromNode(node *corev1.Node) adapter.Node {
	return adapter.Node{ProviderID: node.Spec.ProviderID, Labels: node.Labels, Annotations: node.Annotations}
}
