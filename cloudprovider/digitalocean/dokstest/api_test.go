package dokstest_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/digitalocean/godo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
)

func TestReads(t *testing.T) {
	scenario(t, "zero values are sent", func(t *testing.T, f *fixture) {
		f.pool = f.AddPool(dokstest.PoolSpec{Name: "empty"})
		assert.JSONEq(t, fmt.Sprintf(`{"node_pool": {"id": %q, "name": "empty", "size": "s-2vcpu-4gb", "count": 0,
			"tags": ["k8s", "k8s:%s", "k8s:worker"], "labels": null, "auto_scale": false, "min_nodes": 0, "max_nodes": 0, "nodes": []}}`,
			f.pool.ID(), dokstest.ClusterID), f.get(f.poolPath()).body)
	})
	for spelling, want := range map[dokstest.DropletIDSpelling]string{
		dokstest.DropletIDEmpty: `"droplet_id":"",`, dokstest.DropletIDAbsent: ``,
		dokstest.DropletIDSpace: `"droplet_id":" ",`, dokstest.DropletIDZero: `"droplet_id":"0",`,
	} {
		scenario(t, fmt.Sprint("droplet_id ", spelling), func(t *testing.T, f *fixture) {
			f.SetBehavior(dokstest.Behavior{PendingDropletID: spelling})
			assert.Contains(t, f.setCount(4).body, `{"state":"provisioning"},`+want+`"created_at"`)
		})
	}
	scenario(t, "paging", func(t *testing.T, f *fixture) {
		for range 24 {
			f.AddPool(dokstest.PoolSpec{})
		}
		page := func(options *godo.ListOptions) int {
			pools, _, err := f.godo.Kubernetes.ListNodePools(t.Context(), dokstest.ClusterID, options)
			require.NoError(t, err)
			return len(pools)
		}
		assert.Equal(t, 25, page(&godo.ListOptions{Page: 2, PerPage: 5}), "unpaged by default")
		f.SetBehavior(dokstest.Behavior{PagedPools: true})
		assert.Equal(t, []int{20, 5, 0, 25}, []int{
			page(nil),
			page(&godo.ListOptions{Page: 2}),
			page(&godo.ListOptions{Page: 3}),
			page(&godo.ListOptions{PerPage: 200}),
		})
		assert.Contains(t, f.get(poolsPath).body, `"next":"`+dokstest.URL+poolsPath+`?page=2`)
		assert.NotContains(t, f.get(poolsPath+"?page=2").body, `"next"`)
	})
	scenario(t, "clusters", func(t *testing.T, f *fixture) {
		other := f.AddPool(dokstest.PoolSpec{ClusterID: f.AddCluster("staging"), Name: "db"})
		f.SetClusterTags("prod")
		clusters, _, err := f.godo.Kubernetes.List(t.Context(), nil)
		require.NoError(t, err)
		require.Len(t, clusters, 2)
		assert.Contains(t, clusters[0].Tags, "prod")
		assert.NotContains(t, clusters[0].NodePools[0].Tags, "prod")
		assert.Equal(t, other.ID(), clusters[1].NodePools[0].ID)
		for path, want := range map[string]int{
			poolsPath + "/" + other.ID(): 404, "v2/kubernetes/clusters/nope/node_pools": 404, "v2/nope": 404,
			clusterPath + "/status_messages": 200, "v2/kubernetes/options": 200,
		} {
			assert.Equal(t, want, f.get(path).status, path)
		}
	})
	scenario(t, "sizes", func(t *testing.T, f *fixture) {
		f.AddSize(dokstest.Size{Slug: "new", GPU: dokstest.GPU{Vendor: "amd", Model: "mi350x", Count: 8}})
		f.SetPrice("new", 2)
		f.HideSizes("s-1vcpu-2gb")
		sizes, _, err := f.godo.Sizes.List(t.Context(), &godo.ListOptions{PerPage: 200})
		require.NoError(t, err)
		require.Len(t, sizes, len(f.Sizes())-1)
		last := sizes[len(sizes)-1]
		assert.Equal(t, &godo.GPUInfo{Count: 8, Model: "amd_mi350x"}, last.GPUInfo)
		assert.InDelta(t, 2*744, last.PriceMonthly, 0.001)
		assert.PanicsWithValue(t, "dokstest: unknown size nope: pick one of Sizes, or call AddSize first", func() {
			f.SetPrice("nope", 1)
		})
	})
	scenario(t, "template", func(t *testing.T, f *fixture) {
		pool := f.AddPool(dokstest.PoolSpec{Name: "ml", Size: "gpu-l40sx1-48gb"})
		pool.SetLabels(map[string]string{"a": "b"})
		pool.SetTaints(dokstest.Taint{Key: "k", Value: "v", Effect: "NoExecute"})
		got, _, err := f.godo.Kubernetes.GetNodePoolTemplate(t.Context(), dokstest.ClusterID, "ml")
		require.NoError(t, err)
		assert.EqualValues(t, 7378, got.Template.Allocatable.CpuMilliCores)
		assert.Equal(t, "b", got.Template.Labels["a"])
		assert.Equal(t, []string{"k=v:NoExecute", "nvidia.com/gpu:NoSchedule"}, got.Template.Taints)
		assert.Equal(
			t,
			&godo.KubernetesNodePoolGPUResources{Vendor: "nvidia", Model: "l40s", Count: 1},
			got.Template.Gpu,
		)

		const path = clusterPath + "/node_pools_template/"
		assert.Equal(t, 404, f.get(path+pool.ID()).status)
		f.SetBehavior(dokstest.Behavior{FixedTemplateStatus: 403, TemplateIsGross: true})
		assert.Equal(t, 403, f.get(path+"ml").status)
		pool.SetAutoScale(true, 0, 1)
		pool.Rename("ai")
		assert.Contains(t, f.get(path+"ai").body, `"cpu_milli_cores":7880`)
	})
}

