package moves

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/clustertest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// world is a cluster, with what a planner gets beside it.
type world struct {
	*clustertest.Cluster
	allowances []cluster.Allowance
	floors     []cluster.Floor
	unsettled  bool
}

func newWorld(slugs ...string) *world { return &world{Cluster: clustertest.New(slugs...)} }

func (w *world) app(milliCPU, memoryMiB int, edits ...func(*corev1.Pod)) *corev1.Pod {
	return w.Pod("app", milliCPU, memoryMiB, edits...)
}

func (w *world) planner() *Planner {
	s := w.Snapshot()
	s.Allowances = w.allowances
	s.Floors = w.floors
	p := New(s, drain.Rules{Flags: drain.ParseFlags(nil), Now: time.Now()})
	if w.unsettled {
		p.Unsettled.Insert(s.Nodes[0].Name)
	}
	return p
}

func (w *world) best(tb testing.TB) *Move { return w.planner().Best(tb.Context()) }

// change returns what each offering gains or loses by a move.
func (w *world) change(m *Move) map[int]int {
	s := w.Snapshot()
	change := map[int]int{}
	for _, name := range m.Nodes {
		change[s.Node(name).Offering]--
	}
	for i, o := range s.Offerings {
		if buys := m.Buys[o.ID]; buys > 0 {
			change[i] += buys
		}
	}
	return change
}

// randomWorld has nodes of any size, each filled to some degree. About a third of the pods have a constraint.
func randomWorld(random *rand.Rand, nodes, mostPods int) *world {
	w := newWorld(clustertest.NineSizes()...)
	constraints := []func(*corev1.Pod){clustertest.Apart, clustertest.SpreadOver(corev1.LabelHostname)}
	for range nodes {
		offering := random.IntN(len(w.Offerings))
		room := w.Templates[offering].Status.Allocatable
		cpu := int(room.Cpu().MilliValue()) - 522
		memory := int(room.Memory().Value()>>20) - 694
		var pods []*corev1.Pod
		for _, app := range random.Perm(mostPods + nodes)[:1+random.IntN(mostPods)] {
			needCPU := 50 + random.IntN(18000/mostPods)
			needMemory := 64 + random.IntN(36000/mostPods)
			if needCPU > cpu || needMemory > memory {
				continue
			}
			pod := w.Pod(fmt.Sprint("app-", app), needCPU, needMemory)
			if app%3 == 0 {
				constraints[app%2](pod)
			}
			pods = append(pods, pod)
			cpu -= needCPU
			memory -= needMemory
		}
		w.Node(offering, pods...)
	}
	return w
}

// removeUnneeded simulates scale-down in every pool.
func (p *Planner) removeUnneeded(ctx context.Context) {
	defer p.Finish()
	p.Unneeded(ctx, p.Scales, nil)
}
