package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// crowd is a workload whose replicas are all on one node, and need not be.
type crowd struct {
	node *cluster.Node
	// pod is the replica to move.
	pod      *cluster.Pod
	replicas int
	// needsNode is set if only a new node would take it.
	needsNode bool
}

func findCrowds(ctx context.Context, client kubernetes.Interface) (crowds []crowd, err error) {
	o, err := view.Once(client).Objects(ctx)
	if err != nil {
		return nil, err
	}
	s := cluster.New(o, cluster.Options{ExpendableBelow: drain.ParseFlags(nil).ExpendableBelow, Now: time.Now()})
	volumes := volumesOnOneNode(o.Pods, o.Storage)
	usable := slices.DeleteFunc(slices.Clone(s.Nodes), func(n *cluster.Node) bool { return !n.Usable() })
	for _, n := range slices.Clone(s.Nodes) {
		if !n.Ready() || n.Draining() {
			continue
		}
		for _, replicas := range byWorkload(n) {
			w := replicas[0].Workload
			if w.Kind == "ReplicaSet" && len(o.ReplicaSets) == 0 {
				return nil, errors.New("needs to list ReplicaSets")
			}
			if !areAll(replicas) || slices.ContainsFunc(replicas, volumes.ties) {
				continue
			}
			c := crowd{node: n, pod: replicas[len(replicas)-1], replicas: len(replicas)}
			revert := s.Fork()
			s.Remove(c.pod, n)
			judge := s.Judge(c.pod)
			c.needsNode = !slices.ContainsFunc(usable, func(other *cluster.Node) bool {
				return other != n && other.CouldTake(c.pod) && judge.Fits(other)
			})
			// DOKS runs some pods twice even in a cluster of one node, which is no reason to buy another.
			if !c.needsNode ||
				w.Namespace != metav1.NamespaceSystem &&
					s.FitsNew(c.pod, s.Template(anotherLike(n), cluster.NoOffering)) {
				crowds = append(crowds, c)
			}
			revert()
		}
	}
	return crowds, nil
}

// byWorkload groups a node's pods, in their order.
func byWorkload(n *cluster.Node) (groups [][]*cluster.Pod) {
	at := map[*cluster.Workload]int{}
	for _, pod := range n.Movable() {
		if _, seen := at[pod.Workload]; !seen {
			at[pod.Workload] = len(groups)
			groups = append(groups, nil)
		}
		groups[at[pod.Workload]] = append(groups[at[pod.Workload]], pod)
	}
	return groups
}

// areAll reports whether some pods of one node are all the replicas of a Deployment or a StatefulSet that has several.
func areAll(pods []*cluster.Pod) bool {
	first := pods[0]
	w := first.Workload
	if w.Kind != "Deployment" && w.Kind != "StatefulSet" || len(pods) < 2 || len(pods) != len(w.Replicas) ||
		!w.Whole() {
		return false
	}
	// A negative priority marks a pod that only holds room for others.
	if first.Spec.Priority != nil && *first.Spec.Priority < 0 {
		return false
	}
	// In a rollout, even a lone replica has its successor beside it.
	return !slices.ContainsFunc(pods, func(pod *cluster.Pod) bool {
		return metav1.GetControllerOfNoCopy(pod).UID != metav1.GetControllerOfNoCopy(first).UID
	})
}

func anotherLike(n *cluster.Node) *corev1.Node {
	return doksnode.WithoutTaints(n.Node, doksnode.TaintCandidate, doksnode.TaintAvoid)
}

// sharedVolumes holds the claims that several pods use, and that only one node can mount, as NAMESPACE/NAME.
type sharedVolumes map[string]bool

// volumesOnOneNode takes a claim that cannot be read for one of DigitalOcean's, which attach to one node.
func volumesOnOneNode(pods []*corev1.Pod, storage *objects.Storage) sharedVolumes {
	shared := sharedVolumes{}
	for _, pod := range pods {
		for _, claim := range claimsOf(pod) {
			if _, used := shared[claim]; !cluster.HasEnded(pod) {
				shared[claim] = used
			}
		}
	}
	for _, claim := range cmp.Or(storage, &objects.Storage{}).Claims {
		modes := claim.Spec.AccessModes
		if slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany) {
			delete(shared, claim.Namespace+"/"+claim.Name)
		}
	}
	return shared
}

// ties reports whether a pod must stay with another that uses the same volume. The scheduler does not know that.
func (s sharedVolumes) ties(pod *cluster.Pod) bool {
	return slices.ContainsFunc(claimsOf(pod.Pod), func(claim string) bool { return s[claim] })
}

func claimsOf(pod *corev1.Pod) (claims []string) {
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			claims = append(claims, pod.Namespace+"/"+v.PersistentVolumeClaim.ClaimName)
		}
	}
	return claims
}
