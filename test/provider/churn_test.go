package provider_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// buyAndRemove adds nodes to P as a move would, and deletes them a quarter of an hour later.
func (f *fixture) buyAndRemove(g *adapter.NodeGroup, nodes int, meanwhile func()) {
	f.Helper()
	require.NoError(f, g.GrowTo(f.Context(), 3+nodes, "a move"))
	meanwhile()
	f.run(15 * time.Minute)
	require.NoError(f, f.remove(g, ids(g)[3:]...))
	f.run(time.Minute)
}

func (f *fixture) churning() (*kubernetes, *adapter.NodeGroup) {
	f.Helper()
	k, options := f.kubernetes()
	g := f.start(options...)
	for range 3 {
		k.wait("gone before its node has come", nil)
		f.buyAndRemove(g, 1, func() {
			f.run(loop)
			k.pods = nil
		})
	}
	return k, g
}

func TestAPoolThatChurnsIsHeldForAnHour(t *testing.T) {
	simulate(t, func(f *fixture) {
		_, g := f.churning()
		require.ErrorContains(f, g.GrowTo(f.Context(), 4, "a move"), "removed unused 3 times")
		assert.Contains(f, reasons(f.status(f.p).Notes), nodepools.ReasonUnusedNodes)
		f.run(55 * time.Minute)
		assert.Equal(f, 3, g.MaxSize())
		f.run(5 * time.Minute)
		assert.Equal(f, 10, g.MaxSize())

		f.buyAndRemove(g, 1, func() {})
		assert.Equal(f, 3, g.MaxSize(), "one more is enough now")
	})
}

func TestAHoldForChurnGivesWayToAPodThatWaits(t *testing.T) {
	simulate(t, func(f *fixture) {
		k, g := f.churning()
		k.wait("misfit", map[string]string{"no": "such"})
		f.run(2 * time.Minute)
		pod := k.wait("api", nil)
		f.run(loop)
		assert.Equal(f, 3, g.MaxSize(), "the pod may yet find room")
		f.run(time.Minute)
		f.grow(g, 1)
		f.run(2 * time.Minute)
		pod.Spec.NodeName = f.p.State().Nodes[3].Name
		f.run(loop)
		assert.Equal(f, 10, g.MaxSize(), "a node that is used ends the hold")
	})
}

func TestAHoldForChurnSparesMinAndMinDuring(t *testing.T) {
	for _, tag := range []string{"min:5", "min-during:daily_0000-2400:5"} {
		simulate(t, func(f *fixture) {
			_, g := f.churning()
			f.p.SetTags(enabled("max:10", tag)...)
			f.run(2 * time.Minute)
			assert.Equal(f, [2]int{5, 5}, [2]int{f.status(f.p).Min, f.status(f.p).Max}, tag)
			require.NoError(f, g.GrowTo(f.Context(), 5, tag))
		})
	}
}

func TestWhatIsNoChurn(t *testing.T) {
	for name, round := range map[string]func(*fixture, *kubernetes, *adapter.NodeGroup){
		"nodes that had a pod": func(f *fixture, k *kubernetes, g *adapter.NodeGroup) {
			f.buyAndRemove(g, 1, func() {
				f.run(3 * time.Minute)
				k.pods = []*corev1.Pod{{Spec: corev1.PodSpec{NodeName: f.p.State().Nodes[3].Name}}}
				f.run(loop)
				k.pods = nil
			})
		},
		"a Job that came and went between two loops": func(f *fixture, k *kubernetes, g *adapter.NodeGroup) {
			k.wait("job", nil).OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Controller: new(true)}}
			f.buyAndRemove(g, 1, func() {
				f.run(90 * time.Second)
				k.pods = nil
			})
		},
		"the nodes of a short window": func(f *fixture, _ *kubernetes, g *adapter.NodeGroup) {
			f.p.SetTags(enabled("max:10", "min-during:daily_0000-2400:4")...)
			f.run(time.Minute)
			f.buyAndRemove(g, 1, func() {
				f.run(5 * time.Minute)
				f.p.SetTags(enabled("max:10")...)
			})
		},
		"nodes that go hours apart": func(f *fixture, _ *kubernetes, g *adapter.NodeGroup) {
			f.run(3 * time.Hour)
			f.buyAndRemove(g, 1, func() {})
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				k, options := f.kubernetes()
				g := f.start(options...)
				for range 3 {
					round(f, k, g)
				}
				assert.Equal(f, 10, g.MaxSize())
			})
		})
	}
}

func TestOneOrderThatWasTooLargeIsNoChurn(t *testing.T) {
	simulate(t, func(f *fixture) {
		_, options := f.kubernetes()
		g := f.start(options...)
		f.buyAndRemove(g, 5, func() {})
		assert.Equal(f, 10, g.MaxSize())
	})
}
