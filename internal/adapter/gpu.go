package adapter

import (
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// GPULabel returns the label by which the autoscaler knows a GPU node before its driver is up.
func (p *Provider) GPULabel() string { return doksnode.LabelGPUBrand }

// GetAvailableGPUTypes returns the values that GPULabel has on the groups' nodes.
func (p *Provider) GetAvailableGPUTypes() map[string]struct{} {
	// The autoscaler asks once, so these must cover the pools that are tagged later.
	types := map[string]struct{}{doksnode.NVIDIA: {}, doksnode.AMD: {}}
	for _, g := range p.NodeGroups() {
		if node, err := g.TemplateNodeInfo(); err == nil && node.Labels[doksnode.LabelGPUBrand] != "" {
			types[node.Labels[doksnode.LabelGPUBrand]] = struct{}{}
		}
	}
	return types
}

// NeedsGroup is true of every pool with GPUs, if only as a frozen group. A node with the GPU label, no GPU yet and no
// group stops every scale-up in the cluster.
func (supervisor) NeedsGroup(e nodepools.Entry) bool {
	return doksnode.GPUOfSlug(e.Pool().Size).Count > 0 && !e.Missing() && len(e.Instances()) > 0
}
