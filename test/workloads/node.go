package workloads

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
)

// PoolLabel names a node's pool. The labels are spelt out here, so that the tests check the provider's own.
const PoolLabel = "doks.digitalocean.com/node-pool"

// Node returns the Node that DOKS registers for a running node, without its conditions.
func Node(pool dokstest.PoolState, n dokstest.Node) *corev1.Node {
	size := pool.Size
	labels := map[string]string{
		PoolLabel:                            pool.Name,
		"doks.digitalocean.com/node-pool-id": pool.ID,
		"doks.digitalocean.com/node-id":      n.ID,
		"doks.digitalocean.com/version":      dokstest.Version,
		"doks.digitalocean.com/managed":      "true",
		corev1.LabelHostname:                 n.Name,
		corev1.LabelOSStable:                 "linux",
		"beta.kubernetes.io/os":              "linux",
		corev1.LabelArchStable:               "amd64",
		"beta.kubernetes.io/arch":            "amd64",
		corev1.LabelInstanceTypeStable:       size.Slug,
		corev1.LabelInstanceType:             size.Slug,
		"region":                             dokstest.Region,
		corev1.LabelTopologyRegion:           dokstest.Region,
		corev1.LabelFailureDomainBetaRegion:  dokstest.Region,
	}
	maps.Copy(labels, pool.Labels)
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: labels},
		Spec:       corev1.NodeSpec{ProviderID: n.ProviderID()},
		Status: corev1.NodeStatus{
			Capacity:    resources(size.VCPUs*1000, size.MemoryMiB, size.DiskGB*1000),
			Allocatable: resources(size.AllocatableMilliCPU, size.AllocatableMiB, size.DiskGB*900),
		},
	}
	for _, taint := range pool.Taints {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{
			Key:    taint.Key,
			Value:  taint.Value,
			Effect: corev1.TaintEffect(taint.Effect),
		})
	}
	if gpu := size.GPU; gpu.Count > 0 {
		labels["doks.digitalocean.com/gpu-brand"] = gpu.Vendor
		labels["doks.digitalocean.com/gpu-model"] = gpu.Model
		labels[gpu.Resource()] = strconv.Itoa(gpu.Count)
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{
			Key:    gpu.Resource(),
			Effect: corev1.TaintEffectNoSchedule,
		})
		Offer(node, gpu.Resource(), gpu.Count)
	}
	if strings.Contains(size.Slug, "-fabric") {
		labels["doks.digitalocean.com/is-gpu-fabric-connected"] = "true"
		for i := range 8 {
			Offer(node, fmt.Sprint("rdma/fabric", i), 100)
		}
	}
	return node
}

// Offer adds an extended resource to a Node, as a device plugin does.
func Offer(node *corev1.Node, name string, count int) {
	quantity := *resource.NewQuantity(int64(count), resource.DecimalSI)
	node.Status.Capacity[corev1.ResourceName(name)] = quantity
	node.Status.Allocatable[corev1.ResourceName(name)] = quantity
}

func resources(milliCPU, memoryMiB, diskMB int) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse(fmt.Sprintf("%dm", milliCPU)),
		corev1.ResourceMemory:           resource.MustParse(fmt.Sprintf("%dMi", memoryMiB)),
		corev1.ResourceEphemeralStorage: resource.MustParse(fmt.Sprintf("%dM", diskMB)),
		corev1.ResourcePods:             resource.MustParse("110"),
	}
}
