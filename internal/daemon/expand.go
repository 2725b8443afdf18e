package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"google.golang.org/grpc"

	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/arrival"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/expander"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/listeners"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/priorities"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// Expander says where to serve the expander "cheapest". Beside private sockets, both fields are left empty.
type Expander struct {
	// Listen is a socket or a loopback address, and Cert the file that the autoscaler is to trust.
	Listen, Cert string
	// Priorities makes it go by the priority expander's ConfigMap first.
	Priorities bool
}

func (d *Daemon) serveExpander(ctx context.Context) error {
	if d.options.Expander == nil {
		return nil
	}
	where := *d.options.Expander
	o := expander.Options{
		Provider:   d.provider,
		Flags:      d.flags(),
		Record:     d.journal.Record,
		Registerer: d.registry,
		Log:        d.log,
	}
	o.MayRaise = d.options.AutoscalerArgs != nil && !o.Flags.LimitsGrowth()
	if d.cluster.view != nil {
		o.View = d.cluster.view
		// The first call cannot wait for a large cluster to be listed. The view reports a failure itself.
		d.jobs.Go(func() { _, _ = o.View.Objects(ctx) })
	}
	if d.mover != nil {
		o.IsGrowing = d.mover.IsGrowing
	}
	if c := d.cluster; where.Priorities && c.conn != nil {
		o.Levels = priorities.Reader{ConfigMaps: c.conn.Client.CoreV1().ConfigMaps(c.Namespace)}.Levels
	}
	e := expander.New(o)
	d.interceptors = append(d.interceptors, e.Trim)
	if d.options.InProcess != nil {
		protos.RegisterExpanderServer(d.options.InProcess(), e)
		return nil
	}
	if d.socket != nil {
		where.Listen, where.Cert = d.socket.Expander()
		d.autoscalerFlags = append(
			d.autoscalerFlags,
			"--grpc-expander-url="+where.Listen,
			"--grpc-expander-cert="+where.Cert,
		)
	}
	if !listeners.IsLocal(where.Listen) {
		return errors.New(
			"--expander-listen must be unix:///path or a loopback host:port, as the autoscaler shows no certificate",
		)
	}
	credentials, err := listeners.SelfSigned(where.Cert)
	if err != nil {
		return fmt.Errorf("cannot use --expander-cert: %w", err)
	}
	d.expanderAddress, err = d.listeners.GRPC(where.Listen, listeners.Security{}, func(server *grpc.Server) {
		protos.RegisterExpanderServer(server, e)
	}, append(e.ServerOptions(), credentials)...)
	return err
}

// gateArrivals runs on a standby too, which must let go of the nodes that it held as the leader.
func (d *Daemon) gateArrivals(ctx context.Context) {
	if c := d.cluster; c.view != nil && d.options.Expander != nil {
		gate := &arrival.Gate{
			Provider: d.provider,
			View:     c.view,
			Nodes:    c.conn.Client.CoreV1().Nodes(),
			Flags:    d.flags(),
			Log:      d.log,
		}
		d.repeat(ctx, time.Second, func(ctx context.Context) { gate.Run(ctx, d.Leading) })
	}
}

// ExpanderAddress is where the expander is served, or nil.
func (d *Daemon) ExpanderAddress() net.Addr { return d.expanderAddress }
