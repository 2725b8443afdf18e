package view

import (
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/lru"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// Each function copies the fields to keep, so that one which Kubernetes adds later stays out.

// TrimPod keeps what decides where a pod can run, and nothing that could hold a secret.
func TrimPod(pod *corev1.Pod) *corev1.Pod {
	trimmed := &corev1.Pod{ObjectMeta: trimMeta(pod.ObjectMeta, doksnode.Replaced), Spec: trimSpec(&pod.Spec)}
	trimmed.Generation = pod.Generation
	trimmed.Status.Phase = pod.Status.Phase
	trimmed.Status.NominatedNodeName = pod.Status.NominatedNodeName
	trimmed.DeletionGracePeriodSeconds = pod.DeletionGracePeriodSeconds
	if objects.IsBoundByOperator(pod) {
		trimmed.ManagedFields = objects.NodeNameWasSet()
	}
	for _, c := range pod.Status.Conditions {
		kept := corev1.PodCondition{Type: c.Type, Status: c.Status, Reason: c.Reason}
		if c.Type == corev1.PodReady {
			kept.LastTransitionTime = c.LastTransitionTime
		}
		if c.Type == corev1.PodScheduled && c.Status != corev1.ConditionTrue || c.Type == corev1.PodReady ||
			c.Type == corev1.PodResizePending {
			trimmed.Status.Conditions = append(trimmed.Status.Conditions, kept)
		}
	}
	resizing := pod.Generation > 1 && isResizing(pod)
	pending := pod.Status.Phase == corev1.PodPending
	trimmed.Status.ContainerStatuses = trimStatuses(pod.Status.ContainerStatuses, resizing, pending)
	trimmed.Status.InitContainerStatuses = trimStatuses(pod.Status.InitContainerStatuses, resizing, pending)
	if resizing {
		trimmed.Status.Resources = pod.Status.Resources
		trimmed.Status.AllocatedResources = pod.Status.AllocatedResources
	}
	return trimmed
}

// isResizing reports whether the scheduler counts another size for a pod than its spec has.
func isResizing(pod *corev1.Pod) bool {
	counted := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{
		UseStatusResources: true,
		InPlacePodLevelResourcesVerticalScalingEnabled: true,
	})
	return !equality.Semantic.DeepEqual(counted, resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
}

// trimStatuses keeps nothing of a container that runs as its spec says, and has never been restarted, unless its pod is
// pending.
func trimStatuses(all []corev1.ContainerStatus, resizing, pending bool) (trimmed []corev1.ContainerStatus) {
	for _, s := range all {
		kept := corev1.ContainerStatus{Name: s.Name, RestartCount: s.RestartCount}
		if resizing {
			kept.Resources = s.Resources
			kept.AllocatedResources = s.AllocatedResources
		}
		if waiting := s.State.Waiting; waiting != nil {
			kept.State.Waiting = &corev1.ContainerStateWaiting{Reason: waiting.Reason}
		}
		if ended := s.LastTerminationState.Terminated; ended != nil {
			kept.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
				FinishedAt: ended.FinishedAt,
				Reason:     ended.Reason,
			}
		}
		if s.State.Running != nil && pending {
			kept.State.Running = &corev1.ContainerStateRunning{}
		}
		if resizing || pending || s.RestartCount > 0 || s.State.Waiting != nil {
			trimmed = append(trimmed, kept)
		}
	}
	return trimmed
}

// trimProbe keeps a probe's times. Its command and its headers could hold a secret.
func trimProbe(p *corev1.Probe) *corev1.Probe {
	if p == nil {
		return nil
	}
	return &corev1.Probe{
		InitialDelaySeconds: p.InitialDelaySeconds,
		PeriodSeconds:       p.PeriodSeconds,
		FailureThreshold:    p.FailureThreshold,
	}
}

// sharingTrimPod returns a [TrimPod] whose pods share the parts that they have in common with their controller's last
// one, which is most of their memory.
func sharingTrimPod() func(*corev1.Pod) *corev1.Pod {
	const controllers = 2000
	last := lru.New(controllers)
	return func(pod *corev1.Pod) *corev1.Pod {
		pod = TrimPod(pod)
		owner := metav1.GetControllerOfNoCopy(pod)
		if owner == nil {
			return pod
		}
		cached, _ := last.Get(owner.UID)
		if peer, ok := cached.(*corev1.Pod); ok {
			share(&pod.Labels, peer.Labels)
			share(&pod.Annotations, peer.Annotations)
			share(&pod.OwnerReferences, peer.OwnerReferences)
			share(&pod.Spec.Containers, peer.Spec.Containers)
			share(&pod.Spec.InitContainers, peer.Spec.InitContainers)
			share(&pod.Spec.NodeSelector, peer.Spec.NodeSelector)
			share(&pod.Spec.Affinity, peer.Spec.Affinity)
			share(&pod.Spec.Tolerations, peer.Spec.Tolerations)
			share(&pod.Spec.TopologySpreadConstraints, peer.Spec.TopologySpreadConstraints)
			share(&pod.Spec.Volumes, peer.Spec.Volumes)
		}
		last.Add(owner.UID, pod)
		return pod
	}
}

