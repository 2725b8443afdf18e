// Package clustertest builds snapshots for the planners' tests.
package clustertest

import (
	"fmt"
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// VolumesPerNode is how many volumes a node takes.
const VolumesPerNode = 15

const driver = "dobs.csi.digitalocean.com"

// Cluster is a snapshot in the making.
type Cluster struct {
	objects.Set
	// Offerings lack their templates, which are made from Templates.
	Offerings []cluster.Offering
	Templates []*corev1.Node

	offeringOf map[string]int
	pods       int
}

// NineSizes returns the sizes that the benchmarks buy from.
func NineSizes() []string {
	return []string{
		"s-1vcpu-2gb",
		"s-2vcpu-2gb",
		"s-2vcpu-4gb",
		"s-4vcpu-8gb",
		"s-8vcpu-16gb",
		"c-4",
		"g-8vcpu-32gb",
		"m-2vcpu-16gb",
		"m-4vcpu-32gb",
	}
}

// New returns a cluster with an empty offering for each size, and with DOKS's DaemonSets as one that has an
// anti-affinity to itself.
func New(slugs ...string) *Cluster {
	c := &Cluster{offeringOf: map[string]int{}}
	system := c.Pod("system", 0, 0, Apart)
	system.Spec.Containers[0].Resources.Requests = doksnode.SystemPods()
	system.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	c.DaemonSets = []*appsv1.DaemonSet{
		{
			ObjectMeta: metav1.ObjectMeta{Name: "system", Namespace: system.Namespace, UID: "system"},
			Spec: appsv1.DaemonSetSpec{
				Template: corev1.PodTemplateSpec{
					ObjectMeta: metav1.ObjectMeta{Labels: system.Labels},
					Spec:       system.Spec,
				},
			},
		},
	}
	c.Storage = &objects.Storage{}
	c.addVolumeLimit("elsewhere")
	sizes := dokstest.New().Sizes()
	for _, slug := range slugs {
		size := sizes[slices.IndexFunc(sizes, func(s dokstest.Size) bool { return s.Slug == slug })]
		c.Offer(slug, size.HourlyPrice, size.AllocatableMilliCPU, size.AllocatableMiB)
	}
	return c
}

// Offer adds an offering that may grow without limit, and has opted in to moves.
func (c *Cluster) Offer(name string, price float64, milliCPU, memoryMiB int) {
	template := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   name,
			Labels: map[string]string{doksnode.LabelPool: name, "region": "nyc1"},
		},
	}
	template.Status.Allocatable = list(milliCPU, memoryMiB)
	template.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	template.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("110")
	c.Templates = append(c.Templates, template)
	c.Offerings = append(c.Offerings, cluster.Offering{
		ID:           name,
		Name:         name,
		Size:         name,
		Price:        price,
		Gain:         math.MaxInt32,
		Capped:       true,
		Consolidates: true,
		Threshold:    0.5,
	})
}

func list(milliCPU, memoryMiB int) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(milliCPU), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(memoryMiB)<<20, resource.BinarySI),
	}
}

func (c *Cluster) addVolumeLimit(node string) {
	c.Storage.CSINodes = append(c.Storage.CSINodes, &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Spec: storagev1.CSINodeSpec{
			Drivers: []storagev1.CSINodeDriver{
				{Name: driver, Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(VolumesPerNode))}},
			},
		},
	})
}

