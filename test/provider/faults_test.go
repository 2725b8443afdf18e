package provider_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
)

func TestWriteWithUnknownOutcomeHappensOnce(t *testing.T) {
	for name, c := range map[string]struct {
		fault dokstest.Fault
		sends int
	}{
		"500 after":     {dokstest.Fault{Applied: true}, 1},
		"reset after":   {dokstest.Fault{Effect: dokstest.ConnectionReset, Applied: true}, 1},
		"hang after":    {dokstest.Fault{Effect: dokstest.Hang, Applied: true}, 1},
		"cut-off reply": {dokstest.Fault{Effect: dokstest.MalformedBody, Applied: true}, 1},
		"arrives late":  {dokstest.Fault{Effect: dokstest.Hang, AppliedAfter: 10 * time.Second}, 1},
		"500 before":    {dokstest.Fault{Times: 2}, 3},
		"reset before":  {dokstest.Fault{Effect: dokstest.ConnectionReset, Times: 1}, 2},
		"short 429 once": {dokstest.Fault{Status: http.StatusTooManyRequests, RetryAfter: 3 * time.Second, Times: 1},
			2},
	} {
		t.Run(name, func(t *testing.T) {
			eachCountReading(t, func(f *fixture) {
				g := f.start()
				// A write that shows in the next read proves that the reads do not lag.
				f.grow(g, 1)
				put := c.fault
				put.Method = http.MethodPut
				f.sim.Inject(put)
				f.grow(g, 1)
				assert.Equal(f, 5, g.TargetSize())

				// The wait for a late delete leaves a call the time for two attempts.
				time.Sleep(15 * time.Second)
				removal := c.fault
				removal.Method = http.MethodDelete
				removal.Times = min(removal.Times, 1)
				f.sim.Inject(removal)
				require.NoError(f, f.remove(g, "digitalocean://101"))
				assert.Equal(f, 4, g.TargetSize())
				f.run(5 * time.Minute)
				assert.Equal(f, [2]int{1 + c.sends, min(c.sends, 2)}, [2]int{f.puts(), f.deletes()})
				assert.Equal(f, 4, f.p.State().Count)
				assert.Empty(f, f.log.Lines("has resized the pool"))
			})
		})
	}
}

func TestA500ThatNeverClears(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		f.sim.Inject(dokstest.Fault{Method: http.MethodPut})
		require.ErrorContains(f, g.IncreaseSize(f.Context(), 2), "the pool is still at 3")
		assert.Equal(f, 3, f.puts())
		assert.Equal(f, 3, g.TargetSize())
	})
}

func TestWriteIsNotRepeatedOverSomeoneElsesChange(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		f.sim.Inject(dokstest.Fault{Method: http.MethodPut, Applied: true, Times: 1})
		f.sim.SetHooks(dokstest.Hooks{After: func(r dokstest.Request) {
			if r.IsWrite() {
				f.p.DeleteNode(f.p.State().Nodes[0].ID)
			}
		}})
		require.ErrorContains(f, g.IncreaseSize(f.Context(), 1), "someone else")
		assert.Equal(f, 1, f.sim.Outcomes().Ordered.API)
	})
}

func TestWriteIsNotRepeatedWithoutAReadBack(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		f.sim.Inject(dokstest.Fault{Method: http.MethodPut, Applied: true})
		f.sim.SetHooks(dokstest.Hooks{After: func(r dokstest.Request) {
			if r.IsWrite() {
				f.sim.Inject(dokstest.Fault{Method: http.MethodGet, Times: 3})
			}
		}})
		require.ErrorContains(f, g.IncreaseSize(f.Context(), 2), "not known whether")
		assert.Equal(f, 1, f.puts())
		f.refresh()
		assert.Equal(f, [3]int{1, 5, 10}, sizes(g))
	})
}

