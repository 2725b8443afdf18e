package workloads

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Workload is all that runs in one cluster.
type Workload struct {
	Name string
	// Constrained is false if its pods ask for nothing but CPU and memory.
	Constrained bool
	// Waves holds the objects in their order of arrival.
	Waves []Objects
}

// All returns the objects of every wave.
func (w Workload) All() Objects { return Join(w.Waves...) }

// Realistic returns four workloads that mix the charts. No last wave has a Job, so the room that a Job leaves can
// still be used before the peak.
func Realistic(seed uint64) []Workload {
	return []Workload{
		shop(NewCharts(11, seed)),
		platform(NewCharts(12, seed)),
		databases(NewCharts(13, seed)),
		tenants(NewCharts(14, seed)),
	}
}

// shop has a little of everything.
func shop(c Charts) Workload {
	return Workload{Name: "shop", Constrained: true, Waves: []Objects{
		Join(c.Ingress("public", HardAntiAffinity), c.Prometheus(), c.Web("storefront", SoftSpread)),
		Join(c.Postgres("orders"), c.Redis("sessions"), c.Web("catalog", SoftSpread), c.Job("migrate", 0)),
		Join(c.Web("checkout", HardSpread), c.Worker("mailer"), c.WithoutRequests("tools")),
		Join(c.Web("search", SoftAntiAffinity), c.Web("reviews", Anywhere), c.Worker("images")),
	}}
}

// platform has two ingress controllers that need the same host ports, and gets its DaemonSet when nodes are already
// full.
func platform(c Charts) Workload {
	return Workload{Name: "platform", Constrained: true, Waves: []Objects{
		Join(c.Ingress("public", HostPorts), c.Web("gateway", HardSpread), c.Web("accounts", SoftSpread)),
		Join(
			c.Prometheus(),
			c.Ingress("internal", HostPorts),
			c.Web("billing", SoftSpread),
			c.WithoutRequests("previews"),
		),
		Join(c.Web("login", HardAntiAffinity), c.Worker("builds"), c.Job("tests", 6)),
		Join(c.Web("api", SoftSpread), c.Web("events", HardSpread), c.Worker("webhooks")),
	}}
}

// databases is mostly stateful, so it shrinks the least.
func databases(c Charts) Workload {
	return Workload{Name: "databases", Constrained: true, Waves: []Objects{
		Join(c.Prometheus(), c.Postgres("ledger"), c.Worker("import")),
		Join(c.Postgres("reports"), c.Redis("cache"), c.Job("backup", 0)),
		Join(c.Redis("queue"), c.Worker("export"), c.Job("reindex", 6)),
		Join(c.Ingress("public", HardSpread), c.Web("dashboard", SoftSpread), c.Worker("rollup")),
	}}
}

// tenants needs more volumes than the nodes for its CPU and memory would take.
func tenants(c Charts) Workload {
	return Workload{Name: "tenants", Constrained: true, Waves: []Objects{
		Join(c.Ingress("public", HardSpread), c.Tenants("free"), c.WithoutRequests("sites")),
		Join(c.Postgres("accounts"), c.Web("portal", SoftSpread), c.Job("invoices", 6)),
		Join(c.Tenants("paid"), c.Redis("limits"), c.WithoutRequests("hooks")),
		Join(c.Web("api", HardSpread), c.Web("editor", SoftSpread), c.Worker("render")),
	}}
}

// Mixed is the name of the plain workload that has pods of several kinds.
const Mixed = "mixed"

// plainKind holds the ranges that an app's replicas and requests are drawn from.
type plainKind struct{ replicas, milliCPU, memoryMiB [2]int }

// Plain returns six workloads of Deployments without constraints. About a third of those have a disruption budget.
func Plain(seed uint64) []Workload {
	web := plainKind{[2]int{8, 20}, [2]int{100, 500}, [2]int{128, 1024}}
	compute := plainKind{[2]int{3, 8}, [2]int{1000, 3000}, [2]int{512, 2048}}
	memory := plainKind{[2]int{2, 6}, [2]int{250, 1000}, [2]int{3072, 10240}}
	large := plainKind{[2]int{1, 3}, [2]int{3000, 7000}, [2]int{4096, 24576}}
	single := plainKind{[2]int{1, 2}, [2]int{1000, 3000}, [2]int{1024, 6144}}
	return []Workload{
		plain(NewCharts(1, seed), "web", 4, 3, web),
		plain(NewCharts(2, seed), "compute", 4, 2, compute),
		plain(NewCharts(3, seed), "memory", 4, 2, memory),
		plain(NewCharts(4, seed), "large", 4, 2, large),
		plain(NewCharts(5, seed), Mixed, 4, 3, web, compute, memory),
		plain(NewCharts(6, seed), "trickle", 10, 1, single),
	}
}

// plain returns a workload whose apps take the kinds in turn.
func plain(c Charts, name string, waves, appsPerWave int, kinds ...plainKind) Workload {
	draw := func(span [2]int) int { return c.draw(span[0], span[1]) }
	w := Workload{Name: name, Waves: make([]Objects, waves)}
	for i := range waves * appsPerWave {
		kind := kinds[i%len(kinds)]
		app := App{
			Namespace: metav1.NamespaceDefault,
			Name:      fmt.Sprint("app-", i),
			Replicas:  draw(kind.replicas),
			MilliCPU:  draw(kind.milliCPU),
			MemoryMiB: draw(kind.memoryMiB),
		}
		if app.Replicas%3 == 0 {
			app.MaxUnavailable = app.Replicas / 3
		}
		w.Waves[i/appsPerWave] = Join(w.Waves[i/appsPerWave], app.Objects())
	}
	return w
}
