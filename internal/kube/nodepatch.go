package kube

import (
	"cmp"
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// EditNode reads a Node and patches what edit changes. It writes only to the version that it has read, so it undoes
// nobody's change.
func EditNode(ctx context.Context, nodes typedv1.NodeInterface, name string, edit func(*corev1.Node)) error {
	return RetryOnRace(func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		before := node.DeepCopy()
		edit(node)
		if equality.Semantic.DeepEqual(before, node) {
			return nil
		}
		// The patch then holds the version, which makes it conditional.
		before.ResourceVersion = ""
		from, fromErr := json.Marshal(before)
		to, toErr := json.Marshal(node)
		patch, err := strategicpatch.CreateTwoWayMergePatch(from, to, node)
		if err = cmp.Or(fromErr, toErr, err); err == nil {
			_, err = nodes.Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		}
		return err
	})
}
