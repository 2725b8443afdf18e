package nodetemplate

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

func (s Sources) labels(name string, gpu doks.GPU) map[string]string {
	labels := map[string]string{
		"doks.digitalocean.com/managed": "true",
		doksnode.LabelNodeID:            name,
		doksnode.LabelVersion:           s.Version,
		corev1.LabelHostname:            name,

		corev1.LabelOSStable: "linux", "beta.kubernetes.io/os": "linux",
		corev1.LabelArchStable: "amd64", "beta.kubernetes.io/arch": "amd64",
		corev1.LabelInstanceTypeStable: s.Pool.Size, corev1.LabelInstanceType: s.Pool.Size,
		corev1.LabelTopologyRegion: s.Region, corev1.LabelFailureDomainBetaRegion: s.Region, "region": s.Region,
	}
	if gpu.Count > 0 {
		labels[doksnode.LabelGPUBrand] = gpu.Vendor
		labels[doksnode.LabelGPUModel] = gpu.Model
		labels[doksnode.GPUResource(gpu.Vendor)] = strconv.Itoa(gpu.Count)
	}
	if doksnode.FabricPorts(s.Pool.Size) > 0 {
		labels[doksnode.LabelFabric] = "true"
	}
	if doksnode.IsSpot(s.Pool.Size) {
		labels[doksnode.LabelCapacityType] = "spot"
	}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	maps.Copy(labels, s.Template.Labels)
	maps.Copy(labels, s.Pool.Labels)
	labels[doksnode.LabelPool] = s.Pool.Name
	labels[doksnode.LabelPoolID] = s.Pool.ID
	return labels
}

func (s Sources) taints(gpu doks.GPU) []corev1.Taint {
	wanted := slices.Concat(s.Pool.Taints, s.Template.Taints)
	if gpu.Count > 0 {
		wanted = append(wanted, doks.Taint{
			Key:    doksnode.GPUResource(gpu.Vendor),
			Effect: string(corev1.TaintEffectNoSchedule),
		})
	}
	var taints []corev1.Taint
	for _, w := range wanted {
		taint := corev1.Taint{Key: w.Key, Value: w.Value, Effect: corev1.TaintEffect(w.Effect)}
		twin := slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
		if w.Key != "" && w.Effect != "" && !twin && !doksnode.IsStartupTaint(w.Key) {
			taints = append(taints, taint)
		}
	}
	return taints
}
