// Package demo is the command that shows the provider at work, without an account.
package demo

import (
	"context"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/memstore"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// Command returns the demo command.
func Command() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Scale a simulated cluster up and down, with no account",
		Long: `Start the simulator and the provider on loopback, and call the provider over gRPC as the
Cluster Autoscaler does. Nothing leaves this machine.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return run(cmd.Context(), cmd.OutOrStdout()) },
	}
}

func run(ctx context.Context, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()

	sim := dokstest.New()
	sim.SetTimings(dokstest.Timings{
		Listed:  500 * time.Millisecond,
		Droplet: 1200 * time.Millisecond,
		Running: 2 * time.Second,
		Gone:    time.Second,
	})
	tags := func(least, most string) []string {
		return []string{
			pooltags.Prefix + "enabled:true",
			pooltags.Prefix + "min:" + least,
			pooltags.Prefix + "max:" + most,
		}
	}
	web := sim.AddPool(dokstest.PoolSpec{Name: "web", Count: 2, Tags: tags("2", "5")})
	sim.AddPool(dokstest.PoolSpec{Name: "batch", Count: 1, Tags: tags("5", "2")})
	sim.AddPool(dokstest.PoolSpec{Name: "system", Count: 1})
	sim.AddPool(dokstest.PoolSpec{
		Name:  "apps",
		Size:  "s-8vcpu-16gb",
		Count: 1,
		Tags:  append(tags("1", "10"), pooltags.Prefix+"size-family:s"),
	})
	dir, err := os.MkdirTemp("", "doks-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	cert := filepath.Join(dir, "expander.crt")
	api := httptest.NewServer(sim)
	defer api.Close()

	svc, err := daemon.Start(ctx, daemon.Options{
		Config:   nodepools.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: api.URL},
		Listen:   "127.0.0.1:0",
		Expander: &daemon.Expander{Listen: "127.0.0.1:0", Cert: cert},
		Store:    &memstore.Store{},
		Log:      logr.Discard(),
	})
	if err != nil {
		return err
	}
	defer svc.Stop()
	select {
	case <-svc.Ready():
	case <-ctx.Done():
		return fmt.Errorf("the provider did not load the simulated pools: %w", ctx.Err())
	}
	conn, err := grpc.NewClient(
		svc.Address().String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
	)
	if err != nil {
		return err
	}
	defer conn.Close()

	trust, err := credentials.NewClientTLSFromFile(cert, "")
	if err != nil {
		return err
	}
	expander, err := grpc.NewClient(
		svc.ExpanderAddress().String(),
		grpc.WithTransportCredentials(trust),
		grpc.WithNoProxy(),
	)
	if err != nil {
		return err
	}
	defer expander.Close()

	return story{
		out:      out,
		client:   protos.NewCloudProviderClient(conn),
		expander: protos.NewExpanderClient(expander),
		provider: svc.Provider(),
		sim:      sim,
		pool:     web,
	}.tell(ctx)
}
