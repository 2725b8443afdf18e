package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/deployments"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/clusterid"
)

// briefTimeout bounds a look at Kubernetes by a command that can do without.
const briefTimeout = 5 * time.Second

// passKubeconfig is the advice of a command that has not asked Kubernetes.
const passKubeconfig = "pass --kubeconfig or --context for this cluster"

// Kubernetes is what the cluster's own API says.
type Kubernetes struct {
	*kube.Connection
	Nodes       []kube.Node
	Autoscalers []deployments.Autoscaler
	// Operators is that of [Facts].
	Operators map[types.UID]string
	// Err is why Nodes is missing. AutoscalersErr is set too in that case.
	Err, AutoscalersErr error
}

// Own returns our Deployment.
func (k *Kubernetes) Own() (deployments.Autoscaler, bool) {
	if k.AutoscalersErr != nil {
		return deployments.Autoscaler{}, false
	}
	return deployments.Own(k.Autoscalers, k.Namespace)
}

// Kubernetes reads the Nodes and the autoscalers, once. After Open, it checks that they are this cluster's.
func (s *Session) Kubernetes(ctx context.Context) *Kubernetes {
	if s.kubernetes != nil {
		return s.kubernetes
	}
	k := &Kubernetes{Connection: s.conn}
	k.Nodes, k.Err = s.readNodes(ctx)
	if k.Err != nil {
		k.AutoscalersErr = k.Err
	} else {
		k.Operators = map[types.UID]string{}
		k.Autoscalers, k.AutoscalersErr = deployments.FindAmong(ctx, s.conn.Client, func(d *appsv1.Deployment) {
			if owner := metav1.GetControllerOfNoCopy(d); owner != nil {
				k.Operators[d.UID] = owner.Kind
			}
		})
	}
	s.kubernetes = k
	return k
}

func (s *Session) readNodes(ctx context.Context) ([]kube.Node, error) {
	if s.connErr != nil {
		return nil, s.connErr
	}
	known := s.DOKS.ID != ""
	named := s.conn.EndpointCluster()
	if known && named != "" && named != s.DOKS.ID {
		return nil, fmt.Errorf(
			"%w than %q: its server is that of cluster %s",
			clusterid.ErrOtherCluster,
			s.DOKS.Name,
			named,
		)
	}
	nodes, err := kube.Nodes(ctx, s.conn.Client)
	if err != nil || !known || named != "" || len(nodes) == 0 {
		return nodes, err
	}
	index := NewIndex(s.DOKS.Pools)
	if !slices.ContainsFunc(nodes, func(node kube.Node) bool { _, ok := index.PoolID(node); return ok }) {
		return nil, fmt.Errorf(
			"%w than %q: none of its Nodes is in one of that cluster's pools",
			clusterid.ErrOtherCluster,
			s.DOKS.Name,
		)
	}
	return nodes, nil
}

// ReadyNodes asks Kubernetes afresh how many nodes of each pool are ready, by the pool's id. It leaves out those that
// DOKS is deleting.
func (s *Session) ReadyNodes(ctx context.Context) (map[string]int, error) {
	if !s.kubeIsMeant() {
		return nil, errors.New(passKubeconfig)
	}
	ctx, cancel := context.WithTimeout(ctx, briefTimeout)
	defer cancel()
	nodes, err := s.readNodes(ctx)
	if err != nil {
		return nil, err
	}
	index := NewIndex(s.DOKS.Pools)
	leaving := map[string]bool{}
	ready := map[string]int{}
	for _, pool := range s.DOKS.Pools {
		for _, node := range pool.Nodes {
			leaving[doksnode.ProviderID(node.DropletID)] = node.State.Leaving()
		}
	}
	for _, node := range nodes {
		// The label alone tells a pool that was created after the session opened.
		if id, _ := index.PoolID(node); node.Ready && !leaving[node.ProviderID] {
			ready[cmp.Or(id, node.Labels[doksnode.LabelPoolID])]++
		}
	}
	return ready, nil
}

func (s *Session) kubeFlagGiven() bool {
	return s.Kube.Kubeconfig != "" || s.Kube.Context != "" || s.Kube.Server != "" || s.Kube.User != ""
}

// kubeIsMeant is false for a context that merely happens to be current. Asking it could
// start a login to an unrelated cluster.
func (s *Session) kubeIsMeant() bool {
	checked := s.kubernetes != nil && s.kubernetes.Err == nil && s.DOKS.ID != ""
	return s.conn != nil &&
		(checked || s.NeedsKubernetes || s.kubeFlagGiven() || kube.InPod() ||
			s.DOKS.ID != "" && s.conn.EndpointCluster() == s.DOKS.ID)
}

// deployed returns our Deployment, if it can be seen.
func (s *Session) deployed(ctx context.Context) (deployments.Autoscaler, bool) {
	if s.kubernetes == nil {
		if !s.kubeIsMeant() {
			return deployments.Autoscaler{}, false
		}
		brief, cancel := context.WithTimeout(ctx, briefTimeout)
		defer cancel()
		all, _ := deployments.Find(brief, s.conn.Client)
		// Only --nodes flags are worth reading every Node for, to be sure of the cluster.
		if own, ok := deployments.Own(all, s.conn.Namespace); !ok || len(own.Flag("nodes")) == 0 {
			return own, ok
		}
	}
	return s.Kubernetes(ctx).Own()
}

// KubernetesIfMeant returns a client for this very cluster, or nil.
func (s *Session) KubernetesIfMeant(ctx context.Context) kubernetes.Interface {
	if !s.kubeIsMeant() || s.Kubernetes(ctx).Err != nil {
		return nil
	}
	return s.conn.Client
}
