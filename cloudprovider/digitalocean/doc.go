// Package digitalocean scales the node pools of a DigitalOcean Kubernetes cluster. It needs no access to Kubernetes.
//
// # Opting a pool in
//
// A node pool becomes a [NodeGroup] when its auto_scale is off and it has these tags. The last two are optional.
//
//	k8s-cluster-autoscaler-enabled:true
//	k8s-cluster-autoscaler-min:1
//	k8s-cluster-autoscaler-max:10
//
// A pool with an invalid tag is left alone, and [Provider.Status] says why.
//
// # Reading
//
// Create a [Provider] with [New], and call [Provider.Refresh] every few seconds. [Provider.FindNodeGroup] then returns
// a pool's group. The group caches its target size, which is the number of nodes that the pool has or awaits, and
// updates it on every change. [NodeGroup.Nodes] reports a placeholder for each node that has not appeared yet.
//
// # Growing
//
// [NodeGroup.IncreaseSize] buys so many more nodes. [NodeGroup.GrowTo] buys up to a size, so it is safe to repeat.
// Neither goes above the pool's max.
//
// # Shrinking
//
// [NodeGroup.DeleteNodes] removes the nodes that you name, and never goes below the pool's min. No call lowers a count
// and leaves DigitalOcean to pick a node. The library evicts no pods, so drain a node first.
//
// # Errors and time
//
// A refused change is [ErrAtLimit], [ErrSoldOut], [ErrPaused] or [ErrDenied], and its text has the cause and the fix.
//
// All methods are safe for concurrent use. Those that take a context call the API, and all but [Provider.Load] return
// within 28 seconds. The others answer from memory. A write that has been sent is completed even if its context ends,
// and a write that gets no answer is read back before it is repeated, so no node is bought twice.
package digitalocean
