// Package nodetemplate predicts the Node that a pool's next Droplet will become. It does no I/O.
package nodetemplate

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// Sources is what is known about a pool. All but Pool may be zero.
type Sources struct {
	Pool doks.Pool
	// Template comes first; Size fills its gaps.
	Template        doks.Template
	Size            doks.Size
	Region, Version string
	// MaxPodsPerNode and PluginsOff are those of [doks.Cluster].
	MaxPodsPerNode int
	PluginsOff     []string
	Learned        Learned
	// OfSize is what [OfSize] has found for the pool's size. It comes before all the rest.
	OfSize corev1.ResourceList
	// Capacity is that of a Node of the pool's size, or nil.
	Capacity corev1.ResourceList
	// Features is what the cluster's Nodes declare. A pod that needs one fits no template without it.
	Features []string
}

// Build returns the Node, and whether its CPU and memory are known. If they are not, the
// Node is nil, unless it has GPUs: the autoscaler stops all scaling when it cannot count those.
func Build(s Sources) (node *corev1.Node, complete bool) {
	fromAPI := s.Template.Capacity
	apiFree := s.Template.Allocatable
	if s.MaxPodsPerNode > 0 {
		// It is not known whether the template endpoint follows the cluster's own limit.
		fromAPI.Pods = int64(s.MaxPodsPerNode)
		apiFree.Pods = fromAPI.Pods
	}
	capacity := doks.Resources{
		MilliCPU:    cmp.Or(fromAPI.MilliCPU, int64(s.Size.VCPUs)*1000, apiFree.MilliCPU),
		MemoryBytes: cmp.Or(fromAPI.MemoryBytes, int64(s.Size.MemoryMiB)*mib, apiFree.MemoryBytes),
		Pods:        cmp.Or(fromAPI.Pods, apiFree.Pods, podsPerNode),
	}
	allocatable := withSystemPods(apiFree, doks.Resources{
		MilliCPU:    allocatableCPU(capacity.MilliCPU),
		MemoryBytes: allocatableMemory(capacity.MemoryBytes),
		Pods:        capacity.Pods,
	})
	gpu := s.gpu()
	complete = capacity.MilliCPU > 0 && capacity.MemoryBytes > 0
	if !complete && gpu.Count == 0 {
		return nil, false
	}
	disk, freeDisk := ephemeralStorage(s.Size.DiskGB)
	name := "template-" + cmp.Or(s.Pool.ID, s.Pool.Name)
	node = &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: s.labels(name, gpu)},
		Spec:       corev1.NodeSpec{Taints: s.taints(gpu)},
		Status: corev1.NodeStatus{
			Capacity:         resourceList(capacity, disk, gpu),
			Allocatable:      resourceList(allocatable, freeDisk, gpu),
			Conditions:       []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			DeclaredFeatures: s.Features,
		},
	}
	s.addDevices(node, gpu)
	s.Learned.addTo(node)
	setAllocatable(node, s.OfSize)
	setCapacity(node, s.Capacity)
	return node, complete
}

// addDevices goes by the device plugins that DOKS runs. The capacity keeps its GPUs, for the autoscaler to count.
func (s Sources) addDevices(node *corev1.Node, gpu doks.GPU) {
	if slices.Contains(s.PluginsOff, gpu.Vendor) {
		delete(node.Status.Allocatable, corev1.ResourceName(doksnode.GPUResource(gpu.Vendor)))
	}
	if slices.Contains(s.PluginsOff, "rdma") {
		return
	}
	for i := range doksnode.FabricPorts(s.Pool.Size) {
		name := corev1.ResourceName(fmt.Sprint("rdma/fabric", i))
		shares := *resource.NewQuantity(100, resource.DecimalSI)
		node.Status.Capacity[name] = shares
		node.Status.Allocatable[name] = shares
	}
}

func resourceList(r doks.Resources, disk int64, gpu doks.GPU) corev1.ResourceList {
	list := corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewMilliQuantity(r.MilliCPU, resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(r.MemoryBytes, resource.BinarySI),
		corev1.ResourcePods:             *resource.NewQuantity(r.Pods, resource.DecimalSI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(disk, resource.DecimalSI),
	}
	if gpu.Count > 0 {
		list[corev1.ResourceName(doksnode.GPUResource(gpu.Vendor))] = *resource.NewQuantity(int64(gpu.Count),
			resource.DecimalSI)
	}
	return list
}

func (s Sources) gpu() doks.GPU {
	fromAPI := s.Template.GPU
	listed := s.Size.GPU
	read := doksnode.GPUOfSlug(s.Pool.Size)
	return doks.GPU{
		Vendor: cmp.Or(fromAPI.Vendor, listed.Vendor, read.Vendor, doksnode.NVIDIA),
		Model:  cmp.Or(fromAPI.Model, listed.Model, read.Model),
		Count:  cmp.Or(fromAPI.Count, listed.Count, read.Count),
	}
}
