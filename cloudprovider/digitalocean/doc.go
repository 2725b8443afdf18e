// Package digitalocean is a Cluster Autoscaler cloud provider for DigitalOcean Kubernetes.
//
// A node pool becomes a node group when it is tagged k8s-cluster-autoscaler-enabled:true
// and has auto_scale off. [Provider] and [NodeGroup] carry the autoscaler's method names and
// meanings, and are safe for concurrent use. Methods that take a context call the API and
// return within 28 seconds; all others answer from memory and never wait.
//
// A write that has been sent is seen through even if its context ends, because abandoning
// it would leave its outcome unknown.
package digitalocean
