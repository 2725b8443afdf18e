package doks

import (
	"math"
	"slices"
	"strings"
	"time"
)

// Cluster is a DOKS cluster.
type Cluster struct {
	ID, Name, Region, Version, State string
	Tags                             []string
	Pools                            []Pool
	// MaxPodsPerNode is 0 if the cluster has DOKS's default.
	MaxPodsPerNode int
	// PluginsOff names the device plugins that DOKS does not run: by GPU vendor, or "rdma".
	PluginsOff []string
}

// Upgrading reports whether DOKS is replacing the cluster's nodes.
func (c Cluster) Upgrading() bool { return c.State == "upgrading" }

// Pool is a node pool as the API lists it.
type Pool struct {
	ID, Name, Size     string
	Count              int
	Tags               []string
	Labels             map[string]string
	Taints             []Taint
	AutoScale          bool
	MinNodes, MaxNodes int
	Nodes              []Node
	// Err says why the rest cannot be trusted, if it cannot. Count is then the number of listed nodes.
	Err error
}

// Taint is a taint that a pool puts on its nodes.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Effect string `json:"effect"`
}

// NodeState is a node's place in its life cycle. There is no failed state.
type NodeState string

// The documented states.
const (
	Provisioning NodeState = "provisioning"
	Running      NodeState = "running"
	Draining     NodeState = "draining"
	Deleting     NodeState = "deleting"
)

// Leaving reports whether the node is being removed.
func (s NodeState) Leaving() bool { return s == Draining || s == Deleting }

// Node is one node of a pool.
type Node struct {
	ID, Name string
	State    NodeState
	// DropletID is empty until the node has a Droplet.
	DropletID string
	CreatedAt time.Time
}

// PoolUpdate changes who owns a pool. It cannot hold a count; nil fields are not sent.
type PoolUpdate struct {
	Tags               []string
	AutoScale          *bool
	MinNodes, MaxNodes *int
}

// Size is a Droplet size.
type Size struct {
	Slug string
	// Description is DigitalOcean's name for its plan, such as "Basic".
	Description              string
	VCPUs, MemoryMiB, DiskGB int
	// The prices are in USD, and 0 when the API gives none.
	PriceHourly, PriceMonthly float64
	GPU                       GPU
	// Available sizes can be ordered in their Regions, unless they are sold out.
	Available bool
	Regions   []string
}

// ExactHourly returns the hourly price before the API rounded it to five decimals, after which two nodes
// of $24 a month seem to cost less than one of $48. Most sizes have a monthly price, spread over 672 hours.
func (s Size) ExactHourly() float64 {
	const hours, rounding = 672, 0.0000051
	if exact := s.PriceMonthly / hours; math.Abs(exact-s.PriceHourly) < rounding {
		return exact
	}
	return s.PriceHourly
}

// CPUClass sorts the sizes that may be compared by price.
type CPUClass string

// The classes.
const (
	SharedCPU    CPUClass = "shared"
	DedicatedCPU CPUClass = "dedicated"
	WithGPU      CPUClass = "gpu"
	UnknownCPU   CPUClass = "unknown"
)

// Class goes by the size list's description, since a slug does not tell.
func (s Size) Class() CPUClass {
	switch plan := strings.ToLower(s.Description); {
	case s.GPU.Count > 0:
		return WithGPU
	case plan == "":
		return UnknownCPU
	case strings.Contains(plan, "basic"), strings.Contains(plan, "shared"):
		return SharedCPU
	}
	return DedicatedCPU
}

// GPU describes the GPUs of one node. Count is 0 where there are none.
type GPU struct {
	Vendor, Model string
	Count         int
}

// Template is the API's forecast of a pool's next node. Figures that it lacks are zero.
type Template struct {
	Size                  string
	Labels                map[string]string
	Taints                []Taint
	Capacity, Allocatable Resources
	GPU                   GPU
}

// Resources is a node's capacity, or the part of it that pods can use.
type Resources struct{ MilliCPU, MemoryBytes, Pods int64 }

// Account is the team that the token belongs to.
type Account struct {
	DropletLimit int
	Status       string
}

// TagsHidden reports whether the token cannot read tags: DOKS tags every pool "k8s" itself.
func TagsHidden(pools []Pool) bool {
	return len(pools) > 0 && !slices.ContainsFunc(pools, func(p Pool) bool { return len(p.Tags) > 0 })
}

// IsGPUSize reports whether a size slug names a GPU Droplet.
func IsGPUSize(slug string) bool { return strings.HasPrefix(slug, "gpu-") }
