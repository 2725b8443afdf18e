package reporter

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// unrequested is a collector. The pods are watched from its first scrape on.
type unrequested struct {
	*Reporter
	leading func() bool
	desc    *prometheus.Desc
}

// Collector returns the metric of each pool's unrequested share, which a standby leaves out.
func (r *Reporter) Collector(leading func() bool) prometheus.Collector {
	return unrequested{r, leading, prometheus.NewDesc("doks_autoscaler_pool_unrequested_ratio",
		"The share of the pool's nodes that no pod requests, by each node's fullest resource.", []string{"pool", "pool_id"}, nil)}
}

func (u unrequested) Describe(out chan<- *prometheus.Desc) { out <- u.desc }

func (u unrequested) Collect(out chan<- prometheus.Metric) {
	if !u.leading() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	nodes, nodesErr := u.View.Nodes(ctx)
	pods, podsErr := u.View.Pods(ctx)
	if nodesErr != nil || podsErr != nil {
		return
	}
	byGroup := map[string][]*cluster.Node{}
	for _, n := range state.New(&objects.Set{Nodes: nodes, Pods: pods}, u.Flags, time.Now()).Nodes {
		if group := u.Provider.NodeGroupForNode(n.Spec.ProviderID); group != nil {
			byGroup[group.ID()] = append(byGroup[group.ID()], n)
		}
	}
	for _, pool := range u.Provider.Status().Pools {
		if nodes := byGroup[pool.GroupID]; len(nodes) > 0 {
			out <- prometheus.MustNewConstMetric(u.desc, prometheus.GaugeValue, 1-drain.Requested(nodes...), pool.Name, pool.GroupID)
		}
	}
}
