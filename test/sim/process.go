package sim

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// Namespace is that of the daemon and its autoscaler.
const Namespace = "doks-autoscaler"

const firstHostname = "replica-0"

// Process is one replica: a daemon, and the autoscaler beside it.
type Process struct {
	Hostname string
	Daemon   *daemon.Daemon

	w      *World
	server *inProcess
	// terminate asks it to end, and exited is closed once it has.
	terminate context.CancelFunc
	exited    chan struct{}
	// cut is closed by cutOff, once nothing that it does can have an effect.
	cut    <-chan struct{}
	cutOff context.CancelFunc
	// isolated is set while it cannot reach Kubernetes.
	isolated atomic.Bool
	// elected is closed when its autoscaler has got the Lease, and podPending wakes that.
	elected, podPending chan struct{}

	// The world's lock covers these. campaigning is set while its autoscaler runs.
	campaigning bool
	renewedAt   time.Time
}

// Start starts a replica. One with the hostname of the Lease's holder takes that over at once, as a restarted
// container does.
func (w *World) Start(hostname string) *Process {
	p := &Process{
		Hostname:   hostname,
		w:          w,
		server:     newInProcess(),
		exited:     make(chan struct{}),
		elected:    make(chan struct{}),
		podPending: make(chan struct{}, 1),
	}
	alive, cutOff := context.WithCancel(context.Background())
	ctx, terminate := context.WithCancel(alive)
	p.cut = alive.Done()
	p.cutOff = cutOff
	p.terminate = terminate
	options := p.daemonOptions()
	started, err := daemon.Start(ctx, options)
	require.NoError(w.t, err)
	p.Daemon = started

	defer w.disturb("%s starts", hostname)()
	w.processes = append(w.processes, p)
	w.running.Go(func() {
		defer close(p.exited)
		defer cutOff()
		defer p.Daemon.Stop()
		select {
		case <-p.Daemon.Ready():
			// A dry run serves no autoscaler.
			if p.server.serves(protos.CloudProvider_Refresh_FullMethodName) {
				newAutoscaler(p, options.AutoscalerArgs).run(ctx)
			}
			<-ctx.Done()
		case <-ctx.Done():
		}
	})
	return p
}

func (p *Process) daemonOptions() daemon.Options {
	w := p.w
	args := []string{"--namespace=" + Namespace, "--enforce-node-group-min-size=true"}
	for _, key := range doksnode.StartupTaints() {
		args = append(args, "--startup-taint="+key)
	}
	o := daemon.Options{
		AutoscalerVersion: "1.36.1",
		AutoscalerArgs:    append(args, w.options.Flags...),
		NoSurge:           !w.options.Surge,
		Expander:          &daemon.Expander{},
		Kubernetes:        &daemon.Kubernetes{Connection: w.connect(p), Namespace: Namespace},
		Log: funcr.New(func(_, line string) { w.recordLog(p, line) },
			funcr.Options{LogInfoLevel: new("")}),
		Transport: cloudTransport{p},
		InProcess: p.server.registrar,
		Hostname:  p.Hostname,
	}
	o.Config.ClusterID = dokstest.ClusterID
	o.Config.Token = dokstest.Token
	o.Config.URL = dokstest.URL
	if w.options.Configure != nil {
		w.options.Configure(&o)
	}
	return o
}

func (w *World) connect(p *Process) *kube.Connection {
	config := &rest.Config{
		Host:      "http://kubernetes.invalid",
		Transport: apiTransport{w, p},
		Timeout:   kube.DefaultTimeout,
		QPS:       100,
		Burst:     200,
	}
	conn, err := kube.NewConnection(config, Namespace)
	require.NoError(w.t, err)
	return conn
}

// Admin returns a connection with every right, for what a person would do with kubectl or one of our commands.
func (w *World) Admin() *kube.Connection { return w.connect(nil) }

// Processes returns every replica that has been started, the oldest first.
func (w *World) Processes() []*Process {
	defer w.lock()()
	return slices.Clone(w.processes)
}

// Restart kills every replica, and starts one.
func (w *World) Restart() *Process {
	for _, p := range filter(w.Processes(), (*Process).Alive) {
		p.Kill()
	}
	return w.Start(firstHostname)
}

// Alive reports whether the process has neither been killed nor exited.
func (p *Process) Alive() bool { return sleep(p.cut, 0) }

// Kill is a SIGKILL: nothing more that the process does has an effect. It does not wait, so a hook may call it.
func (p *Process) Kill() {
	defer p.w.disturb("%s is killed", p.Hostname)()
	p.w.kill(p)
}

func (w *World) kill(p *Process) {
	p.cutOff()
	w.endWatchesOf(p)
}

func (w *World) endWatchesOf(p *Process) {
	for _, k := range w.kinds {
		k.endStreams(func(s *stream) bool { return s.process == p })
	}
}

// Stop is a SIGTERM. It waits until the process has exited, and kills it after a pod's default grace period.
func (p *Process) Stop() {
	p.w.disturb("%s is told to stop", p.Hostname)()
	p.terminate()
	if sleep(p.exited, 30*time.Second) {
		p.Kill()
	}
}

// Isolate cuts the process off from Kubernetes, but not from DigitalOcean. If it leads, it exits once it has failed to
// renew the Lease for long enough.
func (p *Process) Isolate() (mend func()) {
	defer p.w.disturb("%s cannot reach Kubernetes", p.Hostname)()
	p.isolated.Store(true)
	p.w.endWatchesOf(p)
	return func() {
		defer p.w.disturb("%s can reach Kubernetes again", p.Hostname)()
		p.isolated.Store(false)
	}
}

// reachesKubernetes is always true of the administrator, who is nil.
func (p *Process) reachesKubernetes() bool { return p == nil || p.Alive() && !p.isolated.Load() }

// Provider returns a new connection to the process's provider, as a stranger would open.
func (p *Process) Provider() protos.CloudProviderClient {
	return protos.NewCloudProviderClient(p.server.dial())
}

// cloudTransport is a process's way to DigitalOcean.
type cloudTransport struct{ p *Process }

func (t cloudTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	w := t.p.w
	if !t.p.Alive() {
		return nil, errCut
	}
	if r.Method == http.MethodGet {
		return w.Cloud.Transport().RoundTrip(r)
	}
	write := w.beforeCloudWrite(t.p, r)
	response, err := w.Cloud.Transport().RoundTrip(r)
	if err == nil {
		write.Status = response.StatusCode
	}
	w.afterCloudWrite(write)
	return response, err
}
