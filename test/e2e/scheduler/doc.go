// Package scheduler compares the planner's model of a cluster with a real kube-scheduler, on small clusters that are
// generated from seeds. It needs the build tag e2e.
//
// E2E_VERDICTS and E2E_LANDINGS say how many of each to compare, and E2E_SEED names the first cluster. This repeats
// the verdicts of one cluster:
//
//	E2E_SEED=17 E2E_VERDICTS=1 go test -tags e2e -run TestVerdicts ./test/e2e/scheduler
//
// A seed gives the same verdicts on every run. So the clusters leave out what the scheduler decides by chance, such as
// free volumes of equal size. They also leave out what the model does not claim to follow: nominated and expendable
// pods, resource claims, in-tree disks, and two nodes with one hostname label.
package scheduler
