package provider_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// restarts names what can restart. The options are those that the provider was first started with.
func restarts() map[string]func(*fixture, ...nodepools.Option) *adapter.NodeGroup {
	return map[string]func(*fixture, ...nodepools.Option) *adapter.NodeGroup{
		"provider": (*fixture).start,
		"autoscaler": func(f *fixture, _ ...nodepools.Option) *adapter.NodeGroup {
			require.NoError(f, f.Resume(f.Context()))
			return f.NodeGroup(f.p.ID())
		},
	}
}

// kubelets gives each of P's running nodes a ready Node once it is old enough.
type kubelets struct {
	pool     *dokstest.Pool
	readyAge time.Duration
	hang     bool
	err      error
	calls    int
}

func (k *kubelets) list(ctx context.Context, _ metav1.ListOptions) (*corev1.NodeList, error) {
	k.calls++
	if k.hang {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	var list corev1.NodeList
	for _, n := range k.pool.State().In(dokstest.Running) {
		if time.Since(n.OrderedAt) >= k.readyAge {
			list.Items = append(list.Items, corev1.Node{
				Spec: corev1.NodeSpec{ProviderID: n.ProviderID()},
				Status: corev1.NodeStatus{
					Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
				},
			})
		}
	}
	return &list, k.err
}

// startingNodes leaves P with three more nodes, which have run for a minute and are ready six minutes later.
func (f *fixture) startingNodes() *kubelets {
	k := &kubelets{pool: f.p, readyAge: 10 * time.Minute}
	f.options.ListNodes = k.list
	f.lateListing()
	f.grow(f.start(), 3)
	f.run(4 * time.Minute)
	require.Len(f, f.p.State().In(dokstest.Running), 6)
	require.Zero(f, k.calls, "only a restart needs Kubernetes")
	return k
}

func TestOrdersFoundAtStartCountOnce(t *testing.T) {
	for name, restart := range restarts() {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				f.lateListing()
				f.grow(f.start(), 3)
				g := restart(f)
				for _, step := range []struct{ delta, want int }{{2, 6}, {2, 7}, {1, 8}} {
					f.grow(g, step.delta)
					assert.Equal(f, step.want, f.p.State().Count)
					f.run(40 * time.Second)
				}
			})
		})
	}
}

func TestOrdersThatHaveArrivedNoLongerCount(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.grow(f.start(), 2)
		g := f.start()
		time.Sleep(5 * time.Minute)
		f.grow(g, 1)
		assert.Equal(f, 6, f.p.State().Count)
	})
}

func TestFullPoolCanBeAskedAgainForItsOrders(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.grow(f.start(), 7)
		g := f.start()
		assert.Equal(f, [3]int{1, 10, 17}, sizes(g))
		f.grow(g, 7)
		assert.Equal(f, [3]int{1, 10, 10}, sizes(g))
		assert.Empty(f, f.sim.Writes())
	})
}

func TestStartingNodesCountOnce(t *testing.T) {
	for name, restart := range restarts() {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				// This tag gives up on orders without a Droplet alone.
				f.p.SetTags(enabled("max:10", "provision-timeout:3m")...)
				f.startingNodes()
				g := restart(f)
				for _, step := range []struct{ delta, want int }{{2, 6}, {2, 7}, {1, 8}} {
					f.grow(g, step.delta)
					assert.Equal(f, step.want, f.p.State().Count)
					f.run(loop)
				}
				assert.Len(f, f.log.Lines("still starting", `"P"`, `"nodes"=3`), 1)
			})
		})
	}
}

func TestResumeListsTheNodesOnce(t *testing.T) {
	simulate(t, func(f *fixture) {
		k := f.startingNodes()
		f.start()
		k.calls = 0
		require.NoError(f, f.Resume(f.Context()))
		assert.Equal(f, 1, k.calls)
	})
}

func TestAnOrderThatBeginsToRunStillCounts(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.options.ListNodes = (&kubelets{pool: f.p, readyAge: 10 * time.Minute}).list
		f.lateListing()
		f.grow(f.start(), 3)
		g := f.start()
		f.run(4 * time.Minute)
		f.grow(g, 3)
		assert.Empty(f, f.sim.Writes())
	})
}

func TestNodesNoLongerCountOnceStartedOrOverdue(t *testing.T) {
	for name, c := range map[string]struct{ readyAge, wait time.Duration }{
		"started": {5 * time.Minute, 2 * time.Minute},
		"overdue": {time.Hour, 12 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				k := f.startingNodes()
				k.readyAge = c.readyAge
				g := f.start()
				f.run(c.wait)
				k.calls = 0
				f.grow(g, 1)
				assert.Equal(f, 7, f.p.State().Count)
				f.run(5 * time.Minute)
				assert.Zero(f, k.calls)
			})
		})
	}
}

func TestStartingSurgeNodesDoNotCount(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.lateListing()
		f.sim.StartUpgrade(2)
		time.Sleep(4 * time.Minute)
		require.Len(f, f.p.State().In(dokstest.Running), 5)
		f.options.ListNodes = (&kubelets{pool: f.p, readyAge: 10 * time.Minute}).list
		f.grow(f.start(), 1)
		assert.Equal(f, 4, f.p.State().Target)
	})
}

func TestAFailingNodeListWarnsOnceAndIsTriedAgain(t *testing.T) {
	simulate(t, func(f *fixture) {
		k := f.startingNodes()
		k.err = errors.New("nodes is forbidden")
		g := f.start()
		f.grow(g, 1)
		assert.Equal(f, 7, f.p.State().Count, "scaling goes on")

		k.hang = true
		began := time.Now()
		require.NoError(f, f.Resume(f.Context()))
		assert.Less(f, time.Since(began), 30*time.Second)
		assert.Len(f, f.log.Lines("Warning", "still starting"), 1)
		assert.Len(f, f.log.Lines("Warning", "nodes is forbidden"), 1)

		k.hang = false
		k.err = nil
		f.run(loop)
		f.grow(g, 4)
		assert.Equal(f, 7, f.p.State().Count)
	})
}

// cached is a view of what kubelets lists.
type cached struct{ *kubelets }

func (c cached) Nodes(ctx context.Context) ([]*corev1.Node, error) {
	list, err := c.list(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var nodes []*corev1.Node
	for i := range list.Items {
		nodes = append(nodes, &list.Items[i])
	}
	return nodes, nil
}

func (cached) Pods(context.Context) ([]*corev1.Pod, error) { return nil, nil }

func TestTheViewFindsStartingNodesAndTheListerStandsInForIt(t *testing.T) {
	for _, stale := range []error{nil, errors.New("stale")} {
		simulate(t, func(f *fixture) {
			k := f.startingNodes()
			f.grow(
				f.start(nodepools.WithClusterView(cached{&kubelets{pool: f.p, readyAge: k.readyAge, err: stale}})),
				3,
			)
			assert.Empty(f, f.sim.Writes())
			assert.Equal(f, stale != nil, k.calls > 0)
		})
	}
}
