// Package moves tests whole moves on a real control plane, with the build tag e2e. The daemon drains by itself, so a
// stand-in takes the autoscaler's place. The flag -real-autoscaler runs CLUSTER_AUTOSCALER_BIN instead.
//
// Besides its own outcome, every test checks the guards against all that happened; see invariants_test.go.
package moves