// TrimPods trims some pods, and lets replicas share the parts that they have in common.
func TrimPods(pods []*corev1.Pod) {
	trim := sharingTrimPod()
	for i, pod := range pods {
		pods[i] = trim(pod)
	}
}

func share[T any](own *T, peer T) {
	if reflect.DeepEqual(*own, peer) {
		*own = peer
	}
}

func trimSpec(spec *corev1.PodSpec) corev1.PodSpec {
	containers := func(all []corev1.Container) []corev1.Container {
		trimmed := slices.Grow([]corev1.Container(nil), len(all))
		for _, c := range all {
			kept := corev1.Container{
				Name:               c.Name,
				RestartPolicy:      c.RestartPolicy,
				RestartPolicyRules: c.RestartPolicyRules,
			}
			kept.Resources.Requests = c.Resources.Requests
			kept.Resources.Limits = c.Resources.Limits
			kept.StartupProbe, kept.ReadinessProbe = trimProbe(c.StartupProbe), trimProbe(c.ReadinessProbe)
			for _, port := range c.Ports {
				if port.HostPort != 0 || spec.HostNetwork {
					kept.Ports = append(kept.Ports, port)
				}
			}
			kept.VolumeMounts = emptyDirMounts(spec, c.VolumeMounts)
			trimmed = append(trimmed, kept)
		}
		return trimmed
	}
	trimmed := corev1.PodSpec{
		Containers:                    containers(spec.Containers),
		InitContainers:                containers(spec.InitContainers),
		Resources:                     spec.Resources,
		Overhead:                      spec.Overhead,
		NodeName:                      spec.NodeName,
		NodeSelector:                  spec.NodeSelector,
		Affinity:                      spec.Affinity,
		Tolerations:                   spec.Tolerations,
		TopologySpreadConstraints:     spec.TopologySpreadConstraints,
		ResourceClaims:                spec.ResourceClaims,
		HostNetwork:                   spec.HostNetwork,
		HostUsers:                     spec.HostUsers,
		Priority:                      spec.Priority,
		SchedulingGates:               spec.SchedulingGates,
		TerminationGracePeriodSeconds: spec.TerminationGracePeriodSeconds,
		RestartPolicy:                 spec.RestartPolicy,
		SchedulerName:                 spec.SchedulerName,
		PreemptionPolicy:              spec.PreemptionPolicy,
	}
	for _, v := range spec.Volumes {
		kept := corev1.VolumeSource{
			PersistentVolumeClaim: v.PersistentVolumeClaim,
			EmptyDir:              v.EmptyDir,
			HostPath:              v.HostPath,
		}
		if v.Ephemeral != nil {
			kept.Ephemeral = &corev1.EphemeralVolumeSource{}
		}
		if kept != (corev1.VolumeSource{}) {
			trimmed.Volumes = append(trimmed.Volumes, corev1.Volume{Name: v.Name, VolumeSource: kept})
		}
	}
	return trimmed
}

// emptyDirMounts keeps where the emptyDirs are mounted, which tells whether they hold temporary files.
func emptyDirMounts(spec *corev1.PodSpec, all []corev1.VolumeMount) (kept []corev1.VolumeMount) {
	for _, mount := range all {
		if slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool {
			return v.Name == mount.Name && v.EmptyDir != nil
		}) {
			kept = append(kept, corev1.VolumeMount{Name: mount.Name, MountPath: mount.MountPath})
		}
	}
	return kept
}

// trimMeta keeps few annotations, as kubectl stores a whole object in one.
func trimMeta(m metav1.ObjectMeta, annotations ...string) metav1.ObjectMeta {
	trimmed := identity(m)
	trimmed.Labels = m.Labels
	trimmed.CreationTimestamp = m.CreationTimestamp
	trimmed.OwnerReferences = m.OwnerReferences
	for key, value := range m.Annotations {
		if strings.HasPrefix(key, "cluster-autoscaler.kubernetes.io/") || key == corev1.MirrorPodAnnotationKey ||
			key == doksnode.DoNotDisrupt ||
			slices.Contains(annotations, key) {
			metav1.SetMetaDataAnnotation(&trimmed, key, value)
		}
	}
	return trimmed
}

func identity(m metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:              m.Name,
		Namespace:         m.Namespace,
		UID:               m.UID,
		ResourceVersion:   m.ResourceVersion,
		DeletionTimestamp: m.DeletionTimestamp,
	}
}

