// Package daemon is what `run` and `serve` keep running. [Start] assembles it.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter/externalgrpc"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/journal"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/launcher"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/leader"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/listeners"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/meter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/priorities"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/reporter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/safelog"
	"github.com/doks-autoscaler/doks-autoscaler/internal/version"
)

// Options says what to serve, and where.
type Options struct {
	// CloudConfig, if set, is the path of a file that replaces Config.
	CloudConfig       string
	Config            nodepools.Config
	NodeSpecs         []string
	AutoscalerVersion string
	// AutoscalerArgs is the autoscaler's command line, where it is known.
	AutoscalerArgs []string
	// NoSurge evicts a lone replica without starting its successor first.
	NoSurge bool

	// Listen is host:port or unix:///path. If it is empty, the daemon makes private sockets; see
	// [Daemon.AutoscalerFlags]. An empty MetricsAddress serves no HTTP.
	Listen, MetricsAddress string
	Security               listeners.Security

	// Expander is nil for a daemon that serves none.
	Expander *Expander
	// Store stands in for the state ConfigMap of a simulated cluster.
	Store nodepools.Store

	// DryRun, if set, makes a daemon that serves no autoscaler, and only records what it would do.
	DryRun DryRun

	// Kubernetes is nil for a daemon that leaves Kubernetes alone.
	Kubernetes *Kubernetes
	Log        logr.Logger

	// The rest lets a simulation run the daemon without a socket.

	// Transport reaches DigitalOcean's API.
	Transport http.RoundTripper
	// InProcess takes each gRPC service in place of a listener, with the interceptors that its calls must pass.
	InProcess func(...grpc.UnaryServerInterceptor) grpc.ServiceRegistrar
	// Hostname replaces the machine's, by which an autoscaler beside us names itself in its Lease.
	Hostname string
}

// Daemon is a running provider, with the jobs around it.
type Daemon struct {
	options  Options
	log      logr.Logger
	registry *prometheus.Registry
	journal  *journal.Journal

	cluster  *cluster
	provider *adapter.Provider
	server   *externalgrpc.Server
	health   *health.Server
	// election is nil in a dry run.
	election *leader.Election
	pause    pauseState
	// keeper is nil if noKeeper says why.
	keeper   *priorities.Keeper
	noKeeper error
	// mover is nil without a view of Kubernetes.
	mover *drain.Controller
	// reporter and meter are nil without that view too.
	reporter *reporter.Reporter
	meter    *meter.Meter
	// wouldBe is what a dry run has last simulated, or nil.
	wouldBe atomic.Pointer[history.Simulated]

	listeners               *listeners.Group
	socket                  *listeners.Socket
	address, metricsAddress net.Addr
	expanderAddress         net.Addr
	autoscalerFlags         []string
	// interceptors see the autoscaler's calls before the provider does.
	interceptors []grpc.UnaryServerInterceptor

	ready    chan struct{}
	jobs     sync.WaitGroup
	stopJobs context.CancelFunc
}

// Start binds the addresses, then loads the pools in the background until that works. The end
// of ctx ends the start and the jobs, and the listeners serve until [Daemon.Stop].
func Start(ctx context.Context, o Options) (*Daemon, error) {
	o.Log = safelog.Wrap(o.Log)
	d := &Daemon{
		options: o, log: o.Log, registry: prometheus.NewRegistry(), health: health.NewServer(),
		listeners: listeners.NewGroup(o.Log), ready: make(chan struct{}),
	}
	d.journal = journal.New(d.registry, d.log)
	d.interceptors = append(d.interceptors, d.obeyPause)
	ctx, d.stopJobs = context.WithCancel(ctx)
	for _, part := range []func(context.Context) error{
		d.loadConfig,
		d.connect,
		// This comes before any waiting, so that mending a wrong config rolls a pod that is stuck on it.
		d.watchConfigMaps,
		d.findCluster,
		d.buildProvider,
		d.buildElection,
		d.buildMover,
		d.buildReporters,
		d.makeSockets,
		d.serveExpander,
		d.serveProvider,
		d.serveMetrics,
	} {
		if err := part(ctx); err != nil {
			d.Stop()
			return nil, err
		}
	}
	d.log.Info("Listening", "address", d.address, "metricsAddress", d.metricsAddress)
	d.keeper, d.noKeeper = d.newKeeper()
	d.jobs.Go(func() { d.work(ctx) })
	return d, nil
}

// loadConfig logs the warnings even if there is an error, as a misspelt key is often the cause.
func (d *Daemon) loadConfig(context.Context) (err error) {
	var warnings []string
	if path := d.options.CloudConfig; path != "" {
		d.options.Config, warnings, err = nodepools.LoadConfig(path)
	}
	for _, warning := range warnings {
		d.log.Info("Warning: check the cloud config", "why", warning)
	}
	return err
}

