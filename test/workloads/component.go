package workloads

import (
	"fmt"
	"maps"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// SetLabel is the label that gives a pod's controller by name.
const SetLabel = "app"

// component is one part of a chart, which renders as a controller and its budgets.
type component struct {
	namespace, chart, name string
	spec                   corev1.PodSpec
}

func newComponent(namespace, chart, name string, containers ...corev1.Container) *component {
	return &component{namespace: namespace, chart: chart, name: name, spec: corev1.PodSpec{Containers: containers}}
}

func (c *component) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: c.namespace, Name: c.name}
}

func (c *component) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{
		MatchLabels: map[string]string{"app.kubernetes.io/name": c.chart, "app.kubernetes.io/instance": c.name},
	}
}

func (c *component) template() corev1.PodTemplateSpec {
	labels := map[string]string{SetLabel: c.name}
	maps.Copy(labels, c.selector().MatchLabels)
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: *c.spec.DeepCopy()}
}

// withScratch adds emptyDir volumes on disk, which the autoscaler takes for local storage.
func (c *component) withScratch(names ...string) *component {
	for _, name := range names {
		c.spec.Volumes = append(c.spec.Volumes, corev1.Volume{
			Name:         name,
			VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}},
		})
	}
	return c
}

// deployment never shrinks below the given minimum.
func (c *component) deployment(replicas, minimum int) Objects {
	meta := c.meta()
	meta.Annotations = map[string]string{minReplicas: strconv.Itoa(min(replicas, minimum))}
	return Objects{Deployments: []*appsv1.Deployment{
		{
			ObjectMeta: meta,
			Spec: appsv1.DeploymentSpec{
				Replicas: new(int32(replicas)),
				Selector: c.selector(),
				Template: c.template(),
			},
		},
	}}
}

func (c *component) statefulSet(
	replicas int,
	policy appsv1.PodManagementPolicyType,
	claims ...corev1.PersistentVolumeClaim,
) Objects {
	return Objects{StatefulSets: []*appsv1.StatefulSet{{ObjectMeta: c.meta(), Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(replicas)), Selector: c.selector(), Template: c.template(),
		ServiceName: c.name, PodManagementPolicy: policy, VolumeClaimTemplates: claims,
	}}}}
}

// daemonSet runs on every node. Its priority lets it displace other pods from a node that is already full.
func (c *component) daemonSet() Objects {
	template := c.template()
	template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	template.Spec.PriorityClassName = "system-node-critical"
	return Objects{
		DaemonSets: []*appsv1.DaemonSet{
			{ObjectMeta: c.meta(), Spec: appsv1.DaemonSetSpec{Selector: c.selector(), Template: template}},
		},
	}
}

func (c *component) maxUnavailable(pods int) Objects {
	return c.budget(policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt(pods))})
}

func (c *component) minAvailable(pods int) Objects {
	return c.budget(policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt(pods))})
}

func (c *component) budget(spec policyv1.PodDisruptionBudgetSpec) Objects {
	spec.Selector = c.selector()
	return Objects{Budgets: []*policyv1.PodDisruptionBudget{{ObjectMeta: c.meta(), Spec: spec}}}
}

// container leaves out a request that is zero.
func container(name string, milliCPU, memoryMiB int) corev1.Container {
	return corev1.Container{
		Name:      name,
		Image:     "never-pulled.invalid/" + name,
		Resources: corev1.ResourceRequirements{Requests: quantities(milliCPU, memoryMiB)},
	}
}

func limited(c corev1.Container, milliCPU, memoryMiB int) corev1.Container {
	c.Resources.Limits = quantities(milliCPU, memoryMiB)
	return c
}

func quantities(milliCPU, memoryMiB int) corev1.ResourceList {
	list := corev1.ResourceList{}
	if milliCPU > 0 {
		list[corev1.ResourceCPU] = resource.MustParse(fmt.Sprint(milliCPU, "m"))
	}
	if memoryMiB > 0 {
		list[corev1.ResourceMemory] = resource.MustParse(fmt.Sprint(memoryMiB, "Mi"))
	}
	return list
}
