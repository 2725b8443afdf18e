// Package workloads builds Kubernetes objects that are shaped as popular charts and DOKS render them, with their
// volumes, affinity, spread, host ports and disruption budgets. It does no I/O, and equal seeds give equal objects.
//
//	charts := workloads.NewCharts(1, 0)
//	shop := workloads.Join(charts.Ingress("public", workloads.HardSpread), charts.Postgres("orders"))
//
// [Realistic] and [Plain] return whole workloads, whose objects arrive in waves.
package workloads