func (d *Daemon) buildProvider(context.Context) (err error) {
	o := d.options
	options := d.cluster.providerOptions(o.Store)
	if o.DryRun != nil {
		if d.cluster.view == nil {
			return fmt.Errorf("--dry-run needs Kubernetes: %w", cmp.Or(d.cluster.err, errNotNamed))
		}
		options = append(options, nodepools.AsObserver())
	}
	options = append(options,
		nodepools.WithDecisions(d.journal.Keep),
		nodepools.WithTransport(d.transport()),
		nodepools.WithLogger(d.log),
		nodepools.WithMetrics(d.registry),
		nodepools.WithNodeSpecs(o.NodeSpecs...),
	)
	forAdapter := adapter.Options{
		ListNodes:     d.cluster.listNodes,
		StartupTaints: launcher.StartupTaints(o.AutoscalerArgs),
	}
	d.provider, err = adapter.New(o.Config, forAdapter, options...)
	return errors.Join(err, version.CheckAutoscaler(o.AutoscalerVersion))
}

func (d *Daemon) makeSockets(context.Context) (err error) {
	if d.options.Listen != "" || d.options.DryRun != nil || d.options.InProcess != nil {
		return nil
	}
	if d.socket, err = listeners.NewSocket(listeners.SocketParents()...); err == nil {
		d.options.Listen, d.autoscalerFlags = d.socket.Address(), listeners.ProviderFlags(d.socket.ClientConfig())
	}
	return err
}

func (d *Daemon) serveProvider(context.Context) (err error) {
	if d.options.DryRun != nil {
		return nil
	}
	if d.options.InProcess != nil {
		d.server = externalgrpc.Register(d.options.InProcess(d.interceptors...), d.provider)
		return nil
	}
	d.setHealth(healthpb.HealthCheckResponse_NOT_SERVING)
	d.address, err = d.listeners.GRPC(d.options.Listen, d.options.Security, func(server *grpc.Server) {
		d.server = externalgrpc.Register(server, d.provider)
		healthpb.RegisterHealthServer(server, d.health)
		reflection.Register(server)
	}, grpc.ChainUnaryInterceptor(d.interceptors...))
	return err
}

func (d *Daemon) serveMetrics(context.Context) (err error) {
	if address := d.options.MetricsAddress; address != "" {
		if d.metricsAddress, err = d.listeners.HTTP(address, d.monitor()); err != nil {
			return fmt.Errorf("cannot use --metrics-address: %w", err)
		}
	}
	return nil
}

// work loads the pools, and then runs the leader's jobs.
func (d *Daemon) work(ctx context.Context) {
	if d.provider.Load(ctx) != nil {
		return // stopped
	}
	_, _ = d.readPause(ctx) // each loop tries again
	d.setHealth(healthpb.HealthCheckResponse_SERVING)
	if d.keeper != nil {
		// The autoscaler's very first scale-up should find the priorities in place.
		d.keeper.Sync(ctx)
		d.whileLeading(ctx, time.Second, d.keeper.Sync)
	}
	d.sampleUsage(ctx)
	d.consolidate(ctx)
	d.gateArrivals(ctx)
	d.report(ctx)
	d.runDry(ctx)
	d.log.Info("Ready", "nodeGroups", len(d.provider.NodeGroups()))
	close(d.ready)
}

// whileLeading repeats a job for as long as this process leads.
func (d *Daemon) whileLeading(ctx context.Context, pause time.Duration, job func(context.Context)) {
	d.repeat(ctx, pause, func(ctx context.Context) {
		if d.Leading() {
			job(ctx)
		}
	})
}

// repeat calls a job again and again, with a pause in between. The provider shares this process, and must outlive a
// job's panic.
func (d *Daemon) repeat(ctx context.Context, pause time.Duration, job func(context.Context)) {
	d.jobs.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			defer func() {
				if cause := recover(); cause != nil {
					d.log.Info(
						"Warning: a job of the daemon has failed; please report this",
						"cause", cause,
						"stack", string(debug.Stack()),
					)
					_ = doks.Sleep(ctx, time.Minute) // so that it does not fill the log
				}
			}()
			job(ctx)
		}, pause)
	})
}

func (d *Daemon) setHealth(status healthpb.HealthCheckResponse_ServingStatus) {
	d.health.SetServingStatus("", status)
	d.health.SetServingStatus(protos.CloudProvider_ServiceDesc.ServiceName, status)
}

// Provider returns the provider that is served.
func (d *Daemon) Provider() *adapter.Provider { return d.provider }

// Metrics returns what /metrics shows.
func (d *Daemon) Metrics() prometheus.Gatherer { return d.registry }

// Address is where the provider is served.
func (d *Daemon) Address() net.Addr { return d.address }

// MetricsAddress is where HTTP is served, or nil.
func (d *Daemon) MetricsAddress() net.Addr { return d.metricsAddress }

// AutoscalerFlags leads an autoscaler to the private sockets.
func (d *Daemon) AutoscalerFlags() []string { return d.autoscalerFlags }

// Ready is closed once the pools are loaded.
func (d *Daemon) Ready() <-chan struct{} { return d.ready }

// Stop lets the calls under way finish, and releases everything.
func (d *Daemon) Stop() {
	d.stopJobs()
	d.health.Shutdown()
	d.listeners.Stop()
	d.jobs.Wait()
	d.stopReporters()
	d.cluster.close()
	if d.provider != nil {
		d.provider.Cleanup()
	}
	if d.socket != nil {
		_ = d.socket.Remove() // it is under a temporary directory
	}
}