func withOwners(m metav1.ObjectMeta) metav1.ObjectMeta {
	trimmed := identity(m)
	trimmed.OwnerReferences = m.OwnerReferences
	return trimmed
}

func trimNode(node *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{
		ObjectMeta: trimMeta(node.ObjectMeta, doksnode.Move, doksnode.Replace, doksnode.Replacement, doksnode.Cordoned),
		Spec: corev1.NodeSpec{
			ProviderID:    node.Spec.ProviderID,
			Unschedulable: node.Spec.Unschedulable,
			Taints:        node.Spec.Taints,
		},
		Status: corev1.NodeStatus{
			Capacity:         node.Status.Capacity,
			Allocatable:      node.Status.Allocatable,
			DeclaredFeatures: node.Status.DeclaredFeatures,
		},
	}
	for _, c := range node.Status.Conditions {
		trimmed.Status.Conditions = append(trimmed.Status.Conditions, corev1.NodeCondition{
			Type:               c.Type,
			Status:             c.Status,
			LastTransitionTime: c.LastTransitionTime,
		})
	}
	return trimmed
}

func trimNamespace(namespace *corev1.Namespace) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: trimMeta(namespace.ObjectMeta)}
}

func trimTemplate(template *corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: template.Labels},
		Spec:       trimSpec(&template.Spec),
	}
}

// sizeOf keeps of a template only what decides its pods' requests, and a node that it names.
func sizeOf(template *corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	spec := trimSpec(&template.Spec)
	return corev1.PodTemplateSpec{
		Spec: corev1.PodSpec{
			Containers:     spec.Containers,
			InitContainers: spec.InitContainers,
			Resources:      spec.Resources,
			NodeName:       spec.NodeName,
		},
	}
}

func trimDaemonSet(set *appsv1.DaemonSet) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: trimMeta(set.ObjectMeta, appsv1.DeprecatedTemplateGeneration),
		Spec:       appsv1.DaemonSetSpec{Template: trimTemplate(&set.Spec.Template)},
	}
}

func trimReplicaSet(set *appsv1.ReplicaSet) *appsv1.ReplicaSet {
	trimmed := &appsv1.ReplicaSet{
		ObjectMeta: withOwners(set.ObjectMeta),
		Spec:       appsv1.ReplicaSetSpec{Replicas: set.Spec.Replicas, MinReadySeconds: set.Spec.MinReadySeconds},
	}
	// Most ReplicaSets are a Deployment's history, and make no pod.
	if set.Spec.Replicas == nil || *set.Spec.Replicas > 0 {
		trimmed.Spec.Template = sizeOf(&set.Spec.Template)
		trimmed.Annotations = trimMeta(set.ObjectMeta, objects.DesiredReplicas, objects.MaxReplicas).Annotations
		trimmed.Status.Replicas = set.Status.Replicas
		for _, c := range set.Status.Conditions {
			trimmed.Status.Conditions = append(trimmed.Status.Conditions, appsv1.ReplicaSetCondition{
				Type:   c.Type,
				Status: c.Status,
				Reason: c.Reason,
			})
		}
	}
	return trimmed
}

func trimStatefulSet(set *appsv1.StatefulSet) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: withOwners(set.ObjectMeta),
		Spec: appsv1.StatefulSetSpec{
			Replicas:        set.Spec.Replicas,
			MinReadySeconds: set.Spec.MinReadySeconds,
			Template:        sizeOf(&set.Spec.Template),
		},
		Status: appsv1.StatefulSetStatus{UpdateRevision: set.Status.UpdateRevision},
	}
}

// trimAutoscaler keeps, of the metrics, only which resources of its pods it scales on.
func trimAutoscaler(a *autoscalingv2.HorizontalPodAutoscaler) *autoscalingv2.HorizontalPodAutoscaler {
	trimmed := &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: identity(a.ObjectMeta),
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: a.Spec.ScaleTargetRef,
			MaxReplicas:    a.Spec.MaxReplicas,
		},
	}
	for _, m := range a.Spec.Metrics {
		kept := autoscalingv2.MetricSpec{Type: m.Type, Resource: m.Resource, ContainerResource: m.ContainerResource}
		trimmed.Spec.Metrics = append(trimmed.Spec.Metrics, kept)
	}
	return trimmed
}

func trimBudget(budget *policyv1.PodDisruptionBudget) *policyv1.PodDisruptionBudget {
	s := budget.Status
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: withOwners(budget.ObjectMeta), Spec: budget.Spec,
		Status: policyv1.PodDisruptionBudgetStatus{
			DisruptionsAllowed: s.DisruptionsAllowed,
			CurrentHealthy:     s.CurrentHealthy,
			DesiredHealthy:     s.DesiredHealthy,
			ExpectedPods:       s.ExpectedPods,
		},
	}
}
