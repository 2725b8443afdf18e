package expander

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// askedPods gathers the pods of all options. Each option repeats its pods, which are parsed once.
type askedPods struct {
	snapshot   *cluster.Snapshot
	byEncoding map[string]*cluster.Pod
	// Protobuf does not promise to encode a pod the same way each time.
	byName map[types.NamespacedName]*cluster.Pod
	all    []*cluster.Pod
}

func newAskedPods(s *cluster.Snapshot) *askedPods {
	return &askedPods{
		snapshot:   s,
		byEncoding: map[string]*cluster.Pod{},
		byName:     map[types.NamespacedName]*cluster.Pod{},
	}
}

func nameOf(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

func (a *askedPods) add(option [][]byte) ([]*cluster.Pod, error) {
	pods := make([]*cluster.Pod, len(option))
	for i, encoded := range option {
		pods[i] = a.byEncoding[string(encoded)]
		if pods[i] != nil {
			continue
		}
		pod := &corev1.Pod{}
		if pod.Unmarshal(encoded) != nil {
			return nil, errors.New("a pod cannot be decoded")
		}
		if a.byName[nameOf(pod)] == nil {
			a.byName[nameOf(pod)] = a.snapshot.Parse(view.TrimPod(pod))
			a.all = append(a.all, a.byName[nameOf(pod)])
		}
		pods[i] = a.byName[nameOf(pod)]
		a.byEncoding[string(encoded)] = pods[i]
	}
	return pods, nil
}

func (a *askedPods) has(p *cluster.Pod) bool { return a.byName[nameOf(p.Pod)] == p }
