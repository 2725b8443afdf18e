package survey

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodetemplate"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

// Facts is all that the commands read of a cluster, from its APIs or from a recording.
type Facts struct {
	Market
	DOKS    doks.Cluster
	Pools   Pools
	Objects objects.Set
	// Operators holds the kind of the operator that owns a Deployment, by the Deployment's UID.
	Operators map[types.UID]string

	// FlagsAssumed is set if neither a daemon nor a Deployment shows the autoscaler's flags.
	FlagsAssumed bool
	// Installed is set if our autoscaler is seen to run, or to be meant to. A dry run does not count.
	Installed bool
	// OwnDeployment is the UID of ours, or empty.
	OwnDeployment types.UID

	// Usage and Managed are set by [Session.ReadUsage].
	Usage   usage.Measured
	Managed []Managed
	// Decisions holds the daemon's latest, the oldest first, where a command has read them.
	Decisions []decision.Decision
}

// Cluster is some facts with their snapshot. Unlike the daemon's state, that has an offering for every pool.
type Cluster struct {
	Facts
	*state.State
	// Pool holds the pool of each offering.
	Pool []Pool
	// Kube is nil unless a command has read the cluster itself.
	Kube *Kubernetes

	// samples holds a Node of each pool that has one, by the pool's id, and ofSize what the Nodes of each size offer.
	samples map[string]*corev1.Node
	ofSize  map[string]corev1.ResourceList
	// features is what the Nodes declare.
	features []string
	// operators adds the StatefulSets and DaemonSets to those of the facts.
	operators map[types.UID]string
}

// NewCluster builds the snapshot of some facts, as of a moment.
func NewCluster(facts Facts, flags drain.Flags, now time.Time) *Cluster {
	s := &Cluster{
		Facts:     facts,
		Pool:      slices.Concat(facts.Pools.All, facts.Pools.Uncreated),
		samples:   map[string]*corev1.Node{},
		ofSize:    map[string]corev1.ResourceList{},
		operators: operatorsOf(facts),
	}
	index := NewIndex(s.DOKS.Pools)
	// Of a pool's Nodes, the first by name is its sample.
	for _, node := range slices.SortedFunc(slices.Values(s.Objects.Nodes),
		func(a, b *corev1.Node) int { return cmp.Compare(b.Name, a.Name) }) {
		id, found := index.PoolID(kube.Node{ProviderID: node.Spec.ProviderID, Labels: node.Labels})
		at := slices.IndexFunc(s.Pool, func(p Pool) bool { return found && p.ID == id })
		if at >= 0 && (&cluster.Node{Node: node}).Usable() {
			size := s.Pool[at].Size
			s.samples[id] = node
			s.ofSize[size] = nodetemplate.OfSize(s.ofSize[size], node.Status.Allocatable)
			s.features = node.Status.DeclaredFeatures
		}
	}
	s.State = state.Build(&s.Objects, s.Groups(s.Pool, flags.Threshold), s.Pools.Allowances, flags, now)
	return s
}

// Age is the time from a moment to that of the snapshot, for people.
func (s *Cluster) Age(since time.Time) string {
	return duration.HumanDuration(max(s.Now.Sub(since), 0))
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
func instancesOf(pool Pool) (all []nodepools.Instance) {
	for _, listed := range pool.API.Nodes {
		in := nodepools.Instance{ID: doksnode.ProviderID(listed.DropletID), State: nodepools.InstanceRunning}
		if listed.State.Leaving() {
			in.State = nodepools.InstanceDeleting
		}
		all = append(all, in)
	}
	return append(
		all,
		slices.Repeat([]nodepools.Instance{{ID: "on order", State: nodepools.InstanceCreating}}, pool.Pending)...)
}

// NextNode predicts a pool's next node without a sample. It is nil for a size that is unknown.
func (s *Cluster) NextNode(pool doks.Pool) *corev1.Node {
	node, _ := nodetemplate.Build(nodetemplate.Sources{
		Pool:           pool,
		Size:           s.Sizes[pool.Size],
		Region:         s.DOKS.Region,
		Version:        s.DOKS.Version,
		MaxPodsPerNode: s.DOKS.MaxPodsPerNode,
		PluginsOff:     s.DOKS.PluginsOff,
		OfSize:         s.ofSize[pool.Size],
		Features:       s.features,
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
	template.Name = "template-" + pool.ID
	template.Annotations = nil
	return template
}

// Head returns the pool whose tags count for an offering.
func (s *Cluster) Head(offering int) Pool { return s.Pools.Head(s.Pool[offering]) }
