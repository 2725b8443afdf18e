package nodepools

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// Supervisor fits the pools to a caller that needs more than the plain behaviour. A method that takes a context is
// called without the provider's lock. All others are called with it, and must not wait or call the provider.
type Supervisor interface {
	// Timeouts returns how long the caller waits for a node.
	Timeouts() Timeouts
	// TookOver is called at a pool's first good read after a start or a [Provider.Resume].
	TookOver(pool Entry, now time.Time)
	// Inspect is called in each Refresh, once the pools and the Nodes have been read.
	Inspect(ctx context.Context)
	// BeginLoop is called at the end of each Refresh, with every group.
	BeginLoop(groups []Entry, now time.Time)
	// Constrain may add to the state from which a group's limits follow.
	Constrain(group Entry, state *limits.State, now time.Time)
	// Publish is called for each group before readers see a change. It may complete the status.
	Publish(group Entry, l limits.Limits, status *PoolStatus, now time.Time)
	// Warnings returns what is wrong with a pool's tags for this caller.
	Warnings(pool Entry) []Note
	// NeedsGroup reports whether a pool must be a node group even if it is not opted in.
	NeedsGroup(pool Entry) bool
	// LeavesLostNodes reports whether the caller leaves a Droplet without a Node to us even above the pool's min.
	LeavesLostNodes(pool Entry) bool
	// Demand reads which nodes the pods need. It returns nil if they cannot be read.
	Demand(ctx context.Context) Demand
}

// Timeouts are counted from a node's order.
type Timeouts struct {
	// Delivery is how long an order may go without a Droplet. A pool's tag can shorten it.
	Delivery time.Duration
	// Provision is how long a node may take until it can run pods.
	Provision time.Duration
}

// Demand says which nodes the cluster's pods need.
type Demand interface {
	// Uses reports whether a Node has a pod that did not come with it.
	Uses(node *corev1.Node) bool
	// Awaits reports whether a pending pod may need a node like this one.
	Awaits(template *corev1.Node) bool
}

// plain is the Supervisor of a provider that was given none. It adds nothing.
type plain struct{ view ClusterView }

func (plain) Timeouts() Timeouts {
	return Timeouts{Delivery: ledger.DefaultProvisionTimeout, Provision: ledger.DefaultProvisionTimeout}
}

func (plain) TookOver(Entry, time.Time)                            {}
func (plain) Inspect(context.Context)                              {}
func (plain) BeginLoop([]Entry, time.Time)                         {}
func (plain) Constrain(Entry, *limits.State, time.Time)            {}
func (plain) Publish(Entry, limits.Limits, *PoolStatus, time.Time) {}
func (plain) Warnings(Entry) []Note                                { return nil }
func (plain) NeedsGroup(Entry) bool                                { return false }
func (plain) LeavesLostNodes(Entry) bool                           { return false }

func (p plain) Demand(ctx context.Context) Demand {
	if p.view == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, LoopWait)
	defer cancel()
	pods, err := p.view.Pods(ctx)
	if err != nil {
		return nil
	}
	return podList(pods)
}

// podList has no model of the scheduler, so it assumes that any pending pod could use any node.
type podList []*corev1.Pod

func (pods podList) Uses(node *corev1.Node) bool {
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == node.Name && !objects.IsPerNode(pod)
	})
}

func (pods podList) Awaits(*corev1.Node) bool {
	return slices.ContainsFunc(pods, objects.IsUnschedulable)
}
