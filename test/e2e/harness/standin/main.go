// Standin takes the place of a cluster-autoscaler in tests of what the daemon does by itself. It calls the provider in
// every loop, which is how the daemon knows that it leads, and it never buys or drains a node.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/durationpb"
	"sigs.k8s.io/yaml"

	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err) //nolint:forbidigo // this is a program's main
	}
}

func run() error {
	flags := pflag.NewFlagSet("standin", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	var (
		config       = flags.String("cloud-config", "", "the file that names the provider's address")
		address      = flags.String("address", "127.0.0.1:0", "where to serve metrics")
		scan         = flags.Duration("scan-interval", 10*time.Second, "the time between loops")
		threshold    = flags.Float64("scale-down-utilization-threshold", 0.5, "a default for the provider")
		gpuThreshold = flags.Float64("scale-down-gpu-utilization-threshold", 0.5, "a default for the provider")
		unneeded     = flags.Duration("scale-down-unneeded-time", 10*time.Minute, "a default for the provider")
		unready      = flags.Duration("scale-down-unready-time", 20*time.Minute, "a default for the provider")
		provision    = flags.Duration("max-node-provision-time", 15*time.Minute, "a default for the provider")
	)
	if err := flags.Parse(os.Args[1:]); err != nil {
		return err
	}
	defaults := &protos.NodeGroupAutoscalingOptions{
		ScaleDownUtilizationThreshold: *threshold, ScaleDownGpuUtilizationThreshold: *gpuThreshold,
		ScaleDownUnneededDuration: durationpb.New(*unneeded), ScaleDownUnreadyDuration: durationpb.New(*unready),
		MaxNodeProvisionDuration: durationpb.New(*provision),
	}
	conn, err := dial(*config)
	if err != nil {
		return err
	}
	defer conn.Close()

	var metrics atomic.Value
	metrics.Store("")
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		return err
	}
	go func() {
		// It ends with the process.
		_ = http.Serve(
			listener,
			http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, metrics.Load()) }),
		)
	}()

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	for loops := 0; ctx.Err() == nil; {
		if sizes, err := loop(ctx, protos.NewCloudProviderClient(conn), defaults); err != nil {
			log.Printf("The stand-in's loop failed: %v", err)
		} else {
			loops++
			metrics.Store(fmt.Sprintf(
				"%scluster_autoscaler_function_duration_seconds_count{function=\"main\"} %d\n",
				sizes,
				loops,
			))
		}
		select {
		case <-ctx.Done():
		case <-time.After(*scan):
		}
	}
	return nil
}

func dial(configFile string) (*grpc.ClientConn, error) {
	data, err := os.ReadFile(configFile)
	if err != nil {
		return nil, err
	}
	var config struct {
		Address string `json:"address"`
	}
	if err := yaml.Unmarshal(data, &config); err != nil {
		return nil, err
	}
	return grpc.NewClient(config.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
}

// loop returns each group's min in the exposition format.
func loop(
	ctx context.Context,
	provider protos.CloudProviderClient,
	defaults *protos.NodeGroupAutoscalingOptions,
) (string, error) {
	if _, err := provider.Refresh(ctx, &protos.RefreshRequest{}); err != nil {
		return "", err
	}
	groups, err := provider.NodeGroups(ctx, &protos.NodeGroupsRequest{})
	if err != nil {
		return "", err
	}
	var sizes strings.Builder
	for _, group := range groups.GetNodeGroups() {
		// The autoscaler, too, goes on with its defaults if this call fails.
		_, _ = provider.NodeGroupGetOptions(ctx, &protos.NodeGroupAutoscalingOptionsRequest{
			Id:       group.GetId(),
			Defaults: defaults,
		})
		fmt.Fprintf(&sizes, "standin_min_size{group=%q} %d\n", group.GetId(), group.GetMinSize())
	}
	return sizes.String(), nil
}
