package cluster_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/clustertest"
)

// BenchmarkNew builds the snapshot of 1,000 nodes and 30,000 pods, a third of which have a constraint.
func BenchmarkNew(b *testing.B) {
	c := clustertest.New("s-8vcpu-16gb")
	constraints := []func(*corev1.Pod){clustertest.Apart, clustertest.SpreadOver(corev1.LabelHostname), c.Volume}
	for node := range 1000 {
		var pods []*corev1.Pod
		for i := range 30 {
			app := node/20*30 + i
			pods = append(pods, c.Pod(fmt.Sprint("app-", app), 100, 128))
			if app%3 == 0 {
				constraints[app/3%3](pods[i])
			}
		}
		c.Node(0, pods...)
	}
	b.ReportAllocs()
	for b.Loop() {
		c.Snapshot()
	}
}
