// Package buffers reads the room that CapacityBuffers ask the autoscaler to keep. Their pods exist only inside the
// autoscaler.
package buffers

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
)

const (
	path           = "/apis/autoscaling.x-k8s.io/v1beta1/capacitybuffers"
	activeCapacity = "buffer.x-k8s.io/active-capacity"
	// mostPods bounds the work that one buffer can cause.
	mostPods = 10_000
)

type buffer struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Replicas             int                         `json:"replicas"`
		PodTemplateRef       corev1.LocalObjectReference `json:"podTemplateRef"`
		ProvisioningStrategy string                      `json:"provisioningStrategy"`
		Conditions           []metav1.Condition          `json:"conditions"`
	} `json:"status"`
}

// Pods returns a pod for each replica of each buffer that is in force. There are none in a cluster that lacks the
// resource, or does not let us read it.
func Pods(ctx context.Context, client kubernetes.Interface) ([]*corev1.Pod, error) {
	pods, err := read(ctx, client)
	switch {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("cannot read the CapacityBuffers: %w", err)
	}
	return pods, nil
}

func read(ctx context.Context, client kubernetes.Interface) (pods []*corev1.Pod, err error) {
	body, err := client.CoreV1().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var list struct{ Items []buffer }
	if err := json.Unmarshal(body, &list); err != nil || len(list.Items) == 0 {
		return nil, err
	}
	err = kube.Each(
		ctx,
		client.CoreV1().PodTemplates(metav1.NamespaceAll).List,
		metav1.ListOptions{},
		func(t *corev1.PodTemplate) {
			for _, b := range list.Items {
				if b.isInForce() && b.Namespace == t.Namespace && b.Status.PodTemplateRef.Name == t.Name {
					pods = append(
						pods,
						slices.Repeat([]*corev1.Pod{b.podFrom(t.Template)}, min(b.Status.Replicas, mostPods))...)
				}
			}
		},
	)
	return pods, err
}

func (b buffer) isInForce() bool {
	return b.Status.Replicas > 0 && cmp.Or(b.Status.ProvisioningStrategy, activeCapacity) == activeCapacity &&
		!apimeta.IsStatusConditionFalse(b.Status.Conditions, "ReadyForProvisioning")
}

func (b buffer) podFrom(template corev1.PodTemplateSpec) *corev1.Pod {
	meta := metav1.ObjectMeta{Namespace: b.Namespace, Name: "capacity-buffer-" + b.Name, Labels: template.Labels}
	return view.TrimPod(&corev1.Pod{ObjectMeta: meta, Spec: template.Spec})
}
