package workloads

import (
	"math"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Operator stands in for a program that makes pods itself. Reconcile returns the pods to write: one without a
// resource version is to be created, and any other is to be updated.
type Operator interface {
	Reconcile(nodes []*corev1.Node, pods []*corev1.Pod) []*corev1.Pod
}

const safeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// ownedBy returns a pod of a component whose controller is a custom resource.
func (c *component) ownedBy(apiVersion, kind, owner, name string) *corev1.Pod {
	pod := Set{Namespace: c.namespace, Template: c.template()}.Pod(0)
	pod.Name = name
	pod.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: apiVersion,
		Kind:       kind,
		Name:       owner,
		UID:        types.UID(kind + "-" + owner),
		Controller: new(true),
	}}
	return pod
}

func podNamed(pods []*corev1.Pod, name string) *corev1.Pod {
	if at := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == name }); at >= 0 {
		return pods[at]
	}
	return nil
}

// StorageAgent is the name of the pods of [Longhorn].
const StorageAgent = "instance-manager"

// Longhorn keeps an instance manager on each node, as Longhorn does with its setting for the autoscaler. It gives the
// pod its node's name, so no taint keeps it away, and it makes the pod again unless the node is cordoned.
type Longhorn struct{ Namespace string }

// Reconcile implements [Operator].
func (l Longhorn) Reconcile(nodes []*corev1.Node, pods []*corev1.Pod) (writes []*corev1.Pod) {
	for _, node := range nodes {
		name := StorageAgent + "-" + node.Name
		reserved := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == SystemTaint })
		if reserved || node.Spec.Unschedulable || podNamed(pods, name) != nil {
			continue
		}
		c := newComponent(l.Namespace, "longhorn", StorageAgent, container("main", 100, 0))
		c.spec.NodeName = node.Name
		c.spec.RestartPolicy = corev1.RestartPolicyNever
		c.spec.Volumes = []corev1.Volume{
			{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}},
		}
		pod := c.ownedBy("longhorn.io/v1beta2", "InstanceManager", name, name)
		pod.Annotations = map[string]string{safeToEvict: "true"}
		writes = append(writes, pod)
	}
	return writes
}

// Budget is what Longhorn adds while the nodes hold the replicas of volumes.
func (l Longhorn) Budget() Objects {
	return newComponent(l.Namespace, "longhorn", StorageAgent).minAvailable(math.MaxInt16)
}

// RoleLabel is "primary" or "replica" on the pods of [CloudNativePG].
const RoleLabel = "cnpg.io/instanceRole"

// CloudNativePG runs a primary and a replica on different nodes, each with an emptyDir. It switches over when the
// primary's node is cordoned or has the autoscaler's taint, and fails over when the primary has gone.
type CloudNativePG struct{ Namespace, Name string }

func (db CloudNativePG) component() *component {
	return newComponent(db.Namespace, "postgresql", db.Name, container("postgres", 200, 256)).placed(HardAntiAffinity).
		withScratch("scratch-data")
}

// Budget covers the primary alone, and so never allows a disruption.
func (db CloudNativePG) Budget() Objects {
	o := db.component().minAvailable(1)
	o.Budgets[0].Spec.Selector.MatchLabels[RoleLabel] = "primary"
	return o
}

// Reconcile implements [Operator].
func (db CloudNativePG) Reconcile(nodes []*corev1.Node, pods []*corev1.Pod) (writes []*corev1.Pod) {
	var primary, standby *corev1.Pod
	for _, name := range []string{db.Name + "-1", db.Name + "-2"} {
		switch pod := podNamed(pods, name); {
		case pod == nil:
			writes = append(
				writes,
				withRole(db.component().ownedBy("postgresql.cnpg.io/v1", "Cluster", db.Name, name), "replica"),
			)
		case pod.DeletionTimestamp != nil:
		case pod.Labels[RoleLabel] == "primary":
			primary = pod
		case isReady(pod) && !isOnDrainedNode(pod, nodes):
			standby = pod
		}
	}
	switch {
	case standby == nil:
	case primary == nil:
		writes = append(writes, withRole(standby, "primary"))
	case isOnDrainedNode(primary, nodes):
		writes = append(writes, withRole(primary, "replica"), withRole(standby, "primary"))
	}
	return writes
}

func withRole(pod *corev1.Pod, role string) *corev1.Pod {
	pod = pod.DeepCopy()
	pod.Labels[RoleLabel] = role
	return pod
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func isOnDrainedNode(pod *corev1.Pod, nodes []*corev1.Node) bool {
	return slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
		tainted := slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
			return t.Key == "ToBeDeletedByClusterAutoscaler"
		})
		return node.Name == pod.Spec.NodeName && (node.Spec.Unschedulable || tainted)
	})
}

// Runner returns the pod of a CI build, as the controller of GitHub's runners makes it. Nothing would restart it, and
// it says that it is safe to evict, as many charts do.
func Runner(namespace, name string, milliCPU int, runsFor time.Duration) *corev1.Pod {
	c := newComponent(namespace, "runner", name, container("runner", milliCPU, 512))
	c.spec.RestartPolicy = corev1.RestartPolicyNever
	pod := c.ownedBy("actions.github.com/v1alpha1", "EphemeralRunner", name, name)
	pod.Annotations = map[string]string{safeToEvict: "true", RunsFor: runsFor.String()}
	return pod
}

// Injector returns a webhook that an app serves, and that lets a pod through unchanged while the app is down.
func Injector(namespace, app string) *admissionv1.MutatingWebhookConfiguration {
	return &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Webhooks: []admissionv1.MutatingWebhook{
			{
				Name: app + ".workloads.test",
				ClientConfig: admissionv1.WebhookClientConfig{
					Service: &admissionv1.ServiceReference{Namespace: namespace, Name: app},
				},
				FailurePolicy: new(admissionv1.Ignore),
			},
		},
	}
}
