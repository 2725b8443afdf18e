package consolidation

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	k8stesting "k8s.io/client-go/testing"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// app is a Deployment, a StatefulSet with volumes or a Job, and the stand-in for its controller.
type app struct {
	name                          string
	replicas, milliCPU, memoryMiB int
	edits                         []func(*corev1.Pod)
	stateful, recreates           bool
	localBalancer                 bool
	// runsFor makes it a Job.
	runsFor time.Duration
	// These default to a few seconds.
	startsIn, endsIn time.Duration
	// on names the node of each first pod. Any other goes where the scheduler puts it.
	on []string

	// volumes holds those that no pod has now.
	volumes [][]corev1.Volume
}

func (w *world) deploy(a *app) *app {
	w.apps = append(w.apps, a)
	for range a.replicas {
		pod := w.newPod(a)
		if len(a.on) > 0 {
			pod.Spec.NodeName, pod.Status.Conditions, pod.Status.StartTime, a.on = a.on[0], readyCondition(), new(metav1.Now()), a.on[1:]
		}
	}
	return a
}

func readyCondition() []corev1.PodCondition {
	return []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
}

func (w *world) newPod(a *app) *corev1.Pod {
	pod := w.objects.Pod(a.name, a.milliCPU, a.memoryMiB, a.edits...)
	pod.CreationTimestamp, pod.Status.Conditions, pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = metav1.Now(), nil, "hash"
	switch {
	case a.runsFor > 0:
		pod.OwnerReferences[0].Kind = "Job"
	case a.stateful && len(a.volumes) > 0:
		pod.OwnerReferences[0].Kind, pod.Spec.Volumes, a.volumes = "StatefulSet", a.volumes[0], a.volumes[1:]
	case a.stateful:
		pod.OwnerReferences[0].Kind = "StatefulSet"
		w.objects.Volume(pod)
	}
	w.objects.Pods = append(w.objects.Pods, pod)
	return pod
}

func (a *app) deployment() appsv1.Deployment {
	d := appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: a.name, UID: types.UID("deployment-" + a.name)}}
	if !a.recreates {
		d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromString("25%"))}
	}
	return d
}

func (a *app) addController(o *objects.Set) {
	meta, replicas := metav1.ObjectMeta{Namespace: "shop", Name: a.name, UID: types.UID(a.name)}, new(int32(a.replicas))
	if a.stateful {
		o.StatefulSets = append(o.StatefulSets, &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: replicas}})
	} else if a.runsFor == 0 {
		meta.OwnerReferences = []metav1.OwnerReference{{Kind: "Deployment", Name: a.name, UID: a.deployment().UID, Controller: new(true)}}
		o.ReplicaSets = append(o.ReplicaSets, &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: replicas}})
	}
}

func (w *world) pods(meet func(*corev1.Pod) bool) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(w.objects.Pods), func(pod *corev1.Pod) bool { return cluster.IsPerNode(pod) || !meet(pod) })
}

func (w *world) podsOn(node string) []*corev1.Pod {
	return w.pods(func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })
}

// serving returns the pods that an app's Service would send to.
func (w *world) serving(a *app) []*corev1.Pod {
	return w.pods(func(pod *corev1.Pod) bool { return pod.Labels["app"] == a.name && isServing(pod) })
}

func isServing(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.Equal(pod.Status.Conditions, readyCondition())
}

// editPod leaves the old object as it is, as a view does.
func (w *world) editPod(pod *corev1.Pod, edit func(*corev1.Pod)) {
	at := slices.IndexFunc(w.objects.Pods, func(other *corev1.Pod) bool { return other.UID == pod.UID })
	w.objects.Pods[at] = w.objects.Pods[at].DeepCopy()
	edit(w.objects.Pods[at])
}

func (w *world) terminate(pod *corev1.Pod) {
	a := w.apps[slices.IndexFunc(w.apps, func(a *app) bool { return a.name == pod.Labels["app"] })]
	w.editPod(pod, func(pod *corev1.Pod) {
		pod.DeletionTimestamp = cmp.Or(pod.DeletionTimestamp, new(metav1.NewTime(time.Now().Add(cmp.Or(a.endsIn, 3*time.Second)))))
	})
}

// runPods stands in for the controllers, the scheduler and the kubelets for one second.
func (w *world) runPods() {
	down := map[string]bool{}
	for _, node := range w.nodes() {
		down[node.Name] = !isReady(node)
	}
	for _, a := range w.apps {
		var live []*corev1.Pod
		for _, pod := range w.pods(func(pod *corev1.Pod) bool { return pod.Labels["app"] == a.name }) {
			ended := !down[pod.Spec.NodeName] && w.runPod(a, pod)
			// A StatefulSet waits for the old pod to end, and a ReplicaSet knows its pods by their labels.
			if !ended && (a.stateful || pod.DeletionTimestamp == nil && pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != "") {
				live = append(live, pod)
			}
		}
		for range a.replicas - len(live) {
			w.newPod(a)
		}
		for _, pod := range live[min(a.replicas, len(live)):] {
			w.terminate(pod)
		}
		for _, pod := range live {
			if metav1.GetControllerOf(pod) == nil {
				w.editPod(pod, func(pod *corev1.Pod) { pod.OwnerReferences = w.objects.Pod(a.name, 0, 0).OwnerReferences })
			}
		}
	}
	w.schedule()
	w.attachVolumes()
}

