package survey

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

// Managed is the requests of a workload that a HorizontalPodAutoscaler scales on, or that a VerticalPodAutoscaler sets.
// Recordings store it under the JSON names.
type Managed struct {
	usage.Workload
	// Resources holds them by container. Those under the empty name are for each container that has no entry of its
	// own.
	Resources map[string][]corev1.ResourceName `json:"resources"`
}

// Covers reports whether a resource of one of the workload's containers is among them.
func (m Managed) Covers(container string, name corev1.ResourceName) bool {
	resources, named := m.Resources[container]
	if !named {
		resources = m.Resources[""]
	}
	return slices.Contains(resources, name)
}

func readManaged(ctx context.Context, client kubernetes.Interface) ([]Managed, error) {
	horizontal, err := view.Once(client).Autoscalers(ctx)
	if err != nil {
		return nil, err
	}
	all, err := readVertical(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("cannot list the verticalpodautoscalers of all namespaces: %w", err)
	}
	for _, a := range horizontal {
		scalesOn := func(container string, name corev1.ResourceName) {
			target := usage.Workload{
				Namespace: a.Namespace,
				Kind:      a.Spec.ScaleTargetRef.Kind,
				Name:      a.Spec.ScaleTargetRef.Name,
			}
			all = append(all, Managed{Workload: target, Resources: map[string][]corev1.ResourceName{container: {name}}})
		}
		if len(a.Spec.Metrics) == 0 {
			scalesOn("", corev1.ResourceCPU)
		}
		for _, metric := range a.Spec.Metrics {
			if metric.Resource != nil {
				scalesOn("", metric.Resource.Name)
			}
			if metric.ContainerResource != nil {
				scalesOn(metric.ContainerResource.Container, metric.ContainerResource.Name)
			}
		}
	}
	return all, nil
}

type verticalAutoscaler struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		TargetRef      autoscalingv2.CrossVersionObjectReference
		UpdatePolicy   struct{ UpdateMode string }
		ResourcePolicy struct {
			ContainerPolicies []struct {
				ContainerName, Mode string
				ControlledResources []corev1.ResourceName
			}
		}
	}
}

// readVertical asks discovery first, as a user without the right is refused even where there is no such resource.
func readVertical(ctx context.Context, client kubernetes.Interface) (all []Managed, err error) {
	const version, off = "autoscaling.k8s.io/v1", "Off"
	if _, err := client.Discovery().ServerResourcesForGroupVersion(version); apierrors.IsNotFound(err) {
		return nil, nil
	}
	body, err := client.CoreV1().
		RESTClient().
		Get().
		AbsPath("/apis", version, "verticalpodautoscalers").
		SetHeader("Accept", "application/json").
		DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var list struct{ Items []verticalAutoscaler }
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, err
	}
	both := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}
	for _, a := range list.Items {
		if a.Spec.UpdatePolicy.UpdateMode == off {
			continue
		}
		m := Managed{
			Workload:  usage.Workload{Namespace: a.Namespace, Kind: a.Spec.TargetRef.Kind, Name: a.Spec.TargetRef.Name},
			Resources: map[string][]corev1.ResourceName{"": both},
		}
		for _, policy := range a.Spec.ResourcePolicy.ContainerPolicies {
			container := policy.ContainerName
			if container == "*" {
				container = ""
			}
			switch {
			case policy.Mode == off:
				m.Resources[container] = nil
			case policy.ControlledResources == nil:
				m.Resources[container] = both
			default:
				m.Resources[container] = policy.ControlledResources
			}
		}
		all = append(all, m)
	}
	return all, nil
}
