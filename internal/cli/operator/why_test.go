package operator

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// join gives the laptop a kubeconfig, and the cluster ready Nodes and nothing of ours.
func (w *world) join() {
	w.kube = fake.NewSimpleClientset()
	for _, pool := range w.Pools() {
		state := pool.State()
		for _, n := range state.In(dokstest.Running) {
			joined := node(
				n.Name,
				n.ProviderID(),
				doksnode.LabelPoolID,
				state.ID,
				doksnode.LabelPool,
				state.Name,
				corev1.LabelHostname,
				n.Name,
			)
			joined.CreationTimestamp = metav1.NewTime(n.OrderedAt)
			for _, taint := range state.Taints {
				joined.Spec.Taints = append(joined.Spec.Taints, corev1.Taint{
					Key:    taint.Key,
					Value:  taint.Value,
					Effect: corev1.TaintEffect(taint.Effect),
				})
			}
			joined.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
			joined.Status.Allocatable = corev1.ResourceList{
				"cpu":    resource.MustParse(fmt.Sprint(state.Size.AllocatableMilliCPU, "m")),
				"memory": resource.MustParse(fmt.Sprint(state.Size.AllocatableMiB, "Mi")),
				"pods":   resource.MustParse("110"),
			}
			w.add(joined)
		}
	}
}

// pod adds a pod of a controller's kind, which is pending without a node.
func (w *world) pod(name, kind, cpu, node string) { w.replica(name, kind, name, cpu, node) }

func (w *world) replica(name, kind, owner, cpu, node string) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:              name,
			Namespace:         "shop",
			UID:               types.UID("pod-" + name),
			CreationTimestamp: metav1.Now(),
		},
		Spec: corev1.PodSpec{NodeName: node},
	}
	pod.OwnerReferences = []metav1.OwnerReference{
		{Kind: kind, Name: owner, UID: types.UID(owner), Controller: new(kind != "")},
	}
	pod.Spec.Containers = []corev1.Container{
		{
			Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse("64Mi")},
			},
		},
	}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	if node == "" {
		pod.Status.Conditions = []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
		}
	}
	w.add(pod)
}

func TestWhy(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join()
		nodes := w.web.State().Nodes
		w.pod("cron", "", "1", nodes[0].Name)
		w.pod("api-1", "ReplicaSet", "3", nodes[1].Name)
		w.pod("api-2", "ReplicaSet", "1", nodes[2].Name)
		w.pod("api-3", "ReplicaSet", "3", "")
		w.pod("huge", "Job", "6", "")
		w.pod("agent", "DaemonSet", "3", "")
		var transcript strings.Builder
		ask := func(questions ...string) {
			for _, question := range questions {
				r := w.run("why " + question)
				fmt.Fprintf(&transcript, "# why %s\n%s%s\n", question, r.stdout, r.stderr)
			}
		}
		ask("pod api-3 -n shop", "pod huge -n shop", "pod agent -n shop", "pod hgue -n shop", "pod huge -n default",
			"node "+nodes[0].Name, "node "+nodes[1].Name, "node "+w.system.State().Nodes[0].Name, "node web")
		w.publishSoldOut()
		ask("pod api-3 -n shop -o json", "node "+nodes[2].Name)
		w.StartUpgrade(1)
		time.Sleep(time.Minute)
		ask("node " + nodes[2].Name)
		w.golden("why.txt", transcript.String())
		assert.Empty(t, w.Writes())
	})
}

func TestWhyANodeOfAConsolidatingPoolStays(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.SetTags(tags("enabled:true max:10 consolidate-after:30m size:s-2vcpu-4gb scale-down-utilization:20")...)
		w.web.Resize(6)
		time.Sleep(5 * time.Minute)
		w.join()
		nodes := w.web.State().Nodes
		w.pod("full", "ReplicaSet", "3300m", nodes[0].Name)
		w.pod("report", "Job", "3", nodes[1].Name)
		w.pod("tool", "ReplicaSet", "1", nodes[2].Name)
		w.editPod("tool", func(pod *corev1.Pod) { delete(pod.Spec.Containers[0].Resources.Requests, "memory") })
		w.pod("cache", "ReplicaSet", "3", nodes[3].Name)
		w.editPod("cache", func(pod *corev1.Pod) { pod.Annotations = map[string]string{doksnode.DoNotDisrupt: "true"} })
		time.Sleep(time.Hour)
		w.pod("api", "ReplicaSet", "1200m", nodes[4].Name)
		w.publishSoldOut()
		var transcript strings.Builder
		for _, n := range nodes {
			fmt.Fprintf(&transcript, "# why node %s\n%s\n", n.Name, w.succeed("why node "+n.Name).stdout)
		}
		w.golden("why-consolidation.txt", transcript.String())
	})
}

func (w *world) editPod(name string, edit func(*corev1.Pod)) {
	pods := w.kube.CoreV1().Pods("shop")
	pod, err := pods.Get(w.t.Context(), name, metav1.GetOptions{})
	require.NoError(w.t, err)
	edit(pod)
	_, err = pods.Update(w.t.Context(), pod, metav1.UpdateOptions{})
	require.NoError(w.t, err)
}
