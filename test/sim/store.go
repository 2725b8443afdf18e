package sim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// changesKept is how far back a watch can begin.
const changesKept = 500

type object interface {
	metav1.Object
	runtime.Object
}

// store holds the objects of Kubernetes. A stored object never changes, so it can be read without the lock.
type store struct {
	nodes        table[*corev1.Node]
	pods         table[*corev1.Pod]
	namespaces   table[*corev1.Namespace]
	services     table[*corev1.Service]
	claims       table[*corev1.PersistentVolumeClaim]
	volumes      table[*corev1.PersistentVolume]
	configMaps   table[*corev1.ConfigMap]
	events       table[*corev1.Event]
	deployments  table[*appsv1.Deployment]
	replicaSets  table[*appsv1.ReplicaSet]
	statefulSets table[*appsv1.StatefulSet]
	daemonSets   table[*appsv1.DaemonSet]
	jobs         table[*batchv1.Job]
	budgets      table[*policyv1.PodDisruptionBudget]
	leases       table[*coordinationv1.Lease]
	classes      table[*storagev1.StorageClass]
	csiNodes     table[*storagev1.CSINode]
	attachments  table[*storagev1.VolumeAttachment]
	drivers      table[*storagev1.CSIDriver]
	webhooks     table[*admissionv1.MutatingWebhookConfiguration]
	autoscalers  table[*autoscalingv2.HorizontalPodAutoscaler]
	podTemplates table[*corev1.PodTemplate]

	kinds   map[string]*kind // by resource
	version int64
	random  *rand.Rand
	// changed is called after each write that a controller may have to act on.
	changed func()
}

func newStore(random *rand.Rand, changed func()) *store {
	s := &store{kinds: map[string]*kind{}, random: random, changed: changed}
	s.nodes = newTable(s, "nodes", &corev1.Node{})
	s.pods = newTable(s, "pods", &corev1.Pod{})
	s.namespaces = newTable(s, "namespaces", &corev1.Namespace{})
	s.services = newTable(s, "services", &corev1.Service{})
	s.claims = newTable(s, "persistentvolumeclaims", &corev1.PersistentVolumeClaim{})
	s.volumes = newTable(s, "persistentvolumes", &corev1.PersistentVolume{})
	s.configMaps = newTable(s, "configmaps", &corev1.ConfigMap{})
	s.events = newTable(s, "events", &corev1.Event{})
	s.deployments = newTable(s, "deployments", &appsv1.Deployment{})
	s.replicaSets = newTable(s, "replicasets", &appsv1.ReplicaSet{})
	s.statefulSets = newTable(s, "statefulsets", &appsv1.StatefulSet{})
	s.daemonSets = newTable(s, "daemonsets", &appsv1.DaemonSet{})
	s.jobs = newTable(s, "jobs", &batchv1.Job{})
	s.budgets = newTable(s, "poddisruptionbudgets", &policyv1.PodDisruptionBudget{})
	s.leases = newTable(s, "leases", &coordinationv1.Lease{})
	s.classes = newTable(s, "storageclasses", &storagev1.StorageClass{})
	s.csiNodes = newTable(s, "csinodes", &storagev1.CSINode{})
	s.attachments = newTable(s, "volumeattachments", &storagev1.VolumeAttachment{})
	s.drivers = newTable(s, "csidrivers", &storagev1.CSIDriver{})
	s.webhooks = newTable(s, "mutatingwebhookconfigurations", &admissionv1.MutatingWebhookConfiguration{})
	s.podTemplates = newTable(s, "podtemplates", &corev1.PodTemplate{})
	s.autoscalers = newTable(s, "horizontalpodautoscalers", &autoscalingv2.HorizontalPodAutoscaler{})
	newTable(s, "validatingwebhookconfigurations", &admissionv1.ValidatingWebhookConfiguration{})
	newTable(s, "csistoragecapacities", &storagev1.CSIStorageCapacity{})
	for _, k := range []*kind{s.configMaps.kind, s.events.kind, s.leases.kind} {
		k.inert = true
	}
	return s
}

// set returns what a scheduler reads.
func (s *store) set() objects.Set {
	return objects.Set{
		Nodes:        s.nodes.all(),
		Pods:         s.pods.all(),
		DaemonSets:   s.daemonSets.all(),
		Budgets:      s.budgets.all(),
		Namespaces:   s.namespaces.all(),
		ReplicaSets:  s.replicaSets.all(),
		StatefulSets: s.statefulSets.all(),
		Storage: &objects.Storage{
			Claims:      s.claims.all(),
			Volumes:     s.volumes.all(),
			Classes:     s.classes.all(),
			CSINodes:    s.csiNodes.all(),
			Attachments: s.attachments.all(),
			Drivers:     s.drivers.all(),
		},
	}
}

