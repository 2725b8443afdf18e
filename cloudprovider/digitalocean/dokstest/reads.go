package dokstest

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"
)

func (s *Simulator) listClusters(c *call) *reply {
	clusters, doc := paginate(c, s.clusters)
	doc.Clusters = convert(clusters, s.wireCluster)
	return respond(http.StatusOK, doc)
}

func (s *Simulator) getCluster(c *call) *reply {
	return respond(http.StatusOK, document{Cluster: new(s.wireCluster(c.cluster))})
}

func (s *Simulator) listPools(c *call) *reply {
	pools := s.listedPools(c.cluster)
	doc := document{}
	if s.behavior.PagedPools {
		pools, doc = paginate(c, pools)
	}
	doc.Pools = pools
	return respond(http.StatusOK, doc)
}

func (s *Simulator) getPool(c *call) *reply {
	if s.history.lag.Pool == 0 {
		return respond(http.StatusOK, document{Pool: new(c.pool.wire())})
	}
	for _, pool := range s.shownPools(c.cluster, s.history.lag.Pool, &s.history.reads) {
		if pool.ID == c.PoolID {
			return respond(http.StatusOK, document{Pool: &pool})
		}
	}
	return fail(http.StatusNotFound, "")
}

func (s *Simulator) listStatusMessages(*call) *reply {
	return respond(http.StatusOK, document{Messages: []struct{}{}})
}

func (s *Simulator) getTemplate(c *call) *reply {
	// What a real template was seen to lack, compared with a real node of its size.
	const systemMilliCPU, systemMiB = 502, 62
	spec, size := c.pool.spec, s.size(c.pool.spec.Size)
	if status := s.behavior.FixedTemplateStatus; status >= http.StatusBadRequest && !spec.AutoScale {
		return fail(status, "")
	}
	milliCPU := size.AllocatableMilliCPU
	mib := size.AllocatableMiB
	if !s.behavior.TemplateIsGross {
		milliCPU -= systemMilliCPU
		mib -= systemMiB
	}
	t := wireTemplate{
		ClusterUUID: c.cluster.id, Name: spec.Name, Slug: size.Slug,
		Labels:      map[string]string{"doks.digitalocean.com/node-pool": spec.Name},
		Taints:      convert(spec.Taints, Taint.text),
		Capacity:    resources(size.VCPUs*1000, size.MemoryMiB),
		Allocatable: resources(milliCPU, mib),
	}
	maps.Copy(t.Labels, spec.Labels)
	if size.GPU.Count > 0 {
		t.GPU = new(wireGPU(size.GPU))
		t.Taints = append(t.Taints, Taint{Key: size.GPU.Resource(), Effect: "NoSchedule"}.text())
	}
	return respond(http.StatusOK, document{Template: &t})
}

func resources(milliCPU, mib int) wireResources {
	return wireResources{CPU: (milliCPU + 999) / 1000, MilliCPU: milliCPU, Memory: fmt.Sprintf("%dMi", mib), Pods: 110}
}

func (t Taint) text() string {
	if t.Value == "" {
		return t.Key + ":" + t.Effect
	}
	return t.Key + "=" + t.Value + ":" + t.Effect
}

func (s *Simulator) wireCluster(c *cluster) wireCluster {
	w := wireCluster{
		ID:             c.id,
		Name:           c.name,
		Region:         Region,
		Version:        Version,
		ClusterSubnet:  "10.244.0.0/15",
		Endpoint:       "https://" + c.id + ".k8s.dokstest.invalid",
		Tags:           s.shownTags(c, c.tags...),
		Pools:          s.listedPools(c),
		SurgeUpgrade:   true,
		Status:         wireStatus{State: "running"},
		MaxPodsPerNode: c.maxPods,
		NVIDIAPlugin: wireSwitch{
			!slices.Contains(c.pluginsOff, "nvidia"),
		},
		AMDPlugin: wireSwitch{!slices.Contains(c.pluginsOff, "amd")},
	}
	if c.upgrading {
		w.Status.State = "upgrading"
	}
	return w
}

// wire shares the pool's labels and taints, which are replaced and never edited.
func (p *Pool) wire() wirePool {
	w := wirePool{
		ID: p.id, Name: p.spec.Name, Size: p.spec.Size, Count: p.count(),
		Tags:   p.sim.shownTags(p.cluster, slices.Concat([]string{"k8s:worker"}, p.spec.Tags)...),
		Labels: p.spec.Labels, Taints: p.spec.Taints, AutoScale: p.spec.AutoScale,
		Nodes: make([]wireNode, 0, len(p.nodes)),
	}
	if w.AutoScale {
		w.MinNodes = p.spec.MinNodes
		w.MaxNodes = p.spec.MaxNodes
	}
	for _, n := range p.nodes {
		if p.lists(n) {
			w.Nodes = append(w.Nodes, wireNode{
				ID: n.id, Name: n.name, Status: wireStatus{State: string(n.state)},
				DropletID: p.sim.behavior.PendingDropletID.spell(n.dropletID),
				CreatedAt: n.orderedAt.UTC().Truncate(time.Second), UpdatedAt: n.updatedAt.UTC().Truncate(time.Second),
			})
		}
	}
	return w
}

func (spelling DropletIDSpelling) spell(id int) *string {
	switch {
	case id != 0 || spelling == DropletIDZero:
		return new(strconv.Itoa(id))
	case spelling == DropletIDAbsent:
		return nil
	case spelling == DropletIDSpace:
		return new(" ")
	}
	return new("")
}
