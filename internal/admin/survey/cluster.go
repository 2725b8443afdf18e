package survey

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/deployments"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodetemplate"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// Cluster is all that `why`, `savings` and `report` read. Unlike the daemon's state, it has an offering for every pool.
type Cluster struct {
	*state.State
	Market
	// Pool holds the pool of each offering.
	Pool    []Pool
	Pools   Pools
	Objects objects.Set
	Kube    *Kubernetes
	DOKS    doks.Cluster
	// FlagsAssumed is set if neither a daemon nor a Deployment shows the autoscaler's flags.
	FlagsAssumed bool

	// samples holds a Node of each offering that has one, and ofSize what the Nodes of each size offer.
	samples map[int]*corev1.Node
	ofSize  map[string]corev1.ResourceList
	// features is what the Nodes declare.
	features []string
}

// ReadCluster opens the session, and reads both APIs.
func (s *Session) ReadCluster(ctx context.Context) (*Cluster, error) {
	if err := s.Open(ctx); err != nil {
		return nil, err
	}
	c := &Cluster{Kube: s.Kubernetes(ctx), DOKS: s.DOKS}
	err := c.Kube.Err
	if err == nil {
		c.Pools, err = s.Pools(ctx)
	}
	if err == nil {
		c.Objects, err = view.Once(s.conn.Client).Objects(ctx)
	}
	if err != nil {
		return nil, err
	}
	c.Market = readMarket(ctx, s.API, s.DOKS)
	c.build(c.readFlags())
	return c, ctx.Err()
}

func (s *Cluster) readFlags() drain.Flags {
	var argv []string
	document := s.Pools.Daemon.Document
	if document != nil {
		argv = document.Flags
	}
	own, deployed := s.Kube.Own()
	s.FlagsAssumed = document == nil && !deployed
	return drain.ParseFlags(slices.Concat(argv, own.Container.Command, own.Container.Args))
}

func (s *Cluster) build(flags drain.Flags) {
	s.State, s.Pool = state.New(&s.Objects, flags, time.Now()), slices.Concat(s.Pools.All, s.Pools.Uncreated)
	s.samples, s.ofSize = map[int]*corev1.Node{}, map[string]corev1.ResourceList{}
	index := NewIndex(s.DOKS.Pools)
	for _, n := range slices.Backward(s.Nodes) {
		id, found := index.PoolID(kube.Node{ProviderID: n.Spec.ProviderID, Labels: n.Labels})
		if n.Offering = slices.IndexFunc(s.Pool, func(p Pool) bool { return found && p.ID == id }); n.Offering == cluster.NoOffering {
			continue
		}
		pool := &s.Pool[n.Offering]
		n.Deleted = slices.ContainsFunc(pool.API.Nodes, func(listed doks.Node) bool {
			return listed.State.Leaving() && doksnode.ProviderID(listed.DropletID) == n.Spec.ProviderID
		})
		if n.Usable() {
			s.samples[n.Offering], s.ofSize[pool.Size], s.features = n.Node, nodetemplate.OfSize(s.ofSize[pool.Size], n.Status.Allocatable), n.Status.DeclaredFeatures
		}
	}
	s.Suppose(s.Pool, s.Pools.Allowances)
}

// Suppose makes the offerings those of some pools, which begin with the cluster's own in their order.
func (s *Cluster) Suppose(pools []Pool, allowances []digitalocean.Allowance) {
	s.Offerings, s.Status = nil, nil
	for i, pool := range pools {
		s.addOffering(pool, s.samples[i])
	}
	s.Share(allowances)
}

// NextNode predicts a pool's next node without a sample. It is nil for a size that is unknown.
func (s *Cluster) NextNode(pool doks.Pool) *corev1.Node {
	node, _ := nodetemplate.Build(nodetemplate.Sources{
		Pool: pool, Size: s.Sizes[pool.Size], Region: s.DOKS.Region, Version: s.DOKS.Version, PluginsOff: s.DOKS.PluginsOff, OfSize: s.ofSize[pool.Size], Features: s.features,
	})
	return node
}

// addOffering predicts a pool's next node as the autoscaler does: from a sample if there is one.
func (s *Cluster) addOffering(pool Pool, sample *corev1.Node) {
	pool.API.Size = pool.Size
	template := s.NextNode(pool.API)
	if sample != nil {
		template = doksnode.WithoutTaints(sample, doksnode.TaintCandidate, doksnode.TaintAvoid).DeepCopy()
		template.Name, template.Annotations = "template-"+pool.ID, nil
	}
	if template != nil && pool.Parent != "" && pool.Settings.ScaleDownUtilization == nil {
		pool.Settings.ScaleDownUtilization = family.Utilization(s.Threshold, template.Status.Allocatable)
	}
	s.Offer(pool.PoolStatus, template)
	// An autoscaler that runs without a daemon has the provider compiled in.
	if d := s.Pools.Daemon; d.Document != nil && d.Document.AutoscalerDrains || d.Missing && d.Autoscaler != nil {
		s.Offerings[len(s.Offerings)-1].Consolidates = false
	}
}

// Head returns the pool whose tags count for an offering.
func (s *Cluster) Head(offering int) Pool { return s.Pools.Head(s.Pool[offering]) }

// Installed reports whether our autoscaler is seen to run, or to be meant to. A dry run does not count.
func (s *Cluster) Installed() bool {
	own, deployed := s.Kube.Own()
	return s.Pools.Daemon.Document != nil || deployed && own.Running() && !own.DryRun()
}

// IsOwn reports whether a pod is one of our autoscaler, or of a dry run.
func (s *Cluster) IsOwn(pod *cluster.Pod) bool {
	own, deployed := s.Kube.Own()
	return deployments.IsOurPod(pod.Pod) || deployed && own.Deployment.UID != "" && pod.Workload.UID == own.Deployment.UID
}
