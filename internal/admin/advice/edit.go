package advice

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

// Edit is a change to an object, for whatever its manifest is made from. A patch of the live object would be reverted
// by Argo CD or Flux. Scripts rely on its JSON names.
type Edit struct {
	usage.Workload
	// YAML is a strategic merge patch, as Kustomize takes it.
	YAML string `json:"yaml"`
}

type manifest[Spec any] struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"metadata"`
	Spec Spec `json:"spec"`
}

func newEdit[Spec any](apiVersion string, of usage.Workload, spec Spec) Edit {
	m := manifest[Spec]{APIVersion: apiVersion, Kind: of.Kind, Spec: spec}
	m.Metadata.Namespace = of.Namespace
	m.Metadata.Name = of.Name
	text, _ := output.MarshalYAML(m) // strings and quantities cannot fail
	return Edit{Workload: of, YAML: string(text)}
}

type templateSpec struct {
	Template struct {
		Metadata struct {
			Annotations map[string]*string `json:"annotations"`
		} `json:"metadata,omitzero"`
		Spec struct {
			Containers     []corev1.Container `json:"containers,omitempty"`
			InitContainers []corev1.Container `json:"initContainers,omitempty"`
		} `json:"spec,omitzero"`
	} `json:"template"`
}

// annotationSpec sets an annotation on all of a workload's pods, or removes it for a nil value.
func annotationSpec(key string, value *string) (spec templateSpec) {
	spec.Template.Metadata.Annotations = map[string]*string{key: value}
	return spec
}

// EditContainers sets the fields that some containers have.
func EditContainers(w usage.Workload, containers, initContainers []corev1.Container) Edit {
	var spec templateSpec
	spec.Template.Spec.Containers = containers
	spec.Template.Spec.InitContainers = initContainers
	return newEdit("apps/v1", w, spec)
}

// allowOneDisruption lets a budget lose one pod at a time.
func allowOneDisruption(budget *policyv1.PodDisruptionBudget) Edit {
	spec := struct {
		MinAvailable   *int `json:"minAvailable"`
		MaxUnavailable int  `json:"maxUnavailable"`
	}{MaxUnavailable: 1}
	return newEdit(
		"policy/v1",
		usage.Workload{Namespace: budget.Namespace, Kind: "PodDisruptionBudget", Name: budget.Name},
		spec,
	)
}
