// Package unused finds a pool or a family that buys in vain, whatever the cause. Either it was asked for more while a
// new node stood unused, that order's node stays unused too, and the pods are still waiting. Or it churns: its new
// nodes are removed again and again without having had a pod.
package unused

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Memory is how long a node counts as new. It outlasts the node, which the autoscaler soon removes.
const Memory = time.Hour

// Cluster is what a breaker needs of Kubernetes.
type Cluster struct {
	used    map[string]bool // by Node name
	perNode map[string][]*corev1.Pod
	// jobs holds the pods that may finish by themselves.
	jobs map[types.UID]*corev1.Pod
	// snapshot is built when a pod has to be judged, which is seldom.
	snapshot func() *cluster.Snapshot
}

// Summarize reads the pods once for all pools.
func Summarize(o objects.Set) Cluster {
	c := Cluster{used: map[string]bool{}, perNode: map[string][]*corev1.Pod{}, jobs: map[types.UID]*corev1.Pod{}}
	for _, pod := range o.Pods {
		if name := pod.Spec.NodeName; objects.IsPerNode(pod) {
			c.perNode[name] = append(c.perNode[name], pod)
		} else {
			c.used[name] = true
		}
		if mayFinish(pod) {
			c.jobs[pod.UID] = pod
		}
	}
	// The autoscaler's picture of a new node may lack its DaemonSets, so those of a real one are added where they
	// matter.
	o.DaemonSets = nil
	c.snapshot = sync.OnceValue(func() *cluster.Snapshot {
		return cluster.New(o, cluster.Options{ExpendableBelow: math.MinInt32})
	})
	return c
}

// mismatches says why a pod would not fit a new node like one, beside some pods.
func (c Cluster) mismatches(p *cluster.Pod, like *corev1.Node, perNode []*corev1.Pod) []cluster.Mismatch {
	s := c.snapshot()
	defer s.Fork()()
	n := s.Add(s.Template(like, cluster.NoOffering))
	for _, pod := range perNode {
		s.Place(s.Parse(pod), n)
	}
	return s.Judge(p).Mismatches(n)
}

// meantFor reports whether the autoscaler may buy a node like one for a pod. It goes by the node's labels, taints
// and size alone, since the cause of a purchase in vain may be any of the other filters.
func (c Cluster) meantFor(like *corev1.Node) func(*cluster.Pod) bool {
	return c.snapshot().Template(like, cluster.NoOffering).CouldTake
}

// sizesFor returns the waiting pods that some of the samples are meant for, each with the sizes of those.
func (c Cluster) sizesFor(samples map[string][]*corev1.Node) map[*cluster.Pod][]string {
	sizes := map[*cluster.Pod][]string{}
	for size, nodes := range samples {
		for _, node := range nodes {
			meant := c.meantFor(node)
			for _, pod := range c.snapshot().Pending {
				if !slices.Contains(sizes[pod], size) && meant(pod) {
					sizes[pod] = append(sizes[pod], size)
				}
			}
		}
	}
	return sizes
}

// Uses reports whether a Node has a pod that did not come with it.
func (c Cluster) Uses(node *corev1.Node) bool { return c.used[node.Name] }

// Awaits reports whether a waiting pod would fit a node like this one.
func (c Cluster) Awaits(node *corev1.Node) bool {
	return slices.ContainsFunc(c.snapshot().Pending, c.meantFor(node))
}

// Breaker follows the new nodes of one pool, or of a whole family, which would otherwise climb through its sizes. The
// zero value has seen none.
type Breaker struct {
	nodes map[string]*newNode
	churn churn
}

type newNode struct {
	*corev1.Node
	size      string
	perNode   []*corev1.Pod
	orderedAt time.Time
	// dismissed is set once it has had a pod, or no longer shows what the next node will be like.
	dismissed bool
	// scheduled is set if min-during has asked for nodes while it was there, which need no pod.
	scheduled bool
	// seen is set if it has been shown since the last look, and removed once it has not.
	seen, removed bool
}

// Arrived notes a new node that could take pods, as it is now.
func (b *Breaker) Arrived(node *corev1.Node, size string, orderedAt time.Time, scheduled bool) {
	if b.nodes == nil {
		b.nodes = map[string]*newNode{}
	}
	if b.nodes[node.Name] == nil {
		b.nodes[node.Name] = &newNode{size: size, orderedAt: orderedAt}
	}
	n := b.nodes[node.Name]
	n.seen = true
	n.scheduled = n.scheduled || scheduled
	// A node that is being removed gets taints that the next one will not have.
	if n.Node == nil || !node.Spec.Unschedulable && !doksnode.IsDraining(node) {
		n.Node = node
	}
}

