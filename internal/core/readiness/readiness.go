// Package readiness tells which Kubernetes Nodes the autoscaler counts on to take pods.
package readiness

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// pageSize is small because a Node lists all its images, and the provider has little memory.
const pageSize = 100

// Lister is the List method of a client for Nodes.
type Lister = func(context.Context, metav1.ListOptions) (*corev1.NodeList, error)

// Started returns the provider IDs of the Nodes in some pools that have finished starting.
func Started(ctx context.Context, list Lister, poolIDs []string) (map[string]bool, error) {
	started := map[string]bool{}
	options := metav1.ListOptions{
		LabelSelector: doksnode.LabelPoolID + " in (" + strings.Join(poolIDs, ",") + ")",
		Limit:         pageSize,
	}
	for {
		page, err := list(ctx, options)
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			if node := &page.Items[i]; CanTakePods(node) {
				started[node.Spec.ProviderID] = true
			}
		}
		options.Continue = page.Continue
		if options.Continue == "" {
			return started, nil
		}
	}
}

// CanTakePods reports whether a Node has started and, if it has GPUs, offers them.
func CanTakePods(node *corev1.Node) bool { return HasStarted(node) && !awaitsGPUs(node) }

// HasStarted reports whether a Node is ready, and has lost its startup taints.
func HasStarted(node *corev1.Node) bool {
	return ready(node) && !slices.ContainsFunc(node.Spec.Taints, holdsBack)
}

func ready(node *corev1.Node) bool {
	holds := func(condition corev1.NodeConditionType) bool {
		return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == condition && c.Status == corev1.ConditionTrue
		})
	}
	return holds(corev1.NodeReady) && !holds(corev1.NodeNetworkUnavailable) && !holds(corev1.NodeDiskPressure)
}

func holdsBack(taint corev1.Taint) bool {
	switch taint.Key {
	case corev1.TaintNodeNotReady, corev1.TaintNodeNetworkUnavailable, corev1.TaintNodeDiskPressure:
		return true
	}
	// The autoscaler knows these two domains without a flag.
	domain, _, _ := strings.Cut(taint.Key, "/")
	return domain == "startup-taint.cluster-autoscaler.kubernetes.io" ||
		domain == "ignore-taint.cluster-autoscaler.kubernetes.io" ||
		doksnode.IsStartupTaint(taint.Key)
}

// KnownTaints is what the autoscaler's flags name as startup taints. It is always taken to know those of DOKS itself.
type KnownTaints struct {
	Keys     []string
	Prefixes []string
}

func (k KnownTaints) has(key string) bool {
	return slices.Contains(doksnode.StartupTaints(), key) ||
		slices.Contains(k.Keys, key) ||
		slices.ContainsFunc(k.Prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// LooksStarted reports whether the autoscaler takes a Node for ready too early, now or once its other startup taints
// have gone, because it has one that the autoscaler does not know.
func (k KnownTaints) LooksStarted(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return doksnode.IsStartupTaint(taint.Key) && !k.has(taint.Key)
	})
}

func awaitsGPUs(node *corev1.Node) bool {
	_, labelled := node.Labels[doksnode.LabelGPUBrand]
	return labelled && !slices.ContainsFunc([]string{doksnode.NVIDIA, doksnode.AMD}, func(vendor string) bool {
		offered := node.Status.Allocatable[corev1.ResourceName(doksnode.GPUResource(vendor))]
		return !offered.IsZero()
	})
}
