package dokstest_test

import (
	"context"
	"fmt"
	"net/http"

	"github.com/digitalocean/godo"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
)

// A client that shrinks a pool by lowering its count cannot choose the node, and loses a running one.
func Example() {
	sim := dokstest.New()
	pool := sim.AddPool(dokstest.PoolSpec{Name: "web", Count: 3})
	pool.Stall(1, dokstest.StuckProvisioning)

	client, err := godo.New(&http.Client{Transport: sim.Transport()},
		godo.SetBaseURL(dokstest.URL),
		godo.SetRequestHeaders(map[string]string{"Authorization": "Bearer " + dokstest.Token}))
	if err != nil {
		panic(err)
	}
	for _, count := range []int{4, 3} { // order a node, then give up on it
		update := &godo.KubernetesNodePoolUpdateRequest{Count: &count}
		_, _, err := client.Kubernetes.UpdateNodePool(context.Background(), dokstest.ClusterID, pool.ID(), update)
		if err != nil {
			panic(err)
		}
	}

	for _, node := range pool.State().Nodes {
		fmt.Printf("%s %q\n", node.State, node.ProviderID())
	}
	fmt.Println("running nodes lost:", sim.Outcomes().Lost.API)
	// Output:
	// draining "digitalocean://101"
	// running "digitalocean://102"
	// running "digitalocean://103"
	// provisioning ""
	// running nodes lost: 1
}
