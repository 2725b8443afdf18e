package operator

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/doctor"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/clustertest"
)

// replicas adds a workload, which is named as NAMESPACE/NAME, with all its pods ready on the first node of web.
func (w *world) replicas(kind, workload string, count int, edit func(*corev1.Pod)) {
	namespace, name, _ := strings.Cut(workload, "/")
	owner := metav1.OwnerReference{Kind: kind, Name: name, UID: types.UID(workload), Controller: new(true)}
	if kind == "Deployment" {
		set := &appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{
				Namespace:       namespace,
				Name:            name + "-1",
				UID:             owner.UID + "-1",
				OwnerReferences: []metav1.OwnerReference{owner},
			},
		}
		set.Spec.Replicas = new(int32(count))
		owner.Kind = "ReplicaSet"
		owner.Name = set.Name
		owner.UID = set.UID
		w.add(set)
	}
	for i := range count {
		pod := clustertest.New().Pod(name, 100, 64)
		pod.Namespace, pod.Name, pod.UID, pod.OwnerReferences = namespace, fmt.Sprint(name, "-", i),
			types.UID(fmt.Sprint(workload, i)), []metav1.OwnerReference{
				owner,
			}
		pod.Spec.NodeName = w.web.State().Nodes[0].Name
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		if edit != nil {
			edit(pod)
		}
		w.add(pod)
	}
}

func TestWhichReplicasShouldNotShareANode(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join()
		nodes := w.web.State().Nodes
		mount := func(claim string, mode corev1.PersistentVolumeAccessMode) func(*corev1.Pod) {
			w.add(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim}}, &corev1.PersistentVolumeClaim{
				ObjectMeta: metav1.ObjectMeta{
					Namespace:   "shop",
					Name:        claim,
					Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"},
				},
				Spec: corev1.PersistentVolumeClaimSpec{
					VolumeName:  claim,
					AccessModes: []corev1.PersistentVolumeAccessMode{mode},
				},
			})
			return func(pod *corev1.Pod) {
				pod.Spec.Volumes = []corev1.Volume{
					{
						Name: "data",
						VolumeSource: corev1.VolumeSource{
							PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
						},
					},
					{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
				}
			}
		}
		w.replicas("Deployment", "kube-system/dns", 2, nil)
		w.replicas("StatefulSet", "shop/files", 3, mount("nfs", corev1.ReadWriteMany))

		w.replicas("Deployment", "shop/alone", 1, nil)
		w.replicas("Job", "shop/batch", 2, nil)
		w.replicas("Deployment", "shop/together", 2, clustertest.Follows("together"))
		w.replicas("Deployment", "shop/one-disk", 2, mount("disk", corev1.ReadWriteOnce))
		w.replicas("Deployment", "shop/headroom", 2, func(pod *corev1.Pod) { pod.Spec.Priority = new(int32(-10)) })
		w.replicas("Deployment", "shop/pinned", 2, func(pod *corev1.Pod) {
			pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: nodes[0].Name}
		})
		w.replicas("Deployment", "shop/apart", 3, nil)
		w.editPod("apart-2", func(pod *corev1.Pod) { pod.Spec.NodeName = nodes[1].Name })
		w.replicas("Deployment", "shop/rolling", 2, nil)
		old, err := w.kube.AppsV1().ReplicaSets("shop").Get(w.t.Context(), "rolling-1", metav1.GetOptions{})
		require.NoError(t, err)
		old.Name = "rolling-0"
		old.UID = "old"
		old.Spec.Replicas = nil
		w.add(old)
		w.editPod("rolling-0", func(pod *corev1.Pod) { pod.OwnerReferences[0].UID = old.UID })

		findings := w.check("replicas").Findings
		require.Len(t, findings, 2)
		assert.Contains(t, findings[0].Message, "all 2 replicas of Deployment kube-system/dns")
		assert.Regexp(
			t,
			`all 3 replicas of StatefulSet shop/files .* until the volume is attached .* in tmp is lost`,
			findings[1].Message,
		)

		w.forbidListing("replicasets")
		assert.Equal(
			t,
			doctor.Check{Name: "replicas", Status: doctor.Skipped, Message: "needs to list ReplicaSets"},
			w.check("replicas"),
		)
		w.forbidListing("pods")
		assert.Contains(t, w.check("replicas").Message, "forbidden")
	})
}

func TestReplicasWithNowhereToGoGetASecondNode(t *testing.T) {
	for fix, cause := range map[string]func(*world){
		"pools set web --min=2 --max=2 ": func(w *world) { w.web.SetTags(tags("enabled:true max:1")...) },
		"pools set web --family-min=2 ": func(w *world) {
			w.web.SetTags(tags("enabled:true max:5 " +
				"size:c-4")...)
		},
		"--count=2": func(*world) {},
		"--auto-scale --min-nodes=2 --max-nodes=4": func(w *world) { w.web.SetAutoScale(true, 1, 4) },
	} {
		t.Run(fix, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.web.SetTags()
				w.web = w.AddPool(dokstest.PoolSpec{Name: "web", Count: 1, Labels: map[string]string{"tier": "web"}})
				w.Pools()[1].Rename("old")
				cause(w)
				w.join()
				w.changeNode(w.web, 0, func(n *corev1.Node) { n.Labels["tier"] = "web" })
				onWeb := func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"tier": "web"} }
				w.replicas("Deployment", "kube-system/dns", 2, onWeb)
				w.replicas("Deployment", "shop/api", 2, onWeb)

				findings := w.check("replicas").Findings
				require.Len(t, findings, 1, "no node is bought for kube-system")
				assert.Contains(t, findings[0].Message, "adds a node to the bill")
				assert.Contains(t, findings[0].Fix[0], fix)
			})
		})
	}
}

func TestTheFixForOurOwnPodKeepsTheFloorOfTheReplicas(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.SetTags(tags("enabled:true min:0 max:5 scale-to-zero:true")...)
		w.install(w.web)
		w.changeNode(w.web, 0, func(n *corev1.Node) {
			n.Status.Allocatable = clustertest.New("s-4vcpu-8gb").Node(0).Status.Allocatable
		})
		w.replicas("Deployment", "shop/api", 2, nil)
		assert.Contains(t, w.fixes("replicas"), "pools set web --min=2")
		assert.Contains(t, w.fixes("own-pod"), "pools set web --min=2")
	})
}
