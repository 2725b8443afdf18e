package builtin

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/autoscaler/cluster-autoscaler/cloudprovider"
	"k8s.io/autoscaler/cluster-autoscaler/config"
	"k8s.io/autoscaler/cluster-autoscaler/simulator/framework"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
)

// nodeGroup passes no deadline, as the library sets its own.
type nodeGroup struct{ core *adapter.NodeGroup }

func (g nodeGroup) Id() string               { return g.core.ID() }
func (g nodeGroup) Debug() string            { return g.core.Debug() }
func (g nodeGroup) MinSize() int             { return g.core.MinSize() }
func (g nodeGroup) MaxSize() int             { return g.core.MaxSize() }
func (g nodeGroup) TargetSize() (int, error) { return g.core.TargetSize(), nil }

func (g nodeGroup) IncreaseSize(delta int) error {
	return g.core.IncreaseSize(context.Background(), delta)
}

func (g nodeGroup) DecreaseTargetSize(delta int) error {
	return g.core.DecreaseTargetSize(context.Background(), delta)
}

func (g nodeGroup) DeleteNodes(nodes []*corev1.Node) error {
	return g.core.DeleteNodes(context.Background(), fromNodes(nodes))
}

func (g nodeGroup) ForceDeleteNodes(nodes []*corev1.Node) error {
	return g.core.ForceDeleteNodes(context.Background(), fromNodes(nodes))
}

func fromNodes(nodes []*corev1.Node) []adapter.Node {
	all := make([]adapter.Node, len(nodes))
	for i, node := range nodes {
		all[i] = fromNode(node)
	}
	return all
}

func (g nodeGroup) Nodes() ([]cloudprovider.Instance, error) {
	var instances []cloudprovider.Instance
	for _, in := range g.core.Nodes() {
		status := &cloudprovider.InstanceStatus{State: cloudprovider.InstanceState(in.State)}
		if in.Error != nil {
			status.ErrorInfo = &cloudprovider.InstanceErrorInfo{
				ErrorClass:   cloudprovider.OutOfResourcesErrorClass,
				ErrorCode:    in.Error.Code,
				ErrorMessage: in.Error.Message,
			}
		}
		instances = append(instances, cloudprovider.Instance{Id: in.ID, Status: status})
	}
	return instances, nil
}

func (g nodeGroup) TemplateNodeInfo() (*framework.NodeInfo, error) {
	node, err := g.core.TemplateNodeInfo()
	if err != nil {
		// The library has logged why. Any other error would be logged again on every loop.
		return nil, cloudprovider.ErrNotImplemented
	}
	return framework.NewNodeInfo(node, nil), nil
}

// GetOptions changes a copy of the defaults, so the node start-up time stays intact.
func (g nodeGroup) GetOptions(
	defaults config.NodeGroupAutoscalingOptions,
) (*config.NodeGroupAutoscalingOptions, error) {
	o, overridden := g.core.GetOptions(adapter.Flags{
		ScaleDown: adapter.ScaleDownOptions{
			UtilizationThreshold:    defaults.ScaleDownUtilizationThreshold,
			GPUUtilizationThreshold: defaults.ScaleDownGpuUtilizationThreshold,
			UnneededTime:            defaults.ScaleDownUnneededTime,
			UnreadyTime:             defaults.ScaleDownUnreadyTime,
		},
		MaxNodeProvisionTime: defaults.MaxNodeProvisionTime,
	})
	if !overridden {
		return nil, cloudprovider.ErrNotImplemented
	}
	options := defaults
	options.ScaleDownUtilizationThreshold = o.UtilizationThreshold
	options.ScaleDownGpuUtilizationThreshold = o.GPUUtilizationThreshold
	options.ScaleDownUnneededTime = o.UnneededTime
	options.ScaleDownUnreadyTime = o.UnreadyTime
	return &options, nil
}

// DOKS promises no all-or-nothing increase, and pools are the user's to create and delete.

func (g nodeGroup) AtomicIncreaseSize(int) error { return cloudprovider.ErrNotImplemented }
func (g nodeGroup) Create() (cloudprovider.NodeGroup, error) {
	return nil, cloudprovider.ErrNotImplemented
}
func (g nodeGroup) Delete() error         { return cloudprovider.ErrNotImplemented }
func (g nodeGroup) Exist() bool           { return true }
func (g nodeGroup) Autoprovisioned() bool { return false }
