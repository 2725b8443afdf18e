// Package simulator is the command that serves a simulated DigitalOcean API with a sample cluster.
package simulator

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
)

type options struct {
	listen            string
	latency, bootTime time.Duration
	dropletLimit      int
	soldOut           []string
}

// Command returns `doks-autoscaler simulator`.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "simulator",
		Short: "Serve a simulated DigitalOcean API with a sample cluster",
		Long: `Serve a simulated DigitalOcean API, to try the other commands without an account.

A cloud config that points at it goes to standard output, and a line for each
write to standard error. All state is in memory.`,
		Example: `  doks-autoscaler simulator > cloud.yaml &
  doks-autoscaler pools --cloud-config cloud.yaml

  # A slow API, a size out of stock, and little room in the account
  doks-autoscaler simulator --latency 300ms --sold-out s-4vcpu-8gb --droplet-limit 10`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return o.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.listen, "listen", "127.0.0.1:0", "host:port to serve on; port 0 picks a free one")
	flags.DurationVar(&o.latency, "latency", 0, "delay of every request")
	flags.DurationVar(&o.bootTime, "boot-time", 15*time.Second, "time from an order to a running node")
	flags.IntVar(&o.dropletLimit, "droplet-limit", 25, "the account's Droplet limit")
	flags.StringSliceVar(&o.soldOut, "sold-out", nil, "sizes that cannot be ordered")
	return cmd
}

func (o options) run(ctx context.Context, stdout, stderr io.Writer) error {
	sim, err := o.sample()
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.listen)
	if err != nil {
		return fmt.Errorf("--listen needs a free host:port: %w", err)
	}
	url := baseURL(listener.Addr().(*net.TCPAddr))
	if _, err := fmt.Fprintf(
		stdout,
		"cluster_id: %s\ntoken: %s\nurl: %s\n",
		dokstest.ClusterID,
		dokstest.Token,
		url,
	); err != nil {
		return errors.Join(err, listener.Close())
	}
	narrate(sim, url, stderr)

	server := &http.Server{Handler: sim, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// baseURL prefers loopback, the only place to which the provider sends a token over plain HTTP.
func baseURL(bound *net.TCPAddr) string {
	address := *bound
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "http://" + address.String()
}
