package digitalocean_test

import (
	"context"
	"fmt"
	"log"

	"github.com/go-logr/logr"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
)

func Example() {
	// Against the real API, leave out the simulator, the URL and the transport.
	sim := dokstest.New()
	sim.AddPool(dokstest.PoolSpec{Name: "web", Count: 2, Tags: []string{
		"k8s-cluster-autoscaler-enabled:true", "k8s-cluster-autoscaler-max:5",
	}})
	provider, err := digitalocean.New(
		digitalocean.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL},
		digitalocean.WithTransport(sim.Transport()), digitalocean.WithLogger(logr.Discard()),
	)
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	if err := provider.Refresh(ctx); err != nil {
		log.Fatal(err)
	}

	group := provider.NodeGroupForNode("digitalocean://101")
	if err := group.IncreaseSize(ctx, 2); err != nil {
		log.Fatal(err)
	}
	fmt.Println("target:", group.TargetSize(), "instances:", len(group.Nodes()))
	fmt.Println(group.IncreaseSize(ctx, 2))
	// Output:
	// target: 4 instances: 4
	// pool "web": cannot grow by 2: 6 nodes would be above its max of 5; raise max to allow more
}
