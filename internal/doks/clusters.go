package doks

import (
	"context"
	"net/http"
)

// wireCluster stands in for godo's cluster, which fails on states that it does not know.
type wireCluster struct {
	ID      string     `json:"id"`
	Name    string     `json:"name"`
	Region  string     `json:"region"`
	Version string     `json:"version"`
	Tags    []string   `json:"tags"`
	Pools   []wirePool `json:"node_pools"`
	Status  struct {
		State string `json:"state"`
	} `json:"status"`
	MaxPodsPerNode int        `json:"max_pods_per_node"`
	NVIDIA         wireSwitch `json:"nvidia_gpu_device_plugin"`
	AMD            wireSwitch `json:"amd_gpu_device_plugin"`
	RDMA           wireSwitch `json:"rdma_shared_dev_plugin"`
}

type wireSwitch struct {
	Enabled *bool `json:"enabled"`
}

func (w wireCluster) cluster() (Cluster, error) {
	if w.ID == "" {
		return Cluster{}, errorf(Malformed, "the API sent a cluster without an id")
	}
	pools, err := toPools(w.Pools)
	c := Cluster{
		ID:             w.ID,
		Name:           w.Name,
		Region:         w.Region,
		Version:        w.Version,
		State:          w.Status.State,
		Tags:           w.Tags,
		Pools:          pools,
		MaxPodsPerNode: w.MaxPodsPerNode,
	}
	for name, plugin := range map[string]wireSwitch{"nvidia": w.NVIDIA, "amd": w.AMD, "rdma": w.RDMA} {
		if plugin.Enabled != nil && !*plugin.Enabled {
			c.PluginsOff = append(c.PluginsOff, name)
		}
	}
	return c, err
}

type clusterPage struct {
	paging
	Clusters []wireCluster `json:"kubernetes_clusters"`
}

func (p clusterPage) Items() []wireCluster { return p.Clusters }

// Clusters lists the team's clusters.
func (c *Client) Clusters(ctx context.Context) ([]Cluster, error) {
	r := route{method: http.MethodGet, pattern: clustersPath, scope: readScope}
	wire, err := listAll[clusterPage](ctx, c, r, func(w wireCluster) string { return w.ID })
	if err != nil {
		return nil, err
	}
	clusters := make([]Cluster, len(wire))
	for i, w := range wire {
		if clusters[i], err = w.cluster(); err != nil {
			return nil, err
		}
	}
	return clusters, nil
}

// Cluster reads one cluster.
func (c *Client) Cluster(ctx context.Context, id string) (Cluster, error) {
	var reply struct {
		Cluster wireCluster `json:"kubernetes_cluster"`
	}
	r := route{method: http.MethodGet, pattern: clustersPath + "/{}", scope: readScope, ids: []string{id}}
	if err := c.call(ctx, r, nil, &reply); err != nil {
		return Cluster{}, err
	}
	return reply.Cluster.cluster()
}