func (w *world) runPod(a *app, pod *corev1.Pod) (ended bool) {
	started := pod.Status.StartTime
	finished := a.runsFor > 0 && started != nil && time.Since(started.Time) >= a.runsFor
	switch {
	case finished, pod.DeletionTimestamp != nil && !time.Now().Before(pod.DeletionTimestamp.Time):
		if w.objects.Pods = slices.DeleteFunc(w.objects.Pods, func(other *corev1.Pod) bool { return other == pod }); finished {
			a.replicas--
		}
		a.volumes = append(a.volumes, pod.Spec.Volumes)
		return true
	case started != nil && len(pod.Status.Conditions) == 0 && time.Since(started.Time) >= cmp.Or(a.startsIn, 5*time.Second):
		w.editPod(pod, func(pod *corev1.Pod) { pod.Status.Conditions = readyCondition() })
	}
	return false
}

// schedule leaves each pod without a node for a second, so that the mover sees it so. It adds a random
// score to each node, as the scheduler's score for images is one that no plan knows.
func (w *world) schedule() {
	pending := w.pods(func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && time.Since(pod.CreationTimestamp.Time) >= time.Second
	})
	if len(pending) == 0 {
		return
	}
	o, _ := watched{w}.Objects(w.Context())
	s := cluster.New(o, cluster.Options{ExpendableBelow: -10})
	for _, object := range pending {
		pod := s.Parse(object)
		j := s.Judge(pod)
		fitting := slices.DeleteFunc(slices.Clone(s.Nodes), func(n *cluster.Node) bool { return !n.Ready() || !j.Fits(n) })
		if len(fitting) == 0 {
			w.editPod(object, func(pod *corev1.Pod) {
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
			})
			continue
		}
		scores := j.Scores(fitting)
		for i := range scores {
			scores[i] += w.random.Int64N(100)
		}
		n := fitting[slices.Index(scores, slices.Max(scores))]
		s.Place(pod, n)
		w.editPod(object, func(pod *corev1.Pod) {
			pod.Spec.NodeName, pod.Status.Conditions, pod.Status.StartTime = n.Name, nil, new(metav1.Now())
		})
	}
}

// attachVolumes detaches a volume a minute after its pod has ended.
func (w *world) attachVolumes() {
	storage := w.objects.Storage
	for _, pod := range w.pods(func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }) {
		for _, v := range pod.Spec.Volumes {
			if v.PersistentVolumeClaim == nil {
				continue
			}
			name := v.Name + pod.Spec.NodeName
			storage.Attachments = append(slices.DeleteFunc(storage.Attachments, func(a *storagev1.VolumeAttachment) bool { return a.Name == name }), &storagev1.VolumeAttachment{
				ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Now()},
				Spec:       storagev1.VolumeAttachmentSpec{NodeName: pod.Spec.NodeName, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &v.Name}},
			})
		}
	}
	storage.Attachments = slices.DeleteFunc(storage.Attachments, func(a *storagev1.VolumeAttachment) bool { return time.Since(a.CreationTimestamp.Time) > time.Minute })
}

// servePods is the API server's part for pods.
func (w *world) servePods(action k8stesting.Action) (bool, runtime.Object, error) {
	named := func(name string) []*corev1.Pod { return w.pods(func(pod *corev1.Pod) bool { return pod.Name == name }) }
	switch action := action.(type) {
	case k8stesting.CreateActionImpl:
		for _, pod := range named(action.Object.(*policyv1.Eviction).Name) {
			w.evictions = append(w.evictions, pod)
			w.terminate(pod)
			return true, nil, nil
		}
	case k8stesting.PatchActionImpl:
		for _, pod := range named(action.Name) {
			w.editPod(pod, func(pod *corev1.Pod) {
				before, err := json.Marshal(pod)
				require.NoError(w, err)
				after, err := strategicpatch.StrategicMergePatch(before, action.Patch, pod)
				require.NoError(w, err)
				*pod = corev1.Pod{}
				require.NoError(w, json.Unmarshal(after, pod))
			})
			return true, pod, nil
		}
	case k8stesting.ListActionImpl:
		list := &corev1.PodList{}
		for _, pod := range w.objects.Pods {
			list.Items = append(list.Items, *pod)
		}
		return true, list, nil
	}
	return true, nil, apierrors.NewNotFound(corev1.Resource("pods"), "")
}
