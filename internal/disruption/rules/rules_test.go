package rules

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

func podOf(kind, cpu string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       "shop",
			Annotations:     map[string]string{},
			OwnerReferences: []metav1.OwnerReference{{Kind: kind, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{
			NodeName: "node",
			Containers: []corev1.Container{
				{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse(cpu)}}},
			},
		},
	}
}

// nodeWith returns a node of 5 CPUs with the pods of some objects.
func nodeWith(o objects.Set, flags drain.Flags) *cluster.Node {
	o.Nodes = []*corev1.Node{
		{
			ObjectMeta: metav1.ObjectMeta{Name: "node"},
			Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{"cpu": resource.MustParse("5")}},
		},
	}
	return cluster.New(o, cluster.Options{ExpendableBelow: flags.ExpendableBelow}).Nodes[0]
}

// world is what a case may change beside its pod.
type world struct {
	drain.Rules
	objects.Set
}

func TestWhatKeepsANodeFromTheAutoscaler(t *testing.T) {
	type change func(*world, *corev1.Pod)
	budget := func(room int32) change {
		return func(r *world, pod *corev1.Pod) {
			r.Budgets = append(r.Budgets, &policyv1.PodDisruptionBudget{
				ObjectMeta: pod.ObjectMeta,
				Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
				Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: room},
			})
		}
	}
	annotate := func(key, value string) change {
		return func(_ *world, pod *corev1.Pod) { pod.Annotations[key] = value }
	}
	flag := func(arg string) change {
		return func(r *world, _ *corev1.Pod) { r.Flags = drain.ParseFlags([]string{arg}) }
	}
	system := func(_ *world, pod *corev1.Pod) { pod.Namespace = metav1.NamespaceSystem }
	operator := func(_ *world, pod *corev1.Pod) { pod.OwnerReferences[0].Kind = "Cluster" }
	scratch := func(_ *world, pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{
			{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		}
	}
	old := func(r *world, pod *corev1.Pod) { pod.CreationTimestamp = metav1.NewTime(r.Now.Add(-61 * time.Minute)) }
	deleted := func(ago time.Duration) change {
		return func(r *world, pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(r.Now.Add(-ago))) }
	}
	unsafe := annotate(doksnode.SafeToEvict, "false")
	for name, c := range map[string]struct {
		changes []change
		want    Cause
	}{
		"a plain pod":                  {nil, ""},
		"a budget with room":           {[]change{budget(1)}, ""},
		"two budgets":                  {[]change{budget(1), budget(1)}, Budget},
		"safe, under a spent budget":   {[]change{annotate(doksnode.SafeToEvict, "true"), budget(0)}, Budget},
		"a system pod":                 {[]change{system}, System},
		"one with a budget":            {[]change{system, budget(1)}, ""},
		"one that is old":              {[]change{system, old}, ""},
		"its annotation does not help": {[]change{system, old, unsafe}, ""},
		"nor its local storage":        {[]change{system, old, scratch}, ""},
		"unless it has a budget":       {[]change{system, old, unsafe, budget(1)}, NotSafe},
		"or system pods are as others": {[]change{system, old, unsafe,
			flag("--skip-nodes-with-system-pods=false")}, NotSafe},
		"an operator's pod that says so":    {[]change{operator, unsafe}, NotSafe},
		"a pod that is terminating":         {[]change{unsafe, deleted(59 * time.Second)}, NotSafe},
		"one that should have ended":        {[]change{unsafe, deleted(61 * time.Second)}, ""},
		"one that passes for a DaemonSet's": {[]change{operator, annotate(doksnode.DaemonSetPod, "true")}, ""},
		"an operator's pod":                 {[]change{operator}, Bare},
		"one that the flag allows": {[]change{operator,
			flag("--skip-nodes-with-custom-controller-pods=false")}, ""},
		"local storage": {[]change{scratch}, LocalStorage},
		"local storage that may go": {[]change{scratch,
			annotate(doksnode.SafeToEvict+"-local-volumes", "a,tmp")}, ""},
		"local storage of a safe pod": {[]change{scratch, annotate(doksnode.SafeToEvict, "true")}, ""},
	} {
		r := world{Rules: drain.Rules{Flags: drain.ParseFlags(nil), Now: time.Now()}}
		pod := podOf("ReplicaSet", "1")
		for _, change := range c.changes {
			change(&r, pod)
		}
		var got Cause
		r.Pods = []*corev1.Pod{pod}
		for _, b := range All().Blockers(Case{Rules: r.Rules, Removal: ByAutoscaler, Node: nodeWith(r.Set, r.Flags)}) {
			got = b.Cause
		}
		assert.Equal(t, c.want, got, name)
	}
}
