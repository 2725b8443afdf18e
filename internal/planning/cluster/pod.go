package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// Pod is a pod with its needs, parsed once.
type Pod struct {
	*corev1.Pod
	// Requests is what the scheduler sets aside for it, with its place among the node's pods and a slot for each
	// volume.
	Requests Resources
	// Unmodelled names a constraint of the pod that cannot be judged, or is empty.
	Unmodelled string
	// ClaimFault says which of its volume claims no node could serve, and why, or is empty.
	ClaimFault string
	// PerNode is set for a pod that comes with its node. Daemon is set if the autoscaler knows that too, as of a
	// DaemonSet's pod or a static one.
	PerNode, Daemon bool
	// Replaced is set for a pod that a move has taken out of its ReplicaSet, and that ends once its successor is ready.
	Replaced bool
	Workload *Workload

	shape
	health   health
	runsOnce bool
	// estimatedMemory is 0 unless it has no memory request, and its use has been measured.
	estimatedMemory int64
	// template is that of its controller, or the zero value.
	template podTemplate
	// limits is nil until it has been needed.
	limits    *Resources
	volumes   []volume
	successor *Pod
}

// Parse reads a pod, and does not place it.
func (s *Snapshot) Parse(object *corev1.Pod) *Pod {
	p := &Pod{Pod: object, shape: s.shapeOf(object)}
	p.Requests = p.requests
	p.Replaced, p.Workload = IsReplaced(object), s.workloads.of(object)
	p.Daemon = objects.IsDaemon(object)
	p.PerNode = objects.IsPerNode(object)
	p.runsOnce = runsOnce(object)
	p.template = s.controllers.templates[ControllerOf(object)]
	if p.Requests.Memory == 0 {
		p.estimatedMemory = estimateOf(s.use, p.Workload, s.options.Now)
	}
	s.storage.resolve(p)
	switch {
	case len(object.Spec.ResourceClaims) > 0:
		p.Unmodelled = "resource claims"
	case s.storage.unread && p.HasClaims():
		p.Unmodelled = "volume claims that cannot be read"
	case s.options.Blind && (p.class.affinity != nil || len(p.class.hardSpread) > 0):
		p.Unmodelled = "rules about pods that cannot be read"
	}
	return p
}

func requestsOf(pod *corev1.Pod) (requests, unrequested Resources) {
	options := resourcehelper.PodResourcesOptions{
		UseStatusResources: true,
		InPlacePodLevelResourcesVerticalScalingEnabled: true,
	}
	requests = ResourcesOf(resourcehelper.PodRequests(pod, options))
	incomplete := func(c corev1.Container) bool {
		return c.Resources.Requests.Cpu().IsZero() || c.Resources.Requests.Memory().IsZero()
	}
	if slices.ContainsFunc(pod.Spec.Containers, incomplete) ||
		slices.ContainsFunc(pod.Spec.InitContainers, incomplete) {
		options.NonMissingContainerRequests = corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(100, resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(200<<20, resource.BinarySI),
		}
		assumed := ResourcesOf(resourcehelper.PodRequests(pod, options))
		unrequested = Resources{
			MilliCPU: assumed.MilliCPU - requests.MilliCPU,
			Memory:   assumed.Memory - requests.Memory,
		}
	}
	requests.Pods = 1
	return requests, unrequested
}

// hostPorts leaves out the init containers that have ended by the time that the pod runs.
func hostPorts(spec *corev1.PodSpec) (ports []corev1.ContainerPort) {
	add := func(c *corev1.Container) {
		for _, port := range c.Ports {
			if port.HostPort > 0 {
				ports = append(ports, corev1.ContainerPort{
					HostPort: port.HostPort,
					Protocol: cmp.Or(port.Protocol, corev1.ProtocolTCP),
					HostIP:   cmp.Or(port.HostIP, anyAddress),
				})
			}
		}
	}
	for i := range spec.InitContainers {
		c := &spec.InitContainers[i]
		if c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			add(c)
		}
	}
	for i := range spec.Containers {
		add(&spec.Containers[i])
	}
	return ports
}

const anyAddress = "0.0.0.0"

func (p *Pod) String() string { return p.Namespace + "/" + p.Name }

// Sample is a pod that stands for its workload after the snapshot has gone.
type Sample struct {
	*corev1.Pod
	Workload  types.UID
	HasClaims bool
}

// Sample returns the pod without its ties to the snapshot.
func (p *Pod) Sample() Sample { return Sample{p.Pod, p.Workload.UID, p.HasClaims()} }

// Movable reports whether the pod needs another node once its own goes.
func (p *Pod) Movable() bool { return !p.PerNode && !p.Replaced && p.DeletionTimestamp == nil }

// Limit returns how much of a resource the pod's limits allow it, or 0 if it has none. The size limits of its emptyDirs
// count as storage.
func (p *Pod) Limit(name corev1.ResourceName) int64 {
	if p.limits == nil {
		p.limits = new(ResourcesOf(resourcehelper.PodLimits(p.Pod, resourcehelper.PodResourcesOptions{})))
		var scratch int64
		for _, v := range p.Spec.Volumes {
			if dir := v.EmptyDir; dir != nil && dir.SizeLimit != nil && dir.Medium == corev1.StorageMediumDefault {
				scratch += dir.SizeLimit.Value()
			}
		}
		p.limits.Storage = cmp.Or(p.limits.Storage, scratch)
	}
	return p.limits.Get(name)
}

// HasClaims reports whether the pod has a persistent or a generic ephemeral volume.
func (p *Pod) HasClaims() bool { return objects.HasClaims(p.Pod) }

// Budgets returns the disruption budgets that cover the pod, in order of name.
func (p *Pod) Budgets() []*policyv1.PodDisruptionBudget { return p.class.budgets }

// IsStatic reports whether the pod is the kubelet's own, which no eviction ends.
func (p *Pod) IsStatic() bool { return objects.IsStatic(p.Pod) }

// runsOnce reports whether a pod is meant to end, so that nothing would take up its work if it were evicted.
func runsOnce(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyAlways) != corev1.RestartPolicyAlways ||
		owner != nil && owner.Kind == "Job"
}

// isWorkOn tells a task that an operator has put on a node from an agent, which may also never restart. An agent is
// small.
func (p *Pod) isWorkOn(n *Node) bool {
	const agentShare = 0.25
	return !p.Daemon && p.runsOnce && n.Allocatable.Share(&p.Requests) > agentShare
}

// HasEnded reports whether all of a pod's containers have stopped for good.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// IsReplaced reports whether a move has taken a pod out of its ReplicaSet.
func IsReplaced(pod *corev1.Pod) bool {
	return pod.Annotations[doksnode.Replaced] != "" && metav1.GetControllerOfNoCopy(pod) == nil
}

// InQueueOrder compares pods as the scheduler's queue does: by priority, and then the older first.
func InQueueOrder(a, b *Pod) int {
	return cmp.Or(
		cmp.Compare(schedulinghelper.PodPriority(b.Pod), schedulinghelper.PodPriority(a.Pod)),
		a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
	)
}
