package sizing

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

// outcome is the advice for one container.
type outcome struct {
	finding                      Finding
	milliCPU, mebibytes, limited int64
}

func TestAdvice(t *testing.T) {
	now := time.Date(2026, time.March, 20, 0, 0, 0, 0, time.UTC)
	key := usage.Key{Workload: usage.Workload{Namespace: "shop", Kind: "StatefulSet", Name: "web"}, Container: "app"}
	type facts struct {
		pod     *corev1.Pod
		used    *usage.Container
		managed *survey.Managed
	}
	resources := func(f facts) *corev1.ResourceRequirements { return &f.pod.Spec.Containers[0].Resources }
	for name, c := range map[string]struct {
		edit func(facts)
		want outcome
	}{
		"both are far too high": {func(facts) {}, outcome{TooHigh, 115, 240, 0}},
		"both are about right": {func(f facts) {
			f.used.MilliCPU = 800
			f.used.PeakMiB = 800
		}, outcome{}},
		"six days are too few": {func(f facts) { f.used.Hours = 6 * 24 }, outcome{}},
		"two are enough to raise": {
			func(f facts) {
				f.used.Hours = 48
				f.used.PeakMiB = 1100
			},
			outcome{TooLow, 0, 1280, 0},
		},
		"one is not": {func(f facts) {
			f.used.Hours = 24
			f.used.PeakMiB = 1100
		}, outcome{}},
		"one is too low, and the other too high": {
			func(f facts) { f.used.MilliCPU = 2000 },
			outcome{TooLow, 2300, 240, 0},
		},
		"there are none": {func(f facts) { resources(f).Requests = nil }, outcome{Missing, 115, 240, 0}},
		"a kill raises the limit too": {
			func(f facts) {
				resources(f).Limits = cluster.ResourceList(0, 1024<<20)
				ended := &corev1.ContainerStateTerminated{Reason: "OOMKilled",
					FinishedAt: metav1.NewTime(now.Add(-time.Hour))}
				f.pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app",
					LastTerminationState: corev1.ContainerState{Terminated: ended}}}
			},
			outcome{OOMKilled, 115, 1280, 1280},
		},
		"a kill that a higher request has mended keeps that": {
			func(f facts) { f.used.Kill = usage.Kill{OOMKilled: true, LimitMiB: 200} },
			outcome{TooHigh, 115, 0, 0},
		},
		"an HPA scales on CPU": {
			func(f facts) { f.managed.Resources = map[string][]corev1.ResourceName{"": {corev1.ResourceCPU}} },
			outcome{TooHigh, 0, 240, 0},
		},
		"a VPA manages both": {
			func(f facts) {
				f.used.PeakMiB = 5000
				f.managed.Resources = map[string][]corev1.ResourceName{"": {corev1.ResourceCPU, corev1.ResourceMemory}}
			},
			outcome{},
		},
		"a VPA leaves this container out": {
			func(f facts) {
				f.managed.Resources = map[string][]corev1.ResourceName{"": {corev1.ResourceCPU}, "app": nil}
			},
			outcome{TooHigh, 115, 240, 0},
		},
		"the pod has requests of its own": {func(f facts) { f.pod.Spec.Resources = resources(f) }, outcome{}},
	} {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "shop",
				Name:      "web-0",
				OwnerReferences: []metav1.OwnerReference{
					{Kind: key.Kind, Name: key.Name, UID: "web", Controller: new(true)},
				},
			},
			Spec: corev1.PodSpec{
				NodeName: "node",
				Containers: []corev1.Container{
					{
						Name:      "app",
						Resources: corev1.ResourceRequirements{Requests: cluster.ResourceList(1000, 1024<<20)},
					},
				},
			},
		}
		used := []usage.Container{{Key: key, Hours: 14 * 24, MilliCPU: 100, PeakMiB: 200}}
		managed := []survey.Managed{{Workload: key.Workload}}
		c.edit(facts{pod, &used[0], &managed[0]})
		findings := Advise(survey.NewCluster(survey.Facts{
			Objects: objects.Set{
				Nodes: []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "node"}}},
				Pods:  []*corev1.Pod{pod},
			},
			Usage:   usage.Measured{Containers: used},
			Managed: managed,
		}, drain.ParseFlags(nil), now))
		var got outcome
		for _, a := range Merged(append(findings.Higher, findings.Lower...)) {
			got = outcome{a.Finding, a.MilliCPU, a.MemoryMiB, a.LimitMiB}
		}
		assert.Equal(t, c.want, got, name)
	}
}
