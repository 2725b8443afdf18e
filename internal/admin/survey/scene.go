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
	"github.com/doks-autoscaler/doks-autoscaler/internal/market"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/fit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
)

// Scene is the whole cluster in the planners' terms. Unlike the daemon's, it has a group for every pool.
type Scene struct {
	moves.Cluster
	// Pool holds the pool of each group.
	Pool    []Pool
	Pools   Pools
	Objects market.Objects
	Kube    *Kubernetes
	DOKS    doks.Cluster
	Sizes   map[string]doks.Size
	// Offers is nil if they cannot be read.
	Offers family.Offers
	// FlagsAssumed is set if neither a daemon nor a Deployment shows the autoscaler's flags.
	FlagsAssumed bool

	// ofSize holds what the Nodes of each size offer.
	ofSize map[string]corev1.ResourceList
}

// Scene opens the session, and reads both APIs.
func (s *Session) Scene(ctx context.Context) (*Scene, error) {
	if err := s.Open(ctx); err != nil {
		return nil, err
	}
	scene := &Scene{Kube: s.Kubernetes(ctx), DOKS: s.DOKS, Sizes: map[string]doks.Size{}}
	err := scene.Kube.Err
	if err == nil {
		scene.Pools, err = s.Pools(ctx)
	}
	if err == nil {
		scene.Objects, err = market.Read(ctx, view.Once{Client: s.conn.Client})
	}
	if err != nil {
		return nil, err
	}
	// Without these, empty pools have no template and no price, which each answer says.
	sizes, _ := s.API.Sizes(ctx)
	for _, size := range sizes {
		scene.Sizes[size.Slug] = size
	}
	if ofDOKS, err := s.API.KubernetesSizes(ctx); err == nil {
		scene.Offers = family.NewOffers(sizes, ofDOKS, s.DOKS.Region)
	}
	scene.readRules()
	scene.arrange()
	return scene, nil
}

func (s *Scene) readRules() {
	var argv []string
	document := s.Pools.Daemon.Document
	if document != nil {
		argv = document.Flags
	}
	own, deployed := s.Kube.Own()
	s.FlagsAssumed = document == nil && !deployed
	s.Rules = drain.Rules{Flags: drain.ParseFlags(slices.Concat(argv, own.Container.Command, own.Container.Args)), Budgets: s.Objects.Budgets}
	s.OldSystemPods = time.Now().Add(-s.SystemPodTimeout)
}

func (s *Scene) arrange() {
	s.Pool = slices.Concat(s.Pools.All, s.Pools.Uncreated)
	index := NewIndex(s.DOKS.Pools)
	s.Nodes, s.Waiting = s.Objects.Place(func(node *corev1.Node) int {
		id, found := index.PoolID(kube.Node{ProviderID: node.Spec.ProviderID, Labels: node.Labels})
		return slices.IndexFunc(s.Pool, func(p Pool) bool { return found && p.ID == id })
	})
	s.ofSize = map[string]corev1.ResourceList{}
	for i, n := range s.Nodes {
		if n.Group != moves.NoGroup && n.Usable() {
			size := s.Pool[n.Group].Size
			s.ofSize[size] = nodetemplate.OfSize(s.ofSize[size], n.Status.Allocatable)
		}
		s.Nodes[i].Deleted = n.Group != moves.NoGroup && slices.ContainsFunc(s.Pool[n.Group].API.Nodes, func(listed doks.Node) bool {
			return listed.State.Leaving() && doksnode.ProviderID(listed.DropletID) == n.Spec.ProviderID
		})
	}
	for i, pool := range s.Pool {
		var sample *corev1.Node
		if at := slices.IndexFunc(s.Nodes, func(n moves.Node) bool { return n.Group == i && n.Usable() }); at >= 0 {
			sample = s.Nodes[at].Node
		}
		s.Groups = append(s.Groups, s.NewGroup(pool, sample))
	}
}

// NewGroup predicts a pool's next node as the autoscaler does: from a sample if there is one.
func (s *Scene) NewGroup(pool Pool, sample *corev1.Node) moves.Group {
	template, _ := nodetemplate.Build(nodetemplate.Sources{
		Pool: pool.API, Size: s.Sizes[pool.Size], Region: s.DOKS.Region, Version: s.DOKS.Version, PluginsOff: s.DOKS.PluginsOff, OfSize: s.ofSize[pool.Size],
	})
	if sample != nil {
		template = sample.DeepCopy()
		template.Name, template.Annotations = "template-"+pool.ID, nil
		delete(template.Labels, corev1.LabelHostname)
		template.Spec.Taints = slices.DeleteFunc(template.Spec.Taints, func(t corev1.Taint) bool { return t.Key == doksnode.TaintCandidate })
	}
	if template != nil && pool.Parent != "" && pool.Settings.ScaleDownUtilization == nil {
		pool.Settings.ScaleDownUtilization = family.Utilization(s.Threshold, template.Status.Allocatable)
	}
	g := market.NewGroup(pool.PoolStatus, s.Flags)
	if g.Template = template; template != nil {
		g.PerNode = fit.DaemonPods(template, s.Objects.DaemonSets)
	}
	return g
}

// Head returns the pool whose tags count for a group: a sibling's parent, or the pool itself.
func (s *Scene) Head(group int) Pool {
	if i := slices.IndexFunc(s.Pool, func(p Pool) bool { return p.ID != "" && p.ID == s.Pool[group].Parent }); i >= 0 {
		return s.Pool[i]
	}
	return s.Pool[group]
}
