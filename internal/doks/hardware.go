package doks

import (
	"context"
	"net/http"
	"regexp"
	"strings"

	"github.com/digitalocean/godo"
	"k8s.io/apimachinery/pkg/api/resource"
)

type sizePage struct {
	paging
	Sizes []godo.Size `json:"sizes"`
}

func (p sizePage) Items() []godo.Size { return p.Sizes }

// Sizes lists every Droplet size, with its price.
func (c *Client) Sizes(ctx context.Context) ([]Size, error) {
	r := route{method: http.MethodGet, pattern: "/v2/sizes", scope: "sizes:read"}
	wire, err := listAll[sizePage](ctx, c, r, func(s godo.Size) string { return s.Slug })
	if err != nil {
		return nil, err
	}
	sizes := make([]Size, len(wire))
	for i, w := range wire {
		sizes[i] = Size{
			Slug:         w.Slug,
			Description:  w.Description,
			VCPUs:        w.Vcpus,
			MemoryMiB:    w.Memory,
			DiskGB:       w.Disk,
			PriceHourly:  max(w.PriceHourly, 0),
			PriceMonthly: w.PriceMonthly,
			Available:    w.Available,
			Regions:      w.Regions,
		}
		if w.GPUInfo != nil {
			vendor, model, _ := strings.Cut(strings.ToLower(w.GPUInfo.Model), "_")
			sizes[i].GPU = GPU{Vendor: vendor, Model: model, Count: w.GPUInfo.Count}
		}
	}
	return sizes, nil
}

// KubernetesSizes lists the slugs that DOKS takes, in any region.
func (c *Client) KubernetesSizes(ctx context.Context) ([]string, error) {
	var reply struct {
		Options godo.KubernetesOptions `json:"options"`
	}
	r := route{method: http.MethodGet, pattern: "/v2/kubernetes/options", scope: readScope}
	if err := c.call(ctx, r, nil, &reply); err != nil {
		return nil, err
	}
	var slugs []string
	for _, size := range reply.Options.Sizes {
		if size != nil {
			slugs = append(slugs, size.Slug)
		}
	}
	if len(slugs) == 0 {
		return nil, errorf(Malformed, "the reply to %s holds no sizes", r)
	}
	return slugs, nil
}

// Template asks what a pool's next node will be like. The route takes the pool's name.
func (c *Client) Template(ctx context.Context, cluster, poolName string) (Template, error) {
	var reply godo.KubernetesNodePoolTemplate
	r := route{
		method:  http.MethodGet,
		pattern: clustersPath + "/{}/node_pools_template/{}",
		scope:   readScope,
		ids:     []string{cluster, poolName},
	}
	if err := c.call(ctx, r, nil, &reply); err != nil {
		return Template{}, err
	}
	w := reply.Template
	if w == nil {
		return Template{}, errorf(Malformed, "the reply to %s holds no template", r)
	}
	t := Template{
		Size:        w.Slug,
		Labels:      w.Labels,
		Capacity:    toResources(w.Capacity),
		Allocatable: toResources(w.Allocatable),
	}
	if w.Gpu != nil {
		t.GPU = GPU{Vendor: strings.ToLower(w.Gpu.Vendor), Model: w.Gpu.Model, Count: int(w.Gpu.Count)}
	}
	for _, text := range w.Taints {
		pair, effect, _ := strings.Cut(text, ":")
		key, value, _ := strings.Cut(pair, "=")
		t.Taints = append(t.Taints, Taint{Key: key, Value: value, Effect: effect})
	}
	return t, nil
}

// plainQuantity has no exponent, with which parsing can take for ever.
var plainQuantity = regexp.MustCompile(`^\d{1,18}(\.\d{1,9})?(m|[kKMGT]i?)?$`)

// ParseQuantity reads an amount of a resource from text that cannot be trusted. It is zero if the text is no plain
// amount.
func ParseQuantity(text string) (amount resource.Quantity) {
	if plainQuantity.MatchString(text) {
		amount, _ = resource.ParseQuantity(text) // zero stands for the error
	}
	return amount
}

// toResources leaves the deprecated "cpu" field alone, as its unit has varied.
func toResources(w *godo.KubernetesNodePoolResources) Resources {
	if w == nil {
		return Resources{}
	}
	memory := ParseQuantity(w.Memory)
	return Resources{MilliCPU: max(w.CpuMilliCores, 0), MemoryBytes: max(memory.Value(), 0), Pods: max(w.Pods, 0)}
}
