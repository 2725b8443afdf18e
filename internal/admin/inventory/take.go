package inventory

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/deployments"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
)

// Sources is what a snapshot is made from. Cluster and Pools are zero if DigitalOcean could not be read.
type Sources struct {
	Cluster     doks.Cluster
	Pools       []survey.Pool
	Nodes       []kube.Node
	Autoscalers []deployments.Autoscaler
	Gaps        []string
}

// Take classifies every Node. A pool without Nodes is listed too, as it also has an owner.
func Take(s Sources, now time.Time) Snapshot {
	snapshot := Snapshot{
		APIVersion:  APIVersion,
		ClusterName: s.Cluster.Name,
		ClusterID:   s.Cluster.ID,
		GeneratedAt: now.UTC().Truncate(time.Second),
		Gaps:        s.Gaps,
		Groups:      groups(s),
		Autoscalers: []Autoscaler{},
	}
	for _, a := range s.Autoscalers {
		snapshot.Autoscalers = append(snapshot.Autoscalers, Autoscaler{
			Namespace: a.Deployment.Namespace, Name: a.Deployment.Name, Replicas: a.Replicas(), Running: a.Running(),
			Version: a.Version(), Image: a.Container.Image, Ours: a.Ours,
		})
	}
	return snapshot
}

type groupKey struct {
	manager      Manager
	name, poolID string
}

func groups(s Sources) []Group {
	byKey := map[groupKey]Group{}
	poolKeys := map[string]groupKey{}
	for _, pool := range s.Pools {
		group := poolGroup(pool)
		poolKeys[pool.ID] = groupKey{group.Manager, group.Name, group.PoolID}
		byKey[poolKeys[pool.ID]] = group
	}
	index := survey.NewIndex(s.Cluster.Pools)
	for _, node := range s.Nodes {
		poolID, _ := index.PoolID(node)
		key := classify(node, poolKeys[poolID])
		group := byKey[key]
		group.Manager = key.manager
		group.Name = key.name
		group.PoolID = key.poolID
		group.Nodes = append(group.Nodes, node.Name)
		byKey[key] = group
	}

	all := make([]Group, 0, len(byKey))
	for _, group := range byKey {
		slices.Sort(group.Nodes)
		all = append(all, group)
	}
	order := []Manager{ThisAutoscaler, DOKSAutoscaler, FixedPool, Karpenter, Standalone, Unknown}
	slices.SortFunc(all, func(a, b Group) int {
		return cmp.Or(
			slices.Index(order, a.Manager)-slices.Index(order, b.Manager),
			cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.PoolID, b.PoolID),
		)
	})
	return all
}

func poolGroup(pool survey.Pool) Group {
	group := Group{
		Name:   pool.Name,
		PoolID: pool.ID,
		Size:   pool.Size,
		Limits: &Limits{Min: pool.ConfiguredMin, Max: pool.ConfiguredMax},
		Nodes:  []string{},
	}
	switch pool.Owner {
	case nodepools.OwnerThis:
		group.Manager = ThisAutoscaler
	case nodepools.OwnerManaged:
		group.Manager = DOKSAutoscaler
	case nodepools.OwnerNone:
		group.Manager = FixedPool
		group.Limits = nil
	}
	return group
}

// classify takes the key of the node's DOKS pool, which is zero if it has none.
func classify(node kube.Node, pool groupKey) groupKey {
	karpenterPool := cmp.Or(node.Labels["karpenter.sh/nodepool"], node.Labels["karpenter.sh/provisioner-name"])
	switch {
	// Karpenter's providers for DigitalOcean work through pools that DOKS takes for fixed.
	case karpenterPool != "" && (pool.manager == "" || pool.manager == FixedPool):
		return groupKey{manager: Karpenter, name: karpenterPool}
	case pool.manager != "":
		return pool
	case node.Labels[doksnode.LabelPoolID] != "":
		return groupKey{
			manager: Unknown,
			name:    node.Labels[doksnode.LabelPool],
			poolID:  node.Labels[doksnode.LabelPoolID],
		}
	case isDroplet(node.ProviderID):
		return groupKey{manager: Standalone, name: node.ProviderID}
	default:
		return groupKey{manager: Unknown, name: node.ProviderID}
	}
}

func isDroplet(id string) bool {
	number, ok := strings.CutPrefix(id, doksnode.ProviderID(""))
	_, err := strconv.ParseUint(number, 10, 64)
	return ok && err == nil
}
