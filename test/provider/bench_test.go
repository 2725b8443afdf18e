package provider_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// replay answers a repeated request from memory, so that the simulator's work is not measured.
type replay struct {
	next    http.RoundTripper
	replies map[string][]byte
}

func (r replay) RoundTrip(request *http.Request) (*http.Response, error) {
	body, ok := r.replies[request.URL.Path]
	if !ok {
		response, err := r.next.RoundTrip(request)
		if err != nil || request.URL.Path != "/v2/kubernetes/clusters/"+dokstest.ClusterID+"/node_pools" {
			return response, err
		}
		defer response.Body.Close()
		if body, err = io.ReadAll(response.Body); err != nil {
			return nil, err
		}
		r.replies[request.URL.Path] = body
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, nil
}

func eachClusterSize(b *testing.B, bench func(*testing.B, *adapter.Provider)) {
	b.Helper()
	for _, nodes := range []int{1_000, 10_000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			sim := dokstest.New()
			for i := range 20 {
				sim.AddPool(dokstest.PoolSpec{
					Name:  fmt.Sprint("pool-", i),
					Count: nodes / 20,
					Tags:  enabled("max:1000"),
				})
			}
			provider, err := adapter.New(
				nodepools.Config{
					ClusterID:       dokstest.ClusterID,
					Token:           dokstest.Token,
					URL:             dokstest.URL,
					RefreshInterval: new(time.Duration(0)),
				},
				adapter.Options{},
				nodepools.WithTransport(replay{next: sim.Transport(), replies: map[string][]byte{}}),
				nodepools.WithLogger(logr.Discard()),
			)
			require.NoError(b, err)
			require.NoError(b, provider.Refresh(b.Context()))
			b.ReportAllocs()
			bench(b, provider)
		})
	}
}

func BenchmarkNodeGroupForNode(b *testing.B) {
	eachClusterSize(b, func(b *testing.B, provider *adapter.Provider) {
		// The same number of distinct ids at both sizes, spread over all pools.
		var nodes []string
		for _, g := range provider.NodeGroups() {
			nodes = append(nodes, ids(g)[:50]...)
		}
		for i := 0; b.Loop(); i++ {
			if provider.NodeGroupForNode(nodes[i%len(nodes)]) == nil {
				b.Fatal("no group")
			}
		}
	})
}

func BenchmarkRefresh(b *testing.B) {
	eachClusterSize(b, func(b *testing.B, provider *adapter.Provider) {
		for b.Loop() {
			require.NoError(b, provider.Refresh(b.Context()))
		}
		require.NoError(b, provider.Status().ListError)
	})
}
