package prometheus

import (
	"regexp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

// Owners finds the workload of a pod that may be long gone. It goes by the stem of the pod's name, which is all before
// the last dash. That is the name of its ReplicaSet, StatefulSet or DaemonSet, unless Kubernetes has had to shorten it.
type Owners struct {
	// byStem has the zero value for a stem that two workloads share.
	byStem map[types.NamespacedName]usage.Workload
	// deployments holds those that have a pod.
	deployments map[types.NamespacedName]usage.Workload
}

// podTemplateHash is what a Deployment appends to the name of a ReplicaSet. Its alphabet has no vowels, so no word
// passes for it.
var podTemplateHash = regexp.MustCompile(`^[bcdfghjklmnpqrstvwxz2456789]{5,10}$`)

// NewOwners knows the workloads that have a pod on one of some nodes.
func NewOwners(nodes []*cluster.Node, sets []*appsv1.ReplicaSet) Owners {
	o := Owners{
		byStem:      map[types.NamespacedName]usage.Workload{},
		deployments: map[types.NamespacedName]usage.Workload{},
	}
	for _, n := range nodes {
		for _, pod := range n.Pods {
			if pod.IsTask() || pod.Workload.Kind == "Pod" {
				continue
			}
			w := usage.WorkloadOf(pod)
			if w.Kind == "Deployment" {
				o.deployments[types.NamespacedName{Namespace: w.Namespace, Name: w.Name}] = w
			}
			stem, _ := cutLast(pod.Name)
			key := types.NamespacedName{Namespace: pod.Namespace, Name: stem}
			if other, taken := o.byStem[key]; taken && other != w {
				w = usage.Workload{}
			}
			o.byStem[key] = w
		}
	}
	for _, set := range sets {
		if owner := metav1.GetControllerOfNoCopy(set); owner != nil && owner.Kind == "Deployment" {
			o.addReplicaSet(set.Namespace, set.Name, owner.Name)
		}
	}
	return o
}

func (o Owners) addReplicaSet(namespace, name, deployment string) {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	if _, known := o.byStem[key]; !known {
		o.byStem[key] = o.deployments[types.NamespacedName{Namespace: namespace, Name: deployment}]
	}
}

func (o Owners) find(namespace, stem string) (w usage.Workload, found bool) {
	w, known := o.byStem[types.NamespacedName{Namespace: namespace, Name: stem}]
	if name, hash := cutLast(stem); !known && podTemplateHash.MatchString(hash) {
		w = o.deployments[types.NamespacedName{Namespace: namespace, Name: name}]
	}
	return w, w.Name != ""
}

func cutLast(name string) (stem, suffix string) {
	at := strings.LastIndex(name, "-")
	return name[:max(at, 0)], name[at+1:]
}
