// Package scaling tests what a real cluster-autoscaler buys and removes through the provider, on a real
// control plane and the simulated API. Its tests need the build tag e2e.
package scaling