// Reset is for a pool that has been edited, so that its next node will differ.
func (b *Breaker) Reset() {
	b.churn.removals = nil
	for _, n := range b.nodes {
		n.dismissed = true
	}
}

// Watching reports whether a new node is not known to have been used, or churn holds the pool. It forgets old nodes.
func (b *Breaker) Watching(now time.Time) (watching bool) {
	for name, n := range b.nodes {
		if now.Sub(n.orderedAt) >= Memory {
			delete(b.nodes, name)
		} else if !n.dismissed {
			watching = true
		}
	}
	return watching || now.Before(b.churn.heldUntil())
}

// Judge returns why the pool must not grow, and until when at most, or "". samples are the Nodes that the autoscaler
// may take the next one to be like, by size. A node that has not been shown to [Breaker.Arrived] again has been
// removed.
func (b *Breaker) Judge(c Cluster, samples map[string][]*corev1.Node, now time.Time) (cause string, until time.Time) {
	idle := b.follow(c, now)
	cause, until = c.judgeOrders(idle, samples)
	if cause != "" {
		return cause, until
	}
	return b.churn.judge(c, samples, now), b.churn.heldUntil()
}

// follow notes which new nodes have been used or removed, and returns the unused ones, the latest first.
func (b *Breaker) follow(c Cluster, now time.Time) (idle []*newNode) {
	b.churn.followJobs(c, now)
	for _, name := range slices.Sorted(maps.Keys(b.nodes)) {
		n := b.nodes[name]
		if pods := c.perNode[name]; len(pods) > 0 {
			n.perNode = pods
		}
		if c.used[name] && !n.dismissed {
			n.dismissed = true
			b.churn.removals = nil
		}
		if !n.dismissed {
			idle = append(idle, n)
		}
	}
	slices.SortStableFunc(idle, func(a, b *newNode) int { return b.orderedAt.Compare(a.orderedAt) })
	for _, n := range slices.Backward(idle) {
		if !n.seen && !n.removed {
			n.removed = true
			b.churn.noteRemoval(n, now)
		}
		n.seen = false
	}
	return idle
}

// judgeOrders finds an order that was repeated for pods that still wait.
func (c Cluster) judgeOrders(idle []*newNode, samples map[string][]*corev1.Node) (cause string, until time.Time) {
	first, repeat := repeatedOrder(idle)
	if first == nil {
		return "", time.Time{}
	}
	var stuck, others []*cluster.Pod
	owners := map[types.UID]bool{}
	sizesFor := c.sizesFor(samples)
	for _, pod := range c.snapshot().Pending {
		fits := func(n *newNode) bool { return len(c.mismatches(pod, n.Node, n.perNode)) == 0 }
		// A pod that is meant for none of the sizes that were bought has not been tried.
		switch tried := slices.ContainsFunc(idle,
			func(n *newNode) bool { return slices.Contains(sizesFor[pod], n.size) }); {
		case len(sizesFor[pod]) == 0:
		case !tried, pod.CreationTimestamp.After(first.orderedAt) && slices.ContainsFunc(idle, fits):
			others = append(others, pod)
		default:
			stuck = append(stuck, pod)
			owners[ownerOf(pod)] = true
		}
	}
	// A pod that has not been tried yet gets its chance, unless it is one more of the same kind.
	if len(stuck) == 0 || slices.ContainsFunc(others, func(pod *cluster.Pod) bool { return !owners[ownerOf(pod)] }) {
		return "", time.Time{}
	}
	return fmt.Sprintf("the new nodes %s and %s stayed unused while pod %s/%s waits: %s", first.Name, repeat.Name,
		stuck[0].Namespace, stuck[0].Name, c.difference(stuck[0], repeat)), first.orderedAt.Add(Memory)
}

// repeatedOrder returns the latest unused node that was ordered while another stood unused, and that
// other. In a real burst there is none, as its nodes fill long before the next ones have booted.
func repeatedOrder(unused []*newNode) (first, repeat *newNode) {
	for i, repeat := range unused {
		for _, first := range unused[i+1:] {
			if first.CreationTimestamp.Time.Before(repeat.orderedAt) {
				return first, repeat
			}
		}
	}
	return nil, nil
}

func ownerOf(pod *cluster.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod.Pod); owner != nil {
		return owner.UID
	}
	return pod.UID
}

func (c Cluster) difference(pod *cluster.Pod, n *newNode) string {
	var details []string
	for _, m := range c.mismatches(pod, n.Node, n.perNode) {
		details = append(details, m.Detail)
	}
	if len(details) > 0 {
		return "it " + strings.Join(details, ", and ")
	}
	if pod.Unmodelled != "" {
		return "its labels, taints and requests match, so look at its " + pod.Unmodelled
	}
	return "its labels, taints and requests match; kubectl describe pod shows the scheduler's reason"
}
