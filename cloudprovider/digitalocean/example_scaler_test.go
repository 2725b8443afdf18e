package digitalocean_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
)

// scale gives a pool a node for each ten jobs of a queue. Call it every few seconds.
func scale(
	ctx context.Context,
	provider *digitalocean.Provider,
	pool string,
	jobs int,
	idle func(node string) bool,
) error {
	if err := provider.Refresh(ctx); err != nil {
		return err
	}
	group, err := provider.FindNodeGroup(pool)
	if err != nil {
		return err
	}
	wanted := min(max((jobs+9)/10, group.MinSize()), group.MaxSize())
	if wanted > group.TargetSize() {
		// The size is absolute, so a repeated call buys nothing twice.
		return group.GrowTo(ctx, wanted, fmt.Sprint(jobs, " jobs are queued"))
	}
	// The library drains nothing. Only the caller knows which nodes can go.
	var spare []digitalocean.Node
	for _, node := range group.Nodes() {
		if node.State == digitalocean.InstanceRunning && idle(node.Name) && len(spare) < group.TargetSize()-wanted {
			spare = append(spare, digitalocean.Node{ProviderID: node.ID})
		}
	}
	return group.DeleteDrained(ctx, spare, "the queue is short")
}

// This is a small scaler of one's own, on the simulator. For DigitalOcean, leave out the URL and the transport.
func Example_scaler() {
	cloud := dokstest.New()
	cloud.SetTimings(dokstest.Timings{})
	cloud.AddPool(dokstest.PoolSpec{
		Name:  "workers",
		Count: 1,
		Tags:  []string{"cluster-autoscaler-enabled:true", "cluster-autoscaler-max:4"},
	})

	provider, err := digitalocean.New(
		digitalocean.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL},
		digitalocean.WithTransport(cloud.Transport()), digitalocean.WithLogger(logr.Discard()))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer provider.Cleanup()

	for _, jobs := range []int{25, 90, 12, 0} {
		switch err := scale(context.Background(), provider, "workers", jobs, func(string) bool { return true }); {
		case errors.Is(err, digitalocean.ErrPaused), errors.Is(err, digitalocean.ErrSoldOut):
			fmt.Println("the next call tries again:", err)
		case err != nil:
			fmt.Println(err)
			return
		}
		fmt.Printf("jobs: %d, nodes: %d\n", jobs, provider.NodeGroupByName("workers").TargetSize())
	}
	// Output:
	// jobs: 25, nodes: 3
	// jobs: 90, nodes: 4
	// jobs: 12, nodes: 2
	// jobs: 0, nodes: 1
}
