package view_test

import (
	"fmt"
	"strings"

	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const secret = "hunter2"

// realPod is a Deployment's pod with a sidecar, as a server returns it.
func realPod(i int) *corev1.Pod {
	app := fmt.Sprint("service-", i/20)
	amounts := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("100m"),
		corev1.ResourceMemory: resource.MustParse("128Mi"),
	}
	container := corev1.Container{
		Name:  "main",
		Image: "registry.example/team/" + app + ":1.2.3",
		Args:  []string{"--password=" + secret},
		Ports: []corev1.ContainerPort{
			{ContainerPort: 8080},
		},
		Resources: corev1.ResourceRequirements{Requests: amounts, Limits: amounts},
	}
	for n := range 20 {
		container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", n), Value: secret})
	}
	tolerate := func(key string) corev1.Toleration {
		return corev1.Toleration{
			Key:               key,
			Operator:          corev1.TolerationOpExists,
			Effect:            corev1.TaintEffectNoExecute,
			TolerationSeconds: new(int64(300)),
		}
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:            fmt.Sprintf("%s-7d9f8b6c5d-%05d", app, i),
			Namespace:       fmt.Sprint("team-", i/1000),
			UID:             types.UID(fmt.Sprintf("%036d", i)),
			ResourceVersion: "123456789",
			Labels: map[string]string{
				"app.kubernetes.io/name":       app,
				"app.kubernetes.io/instance":   app,
				"app.kubernetes.io/version":    "1.2.3",
				"app.kubernetes.io/managed-by": "Helm",
				"helm.sh/chart":                app + "-1.2.3",
				"pod-template-hash":            "7d9f8b6c5d",
			},
			Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: strings.Repeat(secret, 200)},
			OwnerReferences: []metav1.OwnerReference{
				{
					APIVersion: "apps/v1",
					Kind:       "ReplicaSet",
					Name:       app + "-7d9f8b6c5d",
					UID:        types.UID(fmt.Sprintf("%036d", i/20)),
					Controller: new(true),
				},
			},
			ManagedFields: []metav1.ManagedFieldsEntry{
				{
					Manager:  "kubelet",
					FieldsV1: &metav1.FieldsV1{Raw: fmt.Appendf(nil, `{"f:%s":{}}`, strings.Repeat("x", 3000))},
				},
			},
		},
		Spec: corev1.PodSpec{
			NodeName:       fmt.Sprint("web-", i/30),
			Priority:       new(int32(0)),
			Containers:     []corev1.Container{container, container},
			InitContainers: []corev1.Container{container},
			Tolerations: []corev1.Toleration{
				tolerate(corev1.TaintNodeNotReady),
				tolerate(corev1.TaintNodeUnreachable),
			},
			Volumes: []corev1.Volume{
				{
					Name:         "key",
					VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret}},
				},
			},
		},
		Status: corev1.PodStatus{
			Phase:      corev1.PodRunning,
			Message:    secret,
			Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}},
		},
	}
}

func realNode(i int) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("web-", i), Labels: map[string]string{}}}
	node.Status.Allocatable = corev1.ResourceList{}
	node.Status.Conditions = make([]corev1.NodeCondition, 5)
	for n := range 20 {
		node.Labels[fmt.Sprint("doks.digitalocean.com/label-", n)] = fmt.Sprintf("%036d", i)
		node.Status.Allocatable[corev1.ResourceName(fmt.Sprint("resource-", n%6))] = resource.MustParse("1")
		node.Status.Images = append(
			node.Status.Images,
			corev1.ContainerImage{Names: []string{strings.Repeat("x", 300)}},
		)
	}
	node.Status.Capacity = node.Status.Allocatable
	return node
}

// constrainedPod gives a third of the apps an anti-affinity, and a tenth a StatefulSet's labels and a claim for each
// pod.
func constrainedPod(i int) *corev1.Pod {
	pod := realPod(i)
	if i/20%3 == 0 {
		pod.Spec.Affinity = &corev1.Affinity{
			PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
					{
						TopologyKey:   corev1.LabelHostname,
						LabelSelector: &metav1.LabelSelector{MatchLabels: realPod(i).Labels},
					},
				},
			},
		}
	}
	if i/20%10 == 1 {
		pod.Labels[appsv1.StatefulSetPodNameLabel] = pod.Name
		pod.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data-" + pod.Name},
		}
	}
	return pod
}

// replicaSet is one of ten revisions of an app, of which the first is in use.
func replicaSet(i int) *appsv1.ReplicaSet {
	pod := realPod(i)
	return &appsv1.ReplicaSet{
		ObjectMeta: pod.ObjectMeta,
		Spec: appsv1.ReplicaSetSpec{
			Replicas: new(int32(max(1-i%10, 0))),
			Template: corev1.PodTemplateSpec{Spec: pod.Spec},
		},
	}
}

func provisioned(i int) (*corev1.PersistentVolume, *corev1.PersistentVolumeClaim) {
	claim := workloads.ClaimTemplate("data", 10)
	claim.ObjectMeta = realPod(i).ObjectMeta
	return workloads.Provision(&claim, workloads.StorageClasses()[0], "nyc1")
}

func attachment(i int) *storagev1.VolumeAttachment {
	volume, _ := provisioned(i)
	return &storagev1.VolumeAttachment{ObjectMeta: volume.ObjectMeta, Spec: storagev1.VolumeAttachmentSpec{
		Attacher: volume.Spec.CSI.Driver,
		NodeName: realPod(i).Spec.NodeName,
		Source:   storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume.Name},
	}}
}
