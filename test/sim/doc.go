// Package sim runs the real daemon, library and expander in the virtual time of testing/synctest. Around them are
// [dokstest], a model of the autoscaler, and a Kubernetes with an API server, controllers, a scheduler and kubelets.
// A test sees the daemon only from outside: through objects, requests, log lines and metrics. See [Run].
//
// # Invariants
//
// These are judged in every test, from the model's own state:
//
//   - The daemon evicts a serving pod only while its workload has all its replicas available, apart from those of a
//     stuck rollout, or once a surge has made up for the pod.
//   - Once a successor has clearly failed, it evicts no serving pod until that workload has recovered.
//   - It leaves one workload at a time without its only replica, and sends a failed successor back if the old node has
//     room.
//   - It evicts no serving pod whose successor, or whose neighbour's eviction, admission has been refusing.
//   - It evicts no pod that has been unready for a short time, or whose node has.
//   - Nothing is evicted or deleted in a pause.
//   - It evicts no running task that has a controller, and no pod with do-not-disrupt.
//   - No successor is made while a move has the only backend of a webhook down.
//   - It deletes no ready node that has a pod or a volume, or whose pods' successors have never been available. Only a
//     repair may, under a pod that has been terminating for an hour.
//   - Its drain of a ready node does all that the autoscaler's would: the node is cordoned, and an operator's agent and
//     the pods of DaemonSets are evicted, the latter by the flag and the annotation, and after all other pods.
//   - None of its writes cuts a load balancer off from its last pod, and a ready node is deleted only once it has been
//     out of each load balancer for that one's own time.
//   - Only the holder of the Lease evicts and deletes.
//   - No running node is lost, no more nodes are on order than could each get a pod, and no pool buys in a loop.
//   - A surged pod is given back within three minutes once its node is no longer drained.
//   - A healed cluster comes to rest, with no mark or cordon of ours left.
//
// The random days also call [World.JudgeAgainstStock]: at rest, no node is left that the autoscaler would free without
// harm.
//
// A failure prints the seed and the timeline up to the violation. SIM_TIMELINE=all prints all of it, also for a test
// that passes. The seed decides what the world draws, but not the order of goroutines, so a failure may take a few runs
// to recur.
//
// # What it does not model
//
//   - The API server: paging, JSON patch, server-side apply, finalizers, quotas, fairness, rights by name or namespace,
//     most validation, and any latency that no [Fault] asks for.
//   - The controllers: caches and rate limits of their own, proportional scaling, a Deployment's conditions, a Job's
//     backoff limit, the rollout of a DaemonSet, and stale statuses of budgets.
//   - Operators are the stand-ins of package workloads, and not the real software. A webhook only labels the pods that
//     are made while it has a backend. No admission policy is enforced.
//   - The scheduler shares its filters and scores with the product's planner, so it cannot find a fault in those. Its
//     preemption takes the first node that will do, and ignores budgets.
//   - Nodes: zones, heartbeats, pressure, any use but the memory that a test sets, and pods that are killed for their
//     memory. All containers of a pod do the same. A volume attaches at once, and a load balancer drops a node at
//     once. GPUs are only a resource that a node offers some time after it has booted.
//   - DOKS's drain ignores budgets, and does not wait for pods.
//   - The autoscaler: its own watches, parallel calls, the priority and price expanders, balancing, limits on totals,
//     the soft taint, the health of a single group, its correction of a target, its eviction of DaemonSets' pods, and
//     buying for CapacityBuffers. Only its delays and threshold are flags.
//   - CPU time is free, and all clocks agree.
//
// Virtual time stands still while a goroutine waits for a mutex. So a test hangs if the product holds one across a slow
// request while another goroutine wants it.
package sim
