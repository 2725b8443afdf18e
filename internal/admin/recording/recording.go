// Package recording saves what the commands read of a cluster as JSON, so that they can answer without it.
package recording

import (
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

// Every recording begins with its kind and the version of its format. Within a version, fields are only ever added.
const (
	kind    = "doks-autoscaler recording"
	version = 1
)

type header struct {
	Kind    string `json:"kind" anonymize:"keep"`
	Version int    `json:"version"`
}

// Recording is a cluster at one moment. Its objects are trimmed as the daemon's view trims them, and so have no
// environment, arguments, images or secrets.
type Recording struct {
	header
	At         time.Time `json:"at"`
	Anonymized bool      `json:"anonymized,omitempty"`

	Cluster Cluster `json:"cluster"`
	Sizes   []Size  `json:"sizes" anonymize:"keep"`
	// DropletRoom is that of [survey.Market].
	DropletRoom *int   `json:"dropletRoom,omitempty"`
	Pools       []Pool `json:"pools"`
	// Uncreated holds the sizes that have no pool yet.
	Uncreated  []Pool      `json:"uncreatedPools,omitempty"`
	Allowances []Allowance `json:"allowances,omitempty"`
	Autoscaler Autoscaler  `json:"autoscaler"`

	Kubernetes objects.Set          `json:"kubernetes"`
	Operators  map[types.UID]string `json:"operatorsOfDeployments,omitempty"`
	Usage      usage.Measured       `json:"usage,omitzero"`
	Managed    []survey.Managed     `json:"managedRequests,omitempty"`
	Decisions  []decision.Decision  `json:"decisions,omitempty"`
}

// Cluster is what DigitalOcean says of the cluster itself.
type Cluster struct {
	ID         string   `json:"id"`
	Name       string   `json:"name"`
	Region     string   `json:"region" anonymize:"keep"`
	Version    string   `json:"version" anonymize:"keep"`
	State      string   `json:"state" anonymize:"keep"`
	PluginsOff []string `json:"pluginsOff,omitempty" anonymize:"keep"`
	// MaxPodsPerNode is 0 if the cluster has DOKS's default.
	MaxPodsPerNode int `json:"maxPodsPerNode,omitempty"`
}

// Size is one of DigitalOcean's. Offered says whether DOKS takes it in the cluster's region.
type Size struct {
	Slug        string  `json:"slug"`
	Description string  `json:"description"`
	VCPUs       int     `json:"vcpus"`
	MemoryMiB   int     `json:"memoryMiB"`
	DiskGB      int     `json:"diskGB"`
	Hourly      float64 `json:"hourlyPrice"`
	Monthly     float64 `json:"monthlyPrice"`
	GPUs        int     `json:"gpus,omitempty"`
	GPUVendor   string  `json:"gpuVendor,omitempty"`
	GPUModel    string  `json:"gpuModel,omitempty"`
	Offered     bool    `json:"offered"`
}

// Allowance is a limit that pools share.
type Allowance struct {
	Parent string             `json:"parent,omitempty"`
	Left   float64            `json:"left"`
	Takes  map[string]float64 `json:"takes"`
}

// Autoscaler is what is known of ours. The fields are those of [survey.Facts] and [survey.Daemon].
type Autoscaler struct {
	Installed  bool      `json:"installed"`
	Deployment types.UID `json:"deploymentUID,omitempty"`
	// Settings spells those of its flags that bear on planning, where they differ from the defaults.
	Settings      []string `json:"settings,omitempty" anonymize:"keep"`
	FlagsAssumed  bool     `json:"flagsAssumed,omitempty"`
	MaxHourlyCost *float64 `json:"maxHourlyCost,omitempty"`
	TimeZone      string   `json:"timeZone,omitempty" anonymize:"keep"`

	Status   *status.Document `json:"status,omitempty"`
	NoStatus string           `json:"whyNoStatus,omitempty"`
	Missing  bool             `json:"statusMissing,omitempty"`
	Stopped  bool             `json:"stopped,omitempty"`
	// LoopedAt is zero unless the autoscaler's own status was fresh.
	LoopedAt  time.Time         `json:"loopedAt,omitzero"`
	Unhealthy bool              `json:"unhealthy,omitempty"`
	BackOff   map[string]string `json:"backOff,omitempty"`
}

// Of records a cluster that has just been read. It shares that cluster's objects.
func Of(c *survey.Cluster) (*Recording, error) {
	if len(c.Sizes) == 0 {
		return nil, errors.New("the sizes cannot be read; check that the token has the scope sizes:read")
	}
	r := &Recording{
		header: header{Kind: kind, Version: version},
		At:     c.Now.UTC(),
		Cluster: Cluster{
			ID:             c.DOKS.ID,
			Name:           c.DOKS.Name,
			Region:         c.DOKS.Region,
			Version:        c.DOKS.Version,
			State:          c.DOKS.State,
			MaxPodsPerNode: c.DOKS.MaxPodsPerNode,
			PluginsOff:     c.DOKS.PluginsOff,
		},
		DropletRoom: c.DropletRoom,
		Autoscaler:  autoscalerOf(c),
		Kubernetes:  c.Objects,
		Operators:   c.Operators,
		Usage:       c.Usage,
		Managed:     c.Managed,
		Decisions:   c.Decisions,
	}
	for _, slug := range slices.Sorted(maps.Keys(c.Sizes)) {
		s := c.Sizes[slug]
		r.Sizes = append(r.Sizes, Size{
			Slug:        slug,
			Description: s.Description,
			VCPUs:       s.VCPUs,
			MemoryMiB:   s.MemoryMiB,
			DiskGB:      s.DiskGB,
			Hourly:      s.PriceHourly,
			Monthly:     s.PriceMonthly,
			GPUs:        s.GPU.Count,
			GPUVendor:   s.GPU.Vendor,
			GPUModel:    s.GPU.Model,
			Offered:     c.Offers[slug],
		})
	}
	for _, pool := range c.Pools.All {
		r.Pools = append(r.Pools, poolOf(pool))
	}
	for _, pool := range c.Pools.Uncreated {
		r.Uncreated = append(r.Uncreated, poolOf(pool))
	}
	for _, a := range c.Pools.Allowances {
		r.Allowances = append(r.Allowances, Allowance{Parent: a.Parent, Left: a.Left, Takes: a.Takes})
	}
	return r, nil
}

func autoscalerOf(c *survey.Cluster) Autoscaler {
	d := c.Pools.Daemon
	// The name of its Lease is the one flag that holds a user's own words, and no plan depends on it.
	flags := c.Flags
	flags.Lease = drain.ParseFlags(nil).Lease
	a := Autoscaler{
		Installed:     c.Installed,
		Deployment:    c.OwnDeployment,
		Settings:      flags.Args(),
		FlagsAssumed:  c.FlagsAssumed,
		MaxHourlyCost: c.Pools.Budget,
		TimeZone:      c.Pools.TimeZone,
		NoStatus:      d.Unknown,
		Missing:       d.Missing,
		Stopped:       d.Stopped,
	}
	if d.Document != nil {
		// The pools and the settings have taken in the rest.
		a.Status = &status.Document{
			ClusterID:        d.Document.ClusterID,
			ChangedAt:        d.Document.ChangedAt,
			Status:           d.Document.Status,
			AutoscalerDrains: d.Document.AutoscalerDrains,
		}
	}
	if d.Autoscaler != nil {
		a.LoopedAt = d.Autoscaler.LoopedAt
		a.Unhealthy = d.Autoscaler.Unhealthy
		a.BackOff = d.Autoscaler.BackOff
	}
	return a
}

// Open returns the cluster as it was. It shares the recording's objects.
func (r *Recording) Open() *survey.Cluster {
	a := r.Autoscaler
	f := survey.Facts{
		Market: survey.Market{
			Sizes:       map[string]doks.Size{},
			Offers:      family.Offers{},
			DropletRoom: r.DropletRoom,
		},
		DOKS: doks.Cluster{
			ID:             r.Cluster.ID,
			Name:           r.Cluster.Name,
			Region:         r.Cluster.Region,
			Version:        r.Cluster.Version,
			State:          r.Cluster.State,
			MaxPodsPerNode: r.Cluster.MaxPodsPerNode,
			PluginsOff:     r.Cluster.PluginsOff,
		},
		Pools:         survey.Pools{Budget: a.MaxHourlyCost, TimeZone: a.TimeZone},
		Objects:       r.Kubernetes,
		Operators:     r.Operators,
		FlagsAssumed:  a.FlagsAssumed,
		Installed:     a.Installed,
		OwnDeployment: a.Deployment,
		Usage:         r.Usage,
		Managed:       r.Managed,
		Decisions:     r.Decisions,
	}
	view.TrimPods(f.Objects.Pods)
	for _, s := range r.Sizes {
		f.Offers[s.Slug] = s.Offered
		f.Sizes[s.Slug] = doks.Size{
			Slug:         s.Slug,
			Description:  s.Description,
			VCPUs:        s.VCPUs,
			MemoryMiB:    s.MemoryMiB,
			DiskGB:       s.DiskGB,
			PriceHourly:  s.Hourly,
			PriceMonthly: s.Monthly,
			GPU:          doks.GPU{Vendor: s.GPUVendor, Model: s.GPUModel, Count: s.GPUs},
		}
	}
	for _, pool := range r.Pools {
		opened := pool.open()
		f.Pools.All = append(f.Pools.All, opened)
		f.DOKS.Pools = append(f.DOKS.Pools, opened.API)
	}
	for _, pool := range r.Uncreated {
		f.Pools.Uncreated = append(f.Pools.Uncreated, pool.open())
	}
	for _, allowance := range r.Allowances {
		f.Pools.Allowances = append(f.Pools.Allowances, nodepools.Allowance{
			Parent: allowance.Parent,
			Left:   allowance.Left,
			Takes:  allowance.Takes,
		})
	}
	f.Pools.Daemon = survey.Daemon{Document: a.Status, Unknown: a.NoStatus, Missing: a.Missing, Stopped: a.Stopped}
	if !a.LoopedAt.IsZero() {
		f.Pools.Daemon.Autoscaler = &status.Autoscaler{LoopedAt: a.LoopedAt, Unhealthy: a.Unhealthy, BackOff: a.BackOff}
	}
	return survey.NewCluster(f, drain.ParseFlags(a.Settings), r.At)
}
