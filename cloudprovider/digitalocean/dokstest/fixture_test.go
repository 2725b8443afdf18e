package dokstest_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
)

const (
	clusterPath = "v2/kubernetes/clusters/" + dokstest.ClusterID
	poolsPath   = clusterPath + "/node_pools"
)

// fixture is a simulator with a pool of three running nodes, and clients for it.
type fixture struct {
	*dokstest.Simulator
	t    testing.TB
	pool *dokstest.Pool
	url  string
	http *http.Client
	godo *godo.Client
}

func newFixture(t testing.TB) *fixture {
	sim := dokstest.New()
	f := &fixture{Simulator: sim, t: t, url: dokstest.URL, http: &http.Client{Transport: sim.Transport()}}
	f.pool = sim.AddPool(dokstest.PoolSpec{Name: "web", Count: 3, Tags: []string{"team:a"}})
	var err error
	f.godo, err = godo.New(
		f.http,
		godo.SetBaseURL(f.url),
		godo.SetRequestHeaders(map[string]string{"Authorization": "Bearer " + dokstest.Token}),
	)
	require.NoError(t, err)
	return f
}

// scenario runs a subtest in virtual time.
func scenario(t *testing.T, name string, test func(*testing.T, *fixture)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, newFixture(t)) })
	})
}

type answer struct {
	status int
	header http.Header
	body   string
}

func (f *fixture) try(ctx context.Context, method, path, body string) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, f.url+path, strings.NewReader(body))
	require.NoError(f.t, err)
	request.Header.Set("Authorization", "Bearer "+dokstest.Token)
	response, err := f.http.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(data)}, err
}

func (f *fixture) send(method, path, body string) answer {
	a, err := f.try(f.t.Context(), method, path, body)
	require.NoError(f.t, err)
	return a
}

func (f *fixture) poolPath() string { return poolsPath + "/" + f.pool.ID() }

func (f *fixture) get(path string) answer { return f.send(http.MethodGet, path, "") }

func (f *fixture) put(body string) answer { return f.send(http.MethodPut, f.poolPath(), body) }

func (f *fixture) setCount(n int) answer { return f.put(fmt.Sprintf(`{"count":%d}`, n)) }

func (f *fixture) deleteNode(index int, query string) answer {
	return f.send(http.MethodDelete, f.poolPath()+"/nodes/"+f.pool.State().Nodes[index].ID+query, "")
}

func (f *fixture) read() *godo.KubernetesNodePool {
	pool, _, err := f.godo.Kubernetes.GetNodePool(f.t.Context(), dokstest.ClusterID, f.pool.ID())
	require.NoError(f.t, err)
	return pool
}

// shown is the pool as the API shows it: the count, then the state of each node.
func (f *fixture) shown() string {
	pool := f.read()
	words := []string{fmt.Sprint(pool.Count, ":")}
	for _, node := range pool.Nodes {
		words = append(words, node.Status.State)
	}
	return strings.Join(words, " ")
}
