package expander

import (
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/choice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/fit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

// kind is some pods that the scheduler cannot tell apart. If an option holds one, all may go to
// its group, though an option at its group's max leaves some out.
type kind struct {
	requests   corev1.ResourceList
	unmodelled bool
	count      int
	// inOption is how many each option holds, by its index.
	inOption map[int]int
}

// pendingPods gathers the pods of all options.
type pendingPods struct {
	options int
	// Each option repeats its pods, which are decoded once.
	byEncoding, byKey map[string]*kind
	names             map[uint64]bool
}

func newPendingPods() *pendingPods {
	return &pendingPods{byEncoding: map[string]*kind{}, byKey: map[string]*kind{}, names: map[uint64]bool{}}
}

func (p *pendingPods) addOption(pods [][]byte) (ok bool) {
	for _, encoded := range pods {
		k := p.byEncoding[string(encoded)]
		if k == nil {
			pod := &corev1.Pod{}
			if pod.Unmarshal(encoded) != nil {
				return false
			}
			k = p.kindOf(pod)
			p.byEncoding[string(encoded)] = k
		}
		k.inOption[p.options]++
	}
	p.options++
	return true
}

func (p *pendingPods) kindOf(pod *corev1.Pod) *kind {
	requests, unmodelled := fit.Requests(pod), fit.Unmodelled(pod)
	// Other pods' anti-affinity goes by labels, in which the pods of one controller are taken to be alike.
	peers := fmt.Sprint(pod.Namespace, pod.Labels)
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		peers = string(owner.UID)
	}
	placement := corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Affinity: pod.Spec.Affinity, Tolerations: pod.Spec.Tolerations}
	encoded, _ := placement.Marshal() // it has been decoded
	key := fmt.Sprint(fit.Spell(requests), unmodelled, peers, string(encoded))
	if p.byKey[key] == nil {
		p.byKey[key] = &kind{requests: requests, unmodelled: len(unmodelled) > 0, inOption: map[int]int{}}
	}
	// Protobuf does not promise to encode a pod the same way each time.
	if name := identity(pod); !p.names[name] {
		p.names[name] = true
		p.byKey[key].count++
	}
	return p.byKey[key]
}

// identity stands for a pod without keeping its name.
func identity(pod *corev1.Pod) uint64 {
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, pod.Namespace, "/", pod.Name, "/", pod.UID) // a hash does not fail
	return hash.Sum64()
}

// classes merges the kinds that have the same requests and groups, and fills in each option's pods.
func (p *pendingPods) classes(options []choice.Option) (classes []pack.Class, pods map[uint64]bool) {
	indexes := map[string]int{}
	for _, key := range slices.Sorted(maps.Keys(p.byKey)) {
		k := p.byKey[key]
		sizes := slices.Sorted(maps.Keys(k.inOption))
		key = fmt.Sprint(fit.Spell(k.requests), sizes)
		if _, known := indexes[key]; !known {
			indexes[key], classes = len(classes), append(classes, pack.Class{Requests: k.requests, Sizes: sizes})
			for i := range options {
				options[i].Pods = append(options[i].Pods, 0)
			}
		}
		classes[indexes[key]].Count += k.count
		for i, n := range k.inOption {
			options[i].Pods[indexes[key]] += n
			options[i].Unmodelled = options[i].Unmodelled || k.unmodelled
		}
	}
	return classes, p.names
}
