package daemon

import (
	"context"
	"fmt"
	"os"
	"time"

	"google.golang.org/grpc"

	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/leader"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// shortestSilence outlasts a scan interval of a minute, of which `serve` is not told.
const shortestSilence = 90 * time.Second

func (d *Daemon) buildElection(ctx context.Context) (err error) {
	o := d.options
	if o.DryRun != nil {
		return nil
	}
	d.election = &leader.Election{
		Name:     d.flags().Lease,
		Hostname: o.Hostname,
		Local:    o.AutoscalerArgs != nil,
		Silence:  max(shortestSilence, d.flags().Loops(3)),
		Calling:  func() bool { return d.server.Active() },
	}
	d.interceptors = append(d.interceptors, d.tellElection)
	if d.cluster.view == nil || !d.flags().Elects {
		return nil
	}
	if o.Hostname == "" {
		if d.election.Hostname, err = os.Hostname(); err != nil {
			return fmt.Errorf("cannot read the hostname, by which the autoscaler names itself in its Lease: %w", err)
		}
	}
	d.election.Leases = d.cluster.conn.Client.CoordinationV1().Leases(d.cluster.namespace())
	d.jobs.Go(func() { d.election.Run(ctx) })
	return nil
}

// tellElection notes a loop once its call has been served, as the first call of a new leader reloads the pools.
func (d *Daemon) tellElection(
	ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler,
) (any, error) {
	reply, err := handle(ctx, req)
	switch req.(type) {
	case *protos.CleanupRequest:
		d.election.Exited()
	case *protos.RefreshRequest:
		if err == nil {
			d.election.Looped()
		}
	}
	return reply, err
}

// Leading reports whether our autoscaler holds the Lease and calls. A dry run has no Lease, and always leads.
func (d *Daemon) Leading() bool { return d.election == nil || d.election.Leading() }

// confirmLeading reads the Lease afresh, and returns why this daemon does not lead, or nil.
func (d *Daemon) confirmLeading(ctx context.Context) error {
	if d.election == nil {
		return nil
	}
	return d.election.Confirm(ctx)
}