func TestWrites(t *testing.T) {
	scenario(t, "absent fields stay and empty ones clear", func(t *testing.T, f *fixture) {
		f.put(`{"labels":{"a":"b"},"taints":[{"Key":"k","Effect":"NoSchedule"}]}`)
		f.setCount(4)
		state := f.pool.State()
		assert.Equal(t, []string{"team:a"}, state.Tags)
		assert.Equal(t, map[string]string{"a": "b"}, state.Labels)
		assert.Equal(t, []dokstest.Taint{{Key: "k", Effect: "NoSchedule"}}, state.Taints)

		f.SetBehavior(dokstest.Behavior{EmptyTagsIgnored: true})
		f.put(`{"tags":[]}`)
		assert.NotEmpty(t, f.pool.State().Tags)
		f.SetBehavior(dokstest.Behavior{})
		f.put(`{"tags":[],"labels":{},"taints":[]}`)
		state = f.pool.State()
		assert.Equal(t, []int{4, 0, 0, 0}, []int{state.Count, len(state.Tags), len(state.Labels), len(state.Taints)})
	})
	scenario(t, "bad input changes nothing", func(t *testing.T, f *fixture) {
		f.SetBehavior(dokstest.Behavior{UniquePoolNames: true})
		f.AddPool(dokstest.PoolSpec{Name: "db"})
		before := f.pool.State()
		for body, want := range map[string]int{
			`{`: 400, `{"count":-1}`: 422, `{"count":4,"tags":["a.b"]}`: 422, `{"name":"db"}`: 422,
			`{"auto_scale":true,"min_nodes":2,"max_nodes":1}`: 422,
		} {
			assert.Equal(t, want, f.put(body).status, body)
		}
		assert.Equal(t, before, f.pool.State())
	})
	scenario(t, "a tag keeps its first spelling", func(t *testing.T, f *fixture) {
		f.put(`{"tags":["k8s","k8s:worker","TEAM:A","team:a"]}`)
		assert.Equal(t, []string{"team:a"}, f.pool.State().Tags)
	})
	for rule, want := range map[dokstest.ReservedTags]string{
		dokstest.TagsKept: "201 true, 202 true", dokstest.TagsDropped: "201 false, 202 false",
		dokstest.TagsRefused: "422 true, 422 true", dokstest.TagsDroppedOnCreate: "201 false, 202 true",
	} {
		scenario(t, fmt.Sprint("reserved tags ", rule), func(t *testing.T, f *fixture) {
			f.SetBehavior(dokstest.Behavior{ReservedTags: rule})
			const body = `{"name":"db","size":"s-2vcpu-4gb","count":1,"tags":["k8s-mine"]}`
			outcome := func(a answer) string { return fmt.Sprint(a.status, " ", strings.Contains(a.body, "k8s-mine")) }
			assert.Equal(t, want, outcome(f.send(http.MethodPost, poolsPath, body))+", "+outcome(f.put(body)))
		})
	}
}

