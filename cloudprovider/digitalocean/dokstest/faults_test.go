package dokstest_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
)

func TestLostAnswers(t *testing.T) {
	for _, effect := range []dokstest.Effect{dokstest.ErrorStatus, dokstest.ConnectionReset, dokstest.Hang} {
		for applied, count := range map[bool]int{false: 3, true: 4} {
			for _, socket := range []bool{false, true} {
				t.Run(fmt.Sprintf("effect %d applied %t socket %t", effect, applied, socket), func(t *testing.T) {
					f := newFixture(t)
					if socket {
						server := httptest.NewServer(f)
						defer server.Close()
						f.url, f.http = server.URL+"/", server.Client()
					}
					ctx, giveUp := context.WithCancel(t.Context())
					defer giveUp()
					if effect == dokstest.Hang {
						f.SetHooks(dokstest.Hooks{After: func(dokstest.Request) { giveUp() }})
					}
					f.Inject(dokstest.Fault{Method: http.MethodPut, Times: 1, Effect: effect, Applied: applied})

					a, err := f.try(ctx, http.MethodPut, f.poolPath(), `{"count":4}`)
					if effect == dokstest.ErrorStatus {
						assert.Equal(t, 500, a.status)
					} else {
						require.Error(t, err)
					}
					assert.Equal(t, count, f.pool.State().Count)
					assert.Equal(t, applied, f.Writes()[0].Applied)
					assert.Equal(t, 202, f.setCount(5).status, "the fault is used up")
				})
			}
		}
	}
}

func TestFaults(t *testing.T) {
	scenario(t, "matching and removal", func(t *testing.T, f *fixture) {
		remove := f.Inject(dokstest.Fault{
			Route:      dokstest.RoutePool,
			PoolID:     f.pool.ID(),
			Status:     429,
			RetryAfter: 30 * time.Second,
		})
		assert.Equal(t, 200, f.get(poolsPath).status)
		assert.Equal(t, 200, f.get(poolsPath+"/"+f.AddPool(dokstest.PoolSpec{}).ID()).status)
		assert.Equal(t, 429, f.setCount(4).status)
		assert.Equal(t, "30", f.get(f.poolPath()).header.Get("Retry-After"))
		remove()
		assert.Equal(t, 200, f.get(f.poolPath()).status)
	})
	scenario(t, "spoilt bodies", func(t *testing.T, f *fixture) {
		for _, effect := range []dokstest.Effect{dokstest.EmptyList, dokstest.EmptyObject, dokstest.MalformedBody} {
			f.Inject(dokstest.Fault{Effect: effect, Times: 1})
		}
		assert.JSONEq(t, `{"node_pools":[]}`, f.get(poolsPath).body)
		assert.JSONEq(t, `{}`, f.get(poolsPath).body)
		_, _, err := f.godo.Kubernetes.ListNodePools(t.Context(), dokstest.ClusterID, nil)
		require.ErrorContains(t, err, "unexpected EOF")
	})
	scenario(t, "a late write lands at its own time", func(t *testing.T, f *fixture) {
		f.Inject(dokstest.Fault{Times: 1, Status: 504, AppliedAfter: time.Minute})
		assert.Equal(t, 504, f.setCount(4).status)
		assert.Equal(t, "3: running running running", f.shown())
		time.Sleep(time.Minute + 90*time.Second)
		assert.Equal(t, "4: running running running running", f.shown())
		writes := f.Writes()
		require.Len(t, writes, 2)
		assert.True(t, writes[1].Late && writes[1].Applied && !writes[0].Applied)
		assert.Equal(t, 3, f.RequestCount())
	})
	scenario(t, "clearing ends a hang", func(t *testing.T, f *fixture) {
		f.Inject(dokstest.Fault{Effect: dokstest.Hang})
		start := time.Now()
		time.AfterFunc(time.Hour, f.ClearFaults)
		_, err := f.try(t.Context(), http.MethodGet, poolsPath, "")
		require.ErrorContains(t, err, "connection reset")
		assert.Equal(t, time.Hour, time.Since(start))
	})
	for patience, count := range map[time.Duration]int{time.Second: 3, 3 * time.Second: 4} {
		scenario(t, fmt.Sprint("latency outlasts ", patience), func(t *testing.T, f *fixture) {
			f.SetLatency(4 * time.Second)
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			_, err := f.try(ctx, http.MethodPut, f.poolPath(), `{"count":4}`)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, count, f.pool.State().Count)
		})
	}
}

func TestRequestLog(t *testing.T) {
	scenario(t, "shows what a hook slipped in", func(t *testing.T, f *fixture) {
		f.SetHooks(dokstest.Hooks{Before: func(dokstest.Request) { f.pool.Resize(6) }})
		f.setCount(4)
		log := f.TakeRequests()
		require.Len(t, log, 1)
		assert.Equal(t, dokstest.RoutePool, log[0].Route)
		assert.Equal(t, []int{6, 4, 202, 2}, []int{log[0].Before.Count, *log[0].Count, log[0].Status, log[0].Lost})
		assert.Empty(t, f.Requests())
	})
	scenario(t, "is bounded", func(t *testing.T, f *fixture) {
		f.pool = f.AddPool(dokstest.PoolSpec{Count: 9999})
		f.Inject(dokstest.Fault{})
		for i := range 15 {
			f.setCount(i)
		}
		log := f.Requests()
		require.Len(t, log, 10)
		assert.Equal(t, 14, *log[9].Count)
		assert.Equal(t, 15, f.RequestCount())
	})
}
