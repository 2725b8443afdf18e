// Package unused finds a pool or a family that buys in vain, whatever the cause: it was asked for more while a
// new node stood unused, that order's node stays unused too, and the pods are still waiting.
package unused

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/fit"
)

// Memory is how long a node counts as new. It outlasts the node, which the autoscaler soon removes.
const Memory = time.Hour

// Cluster is what a brake needs of the pods.
type Cluster struct {
	used    map[string]bool // by Node name
	perNode map[string][]*corev1.Pod
	waiting []*corev1.Pod // by name
}

// Summarize reads the pods once for all pools.
func Summarize(pods []*corev1.Pod) Cluster {
	c := Cluster{used: map[string]bool{}, perNode: map[string][]*corev1.Pod{}}
	for _, pod := range pods {
		switch name := pod.Spec.NodeName; {
		case fit.Waiting(pod):
			c.waiting = append(c.waiting, pod)
		case fit.PerNode(pod):
			c.perNode[name] = append(c.perNode[name], pod)
		default:
			c.used[name] = true
		}
	}
	slices.SortFunc(c.waiting, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return c
}

// Uses reports whether a Node has a pod that did not come with it.
func (c Cluster) Uses(node *corev1.Node) bool { return c.used[node.Name] }

// Awaits reports whether a waiting pod would fit a node like this one.
func (c Cluster) Awaits(node *corev1.Node) bool {
	return slices.ContainsFunc(c.waiting, func(pod *corev1.Pod) bool { return len(fit.Check(pod, node, nil)) == 0 })
}

// Brake follows the new nodes of one pool, or of a whole family, which would otherwise climb through its sizes. The zero value has seen none.
type Brake struct{ nodes map[string]*newNode }

type newNode struct {
	*corev1.Node
	size      string
	perNode   []*corev1.Pod
	orderedAt time.Time
	// dismissed is set once it has had a pod, or no longer shows what the next node will be like.
	dismissed bool
}

// Arrived notes a new node that could take pods, as it is now.
func (b *Brake) Arrived(node *corev1.Node, size string, orderedAt time.Time) {
	if b.nodes == nil {
		b.nodes = map[string]*newNode{}
	}
	if b.nodes[node.Name] == nil {
		b.nodes[node.Name] = &newNode{size: size, orderedAt: orderedAt}
	}
	// A node that is being removed gets taints that the next one will not have.
	if n := b.nodes[node.Name]; n.Node == nil || !leaving(node) {
		n.Node = node
	}
}

func leaving(node *corev1.Node) bool {
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == doksnode.TaintToBeDeleted })
}

// Reset is for a pool that has been edited, so that its next node will differ.
func (b *Brake) Reset() {
	for _, n := range b.nodes {
		n.dismissed = true
	}
}

// Watching reports whether a new node is not known to have been used. It forgets the old ones.
func (b *Brake) Watching(now time.Time) (watching bool) {
	for name, n := range b.nodes {
		if now.Sub(n.orderedAt) >= Memory {
			delete(b.nodes, name)
		} else if !n.dismissed {
			watching = true
		}
	}
	return watching
}

// Judge returns why the pool must not grow, and until when at most, or "". samples are the Nodes
// that the autoscaler may take the next one to be like, by size.
func (b *Brake) Judge(c Cluster, samples map[string][]*corev1.Node) (cause string, until time.Time) {
	first, repeat := b.repeatedOrder(c)
	if first == nil {
		return "", time.Time{}
	}
	var stuck, others []*corev1.Pod
	owners := map[types.UID]bool{}
	all, idle := slices.Concat(slices.Collect(maps.Values(samples))...), slices.Collect(maps.Values(b.nodes))
	idle = slices.DeleteFunc(idle, func(n *newNode) bool { return n.dismissed })
	for _, pod := range c.waiting {
		takes := func(node *corev1.Node) bool { return len(fit.Check(pod, node, nil)) == 0 }
		fits := func(n *newNode) bool { return len(fit.Check(pod, n.Node, n.perNode)) == 0 }
		// A pod that is meant for none of the sizes that were bought has not been tried.
		switch tried := slices.ContainsFunc(idle, func(n *newNode) bool { return slices.ContainsFunc(samples[n.size], takes) }); {
		case !tried && !slices.ContainsFunc(all, takes):
		case !tried, pod.CreationTimestamp.After(first.orderedAt) && slices.ContainsFunc(idle, fits):
			others = append(others, pod)
		default:
			stuck, owners[ownerOf(pod)] = append(stuck, pod), true
		}
	}
	// A pod that has not been tried yet gets its chance, unless it is one more of the same kind.
	if len(stuck) == 0 || slices.ContainsFunc(others, func(pod *corev1.Pod) bool { return !owners[ownerOf(pod)] }) {
		return "", time.Time{}
	}
	return fmt.Sprintf("the new nodes %s and %s stayed unused while pod %s/%s waits: %s", first.Name, repeat.Name,
		stuck[0].Namespace, stuck[0].Name, difference(stuck[0], repeat)), first.orderedAt.Add(Memory)
}

// repeatedOrder returns the latest unused node that was ordered while another stood unused, and that
// other. In a real burst there is none, as its nodes fill long before the next ones have booted.
func (b *Brake) repeatedOrder(c Cluster) (first, repeat *newNode) {
	var unused []*newNode
	for _, name := range slices.Sorted(maps.Keys(b.nodes)) {
		n := b.nodes[name]
		if pods := c.perNode[name]; len(pods) > 0 {
			n.perNode = pods
		}
		if n.dismissed = n.dismissed || c.used[name]; !n.dismissed {
			unused = append(unused, n)
		}
	}
	slices.SortStableFunc(unused, func(a, b *newNode) int { return b.orderedAt.Compare(a.orderedAt) })
	for i, repeat := range unused {
		for _, first := range unused[i+1:] {
			if first.CreationTimestamp.Time.Before(repeat.orderedAt) {
				return first, repeat
			}
		}
	}
	return nil, nil
}

func ownerOf(pod *corev1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return pod.UID
}

func difference(pod *corev1.Pod, n *newNode) string {
	var details []string
	for _, m := range fit.Check(pod, n.Node, n.perNode) {
		details = append(details, m.Detail)
	}
	if len(details) > 0 {
		return "it " + strings.Join(details, ", and ")
	}
	if names := fit.Unmodelled(pod); len(names) > 0 {
		return "its labels, taints and requests match, so look at its " + strings.Join(names, " and ")
	}
	return "its labels, taints and requests match; kubectl describe pod shows the scheduler's reason"
}
