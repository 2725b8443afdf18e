package moves

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// The controllers of the pods that only hold room. Each passes for a young task, which needs room and is never evicted.
const expectedOwner, bufferOwner types.UID = "expected", "capacity-buffer"

func (p *Planner) standInFor(like *corev1.Pod, owner types.UID) *cluster.Pod {
	next := *like
	next.CreationTimestamp = metav1.NewTime(p.Now)
	next.Annotations = nil
	next.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", UID: owner, Controller: new(true)}}
	return p.Parse(&next)
}

// placeOnFirst puts a pod on the first of some nodes that stays and has room, and returns its index, or -1.
func (p *Planner) placeOnFirst(pod *cluster.Pod, nodes []*cluster.Node) int {
	j := p.Judge(pod)
	i := slices.IndexFunc(nodes, func(n *cluster.Node) bool { return j.Fits(n) && p.stays(n) })
	if i >= 0 {
		p.Place(pod, nodes[i])
		delete(p.candidates, nodes[i])
	}
	return i
}

// KeepRoomFor makes moves leave room for one more pod like some other, if there is any now. It tries the node of that
// pod first.
func (p *Planner) KeepRoomFor(like *corev1.Pod) (kept bool) {
	nodes := p.Nodes
	if own := p.Node(like.Spec.NodeName); own != nil {
		nodes = append([]*cluster.Node{own}, nodes...)
	}
	return p.placeOnFirst(p.standInFor(like, expectedOwner), nodes) >= 0
}

// NeededFor names those of some nodes that it would take to hold one more pod like each of some others, filling one
// after another.
func (p *Planner) NeededFor(pods []*corev1.Pod, nodes []*cluster.Node) sets.Set[string] {
	defer p.Fork()()
	needed := sets.New[string]()
	for _, like := range pods {
		pod := p.standInFor(like, expectedOwner)
		if at := slices.IndexFunc(nodes, p.Judge(pod).Fits); at >= 0 {
			p.Place(pod, nodes[at])
			needed.Insert(nodes[at].Name)
		}
	}
	return needed
}

// KeepBuffers sets the room of the CapacityBuffers aside, on the fullest nodes first.
func (p *Planner) KeepBuffers() {
	if len(p.Buffers) == 0 {
		return
	}
	p.hasBuffers = true
	nodes := p.fullest()
	for _, pod := range p.Buffers {
		p.placeOnFirst(p.standInFor(cluster.AsCreated(pod), bufferOwner), nodes)
	}
}

// ReleaseBuffers frees the room of the CapacityBuffers and of the tag spare.
func (p *Planner) ReleaseBuffers() {
	for _, n := range p.Nodes {
		p.liftBuffers(n)
	}
}

func (p *Planner) fullest() []*cluster.Node {
	nodes := p.roomiest()
	slices.Reverse(nodes)
	return nodes
}

func (p *Planner) liftBuffers(n *cluster.Node) []*cluster.Pod {
	pods := slices.DeleteFunc(slices.Clone(n.Pods), func(pod *cluster.Pod) bool {
		return pod.Workload.UID != bufferOwner
	})
	for _, pod := range pods {
		p.Remove(pod, n)
	}
	return pods
}

// moveBuffers takes the buffers' room from a node that is to go to those that stay, so that no other move counts on it.
func (p *Planner) moveBuffers(from *cluster.Node) {
	if !p.hasBuffers {
		return
	}
	nodes := p.fullest()
	for _, pod := range p.liftBuffers(from) {
		p.placeOnFirst(pod, nodes)
	}
}
