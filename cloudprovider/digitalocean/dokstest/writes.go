package dokstest

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

func (s *Simulator) createPool(c *call) *reply {
	spec := c.input.over(PoolSpec{Size: c.input.Size})
	if s.size(spec.Size) == nil {
		return refuse("validation error: worker_node_pool_spec.invalid droplet size")
	}
	if refusal := cmp.Or(s.checkSpec(c, spec), s.checkOrder(spec.Size, spec.Count)); refusal != nil {
		return refusal
	}
	p := s.newPool(c.cluster, spec)
	p.setCount(spec.Count, api)
	c.PoolID = p.id
	return respond(http.StatusCreated, document{Pool: new(p.wire())})
}

func (s *Simulator) updatePool(c *call) *reply {
	p := c.pool
	old := c.pool.spec
	old.Count = p.count()
	spec := c.input.over(old)
	refusal := s.checkSpec(c, spec)
	switch {
	case refusal != nil:
	case spec.Count > old.Count && strings.HasSuffix(spec.Size, "-spot"):
		refusal = refuse("validation error: a spot node pool cannot be scaled up")
	case spec.Count > old.Count:
		refusal = s.checkOrder(spec.Size, spec.Count-old.Count)
	case spec.Count == 0 && old.Count > 0 && !spec.AutoScale:
		refusal = s.checkEmptying(p)
	}
	if refusal != nil {
		return refusal
	}
	if tags := c.input.Tags; tags == nil || len(tags) == 0 && s.behavior.EmptyTagsIgnored {
		spec.Tags = old.Tags
	} else {
		spec.Tags = s.storedTags(tags, false)
	}
	p.spec = spec
	p.setCount(spec.Count, api)
	return respond(http.StatusAccepted, document{Pool: new(p.wire())})
}

func (s *Simulator) deletePool(c *call) *reply {
	c.pool.delete(api)
	return &reply{status: http.StatusNoContent}
}

func (s *Simulator) deleteNode(c *call) *reply {
	p := c.pool
	n := c.pool.node(c.NodeID)
	how := deletion{replace: c.Query.Get("replace") == "1", skipDrain: c.Query.Get("skip_drain") == "1"}
	switch {
	case n == nil || !p.lists(n):
		return fail(http.StatusNotFound, "")
	case n.leaving():
		return s.deleteAgain(p, how)
	case n.state == Provisioning && s.behavior.ProvisioningDeleteStatus >= http.StatusBadRequest:
		return fail(s.behavior.ProvisioningDeleteStatus, "node is still provisioning")
	case s.behavior.LastPoolGuardsDelete && !how.replace && !p.spec.AutoScale && p.target() == 1:
		if refusal := s.checkEmptying(p); refusal != nil {
			return refusal
		}
	}
	p.record(func(o *Outcomes) { o.Deleted++ })
	p.deleteNode(n, how)
	return &reply{status: http.StatusAccepted}
}

func (s *Simulator) deleteAgain(p *Pool, how deletion) *reply {
	switch s.behavior.RepeatDelete {
	case RepeatAccepted:
	case RepeatNotFound:
		return fail(http.StatusNotFound, "")
	case RepeatRefused:
		return refuse("node is already being deleted")
	case RepeatDecrements:
		if !how.replace {
			p.setCount(max(0, p.count()-1), api)
		}
	}
	return &reply{status: http.StatusAccepted}
}

// over returns spec with the fields that the request sent.
func (in poolInput) over(spec PoolSpec) PoolSpec {
	spec.Name = cmp.Or(in.Name, spec.Name)
	spec.Count = *cmp.Or(in.Count, &spec.Count)
	spec.AutoScale = *cmp.Or(in.AutoScale, &spec.AutoScale)
	spec.MinNodes = *cmp.Or(in.MinNodes, &spec.MinNodes)
	spec.MaxNodes = *cmp.Or(in.MaxNodes, &spec.MaxNodes)
	if in.Tags != nil {
		spec.Tags = in.Tags
	}
	if in.Labels != nil {
		spec.Labels = in.Labels
	}
	if in.Taints != nil {
		spec.Taints = in.Taints
	}
	return spec
}

func (s *Simulator) checkSpec(c *call, spec PoolSpec) *reply {
	namesake := func(p *Pool) bool { return p != c.pool && p.cluster == c.cluster && p.spec.Name == spec.Name }
	switch {
	case spec.Name == "" && c.pool == nil:
		return refuse("validation error: name is required")
	case spec.Count < 0:
		return refuse("validation error: count must not be negative")
	case spec.AutoScale && (spec.MinNodes < 0 || spec.MinNodes > spec.MaxNodes):
		return refuse("validation error: min nodes must be between 0 and max nodes")
	case s.behavior.UniquePoolNames && c.input.Name != "" && slices.ContainsFunc(s.pools, namesake):
		return refuse("validation error: a node pool with this name already exists")
	}
	return s.checkTags(c.input.Tags)
}

// checkEmptying lets a fixed pool go to zero if another fixed pool has a node, or a GPU pool is then at zero.
func (s *Simulator) checkEmptying(p *Pool) *reply {
	status := cmp.Or(s.behavior.LastPoolStatus, http.StatusUnprocessableEntity)
	permits := func(other *Pool) bool {
		if other == p || other.target() == 0 {
			return s.size(other.spec.Size).GPU.Count > 0 && !other.deleted()
		}
		return !other.spec.AutoScale
	}
	switch {
	case status < http.StatusBadRequest || slices.ContainsFunc(s.poolsOf(p.cluster), permits):
		return nil
	case status >= http.StatusInternalServerError:
		return fail(status, "")
	}
	return fail(status, "validation error: the cluster needs a fixed-size node pool with at least one node")
}
