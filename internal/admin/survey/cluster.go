package survey

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodetemplate"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/buffers"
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

	// samples holds a Node of each pool that has one, by the pool's id, and ofSize what the Nodes of each size offer.
	samples map[string]*corev1.Node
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
	flags := c.readFlags()
	if flags.Buffers {
		c.Objects.Buffers, err = buffers.Pods(ctx, s.conn.Client)
		if err != nil {
			return nil, err
		}
	}
	c.refine(ctx)
	c.Market = readMarket(ctx, s.API, s.DOKS)
	c.build(flags)
	return c, ctx.Err()
}

// refine adds what the daemon's moves go by where it can be had. They do without it too, so a failure is no error.
func (s *Cluster) refine(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, briefTimeout)
	defer cancel()
	s.Objects.MemoryUse.Nodes, _ = s.Kube.NodeMemory(ctx)
	if document := s.Pools.Daemon.Document; document != nil {
		s.Objects.MemoryUse.Peaks = document.MemoryPeaks
	}
	if slices.ContainsFunc(s.Pools.All, func(pool Pool) bool { return state.NeedsAutoscalers(pool.PoolStatus) }) {
		s.Objects.Autoscalers, _ = view.Once(s.Kube.Client).Autoscalers(ctx)
	}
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
	s.Pool = slices.Concat(s.Pools.All, s.Pools.Uncreated)
	s.samples, s.ofSize = map[string]*corev1.Node{}, map[string]corev1.ResourceList{}
	index := NewIndex(s.DOKS.Pools)
	// Of a pool's Nodes, the first by name is its sample.
	for _, node := range slices.SortedFunc(slices.Values(s.Objects.Nodes), func(a, b *corev1.Node) int { return cmp.Compare(b.Name, a.Name) }) {
		id, found := index.PoolID(kube.Node{ProviderID: node.Spec.ProviderID, Labels: node.Labels})
		at := slices.IndexFunc(s.Pool, func(p Pool) bool { return found && p.ID == id })
		if at >= 0 && (&cluster.Node{Node: node}).Usable() {
			size := s.Pool[at].Size
			s.samples[id], s.ofSize[size], s.features = node, nodetemplate.OfSize(s.ofSize[size], node.Status.Allocatable), node.Status.DeclaredFeatures
		}
	}
	s.State = state.Build(&s.Objects, s.Groups(s.Pool, flags.Threshold), s.Pools.Allowances, flags)
}

// Groups returns some pools as a snapshot takes them in, given the autoscaler's scale-down threshold.
func (s *Cluster) Groups(pools []Pool, threshold float64) (groups []state.Group) {
	for _, pool := range pools {
		g := state.Group{PoolStatus: pool.PoolStatus, Instances: instancesOf(pool), Template: s.templateOf(pool)}
		if g.Template != nil && g.Parent != "" && g.Settings.ScaleDownUtilization == nil {
			g.Settings.ScaleDownUtilization = family.Utilization(threshold, g.Template.Status.Allocatable)
		}
		// An autoscaler that runs without a daemon has the provider compiled in.
		if d := s.Pools.Daemon; d.Document != nil && d.Document.AutoscalerDrains || d.Missing && d.Autoscaler != nil {
			g.Settings.ConsolidateAfter = nil
		}
		groups = append(groups, g)
	}
	return groups
}

// instancesOf goes by the API's listing, as a provider has no instances for the pools that it does not scale.
func instancesOf(pool Pool) (all []digitalocean.Instance) {
	for _, listed := range pool.API.Nodes {
		in := digitalocean.Instance{ID: doksnode.ProviderID(listed.DropletID), State: digitalocean.InstanceRunning}
		if listed.State.Leaving() {
			in.State = digitalocean.InstanceDeleting
		}
		all = append(all, in)
	}
	return append(all, slices.Repeat([]digitalocean.Instance{{ID: "on order", State: digitalocean.InstanceCreating}}, pool.Pending)...)
}

// NextNode predicts a pool's next node without a sample. It is nil for a size that is unknown.
func (s *Cluster) NextNode(pool doks.Pool) *corev1.Node {
	node, _ := nodetemplate.Build(nodetemplate.Sources{
		Pool: pool, Size: s.Sizes[pool.Size], Region: s.DOKS.Region, Version: s.DOKS.Version, PluginsOff: s.DOKS.PluginsOff, OfSize: s.ofSize[pool.Size], Features: s.features,
	})
	return node
}

// templateOf predicts a pool's next node as the autoscaler does: from a sample if there is one.
func (s *Cluster) templateOf(pool Pool) *corev1.Node {
	sample := s.samples[pool.ID]
	if sample == nil {
		pool.API.Size = pool.Size
		return s.NextNode(pool.API)
	}
	template := doksnode.WithoutTaints(sample, doksnode.TaintCandidate, doksnode.TaintAvoid).DeepCopy()
	template.Name, template.Annotations = "template-"+pool.ID, nil
	return template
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
	return objects.IsOurPod(pod.Pod) || deployed && own.Deployment.UID != "" && pod.Workload.UID == own.Deployment.UID
}
