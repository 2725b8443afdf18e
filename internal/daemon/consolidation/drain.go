package consolidation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
)

// drain evicts the next pod of a move, and deletes the nodes that are empty.
func (m *Mover) drain(ctx context.Context, st stage) {
	st.noteDepartures()
	if !m.syncMarks(ctx) {
		st.waitsFor = "its Nodes to be marked"
		return
	}
	if st.handover != nil {
		st.waitsFor = "the load balancer of Service " + st.handover.Namespace + "/" + st.handover.Name + " to admit another node"
		return
	}
	// A pod that was being bound when the taint came must show first, and the load balancers must see the label.
	if st.waitsFor = "the marks on its Nodes to take effect"; st.s.Now.Sub(st.closedAt) < st.s.AfterTaint {
		return
	}
	st.waitsFor = st.blockedBy()
	if st.next != nil {
		m.launch(ctx, st)
	}
	for _, n := range st.Sources {
		m.evictLeftovers(ctx, st, n)
		if !slices.ContainsFunc(st.flights, func(f *flight) bool { return f.pod.Spec.NodeName == n.Name }) && n.Empty() {
			m.remove(ctx, st, n)
		}
	}
}

// mayEvict allows one successor without a node. Each successor that has become ready allows one more that is not ready
// yet, so that a node on which pods do not start harms one workload alone.
func (st stage) mayEvict() bool {
	return st.Stuck == "" && len(st.Jobs) == 0 && st.unbound() == nil && len(st.flights) <= st.proven
}

// blockedBy says what the next eviction waits for.
func (st stage) blockedBy() string {
	switch {
	case len(st.Jobs) > 0:
		return "pod " + st.Jobs[0].String() + " to finish"
	case len(st.flights) > 0:
		return "the successor of pod " + nameOf(st.flights[0].pod) + " to be ready"
	case st.Stuck != "":
		return "room, as " + st.Stuck
	case len(st.Pins) > 0:
		return "a change, as " + st.Pins[0].String()
	}
	return "its next eviction"
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// remains returns the pods that keep a node. One that is not ready can never confirm that a pod has ended.
func (st stage) remains(n *cluster.Node, pods []*cluster.Pod) []*cluster.Pod {
	return slices.DeleteFunc(pods, func(pod *cluster.Pod) bool { return pod.PerNode || !n.Ready() && !st.s.Counts(pod) })
}

// noteDepartures counts it as progress when a pod or a volume has left, and lets a pod take its whole grace period.
func (st stage) noteDepartures() {
	left, patience := 0, moves.Patience(st.s.Flags)
	for _, n := range st.Sources {
		pods := st.remains(n, slices.Concat(n.Pods, n.Expendable))
		volumes := len(st.s.AttachedTo(n))
		left, st.hadVolumes = left+len(pods)+volumes, st.hadVolumes || volumes > 0
		for _, pod := range pods {
			if pod.DeletionTimestamp != nil {
				if st.extend(pod.DeletionTimestamp.Add(patience), patience); !n.Ready() {
					st.progress()
				}
			}
		}
	}
	if left < st.left {
		st.progress()
	}
	st.left = left
}

// evictLeftovers evicts the pods that get no place in a plan: a replaced one once its successor is ready, and
// at the end the expendable ones, and the Jobs of a node that is not ready.
func (m *Mover) evictLeftovers(ctx context.Context, st stage, n *cluster.Node) {
	last := len(n.LongLived()) == 0
	for _, pod := range slices.Concat(n.Pods, n.Expendable) {
		var due bool
		switch {
		case pod.PerNode || pod.DeletionTimestamp != nil:
		case pod.Replaced:
			due = isSucceeded(st.s, pod.Pod)
		case pod.IsJob():
			due = last && !n.Ready()
		default:
			due = last && st.s.Expendable(pod.Pod)
		}
		if !due {
			continue
		}
		if err := m.evict(ctx, st.move, pod.Pod); err != nil {
			st.waitsFor = fmt.Sprintf("the eviction of pod %s: %v", pod, err)
		}
	}
}

// remove deletes a node by its id, once nothing is left on it.
func (m *Mover) remove(ctx context.Context, st stage, n *cluster.Node) {
	s := st.s
	pods, volumes := st.remains(n, slices.Concat(n.Pods, n.Expendable)), s.AttachedTo(n)
	switch excludedAt := st.excludedAt[n.Name]; {
	case len(pods) > 0:
		st.waitsFor = "pod " + pods[0].String() + " to end"
	// Only its deletion frees the volumes of a node that is not ready.
	case len(volumes) > 0 && n.Ready():
		st.waitsFor = "volume " + volumes[0] + " to detach"
	case st.hadVolumes && !s.KnowsVolumes():
		st.waitsFor = "a fresh view of the volumes"
	case excludedAt.IsZero() || s.Now.Sub(excludedAt) < s.Loops(balancerLoops):
		st.waitsFor = "the load balancers to drop node " + n.Name
	// The last leader may have deleted it, and a second delete could cost another node.
	case st.emptyAtAdoption.Has(n.Name) && s.Now.Sub(st.adoptedAt) < doks.MaxLag:
		st.waitsFor = "the pools to show whether the last leader has deleted node " + n.Name
		st.progress()
	case s.Now.Before(st.retryAt):
	default:
		if err := m.deleteIfEmpty(ctx, st, n); err != nil {
			st.retryAt, st.refusal = time.Now().Add(s.Loops(3)), fmt.Sprintf("the deletion of node %s: %v", n.Name, err)
			break
		}
		st.Nodes, m.deletedAt = slices.DeleteFunc(st.Nodes, func(name string) bool { return name == n.Name }), time.Now()
		st.record.Left, st.refusal = max(len(st.Nodes), 1), ""
		st.progress()
	}
	st.waitsFor = cmp.Or(st.refusal, st.waitsFor)
}

// deleteIfEmpty asks the API server itself, as the view may be behind.
func (m *Mover) deleteIfEmpty(ctx context.Context, st stage, n *cluster.Node) error {
	var pods []*cluster.Pod
	err := kube.Each(ctx, m.Client.CoreV1().Pods(metav1.NamespaceAll).List, metav1.ListOptions{FieldSelector: "spec.nodeName=" + n.Name}, func(pod *corev1.Pod) {
		if pod.Spec.NodeName == n.Name && !cluster.HasEnded(pod) {
			pods = append(pods, st.s.Parse(pod))
		}
	})
	if err != nil {
		return err
	}
	if pods = st.remains(n, pods); len(pods) > 0 {
		return fmt.Errorf("pod %s is still on it", pods[0])
	}
	group := m.Provider.NodeGroupForNode(n.Spec.ProviderID)
	if group == nil {
		return errors.New("its pool no longer lists it")
	}
	return group.DeleteDrained(ctx, []digitalocean.Node{{ProviderID: n.Spec.ProviderID}}, fmt.Sprintf("a move (%s) has emptied the node", st.Kind))
}
