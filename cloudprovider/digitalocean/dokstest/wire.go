package dokstest

import "time"

// The API's JSON. godo's types would not do, as they omit zero values that the API sends.

// document is the root of every response; each endpoint sets its own fields.
type document struct {
	Clusters []wireCluster `json:"kubernetes_clusters,omitzero"`
	Cluster  *wireCluster  `json:"kubernetes_cluster,omitzero"`
	Pools    []wirePool    `json:"node_pools,omitzero"`
	Pool     *wirePool     `json:"node_pool,omitzero"`
	Template *wireTemplate `json:"template,omitzero"`
	Messages []struct{}    `json:"messages,omitzero"`
	Options  *wireOptions  `json:"options,omitzero"`
	Sizes    []wireSize    `json:"sizes,omitzero"`
	Account  *wireAccount  `json:"account,omitzero"`
	Droplets []struct{}    `json:"droplets,omitzero"`
	Links    *wireLinks    `json:"links,omitzero"`
	Meta     *wireMeta     `json:"meta,omitzero"`

	Error     string `json:"id,omitzero"`
	Message   string `json:"message,omitzero"`
	RequestID string `json:"request_id,omitzero"`
}

type wireLinks struct {
	Pages struct {
		First string `json:"first,omitzero"`
		Prev  string `json:"prev,omitzero"`
		Next  string `json:"next,omitzero"`
		Last  string `json:"last,omitzero"`
	} `json:"pages,omitzero"`
}

type wireMeta struct {
	Total int `json:"total"`
}

type wireCluster struct {
	ID             string     `json:"id"`
	Name           string     `json:"name"`
	Region         string     `json:"region"`
	Version        string     `json:"version"`
	ClusterSubnet  string     `json:"cluster_subnet"`
	Endpoint       string     `json:"endpoint"`
	Tags           []string   `json:"tags"`
	Pools          []wirePool `json:"node_pools"`
	SurgeUpgrade   bool       `json:"surge_upgrade"`
	AutoUpgrade    bool       `json:"auto_upgrade"`
	HA             bool       `json:"ha"`
	Autoscaler     *struct{}  `json:"cluster_autoscaler_configuration"`
	Status         wireStatus `json:"status"`
	MaxPodsPerNode int        `json:"max_pods_per_node,omitempty"`
	NVIDIAPlugin   wireSwitch `json:"nvidia_gpu_device_plugin"`
	AMDPlugin      wireSwitch `json:"amd_gpu_device_plugin"`
}

type wireSwitch struct {
	Enabled bool `json:"enabled"`
}

type wireStatus struct {
	State string `json:"state"`
}

type wirePool struct {
	ID        string            `json:"id"`
	Name      string            `json:"name"`
	Size      string            `json:"size"`
	Count     int               `json:"count"`
	Tags      []string          `json:"tags"`
	Labels    map[string]string `json:"labels"`
	Taints    []Taint           `json:"taints,omitempty"`
	AutoScale bool              `json:"auto_scale"`
	MinNodes  int               `json:"min_nodes"`
	MaxNodes  int               `json:"max_nodes"`
	Nodes     []wireNode        `json:"nodes"`
}

// poolInput is the body of a POST or PUT. Nil means absent.
type poolInput struct {
	Name      string            `json:"name"`
	Size      string            `json:"size"`
	Count     *int              `json:"count"`
	Tags      []string          `json:"tags"`
	Labels    map[string]string `json:"labels"`
	Taints    []Taint           `json:"taints"`
	AutoScale *bool             `json:"auto_scale"`
	MinNodes  *int              `json:"min_nodes"`
	MaxNodes  *int              `json:"max_nodes"`
}

type wireNode struct {
	ID        string     `json:"id"`
	Name      string     `json:"name"`
	Status    wireStatus `json:"status"`
	DropletID *string    `json:"droplet_id,omitzero"`
	CreatedAt time.Time  `json:"created_at"`
	UpdatedAt time.Time  `json:"updated_at"`
}

type wireTemplate struct {
	ClusterUUID string            `json:"cluster_uuid"`
	Name        string            `json:"name"`
	Slug        string            `json:"slug"`
	Labels      map[string]string `json:"labels"`
	Taints      []string          `json:"taints"`
	Capacity    wireResources     `json:"capacity"`
	Allocatable wireResources     `json:"allocatable"`
	GPU         *wireGPU          `json:"gpu,omitzero"`
}

type wireResources struct {
	CPU      int    `json:"cpu"`
	MilliCPU int    `json:"cpu_milli_cores"`
	Memory   string `json:"memory"`
	Pods     int    `json:"pods"`
}

type wireGPU struct {
	Vendor string `json:"vendor"`
	Model  string `json:"model"`
	Count  int    `json:"count"`
}

type wireOptions struct {
	Regions  []wireSlug    `json:"regions"`
	Versions []wireVersion `json:"versions"`
	Sizes    []wireSlug    `json:"sizes"`
}

type wireSlug struct {
	Name string `json:"name"`
	Slug string `json:"slug"`
}

type wireVersion struct {
	Slug              string   `json:"slug"`
	KubernetesVersion string   `json:"kubernetes_version"`
	SupportedFeatures []string `json:"supported_features"`
}

type wireSize struct {
	Slug         string       `json:"slug"`
	Memory       int          `json:"memory"`
	VCPUs        int          `json:"vcpus"`
	Disk         int          `json:"disk"`
	PriceMonthly float64      `json:"price_monthly"`
	PriceHourly  float64      `json:"price_hourly"`
	Regions      []string     `json:"regions"`
	Available    bool         `json:"available"`
	Description  string       `json:"description"`
	GPUInfo      *wireGPUInfo `json:"gpu_info,omitzero"`
}

type wireGPUInfo struct {
	Count int    `json:"count"`
	Model string `json:"model"`
}

type wireAccount struct {
	UUID          string `json:"uuid"`
	Email         string `json:"email"`
	EmailVerified bool   `json:"email_verified"`
	Status        string `json:"status"`
	StatusMessage string `json:"status_message"`
	DropletLimit  *int   `json:"droplet_limit,omitzero"`
}

// convert maps a slice. The result is never nil, so that it is encoded as a list.
func convert[From, To any](from []From, f func(From) To) []To {
	to := make([]To, len(from))
	for i, item := range from {
		to[i] = f(item)
	}
	return to
}
