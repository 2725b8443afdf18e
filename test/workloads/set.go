package workloads

import (
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// Kind is the kind of a controller.
type Kind string

// The kinds of controller that a workload has.
const (
	DaemonSet   Kind = "DaemonSet"
	StatefulSet Kind = "StatefulSet"
	Deployment  Kind = "Deployment"
	Job         Kind = "Job"
)

// Set is the pods of one controller.
type Set struct {
	Kind            Kind
	Namespace, Name string
	Replicas        int // zero for a DaemonSet
	Template        corev1.PodTemplateSpec
	ClaimTemplates  []corev1.PersistentVolumeClaim
}

// Pod returns one of the set's pods as the API server would store it, but without an owner or a node. It has its
// claims, and those defaults of the API server that matter to the scheduler.
func (s Set) Pod(ordinal int) *corev1.Pod {
	template := s.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace = s.Namespace
	pod.Name = fmt.Sprint(s.Name, "-", ordinal)
	if s.Kind == StatefulSet {
		pod.Labels[appsv1.StatefulSetPodNameLabel] = pod.Name
		pod.Labels[appsv1.PodIndexLabel] = strconv.Itoa(ordinal)
	}
	for i, claim := range s.Claims(ordinal) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
			Name: s.ClaimTemplates[i].Name,
			VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
			},
		})
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			applyDefaults(&containers[i], pod.Spec.HostNetwork)
		}
	}
	return pod
}

// Claims returns the claims that a StatefulSet makes for one of its pods.
func (s Set) Claims(ordinal int) (claims []*corev1.PersistentVolumeClaim) {
	for _, template := range s.ClaimTemplates {
		claim := template.DeepCopy()
		claim.Namespace = s.Namespace
		claim.Name = fmt.Sprint(template.Name, "-", s.Name, "-", ordinal)
		claims = append(claims, claim)
	}
	return claims
}

func applyDefaults(container *corev1.Container, hostNetwork bool) {
	for name, limit := range container.Resources.Limits {
		if container.Resources.Requests == nil {
			container.Resources.Requests = corev1.ResourceList{}
		}
		if _, requested := container.Resources.Requests[name]; !requested {
			container.Resources.Requests[name] = limit
		}
	}
	for i, port := range container.Ports {
		if port.Protocol == "" {
			container.Ports[i].Protocol = corev1.ProtocolTCP
		}
		if hostNetwork {
			container.Ports[i].HostPort = port.ContainerPort
		}
	}
}
