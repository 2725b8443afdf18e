// Package cluster is the one model of a cluster that all planning works on. A snapshot holds nodes, pods and
// offerings, and judges a placement as kube-scheduler's default profile does. It has no I/O and no clock.
package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// Snapshot is not safe for concurrent use, not even for reading. Its nodes and pods belong to it alone.
type Snapshot struct {
	// Nodes is in order of name, followed by those that were added.
	Nodes []*Node
	// Pending holds the pods that the autoscaler would buy a node for, in the order of the scheduler's queue.
	Pending []*Pod
	// Buffers holds the pods that CapacityBuffers keep room for. They are on no node.
	Buffers []*corev1.Pod

	Offerings  []Offering
	Allowances []Allowance
	Floors     []Floor

	options      Options
	index        index
	storage      storage
	controllers  controllers
	workloads    workloads
	shapes       map[types.UID]shapedPod
	use          objects.Use
	requestEdits RequestEdits
	added        int

	// forks counts the open forks, and undo holds the changes since the first of them.
	forks int
	undo  []change
}

// Options is what a snapshot needs beside the objects.
type Options struct {
	// ExpendableBelow is the priority under which a pod takes no room and gets no node, as in the autoscaler.
	ExpendableBelow int32
	// Blind is set if the objects are not the cluster's own, so that nothing is known of a pod's neighbours.
	Blind bool
	// Now is the moment at which the pods' availability is judged.
	Now time.Time
	// Patience is how long a pod may be down before it counts as broken. LongestWait bounds what its probes may add to
	// that, and its minReadySeconds. Neither applies if it is zero.
	Patience, LongestWait time.Duration
}

// New takes in the objects, which it does not change. The snapshot has no offerings yet.
func New(o objects.Set, options Options) *Snapshot {
	s := &Snapshot{
		options:     options,
		index:       newIndex(o.Namespaces, o.Budgets),
		storage:     newStorage(o.Storage),
		controllers: newControllers(o),
		workloads:   newWorkloads(o, options),
		use:         o.Use,
		shapes:      map[types.UID]shapedPod{},
	}
	byName := make(map[string]*Node, len(o.Nodes))
	for _, object := range slices.SortedFunc(slices.Values(o.Nodes),
		func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) }) {
		n := s.newNode(object, s.storage.limits[object.Name])
		n.measured = o.Use.Nodes[n.Name]
		s.storage.addAttachments(n)
		s.Nodes = append(s.Nodes, n)
		byName[n.Name] = n
	}
	for _, object := range slices.SortedFunc(slices.Values(o.Pods), byNamespaceAndName) {
		if HasEnded(object) {
			continue
		}
		health := s.workloads.note(object, byName[object.Spec.NodeName], options)
		// A pod that is preempting others has its room set aside.
		n := byName[cmp.Or(object.Spec.NodeName, object.Status.NominatedNodeName)]
		switch {
		case n != nil:
			p := s.Parse(object)
			p.health = health
			p.PerNode = p.PerNode && !p.isWorkOn(n)
			if s.Expendable(object) {
				n.Expendable = append(n.Expendable, p)
				continue
			}
			s.Place(p, n)
			s.controllers.note(p)
		case objects.IsUnschedulable(object) && !s.Expendable(object):
			s.Pending = append(s.Pending, s.Parse(object))
		}
	}
	slices.SortStableFunc(s.Pending, InQueueOrder)
	s.Buffers = o.Buffers
	s.NoteAutoscalers(o.Autoscalers)
	return s
}

func byNamespaceAndName(a, b *corev1.Pod) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// Expendable reports whether the autoscaler overlooks a pod for its low priority.
func (s *Snapshot) Expendable(pod *corev1.Pod) bool {
	return pod.Spec.Priority != nil && *pod.Spec.Priority < s.options.ExpendableBelow
}

// change is one step that a fork has to take back. With a nil pod, it is the node that came or went, or that got its
// taint.
type change struct {
	node  *Node
	pod   *Pod
	at    int
	added bool
}

// taintChange is the position of a change that is about the node's taint.
const taintChange = -1

// Fork returns a function that takes back every later Place, Remove, Add, Drain and Delete. Forks may be nested.
func (s *Snapshot) Fork() (revert func()) {
	s.forks++
	from := len(s.undo)
	added := s.added
	return func() {
		for _, c := range slices.Backward(s.undo[from:]) {
			s.apply(change{c.node, c.pod, c.at, !c.added})
		}
		s.forks--
		s.undo = s.undo[:from]
		s.added = added
	}
}

func (s *Snapshot) change(c change) {
	s.apply(c)
	if s.forks > 0 {
		s.undo = append(s.undo, c)
	}
}

func (s *Snapshot) apply(c change) {
	switch n := c.node; {
	case c.at == taintChange && c.pod == nil:
		n.Node, n.other = n.other, n.Node
	case c.pod == nil && c.added:
		s.Nodes = slices.Insert(s.Nodes, c.at, n)
	case c.pod == nil:
		s.Nodes = slices.Delete(s.Nodes, c.at, c.at+1)
	case c.added:
		n.Pods = slices.Insert(n.Pods, c.at, c.pod)
		s.count(c.pod, n, 1)
	default:
		n.Pods = slices.Delete(n.Pods, c.at, c.at+1)
		s.count(c.pod, n, -1)
	}
}

func (s *Snapshot) count(p *Pod, n *Node, by int) {
	n.count(p, by)
	p.class.count(n, by)
	s.storage.count(p, by)
	if p.Movable() {
		p.Workload.nodes.add(n, by)
	}
}

// Place puts a pod on a node, whether or not it fits.
func (s *Snapshot) Place(p *Pod, n *Node) { s.change(change{n, p, len(n.Pods), true}) }

// Remove takes a pod off the node that it is on.
func (s *Snapshot) Remove(p *Pod, n *Node) { s.change(change{n, p, slices.Index(n.Pods, p), false}) }

// Add adds a new node like a template, with the pods that come with it.
func (s *Snapshot) Add(template *Node) *Node {
	s.added++
	n := &Node{
		Node: template.Node, Name: fmt.Sprint(template.Name, "-new-", s.added), Offering: template.Offering,
		Allocatable: template.Allocatable, Free: template.Allocatable, Pods: make([]*Pod, 0, len(template.Pods)+4),
	}
	s.change(change{node: n, at: len(s.Nodes), added: true})
	for _, p := range template.Pods {
		s.Place(p, n)
	}
	return n
}

// Drain takes some pods off a node, and taints it as the autoscaler does. It stays a topology domain until it is
// deleted.
func (s *Snapshot) Drain(n *Node, pods []*Pod) {
	for _, p := range slices.Backward(pods) {
		s.Remove(p, n)
	}
	if n.Draining() {
		return
	}
	if n.other == nil {
		n.other = new(*n.Node)
		n.other.Spec.Taints = append(slices.Clip(n.Spec.Taints), corev1.Taint{
			Key:    doksnode.TaintToBeDeleted,
			Effect: corev1.TaintEffectNoSchedule,
		})
	}
	s.change(change{node: n, at: taintChange})
}

// Delete removes a node and the pods on it.
func (s *Snapshot) Delete(n *Node) {
	for len(n.Pods) > 0 {
		s.Remove(n.Pods[len(n.Pods)-1], n)
	}
	s.change(change{node: n, at: slices.Index(s.Nodes, n)})
}

// Node returns the node of a name, or nil.
func (s *Snapshot) Node(name string) *Node {
	if i := slices.IndexFunc(s.Nodes, func(n *Node) bool { return n.Name == name }); i >= 0 {
		return s.Nodes[i]
	}
	return nil
}