// kind holds the objects of one resource, in order of namespace and name.
type kind struct {
	store    *store
	resource string
	gvk      schema.GroupVersionKind
	// inert is set for a kind that no controller reads.
	inert   bool
	objects []object

	// changes holds the latest ones, and forgotten is the version of the last that has been dropped.
	changes   []change
	forgotten int64
	streams   []*stream
	lag       time.Duration
	// unwatchable makes every watch fail.
	unwatchable bool
}

// change has no before for a creation. For a deletion, after is the object's last state.
type change struct {
	version       int64
	before, after object
	deleted       bool
}

func (k *kind) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: k.gvk.Group, Resource: k.resource}
}

func (k *kind) search(namespace, name string) (int, bool) {
	return slices.BinarySearchFunc(k.objects, name, func(o object, name string) int {
		return cmp.Or(cmp.Compare(o.GetNamespace(), namespace), cmp.Compare(o.GetName(), name))
	})
}

func (k *kind) find(namespace, name string) object {
	if i, found := k.search(namespace, name); found {
		return k.objects[i]
	}
	return nil
}

// initialize gives a new object what the API server does.
func (k *kind) initialize(o object) {
	random := k.store.random
	for o.GetName() == "" {
		name := fmt.Sprintf("%s%05x", o.GetGenerateName(), random.IntN(1<<20))
		if k.find(o.GetNamespace(), name) == nil {
			o.SetName(name)
		}
	}
	o.SetUID(types.UID(fmt.Sprintf("%08x-0000-4000-8000-%012x", random.Uint32(), k.store.version)))
	o.SetGeneration(1)
	o.GetObjectKind().SetGroupVersionKind(k.gvk)
	if o.GetCreationTimestamp().Time.IsZero() {
		o.SetCreationTimestamp(stamp())
	}
}

// put creates or replaces an object, which then belongs to the store.
func (k *kind) put(o object) {
	if o.GetUID() == "" {
		k.initialize(o)
	}
	i, found := k.search(o.GetNamespace(), o.GetName())
	if found {
		before := k.objects[i]
		k.objects[i] = o
		k.publish(change{before: before, after: o})
		return
	}
	k.objects = slices.Insert(k.objects, i, o)
	k.publish(change{after: o})
}

func (k *kind) remove(o object) {
	if i, found := k.search(o.GetNamespace(), o.GetName()); found {
		before := k.objects[i]
		k.objects = slices.Delete(k.objects, i, i+1)
		k.publish(change{before: before, after: before.DeepCopyObject().(object), deleted: true})
	}
}

func (k *kind) publish(c change) {
	k.store.version++
	c.version = k.store.version
	c.after.SetResourceVersion(strconv.FormatInt(c.version, 10))
	c.after.GetObjectKind().SetGroupVersionKind(k.gvk)
	k.changes = append(k.changes, c)
	if len(k.changes) > 2*changesKept {
		k.forgotten = k.changes[changesKept-1].version
		k.changes = slices.Delete(k.changes, 0, changesKept)
	}
	for _, s := range k.streams {
		s.offer(c)
	}
	if !k.inert {
		k.store.changed()
	}
}

// table is a kind with its Go type.
type table[T object] struct{ *kind }

func newTable[T object](s *store, resource string, example T) table[T] {
	kinds, _, _ := scheme.Scheme.ObjectKinds(example) // every built-in type is known
	s.kinds[resource] = &kind{store: s, resource: resource, gvk: kinds[0]}
	return table[T]{s.kinds[resource]}
}

func (t table[T]) all() []T {
	all := make([]T, len(t.objects))
	for i, o := range t.objects {
		all[i] = o.(T)
	}
	return all
}

// get returns nil if there is no such object.
func (t table[T]) get(namespace, name string) T {
	found, _ := t.find(namespace, name).(T)
	return found
}

// edit changes a copy of an object's latest version, and stores that. It does nothing if the object has gone.
func (t table[T]) edit(o T, edit func(T)) T {
	latest := t.find(o.GetNamespace(), o.GetName())
	if latest == nil {
		return o
	}
	edited := latest.DeepCopyObject().(T)
	edit(edited)
	t.put(edited)
	return edited
}

// stamp returns the time as objects hold it, in whole seconds.
func stamp() metav1.Time { return metav1.NewTime(time.Now().Truncate(time.Second)) }

// filter returns the items that meet a condition, and leaves the slice alone.
func filter[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func count[T any](items []T, meets func(T) bool) (n int) {
	for _, item := range items {
		if meets(item) {
			n++
		}
	}
	return n
}
