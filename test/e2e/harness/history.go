package harness

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// History records every change to a Node or to a pod of the default namespace, and every request to delete a node.
// With it, a test can check what held at every moment, which polling cannot.
type History struct {
	mu        sync.Mutex // covers the rest
	changes   []change
	start     int // how many of the changes only give the state at the start
	deletions []Deletion
}

// change has either a pod or a Node.
type change struct {
	at       time.Time
	revision int
	pod      *corev1.Pod
	node     *corev1.Node
	gone     bool
}

// Deletion is a node as it was when a request to delete it reached the cloud.
type Deletion struct {
	At      time.Time
	Name    string
	Node    *corev1.Node // nil if it has none
	Pods    []string     // those that had not ended, other than DaemonSets'
	Volumes []string     // those that were attached
}

// Moment is the cluster just after a change.
type Moment struct {
	At    time.Time // when the change was seen
	Pods  map[types.UID]*corev1.Pod
	Nodes map[string]*corev1.Node
	// Evicted is the pod that this change evicted, or nil.
	Evicted *corev1.Pod
}

// Replicas returns the pods of a set that are not ended, evicted or being deleted.
func (m Moment) Replicas(set string) (pods []*corev1.Pod) {
	for _, pod := range m.Pods {
		if pod.Labels[setLabel] == set && pod.DeletionTimestamp == nil && !IsEvicted(pod) && !HasEnded(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// Ready returns those of a set's replicas that are ready.
func (m Moment) Ready(set string) []*corev1.Pod {
	return slices.DeleteFunc(m.Replicas(set), func(pod *corev1.Pod) bool { return !IsReady(pod) })
}

// Record starts a history, which grows until the test ends.
func (c *Cluster) Record(cloud *Cloud) *History {
	c.t.Helper()
	ctx := c.t.Context()
	h := &History{}
	factory := informers.NewSharedInformerFactoryWithOptions(
		c.Client,
		0,
		informers.WithNamespace(metav1.NamespaceDefault),
	)
	pods, err := factory.Core().V1().Pods().Informer().AddEventHandler(onChange(func(pod *corev1.Pod, gone bool) {
		h.add(pod, change{pod: pod, gone: gone})
	}))
	require.NoError(c.t, err)
	nodes, err := factory.Core().V1().Nodes().Informer().AddEventHandler(onChange(func(node *corev1.Node, gone bool) {
		h.add(node, change{node: node, gone: gone})
	}))
	require.NoError(c.t, err)
	factory.Start(ctx.Done())
	c.t.Cleanup(factory.Shutdown)
	WaitFor(c.t, "the history to begin", func() bool { return pods.HasSynced() && nodes.HasSynced() })

	cloud.beforeDelete.Store(new(func(id string) {
		deletion, err := c.describeDeletion(ctx, cloud, id)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			c.t.Errorf("looking at the node %s before its deletion: %v", id, err)
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.deletions = append(h.deletions, deletion)
	}))
	h.mu.Lock()
	defer h.mu.Unlock()
	h.start = len(h.changes)
	return h
}

func (h *History) add(object metav1.Object, c change) {
	c.at = time.Now()
	c.revision, _ = strconv.Atoi(object.GetResourceVersion()) // with etcd it is always a number
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changes = append(h.changes, c)
}

// describeDeletion asks the API server, as an informer could still show a pod that has gone.
func (c *Cluster) describeDeletion(ctx context.Context, cloud *Cloud, id string) (Deletion, error) {
	d := Deletion{At: time.Now()}
	for _, pool := range cloud.Pools() {
		nodes := pool.State().Nodes
		if i := slices.IndexFunc(nodes, func(n dokstest.Node) bool { return n.ID == id }); i >= 0 {
			d.Name = nodes[i].Name
		}
	}
	if d.Name == "" {
		return d, nil
	}
	pods, podsErr := c.Client.CoreV1().
		Pods(metav1.NamespaceAll).
		List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + d.Name})
	attachments, attachmentsErr := c.Client.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
	node, nodeErr := c.Client.CoreV1().Nodes().Get(ctx, d.Name, metav1.GetOptions{})
	if err := errors.Join(podsErr, attachmentsErr, unlessRaced(nodeErr)); err != nil {
		return d, err
	}
	if nodeErr == nil {
		d.Node = node
	}
	for _, pod := range pods.Items {
		if !HasEnded(&pod) && !OwnedBy(&pod, workloads.DaemonSet) {
			d.Pods = append(d.Pods, pod.Name)
		}
	}
	for _, a := range attachments.Items {
		if a.Spec.NodeName == d.Name {
			d.Volumes = append(d.Volumes, a.Name)
		}
	}
	return d, nil
}

// Deletions returns the requests to delete a node, oldest first, whether or not they took effect.
func (h *History) Deletions() []Deletion {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.deletions)
}

// Moments returns the cluster at the start, and after each change since.
func (h *History) Moments() []Moment {
	h.mu.Lock()
	changes := slices.Clone(h.changes)
	start := h.start
	h.mu.Unlock()
	// Pods and Nodes come through two watches. They share one etcd, whose revisions give the true order.
	slices.SortStableFunc(changes[start:], func(a, b change) int { return cmp.Compare(a.revision, b.revision) })

	var moments []Moment
	m := Moment{Pods: map[types.UID]*corev1.Pod{}, Nodes: map[string]*corev1.Node{}}
	for i, c := range changes {
		m = Moment{At: c.at, Pods: maps.Clone(m.Pods), Nodes: maps.Clone(m.Nodes)}
		switch {
		case c.node != nil && c.gone:
			delete(m.Nodes, c.node.Name)
		case c.node != nil:
			m.Nodes[c.node.Name] = c.node
		case c.gone:
			delete(m.Pods, c.pod.UID)
		default:
			if before := m.Pods[c.pod.UID]; before != nil && !IsEvicted(before) && IsEvicted(c.pod) {
				m.Evicted = c.pod
			}
			m.Pods[c.pod.UID] = c.pod
		}
		if i >= start-1 {
			moments = append(moments, m)
		}
	}
	return moments
}

// onChange passes each version of an informer's objects to handle.
func onChange[T any](handle func(object T, gone bool)) cache.ResourceEventHandler {
	pass := func(object any, gone bool) {
		if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = missed.Obj
		}
		if typed, ok := object.(T); ok {
			handle(typed, gone)
		}
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { pass(object, false) },
		UpdateFunc: func(_, object any) { pass(object, false) },
		DeleteFunc: func(object any) { pass(object, true) },
	}
}