func TestCallerThatGivesUp(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		f.sim.SetLatency(time.Second)
		for timeout, want := range map[time.Duration]int{500 * time.Millisecond: 0, 1200 * time.Millisecond: 1} {
			before := g.TargetSize()
			ctx, cancel := context.WithCancel(f.Context())
			time.AfterFunc(timeout, cancel)
			err := g.IncreaseSize(ctx, 1)
			assert.Equal(f, want == 1, err == nil)
			assert.Equal(f, [3]int{1, before + want, 10}, sizes(g))
			assert.Equal(f, before+want, f.p.State().Count)
		}
		f.grow(g, 1)
	})
}

func TestEveryCallEndsWhenTheAPIHangs(t *testing.T) {
	for _, method := range []string{"", http.MethodPut, http.MethodDelete} {
		simulate(t, func(f *fixture) {
			g := f.start()
			time.Sleep(time.Minute)
			f.sim.Inject(dokstest.Fault{Method: method, Effect: dokstest.Hang})
			start := time.Now()
			results := make(chan error)
			for range 3 {
				go func() { results <- g.IncreaseSize(f.Context(), 1) }()
				go func() { results <- f.remove(g, "digitalocean://101") }()
				go func() { results <- f.Refresh(f.Context()) }()
			}
			time.Sleep(time.Second)
			synctest.Wait()
			asked := time.Now()
			_, err := g.TemplateNodeInfo()
			require.NoError(f, err)
			g.GetOptions(flags())
			assert.NotEmpty(f, g.Nodes())
			assert.Equal(f, asked, time.Now(), "reads do not wait")
			for range 9 {
				<-results
			}
			assert.LessOrEqual(f, time.Since(start), 28*time.Second)
		})
	}
}

func TestOutageKeepsGroupsAndStopsScaleDown(t *testing.T) {
	for _, effect := range []dokstest.Effect{dokstest.ErrorStatus, dokstest.ConnectionReset, dokstest.Hang,
		dokstest.EmptyList, dokstest.EmptyObject, dokstest.MalformedBody} {
		simulate(t, func(f *fixture) {
			g := f.start()
			f.sim.Inject(dokstest.Fault{Effect: effect})
			f.run(time.Minute)
			assert.Equal(f, [3]int{1, 3, 10}, sizes(g))
			f.run(time.Hour)
			assert.Equal(f, []*adapter.NodeGroup{g}, f.NodeGroups())
			assert.Equal(f, [3]int{3, 3, 10}, sizes(g))
			require.Error(f, f.Status().ListError)
			assert.Len(f, f.log.Lines("Warning: cannot list"), 1)

			f.sim.ClearFaults()
			f.run(loop)
			assert.Equal(f, [3]int{1, 3, 10}, sizes(g))
		})
	}
}

func TestRefreshFailsOnlyBeforeTheFirstLoad(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.Inject(dokstest.Fault{Route: dokstest.RoutePools, Status: http.StatusServiceUnavailable, Times: 3})
		f.build()
		for range 3 {
			require.ErrorContains(f, f.Refresh(f.Context()), "503")
			assert.False(f, f.Loaded())
		}
		f.refresh()
		assert.Len(f, f.NodeGroups(), 1)
	})
}

func TestRefusedDeleteStopsScaleDownForAWhile(t *testing.T) {
	for status, everyPool := range map[int]bool{http.StatusForbidden: true, http.StatusUnprocessableEntity: false,
		http.StatusInternalServerError: false} {
		simulate(t, func(f *fixture) {
			q := f.add("Q", small, 2)
			g := f.start()
			f.sim.Inject(dokstest.Fault{Method: http.MethodDelete, Status: status})
			require.Error(f, f.remove(g, "digitalocean://101"))
			f.run(4 * time.Minute)
			assert.Equal(f, [3]int{3, 3, 10}, sizes(g))
			assert.Equal(f, everyPool, f.NodeGroup(q.ID()).MinSize() == 2)
			f.run(time.Minute)
			assert.Equal(f, 1, g.MinSize())
		})
	}
}

