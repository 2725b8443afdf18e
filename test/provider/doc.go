// Package provider tests the node pools and the adapter together, on the simulator and in virtual time.
package provider
