package nodetemplate

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// Learned is what all of a pool's nodes were last seen to have. It is stored as JSON: add fields, and change none.
type Learned struct {
	Labels      map[string]string   `json:"labels,omitempty"`
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
	// Doubted holds the labels and resources that a new node may not get, each with a Unix time. Only a
	// node that is at least as new as that can clear the doubt.
	Doubted map[string]int64 `json:"doubted,omitempty"`
	// PoolLabels are the keys of the pool's own labels. One that is dropped stays on the old nodes.
	PoolLabels []string `json:"poolLabels,omitempty"`
}

const resourcePrefix = "resource:"

// With returns what is known after seeing the pool's labels and its started Nodes, of which there may be none.
func (l Learned) With(poolLabels map[string]string, nodes []*corev1.Node, now time.Time) Learned {
	next := Learned{
		Labels:      maps.Clone(l.Labels),
		Allocatable: l.Allocatable,
		Doubted:     map[string]int64{},
		PoolLabels:  slices.Sorted(maps.Keys(poolLabels)),
	}
	maps.Copy(next.Doubted, l.Doubted)
	for _, key := range l.PoolLabels {
		if _, kept := poolLabels[key]; !kept {
			next.Doubted[key] = now.Unix()
		}
	}
	if len(nodes) > 0 {
		next.learn(nodes)
	}
	maps.DeleteFunc(next.Labels, func(key, _ string) bool {
		return slices.Contains(next.PoolLabels, key) || next.Doubted[key] > 0
	})
	return next
}

func (l *Learned) learn(nodes []*corev1.Node) {
	newest := slices.MaxFunc(nodes, func(a, b *corev1.Node) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	// shared takes how many nodes have something, and reports whether a new one will too.
	shared := func(key string, have int) bool {
		if have < len(nodes) {
			l.Doubted[key] = max(l.Doubted[key], newest.CreationTimestamp.Unix(), 1)
		} else if newest.CreationTimestamp.Unix() >= l.Doubted[key] {
			delete(l.Doubted, key)
		}
		return l.Doubted[key] == 0
	}
	labelled := map[string]int{}
	offered := map[corev1.ResourceName]int{}
	l.Labels = map[string]string{}
	l.Allocatable = corev1.ResourceList{}
	for _, node := range nodes {
		for key, value := range node.Labels {
			have := labelled[key]
			if own, ok := newest.Labels[key]; ok && own == value {
				have++
			}
			labelled[key] = have
		}
		for name, amount := range node.Status.Allocatable {
			if amount.IsZero() {
				continue
			}
			if least, ok := l.Allocatable[name]; !ok || amount.Cmp(least) < 0 {
				l.Allocatable[name] = amount
			}
			offered[name]++
		}
	}
	for key, have := range labelled {
		if !slices.Contains(perNodeLabels(), key) && shared(key, have) {
			l.Labels[key] = newest.Labels[key]
		}
	}
	maps.DeleteFunc(l.Allocatable, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return !shared(resourcePrefix+string(name), offered[name])
	})
}

func perNodeLabels() []string {
	return []string{corev1.LabelHostname, doksnode.LabelNodeID, corev1.LabelNodeExcludeBalancers}
}

// addTo lets the pool and the cluster decide the labels that they know, and the nodes all resources.
func (l Learned) addTo(node *corev1.Node) {
	for key, value := range l.Labels {
		if _, known := node.Labels[key]; !known {
			node.Labels[key] = value
		}
	}
	setAllocatable(node, l.Allocatable)
}

func setAllocatable(node *corev1.Node, seen corev1.ResourceList) {
	for name, amount := range seen {
		capacity := node.Status.Capacity[name]
		// A size's CPU and memory are known, so a figure far from them was not seen on a Node but written by hand.
		share := amount.AsApproximateFloat64() / capacity.AsApproximateFloat64()
		if (name == corev1.ResourceCPU || name == corev1.ResourceMemory) && (share > 1 || share < 0.25) {
			continue
		}
		node.Status.Allocatable[name] = amount
		if amount.Cmp(capacity) > 0 {
			node.Status.Capacity[name] = amount
		}
	}
}

// setCapacity copies what comes with the Droplet, and the kinds of huge pages, which a kubelet lists even if it has
// none. The autoscaler balances two pools only if their nodes agree in all of those.
func setCapacity(node *corev1.Node, seen corev1.ResourceList) {
	for name, amount := range seen {
		switch {
		case slices.Contains(ofTheDroplet(), name) && amount.Cmp(node.Status.Allocatable[name]) >= 0:
			node.Status.Capacity[name] = amount
		case strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) && amount.IsZero():
			if _, has := node.Status.Allocatable[name]; !has {
				node.Status.Capacity[name] = amount
				node.Status.Allocatable[name] = amount
			}
		}
	}
}

func ofTheDroplet() []corev1.ResourceName {
	return []corev1.ResourceName{
		corev1.ResourceCPU,
		corev1.ResourceMemory,
		corev1.ResourceEphemeralStorage,
		corev1.ResourcePods,
	}
}

// OfSize lowers what is known of a size to what one more of its Nodes offers. It takes only the
// resources that come with the Droplet, as the others depend on the DaemonSets that a pool runs.
func OfSize(known, allocatable corev1.ResourceList) corev1.ResourceList {
	if known == nil {
		known = corev1.ResourceList{}
	}
	for _, name := range ofTheDroplet() {
		amount := allocatable[name]
		if least, ok := known[name]; !amount.IsZero() && (!ok || amount.Cmp(least) < 0) {
			known[name] = amount
		}
	}
	return known
}
