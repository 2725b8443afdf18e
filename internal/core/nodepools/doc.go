// Package nodepools finds a cluster's node pools by their tags, caches what it knows of them, and makes every write to
// them. It has two callers: package digitalocean, which is its public face, and package adapter, which fits it to
// the Cluster Autoscaler as a [Supervisor].
//
// [Provider] and [NodeGroup] are safe for concurrent use. Methods that take a context call the API and return within
// 28 seconds. All others answer from memory. A write that has been sent is completed even if its context ends,
// because abandoning it would leave its outcome unknown.
package nodepools
