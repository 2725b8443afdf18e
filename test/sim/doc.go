// Package sim runs the real daemon, library and expander in the virtual time of testing/synctest. Around them are
// [dokstest], a model of the autoscaler, and a Kubernetes with an API server, controllers, a scheduler and kubelets.
// A test sees the daemon only from outside: through objects, requests, log lines and metrics. See [Run].
//
// # Invariants
//
// These are judged in every test, from the model's own state:
//
//   - The daemon evicts a serving pod only while its workload has all its replicas available.
//   - Once a successor has clearly failed, it evicts no serving pod until that workload has recovered.
//   - It leaves one workload at a time without its only replica, and sends a failed successor back if the old node has room.
//   - It evicts no serving pod whose successor, or whose neighbour's eviction, admission has been refusing.
//   - It evicts no pod that has been unready for a short time, or whose node has.
//   - Nothing is evicted or deleted in a pause.
//   - It evicts no running Job, and no pod with do-not-disrupt.
//   - It deletes no ready node that has a pod or a volume, or whose pods' successors have never been available.
//   - None of its writes cuts a load balancer off from its last pod.
//   - Only the holder of the Lease evicts and deletes.
//   - No running node is lost, no more nodes are on order than could each get a pod, and no pool buys in a loop.
//   - A healed cluster comes to rest, with no mark left.
//
// A failure prints the seed and the timeline up to the violation. SIM_TIMELINE=all prints all of it, also for a test that passes.
// The seed decides what the world draws, but not the order of goroutines, so a failure may take a few runs to recur.
//
// # What it does not model
//
//   - The API server: paging, JSON patch, server-side apply, finalizers, quotas, fairness, rights by name or namespace,
//     most validation, and any latency that no [Fault] asks for.
//   - The controllers: caches and rate limits of their own, proportional scaling, a Deployment's conditions, a Job's
//     backoff limit, the rollout of a DaemonSet, and stale statuses of budgets. Operators and webhooks do not exist.
//   - The scheduler shares its filters and scores with the product's planner, so it cannot find a fault in those. Its
//     preemption takes the first node that will do, and ignores budgets.
//   - Nodes: GPUs, zones, heartbeats, pressure, real usage, and pods that are killed for their memory. All containers of
//     a pod do the same. A volume attaches at once, and a load balancer drops a node at once.
//   - DOKS's drain ignores budgets, and does not wait for pods.
//   - The autoscaler: its own watches, parallel calls, the priority and price expanders, balancing, limits on totals, the
//     soft taint, the health of a single group, and its correction of a target. Only its delays and threshold are flags.
//   - CPU time is free, and all clocks agree.
//
// Virtual time stands still while a goroutine waits for a mutex. So a test hangs if the product holds one across a slow
// request while another goroutine wants it.
package sim