func TestTokenProblemsEachHaveTheirFix(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.config.Token, f.config.TokenFile = "", filepath.Join(f.TempDir(), "token")
		save := func(token string) { require.NoError(f, os.WriteFile(f.config.TokenFile, []byte(token+"\r\n"), 0o600)) }
		save(dokstest.Token)
		g := f.start()

		f.sim.SetToken("the-second-token")
		require.ErrorContains(
			f,
			g.IncreaseSize(f.Context(), 1),
			"expired or revoked; create a new one and put it in token_file",
		)
		save("the-second-token")
		f.grow(g, 1)

		f.sim.DenyScopes(dokstest.ScopeKubernetesUpdate)
		require.ErrorContains(
			f,
			f.remove(g, "digitalocean://101"),
			"lacks a permission; create one that also has the scope kubernetes:update",
		)
		assert.Equal(f, 4, g.TargetSize())

		f.sim.DenyScopes(dokstest.ScopeTagRead)
		f.run(time.Minute)
		assert.Len(f, f.log.Lines("Warning", "create one that also has the scope tag:read"), 1)
		assert.Empty(f, append(f.log.Lines(dokstest.Token), f.log.Lines("the-second-token")...))
	})
}

func TestEmptyFirstListIsBelievedOnlyIfItRepeats(t *testing.T) {
	for times, groups := range map[int]int{2: 1, 0: 0} {
		simulate(t, func(f *fixture) {
			f.sim.Inject(dokstest.Fault{Route: dokstest.RoutePools, Effect: dokstest.EmptyList, Times: times})
			f.build()
			require.NoError(f, f.Load(f.Context()))
			assert.Len(f, f.NodeGroups(), groups)
			assert.Len(f, f.log.Lines("Warning", "no node pool is scaled"), 1-groups)
		})
	}
}

// withoutNodes spoils replies, while it is on, so that pools seem to have a count and no nodes.
type withoutNodes struct {
	next http.RoundTripper
	on   bool
}

func (w *withoutNodes) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(r)
	if err != nil || !w.on {
		return response, err
	}
	body, err := io.ReadAll(response.Body)
	response.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte(`"nodes"`), []byte(`"other"`))))
	return response, err
}

func TestALateWriteDoesNotUndoTheWritesAfterIt(t *testing.T) {
	for name, fault := range map[string]dokstest.Fault{
		"reset": {Effect: dokstest.ConnectionReset},
		"504":   {Status: http.StatusGatewayTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			eachCountReading(t, func(f *fixture) {
				g := f.start()
				fault.Method = http.MethodPut
				fault.Times = 1
				fault.AppliedAfter = 14 * time.Second
				f.sim.Inject(fault)
				f.grow(g, 1)
				f.grow(g, 1)
				f.run(5 * time.Minute)
				assert.Equal(f, 5, f.p.State().Count)

				f.sim.Inject(fault)
				f.grow(g, 1)
				require.NoError(f, f.remove(g, "digitalocean://101"))
				f.run(5 * time.Minute)
				assert.Equal(f, 5, f.p.State().Count)
				assert.Zero(f, f.sim.Outcomes().Lost.API)
			})
		})
	}
}

func TestAnOrderThatArrivesLateCountsThoughItsRepetitionWasRefused(t *testing.T) {
	eachCountReading(t, func(f *fixture) {
		g := f.start()
		f.sim.Inject(dokstest.Fault{
			Method:       http.MethodPut,
			Times:        1,
			Status:       http.StatusServiceUnavailable,
			AppliedAfter: 10 * time.Second,
		})
		f.sim.Inject(dokstest.Fault{Method: http.MethodPut, Times: 1, Status: http.StatusUnprocessableEntity})
		require.NoError(f, g.IncreaseSize(f.Context(), 2))
		assert.Equal(f, 5, g.TargetSize())
		assert.Equal(f, 5, f.p.State().Count)
	})
}
