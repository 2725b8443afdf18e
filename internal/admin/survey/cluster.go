package survey

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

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

// Cluster is all that `why` and `savings` read. Unlike the daemon's state, it has an offering for every pool.
type Cluster struct {
	*state.State
	// Pool holds the pool of each offering.
	Pool    []Pool
	Pools   Pools
	Objects objects.Set
	Kube    *Kubernetes
	DOKS    doks.Cluster
	Sizes   map[string]doks.Size
	// Offers is nil if they cannot be read.
	Offers family.Offers
	// FlagsAssumed is set if neither a daemon nor a Deployment shows the autoscaler's flags.
	FlagsAssumed bool

	// ofSize holds what the Nodes of each size offer.
	ofSize map[string]corev1.ResourceList
	// features is what the Nodes declare.
	features []string
}

// ReadCluster opens the session, and reads both APIs.
func (s *Session) ReadCluster(ctx context.Context) (*Cluster, error) {
	if err := s.Open(ctx); err != nil {
		return nil, err
	}
	c := &Cluster{Kube: s.Kubernetes(ctx), DOKS: s.DOKS, Sizes: map[string]doks.Size{}}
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
	// Without these, empty pools have no template and no price, which each answer says.
	sizes, _ := s.API.Sizes(ctx)
	for _, size := range sizes {
		c.Sizes[size.Slug] = size
	}
	if ofDOKS, err := s.API.KubernetesSizes(ctx); err == nil {
		c.Offers = family.NewOffers(sizes, ofDOKS, s.DOKS.Region)
	}
	c.State = state.New(&c.Objects, c.readFlags(), time.Now())
	c.addOfferings()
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

func (s *Cluster) addOfferings() {
	s.Pool, s.ofSize = slices.Concat(s.Pools.All, s.Pools.Uncreated), map[string]corev1.ResourceList{}
	index, samples := NewIndex(s.DOKS.Pools), map[int]*corev1.Node{}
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
			samples[n.Offering], s.ofSize[pool.Size], s.features = n.Node, nodetemplate.OfSize(s.ofSize[pool.Size], n.Status.Allocatable), n.Status.DeclaredFeatures
		}
	}
	for i, pool := range s.Pool {
		s.AddOffering(pool, samples[i])
	}
	s.Share(s.Pools.Allowances)
}

// NextNode predicts a pool's next node without a sample. It is nil for a size that is unknown.
func (s *Cluster) NextNode(pool doks.Pool) *corev1.Node {
	node, _ := nodetemplate.Build(nodetemplate.Sources{
		Pool: pool, Size: s.Sizes[pool.Size], Region: s.DOKS.Region, Version: s.DOKS.Version, PluginsOff: s.DOKS.PluginsOff, OfSize: s.ofSize[pool.Size], Features: s.features,
	})
	return node
}

// AddOffering predicts a pool's next node as the autoscaler does: from a sample if there is one.
func (s *Cluster) AddOffering(pool Pool, sample *corev1.Node) {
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

// Head returns the pool whose tags count for an offering: a sibling's parent, or the pool itself.
func (s *Cluster) Head(offering int) Pool {
	if i := slices.IndexFunc(s.Pool, func(p Pool) bool { return p.ID != "" && p.ID == s.Pool[offering].Parent }); i >= 0 {
		return s.Pool[i]
	}
	return s.Pool[offering]
}
