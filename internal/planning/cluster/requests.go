package cluster

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
)

// RequestEdits holds new requests by the UID of a workload, and then by container. Whatever they do not name stays as
// it is.
type RequestEdits map[types.UID]map[string]corev1.ResourceList

// ResourceList leaves out an amount that is zero.
func ResourceList(milliCPU, memory int64) corev1.ResourceList {
	list := corev1.ResourceList{}
	if milliCPU > 0 {
		list[corev1.ResourceCPU] = *resource.NewMilliQuantity(milliCPU, resource.DecimalSI)
	}
	if memory > 0 {
		list[corev1.ResourceMemory] = *resource.NewQuantity(memory, resource.BinarySI)
	}
	return list
}

// TemplateHas reports whether a container of the pod is in its controller's template. That is assumed if the template
// is unknown.
func (p *Pod) TemplateHas(container string) bool {
	if p.template.PodTemplateSpec == nil || len(p.template.Spec.Containers) == 0 {
		return true
	}
	isNamed := func(c corev1.Container) bool { return c.Name == container }
	return slices.ContainsFunc(p.template.Spec.Containers, isNamed) ||
		slices.ContainsFunc(p.template.Spec.InitContainers, isNamed)
}

// EditRequests makes the pods what they would be after some workloads' templates were edited and rolled out. The
// scheduler places each new pod in turn, and those that find no room are returned. A fork takes that back, but later
// templates and [Snapshot.Edited] go by the last edits that were given.
func (s *Snapshot) EditRequests(edits RequestEdits) (displaced []*Pod) {
	s.requestEdits = edits
	if len(edits) == 0 {
		return nil
	}
	type placed struct {
		*Pod
		on *Node
	}
	var rolledOut []placed
	for _, n := range s.Nodes {
		grown := false
		for _, p := range slices.Clone(n.Pods) {
			switch edited := s.Edited(p); {
			case edited == p:
			case p.Movable():
				rolledOut = append(rolledOut, placed{p, n})
			default:
				s.Remove(p, n)
				s.Place(edited, n)
				grown = true
			}
		}
		// The pod of a DaemonSet has no other node to go to.
		for movable := n.Movable(); grown && len(movable) > 0 &&
			(n.Free.MilliCPU < 0 || n.Free.Memory < 0); movable = movable[1:] {
			displaced = append(displaced, s.Edited(movable[0]))
			s.Remove(movable[0], n)
		}
	}
	usable := slices.DeleteFunc(slices.Clone(s.Nodes), func(n *Node) bool { return !n.Usable() })
	for i, p := range rolledOut {
		if !slices.Contains(p.on.Pods, p.Pod) {
			continue
		}
		s.Remove(p.Pod, p.on)
		// In a large cluster the scheduler too scores only some of the nodes, and others for each pod.
		const mostScored = 50
		among := usable
		if len(usable) > mostScored {
			first := i * mostScored % (len(usable) - mostScored)
			among = append([]*Node{p.on}, usable[first:first+mostScored]...)
		}
		if edited := s.Edited(p.Pod); s.Schedule(edited, among) == nil {
			displaced = append(displaced, edited)
		}
	}
	return displaced
}

// Edited returns a pod with the requests of the last [Snapshot.EditRequests], or the pod itself if it has them.
func (s *Snapshot) Edited(p *Pod) *Pod {
	edits := s.requestEdits[p.Workload.UID]
	differs := func(c corev1.Container) bool {
		for name, amount := range edits[c.Name] {
			if !amount.Equal(c.Resources.Requests[name]) {
				return true
			}
		}
		return false
	}
	if !slices.ContainsFunc(p.Spec.Containers, differs) && !slices.ContainsFunc(p.Spec.InitContainers, differs) {
		return p
	}
	edited := func(containers []corev1.Container) []corev1.Container {
		containers = slices.Clone(containers)
		for i := range containers {
			c := &containers[i]
			c.Resources.Requests = maps.Collect(maps.All(c.Resources.Requests))
			maps.Copy(c.Resources.Requests, edits[c.Name])
		}
		return containers
	}
	next := *p
	next.Pod = new(*p.Pod)
	next.Spec.Containers = edited(p.Spec.Containers)
	next.Spec.InitContainers = edited(p.Spec.InitContainers)
	// A new pod has none of the sizes that the status of a resized one shows.
	next.requests, next.unrequested = requestsOf(&corev1.Pod{Spec: next.Spec})
	next.Requests.MilliCPU = next.requests.MilliCPU
	next.Requests.Memory = next.requests.Memory
	if next.Requests.Memory > 0 {
		next.estimatedMemory = 0
	}
	next.successor = &next
	return &next
}
