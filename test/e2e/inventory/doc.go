// Package inventory runs the operator's commands, as a binary, against a real kube-apiserver.
// It needs the build tag e2e.
package inventory