func TestAccount(t *testing.T) {
	scenario(t, "Droplet limit", func(t *testing.T, f *fixture) {
		f.SetDropletLimit(10, 5)
		assert.Contains(t, f.get("v2/account").body, `"droplet_limit":10`)
		assert.Contains(t, f.get("v2/droplets").body, `"total":8`)
		assert.Contains(t, f.setCount(6).body, "3 additional nodes but not enough available droplet limit")
		assert.Equal(t, 202, f.setCount(5).status)
		assert.Equal(t, 422, f.setCount(6).status, "nodes on order count")
	})
	scenario(t, "sold out", func(t *testing.T, f *fixture) {
		f.SetSoldOut("s-2vcpu-4gb", true)
		assert.Contains(t, f.setCount(4).body, "insufficient capacity")
		assert.Equal(t, 202, f.setCount(2).status)
		f.SetSoldOut("s-2vcpu-4gb", false)
		assert.Equal(t, 202, f.setCount(4).status)
	})
	scenario(t, "token and scopes", func(t *testing.T, f *fixture) {
		f.DenyScopes(dokstest.ScopeKubernetesUpdate, dokstest.ScopeTagRead, dokstest.ScopeDropletRead)
		assert.Equal(t, 403, f.setCount(4).status)
		assert.Empty(t, f.read().Tags)
		assert.NotContains(t, f.get("v2/account").body, "droplet_limit")
		f.SetBehavior(dokstest.Behavior{TagScopeRequired: true})
		assert.Equal(t, 403, f.get(poolsPath).status)
		f.SetToken("rotated")
		a := f.get(poolsPath)
		assert.JSONEq(
			t,
			fmt.Sprintf(
				`{"id":"unauthorized","message":"Unable to authenticate you.","request_id":%q}`,
				a.header.Get("X-Request-Id"),
			),
			a.body,
		)
	})
	limits := func(a answer) string {
		return fmt.Sprintf(
			"%d left=%s retry=%s",
			a.status,
			a.header.Get("Ratelimit-Remaining"),
			a.header.Get("Retry-After"),
		)
	}
	scenario(t, "requests a minute", func(t *testing.T, f *fixture) {
		for range 250 {
			require.Equal(t, 200, f.get(poolsPath).status)
		}
		time.Sleep(20 * time.Second)
		assert.Equal(t, "429 left=0 retry=40", limits(f.get(poolsPath)))
		time.Sleep(40 * time.Second)
		assert.Equal(t, "200 left=4749 retry=", limits(f.get(poolsPath)))
	})
	scenario(t, "requests an hour", func(t *testing.T, f *fixture) {
		f.SpendRequests(5000)
		a := f.get(poolsPath)
		reset := time.Now().Add(59 * time.Minute)
		assert.Equal(t, "429 left=0 retry=", limits(a))
		assert.Equal(t, strconv.FormatInt(reset.Unix(), 10), a.header.Get("Ratelimit-Reset"))
		time.Sleep(time.Until(reset))
		assert.Equal(t, "200 left=4999 retry=", limits(f.get(poolsPath)))
		f.SetRateLimit(0, 0)
		assert.Equal(t, "200 left= retry=", limits(f.get(poolsPath)))
	})
}

func BenchmarkListTenThousandNodes(b *testing.B) {
	f := newFixture(b)
	f.SetRateLimit(0, 0)
	for range 20 {
		f.AddPool(dokstest.PoolSpec{Count: 500})
	}
	for b.Loop() {
		f.get(poolsPath)
	}
}

func BenchmarkOrderAndDelete(b *testing.B) {
	f := newFixture(b)
	f.SetRateLimit(0, 0)
	f.SetTimings(dokstest.Timings{})
	for b.Loop() {
		f.setCount(4)
		f.deleteNode(0, "")
	}
}
