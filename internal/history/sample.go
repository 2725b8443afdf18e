package history

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/invoice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// Sample is a cluster at one moment.
type Sample struct {
	At    time.Time
	Pools map[string]PoolSample
	// Costs is zero if the pods cannot be read.
	Costs Costs
	// SpareHourly is the price of the nodes that are kept for the tag spare alone. SparedPods counts the pods since the
	// last sample that found room only there.
	SpareHourly float64
	SparedPods  int
	// Waiting counts the pods that wait for a node, by [WorkloadOf], and NewlyWaiting those that did not at the last
	// sample.
	Waiting      map[string]float64
	NewlyWaiting int
	// Moving is set while a move is under way, or a node is being deleted.
	Moving bool
	// WouldBe is nil outside a dry run.
	WouldBe *Simulated
}

// PoolSample is a node group at one moment.
type PoolSample struct {
	Pool
	Scaled, Consolidates bool
	// Since holds when each node that is billed came, the oldest first.
	Since []time.Time
}

// PoolFinder returns the UUID of a Node's pool, or is empty.
type PoolFinder func(*corev1.Node) string

// PoolOf describes a node group.
func PoolOf(g nodepools.PoolStatus) Pool {
	return Pool{ID: g.ID, Name: g.Name, Size: g.Size, Rate: invoice.RateOf(g.HourlyPrice, g.MonthlyPrice)}
}

// SamplePools finds the nodes that are billed: those that are ready or have been. The Nodes beyond a pool's count
// are free, as they are the surge of an upgrade or have lost their Droplet.
func SamplePools(groups []nodepools.PoolStatus, nodes []*corev1.Node, poolOf PoolFinder) map[string]PoolSample {
	since := map[string][]time.Time{}
	for _, node := range nodes {
		if n, id := (&cluster.Node{Node: node}), poolOf(node); id != "" && (n.Ready() || state.BrokeDown(n)) {
			since[id] = append(since[id], node.CreationTimestamp.Time)
		}
	}
	pools := map[string]PoolSample{}
	for _, g := range groups {
		times := since[g.ID]
		slices.SortFunc(times, time.Time.Compare)
		pools[g.GroupID] = PoolSample{
			Pool:         PoolOf(g),
			Scaled:       g.Owner != nodepools.OwnerNone,
			Consolidates: g.Owner == nodepools.OwnerThis && g.Settings.ConsolidateAfter != nil,
			Since:        times[:min(len(times), g.Target+g.Deleting+g.Open)],
		}
	}
	return pools
}
