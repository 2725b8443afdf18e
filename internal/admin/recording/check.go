package recording

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/schedule"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

// check finds what no cluster could have, and what the planner relies on the two APIs for.
func (r *Recording) check() error {
	switch _, zoneErr := schedule.Zone(r.Autoscaler.TimeZone); {
	case r.Version < 1 || r.At.IsZero() || r.Cluster.ID == "":
		return errors.New("it lacks its version, its time or its cluster")
	case len(r.Pools) == 0 || len(r.Sizes) == 0:
		return errors.New("it lacks the pools or the sizes")
	case r.Kubernetes.Nodes == nil || r.Kubernetes.Pods == nil:
		return errors.New("it lacks the Nodes or the pods")
	case zoneErr != nil:
		return errors.New("its time zone is invalid")
	case slices.ContainsFunc(r.Sizes, func(s Size) bool {
		return !arePlausible(s.Hourly, s.Monthly, float64(s.VCPUs), float64(s.MemoryMiB), float64(s.DiskGB),
			float64(s.GPUs))
	}):
		return errors.New("the figures of a size are invalid")
	case slices.ContainsFunc(r.Usage.Containers, func(c usage.Container) bool {
		return !arePlausible(c.Hours, float64(c.PeakMiB), float64(c.MilliCPU), float64(c.LimitMiB))
	}):
		return errors.New("the usage of a container is invalid")
	}
	return errors.Join(r.checkPools(), checkObjects(&r.Kubernetes))
}

func arePlausible(figures ...float64) bool {
	return slices.Min(figures) >= 0 && slices.Max(figures) <= usage.MostPlausible
}

func (r *Recording) checkPools() error {
	const mostNodes = 10 * pooltags.MaxNodes
	groups := sets.New[string]()
	nodes := 0
	for _, p := range slices.Concat(r.Pools, r.Uncreated) {
		s := p.Status
		counts := []int{
			p.Count,
			s.ConfiguredMin,
			s.ConfiguredMax,
			s.ScheduledMin,
			s.Min,
			s.Max,
			s.Target,
			s.Running,
			s.Pending,
			s.Failed,
			s.Deleting,
			s.Open,
			s.Young,
		}
		nodes += max(s.Target, s.Pending, s.ConfiguredMin, s.ScheduledMin)
		switch {
		case slices.Min(counts) < 0 || slices.Max(counts) > mostNodes || nodes > mostNodes ||
			!arePlausible(s.HourlyPrice, s.MonthlyPrice):
			return fmt.Errorf("the counts or the prices of pool %.80q are invalid", p.Name)
		case s.GroupID == "" || groups.Has(s.GroupID) || s.Owner != nodepools.OwnerThis && len(s.Reasons) == 0:
			return fmt.Errorf("pool %.80q lacks an id of its own, or the reason why it is not scaled", p.Name)
		}
		groups.Insert(s.GroupID)
	}
	for _, p := range r.Uncreated {
		if !slices.ContainsFunc(r.Pools, func(parent Pool) bool { return parent.ID == p.Status.Parent }) {
			return fmt.Errorf("size %.80q belongs to no pool", p.Size)
		}
	}
	return nil
}

func checkObjects(o *objects.Set) error {
	hasNull := []bool{
		slices.Contains(o.Nodes, nil),
		slices.Contains(o.Pods, nil),
		slices.Contains(o.DaemonSets, nil),
		slices.Contains(o.Budgets, nil),
		slices.Contains(o.Namespaces, nil),
		slices.Contains(o.ReplicaSets, nil),
		slices.Contains(o.StatefulSets, nil),
		slices.Contains(o.Buffers, nil),
		slices.Contains(o.Autoscalers, nil),
	}
	if s := o.Storage; s != nil {
		hasNull = append(
			hasNull,
			slices.Contains(s.Claims, nil),
			slices.Contains(s.Volumes, nil),
			slices.Contains(s.Classes, nil),
			slices.Contains(s.CSINodes, nil),
			slices.Contains(s.Attachments, nil),
			slices.Contains(s.Drivers, nil),
			slices.Contains(s.Capacities, nil),
		)
	}
	if slices.Contains(hasNull, true) {
		return errors.New("one of its objects is null")
	}
	names := sets.New[string]()
	for _, node := range o.Nodes {
		if node.Name == "" || names.Has(node.Name) {
			return fmt.Errorf("the name %.80q of a Node is empty, or not its own", node.Name)
		}
		names.Insert(node.Name)
	}
	return nil
}