// Node adds a node of an offering with its DaemonSet's pod and some others.
func (c *Cluster) Node(offering int, pods ...*corev1.Pod) *corev1.Node {
	node := c.Templates[offering].DeepCopy()
	node.Name = fmt.Sprint("node-", len(c.Nodes))
	node.Labels[corev1.LabelHostname] = node.Name
	c.Offerings[offering].Count++
	c.Offerings[offering].Lose++
	c.Nodes = append(c.Nodes, node)
	c.offeringOf[node.Name] = offering
	c.addVolumeLimit(node.Name)

	system := c.Pod("system", 0, 0)
	system.Spec = *c.DaemonSets[0].Spec.Template.Spec.DeepCopy()
	system.OwnerReferences[0].Kind = "DaemonSet"
	for _, pod := range append([]*corev1.Pod{system}, pods...) {
		pod.Spec.NodeName, c.Pods = node.Name, append(c.Pods, pod)
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	return node
}

// Pod returns a waiting pod of an app's ReplicaSet. It is not in the cluster yet.
func (c *Cluster) Pod(app string, milliCPU, memoryMiB int, edits ...func(*corev1.Pod)) *corev1.Pod {
	c.pods++
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:      fmt.Sprintf("%s-%05d", app, c.pods),
			Namespace: "shop",
			UID:       types.UID(fmt.Sprint("pod-", c.pods)),
			Labels:    map[string]string{"app": app},
			OwnerReferences: []metav1.OwnerReference{
				{Kind: "ReplicaSet", Name: app, UID: types.UID(app), Controller: new(true)},
			},
		},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{
				{Name: "main", Resources: corev1.ResourceRequirements{Requests: list(milliCPU, memoryMiB)}},
			},
		},
		Status: corev1.PodStatus{
			Conditions: []corev1.PodCondition{
				{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
			},
		},
	}
	for _, edit := range edits {
		edit(pod)
	}
	return pod
}

// Wait adds some waiting pods of an app.
func (c *Cluster) Wait(app string, count, milliCPU, memoryMiB int, edits ...func(*corev1.Pod)) {
	for range count {
		c.Pods = append(c.Pods, c.Pod(app, milliCPU, memoryMiB, edits...))
	}
}

// Snapshot returns the cluster as it is now.
func (c *Cluster) Snapshot() *cluster.Snapshot {
	s := cluster.New(c.Set, cluster.Options{ExpendableBelow: -10})
	for _, n := range s.Nodes {
		n.Offering = c.offeringOf[n.Name]
	}
	s.Offerings = slices.Clone(c.Offerings)
	for i, template := range c.Templates {
		s.Offerings[i].Template = s.Template(template, i)
	}
	return s
}

func termFor(app string) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{
		{
			TopologyKey:   corev1.LabelHostname,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
		},
	}
}

// Apart keeps a pod off the nodes of its own app.
func Apart(pod *corev1.Pod) { Shuns(pod.Labels["app"])(pod) }

// Shuns keeps a pod off the nodes of an app.
func Shuns(app string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{
			PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: termFor(app)},
		}
	}
}

// Follows keeps a pod on the nodes of an app.
func Follows(app string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{
			PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: termFor(app)},
		}
	}
}

// SpreadOver gives a pod a hard spread of its own app, with a skew of 1.
func SpreadOver(key string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{
				TopologyKey:       key,
				MaxSkew:           1,
				WhenUnsatisfiable: corev1.DoNotSchedule,
				LabelSelector:     termFor(pod.Labels["app"])[0].LabelSelector,
			},
		}
	}
}

// HostPort gives a pod the host's port 80.
func HostPort(pod *corev1.Pod) { pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} }

// ResourceClaim gives a pod the one constraint that is not modelled.
func ResourceClaim(pod *corev1.Pod) {
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device"}}
}

// Volume gives a pod one more claim, which is bound to a volume of the cluster.
func (c *Cluster) Volume(pod *corev1.Pod) {
	name := fmt.Sprint("data-", len(c.Storage.Claims))
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
		Name: name,
		VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
		},
	})
	c.Storage.Claims = append(c.Storage.Claims, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Namespace:   pod.Namespace,
			Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"},
		},
		Spec: corev1.PersistentVolumeClaimSpec{VolumeName: name},
	})
	c.Storage.Volumes = append(c.Storage.Volumes, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: name},
			},
			NodeAffinity: &corev1.VolumeNodeAffinity{
				Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
					{
						MatchExpressions: []corev1.NodeSelectorRequirement{
							{Key: "region", Operator: corev1.NodeSelectorOpExists},
						},
					},
				}},
			},
		},
	})
}
