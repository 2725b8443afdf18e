//go:build e2e

package bench

import (
	"flag"
	"fmt"
	"testing"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

var (
	nodeCount = flag.Int("nodes", 1000, "nodes in the cluster")
	poolCount = flag.Int("pools", 20, "pools that they are spread over")
)

// startCloud returns a cloud of tagged pools, each with room to grow and to shrink.
func startCloud(t *testing.T) *harness.Cloud {
	if *poolCount < 1 || *nodeCount < 2**poolCount {
		t.Fatal("-pools must be at least 1, and -nodes at least twice that")
	}
	cloud := harness.StartCloud(t)
	for i := range *poolCount {
		cloud.AddPool(dokstest.PoolSpec{
			Name: fmt.Sprint("pool-", i), Size: "s-4vcpu-8gb", Count: (*nodeCount + i) / *poolCount,
			Tags: harness.Tags("enabled:true", "max:1000"),
		})
	}
	return cloud
}
