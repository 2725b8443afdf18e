// Package builtin compiles the provider into a Cluster Autoscaler 1.36 of your own. Import it
// for its effect in the autoscaler's main package,
//
//	import _ "github.com/doks-autoscaler/doks-autoscaler/cloudprovider/builtin"
//
// and run that with --cloud-provider=doks and --cloud-config.
//
// It is for release 1.36 alone. Release 1.35 has no way to register a provider, and 1.37 moves the interfaces to
// another module. Use the daemon with those, which works with the stock autoscaler from 1.35 on.
//
// It only translates: the logic is in the adapter that it shares with the daemon. The project's CI does not have the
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

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/readiness"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/statestore"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/safelog"
)

// Upstream's provider has the name "digitalocean".
const name = "doks"

func init() { builder.RegisterCloudProvider(name, build) }

func build(opts *coreoptions.AutoscalerOptions, discovery cloudprovider.NodeGroupDiscoveryOptions,
	limiter *cloudprovider.ResourceLimiter, _ informers.SharedInformerFactory,
) cloudprovider.CloudProvider {
	core, err := load(opts, discovery.NodeGroupSpecs)
	if err != nil {
		// A builder cannot return an error, and on nil the autoscaler panics without the cause.
		panic(fmt.Errorf("cloud provider %s: %w", name, err))
	}
	return &provider{core: core, limiter: limiter}
}

func load(opts *coreoptions.AutoscalerOptions, nodeSpecs []string) (*adapter.Provider, error) {
	log := safelog.Wrap(klog.Background())
	config, warnings, err := nodepools.LoadConfig(opts.CloudConfig)
	for _, warning := range warnings {
		log.Info("Warning: check the cloud config", "why", warning)
	}
	if err != nil {
		return nil, err
	}
	client := opts.KubeClient.CoreV1()
	forAdapter := adapter.Options{
		ListNodes:     client.Nodes().List,
		StartupTaints: readiness.KnownTaints{Keys: opts.StartupTaints, Prefixes: opts.StartupTaintPrefixes},
	}
	core, err := adapter.New(config, forAdapter,
		nodepools.WithNodeSpecs(nodeSpecs...),
		// Not the autoscaler's informers: those start after the provider is built, and never say that they are stale.
		nodepools.WithClusterView(view.New(opts.KubeClient, log)),
		nodepools.WithStore(statestore.Store{ConfigMaps: client.ConfigMaps(opts.ConfigNamespace)}),
	)
	if err != nil {
		return nil, err
	}
	// The autoscaler asks for groups before its first Refresh.
	return core, core.Load(context.Background())
}
