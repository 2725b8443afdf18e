package simulator

import (
	"errors"
	"fmt"
	"io"
	"log"
	"slices"
	"strings"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
)

// sample builds a cluster with a pool of each kind: fixed, tagged, tagged and empty, and managed by DOKS.
func (o options) sample() (*dokstest.Simulator, error) {
	if o.latency < 0 || o.bootTime < 0 || o.dropletLimit < 0 {
		return nil, errors.New("--latency, --boot-time and --droplet-limit must be zero or more")
	}
	sim := dokstest.New()
	sim.SetLatency(o.latency)
	sim.SetTimings(dokstest.Timings{Droplet: o.bootTime / 3, Running: o.bootTime, Gone: o.bootTime / 3})
	sim.SetDropletLimit(o.dropletLimit, 0)
	var slugs []string
	for _, size := range sim.Sizes() {
		slugs = append(slugs, size.Slug)
	}
	for _, slug := range o.soldOut {
		if !slices.Contains(slugs, slug) {
			return nil, fmt.Errorf("--sold-out: there is no size %q; choose from %s", slug, strings.Join(slugs, ", "))
		}
		sim.SetSoldOut(slug, true)
	}

	limits := func(minSize, maxSize int) []string {
		settings := pooltags.Settings{Enabled: new(true), Min: &minSize, Max: &maxSize}
		if minSize == 0 {
			settings.ScaleToZero = new(true)
		}
		return settings.Tags(pooltags.Prefix)
	}
	dedicated := func(to string) []dokstest.Taint {
		return []dokstest.Taint{{Key: "dedicated", Value: to, Effect: "NoSchedule"}}
	}
	sim.AddPool(dokstest.PoolSpec{Name: "system", Size: "s-2vcpu-4gb", Count: 2})
	sim.AddPool(dokstest.PoolSpec{Name: "web", Size: "s-4vcpu-8gb", Count: 3, Tags: limits(2, 10)})
	sim.AddPool(dokstest.PoolSpec{Name: "batch", Size: "s-8vcpu-16gb", Tags: limits(0, 5), Taints: dedicated("batch")})
	sim.AddPool(dokstest.PoolSpec{Name: "gpu", Size: "gpu-h100x1-80gb", Tags: limits(0, 2)})
	sim.AddPool(dokstest.PoolSpec{
		Name:      "legacy",
		Size:      "s-2vcpu-4gb",
		Count:     1,
		AutoScale: true,
		MinNodes:  1,
		MaxNodes:  3,
		Taints:    dedicated("legacy"),
	})
	return sim, nil
}

// narrate announces the simulator, and then reports each write.
func narrate(sim *dokstest.Simulator, url string, w io.Writer) {
	logger := log.New(w, "", log.Ltime)
	logger.Printf(
		"Simulating cluster %q with %d pools at %s; Ctrl-C stops it",
		dokstest.ClusterName,
		len(sim.Pools()),
		url,
	)
	sim.SetHooks(dokstest.Hooks{After: func(r dokstest.Request) {
		if !r.IsWrite() {
			return
		}
		target := r.Path
		if r.Before != nil {
			target = r.Before.Name
		}
		logger.Printf("%s %q %#q: %d", r.Method, target, strings.TrimSpace(r.NodeID+r.Body), r.Status)
	}})
}
