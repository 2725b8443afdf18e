// Package builtin compiles the provider into a Cluster Autoscaler 1.36 of your own. Import it
// for its effect in the autoscaler's main package,
//
//	import _ "github.com/doks-autoscaler/doks-autoscaler/cloudprovider/builtin"
//
// and run that with --cloud-provider=doks and --cloud-config.
//
// It only translates: all logic is in package digitalocean. The project's CI does not have the
// autoscaler's module, and checks only this package's formatting.
package builtin

import (
	"context"
	"fmt"

	"k8s.io/autoscaler/cluster-autoscaler/cloudprovider"
	"k8s.io/autoscaler/cluster-autoscaler/cloudprovider/builder"
	coreoptions "k8s.io/autoscaler/cluster-autoscaler/core/options"
	"k8s.io/client-go/informers"
	"k8s.io/klog/v2"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/statestore"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
)

// Upstream's provider has the name "digitalocean".
const name = "doks"

func init() { builder.RegisterCloudProvider(name, build) }

func build(opts *coreoptions.AutoscalerOptions, discovery cloudprovider.NodeGroupDiscoveryOptions,
	limiter *cloudprovider.ResourceLimiter, _ informers.SharedInformerFactory,
) cloudprovider.CloudProvider {
	core, err := load(opts.CloudConfig,
		digitalocean.WithNodeSpecs(discovery.NodeGroupSpecs...),
		// Not the autoscaler's informers: those start after the provider is built, and never say that they are stale.
		digitalocean.WithClusterView(view.New(opts.KubeClient, klog.Background())),
		digitalocean.WithStore(statestore.Store{ConfigMaps: opts.KubeClient.CoreV1().ConfigMaps(opts.ConfigNamespace)}),
		digitalocean.WithNodeLister(opts.KubeClient.CoreV1().Nodes().List))
	if err != nil {
		// A builder cannot return an error, and on nil the autoscaler panics without the cause.
		panic(fmt.Errorf("cloud provider %s: %w", name, err))
	}
	return &provider{core: core, limiter: limiter}
}

func load(path string, options ...digitalocean.Option) (*digitalocean.Provider, error) {
	config, warnings, err := digitalocean.LoadConfig(path)
	for _, warning := range warnings {
		klog.InfoS("Warning: check the cloud config", "why", warning)
	}
	if err != nil {
		return nil, err
	}
	core, err := digitalocean.New(config, options...)
	if err != nil {
		return nil, err
	}
	// The autoscaler asks for groups before its first Refresh.
	return core, core.Load(context.Background())
}
