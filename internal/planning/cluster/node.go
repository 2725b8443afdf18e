package cluster

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/readiness"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// Node is a Node with the pods on it, or a template for new ones. Only the snapshot changes its pods and its room.
type Node struct {
	// The new nodes of a template share its object, and differ in Name.
	*corev1.Node
	Name string
	// Offering is an index into the snapshot's offerings, or NoOffering.
	Offering int
	// Deleted is set while DOKS deletes the Droplet.
	Deleted bool

	Pods []*Pod
	// Expendable holds the pods that any other would preempt. They take no room.
	Expendable        []*Pod
	Allocatable, Free Resources

	// other is the object with the taint of a drain while the node has none, and the reverse.
	other *corev1.Node
	// volumes counts the users of each volume, as a shared one takes one slot.
	volumes map[volumeID]int
	// unrequested is what the scheduler's scores assume for the containers that request nothing.
	unrequested Resources
	// estimatedMemory is what its pods without a memory request are taken to need, and measured what it was last seen
	// to use.
	estimatedMemory int64
	measured        objects.Reading
}

// NoOffering is the offering of a node that we do not scale.
const NoOffering = -1

func (s *Snapshot) newNode(object *corev1.Node, volumeLimits map[string]int64) *Node {
	all := ResourcesOf(object.Status.Allocatable).Add(s.storage.slots(volumeLimits), 1)
	return &Node{Node: object, Name: object.Name, Offering: NoOffering, Allocatable: all, Free: all}
}

func (n *Node) count(p *Pod, by int) {
	n.Free, n.unrequested = n.Free.Add(p.Requests, -by), n.unrequested.Add(p.unrequested, by)
	n.estimatedMemory += int64(by) * p.estimatedMemory
	for _, v := range p.volumes {
		if v.id.driver == "" {
			continue
		}
		if n.volumes == nil {
			n.volumes = map[volumeID]int{}
		}
		before := n.volumes[v.id]
		n.volumes[v.id] = before + by
		if min(before, before+by) > 0 {
			n.Free = n.Free.plus(slotsOf(v.id.driver), int64(by))
		}
	}
}

// needOf returns what a pod would take of the node, which is less if one of its volumes is there already.
func (n *Node) needOf(p *Pod) *Resources {
	need := &p.Requests
	for _, v := range p.volumes {
		if n.volumes[v.id] > 0 {
			need = new(need.plus(slotsOf(v.id.driver), -1))
		}
	}
	return need
}

// CouldTake is a quick first check, by the node's room, labels and taints. Only [Judge.Fits] knows the rest.
func (n *Node) CouldTake(p *Pod) bool {
	return n.Free.Holds(n.needOf(p)) && p.class.refusedBy(n.Node) == 0
}

// NeedsPreemption reports whether the node has room for a pod only once some of its expendable pods have left.
func (n *Node) NeedsPreemption(p *Pod) bool {
	if len(n.Expendable) == 0 {
		return false
	}
	free := n.Free
	for _, other := range n.Expendable {
		free = free.Add(other.Requests, -1)
	}
	return !free.Holds(n.needOf(p))
}

// Started reports whether the node is past its start, and ready.
func (n *Node) Started() bool { return readiness.HasStarted(n.Node) }

// ReadinessChanged returns when the node last became ready or unready, or else when it registered.
func (n *Node) ReadinessChanged() time.Time {
	for _, c := range n.Status.Conditions {
		if c.Type == corev1.NodeReady && c.LastTransitionTime.After(n.CreationTimestamp.Time) {
			return c.LastTransitionTime.Time
		}
	}
	return n.CreationTimestamp.Time
}

// Ready reports whether the node's kubelet answers and is ready.
func (n *Node) Ready() bool { return doksnode.IsReady(n.Node) }

// Draining reports whether the autoscaler or a move is emptying the node.
func (n *Node) Draining() bool { return doksnode.IsDraining(n.Node) }

// Usable reports whether a plan may count on the node.
func (n *Node) Usable() bool {
	return !n.Deleted && !n.Spec.Unschedulable && n.DeletionTimestamp == nil && n.Started() && !n.Draining()
}

// Movable returns the pods that need another node once this one goes.
func (n *Node) Movable() (pods []*Pod) {
	for _, p := range n.Pods {
		if p.Movable() {
			pods = append(pods, p)
		}
	}
	return pods
}

// LongLived returns the movable pods that are no tasks, and so do not end by themselves.
func (n *Node) LongLived() []*Pod { return slices.DeleteFunc(n.Movable(), (*Pod).IsTask) }

// Tasks returns the other movable pods, which do.
func (n *Node) Tasks() []*Pod {
	return slices.DeleteFunc(n.Movable(), func(pod *Pod) bool { return !pod.IsTask() })
}

// LastArrival returns when the youngest of its long-lived pods was made, or the node itself if that was later.
func (n *Node) LastArrival() time.Time {
	last := n.CreationTimestamp.Time
	for _, p := range n.LongLived() {
		if p.CreationTimestamp.After(last) {
			last = p.CreationTimestamp.Time
		}
	}
	return last
}

// RequestedShares returns the parts of the node's CPU and memory that its pods request.
func (n *Node) RequestedShares() (cpu, memory float64) {
	cpu = float64(n.Allocatable.MilliCPU-n.Free.MilliCPU) / float64(max(n.Allocatable.MilliCPU, 1))
	memory = float64(n.Allocatable.Memory-n.Free.Memory) / float64(max(n.Allocatable.Memory, 1))
	return cpu, memory
}

// Empty reports whether the node has no pod that would have to move.
func (n *Node) Empty() bool { return !slices.ContainsFunc(n.Pods, (*Pod).Movable) }
