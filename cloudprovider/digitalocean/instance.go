package digitalocean

import "github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"

// Instance is a node of a group, or a placeholder for one that is on order.
type Instance struct {
	// ID is the Node's provider ID, digitalocean://<droplet id>, once there is a Droplet. Until then it is a
	// placeholder, which stays the same across refreshes and is never reused.
	ID string
	// Name is the Node's name, as kubectl shows it. It is empty until DigitalOcean has named the node.
	Name  string
	State InstanceState
	// Error is set on a placeholder that has had no Droplet for 15 minutes, or for the time in the tag
	// provision-timeout.
	Error *InstanceError
}

// InstanceState is where an instance is in its life.
type InstanceState int

// The states.
const (
	InstanceRunning  = InstanceState(nodepools.InstanceRunning)
	InstanceCreating = InstanceState(nodepools.InstanceCreating)
	InstanceDeleting = InstanceState(nodepools.InstanceDeleting)
)

// InstanceError says why an instance is not expected to come.
type InstanceError struct {
	Code    string
	Message string
}

// Node names an instance that is to be deleted.
type Node struct {
	// ProviderID is the instance's ID, which is also the spec.providerID of its Kubernetes Node.
	ProviderID string
}
