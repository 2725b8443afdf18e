//go:build e2e

package bench

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// clusterSize counts the pods of DOKS's DaemonSet among the pods.
type clusterSize struct{ nodes, pods, budgets int }

func (s clusterSize) percent(p int) clusterSize {
	return clusterSize{s.nodes * p / 100, s.pods * p / 100, s.budgets * p / 100}
}

// host is a node of a large cluster, and what its pods take.
type host struct {
	pool dokstest.PoolState
	node dokstest.Node
	// aim is the share of its CPU that pods should come to request.
	aim                          float64
	milliCPU, memoryMiB, volumes int
}

// full returns the larger of the shares of CPU and memory that are requested, as the autoscaler does.
func (h *host) full() float64 {
	return max(
		float64(h.milliCPU)/float64(h.pool.Size.AllocatableMilliCPU),
		float64(h.memoryMiB)/float64(h.pool.Size.AllocatableMiB),
	)
}

// lacks returns how many millicores are missing to its aim.
func (h *host) lacks() float64 {
	return h.aim*float64(h.pool.Size.AllocatableMilliCPU) - float64(h.milliCPU)
}

// placedApp is an app and the node of each of its pods.
type placedApp struct {
	workloads.App
	hosts []*host
}

// layOut fills the pools' nodes to between 40 and 70% with apps in one namespace. No two pods of an app share a node,
// so every constraint holds.
func layOut(pools []dokstest.PoolState, size clusterSize) (hosts []*host, apps []placedApp) {
	random := rand.New(rand.NewPCG(uint64(size.nodes), *seed))
	between := func(from, to float64) float64 { return from + (to-from)*random.Float64() }
	for _, pool := range pools {
		for _, node := range pool.Nodes {
			hosts = append(hosts, &host{
				pool:      pool,
				node:      node,
				aim:       between(0.42, 0.68),
				milliCPU:  workloads.SystemMilliCPU,
				memoryMiB: workloads.SystemMiB,
			})
		}
	}
	pods := size.pods - size.nodes
	// An app must be on few of the nodes, or they would all be equally full.
	count := max(size.budgets, 8*pods/size.nodes)
	for i := range count {
		app := kindOfApp(i)
		app.Namespace = metav1.NamespaceDefault
		app.Name = fmt.Sprint("app-", i)
		app.Replicas = pods / (count - i)
		if i < size.budgets {
			app.MaxUnavailable = max(1, app.Replicas/4)
		}
		random.Shuffle(len(hosts), func(a, b int) { hosts[a], hosts[b] = hosts[b], hosts[a] })
		if i%appKinds != kindWithoutRequests {
			lacking := 0.0
			for _, h := range hosts {
				lacking += h.lacks()
			}
			// The mean is taken anew for each app, so that the last ones make up for the draws of the first.
			milliCPU := lacking / float64(pods) * between(0.4, 1.8)
			app.MilliCPU, app.MemoryMiB = max(10, int(milliCPU)), max(16, int(milliCPU*between(0.8, 2.2)))
			slices.SortStableFunc(hosts, func(a, b *host) int { return cmp.Compare(b.lacks(), a.lacks()) })
		}
		apps = append(apps, place(app, hosts))
		pods -= app.Replicas
	}
	return hosts, apps
}

const (
	appKinds            = 12
	kindWithoutRequests = 4
)

// kindOfApp gives a third of the apps anti-affinity, spread or volumes.
func kindOfApp(i int) workloads.App {
	switch i % appKinds {
	case 0:
		return workloads.App{Placement: workloads.HardAntiAffinity}
	case 3:
		return workloads.App{Placement: workloads.HardSpread}
	case 6:
		return workloads.App{Placement: workloads.SoftAntiAffinity, Stateful: true}
	case 9:
		return workloads.App{Placement: workloads.SoftSpread}
	}
	return workloads.App{}
}

// place puts one pod on each of the first hosts that can take it.
func place(app workloads.App, hosts []*host) placedApp {
	placed := placedApp{App: app}
	for _, h := range hosts {
		if len(placed.hosts) == app.Replicas || app.Stateful && h.volumes == workloads.VolumesPerNode {
			continue
		}
		h.milliCPU, h.memoryMiB, placed.hosts = h.milliCPU+app.MilliCPU, h.memoryMiB+app.MemoryMiB, append(
			placed.hosts,
			h,
		)
		if app.Stateful {
			h.volumes++
		}
	}
	return placed
}
