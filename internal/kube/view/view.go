// Package view is the one view of Kubernetes: the kinds that planning reads, trimmed to the fields that it uses.
package view

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// View is safe for concurrent use. The objects are shared, and must not be changed.
type View struct {
	nodes        reader[*corev1.Node]
	pods         reader[*corev1.Pod]
	daemonSets   reader[*appsv1.DaemonSet]
	budgets      reader[*policyv1.PodDisruptionBudget]
	namespaces   reader[*corev1.Namespace]
	replicaSets  reader[*appsv1.ReplicaSet]
	statefulSets reader[*appsv1.StatefulSet]
	autoscalers  reader[*autoscalingv2.HorizontalPodAutoscaler]
	services     reader[*corev1.Service]
	mutating     reader[*admissionv1.MutatingWebhookConfiguration]
	validating   reader[*admissionv1.ValidatingWebhookConfiguration]
	claims       reader[*corev1.PersistentVolumeClaim]
	volumes      reader[*corev1.PersistentVolume]
	classes      reader[*storagev1.StorageClass]
	csiNodes     reader[*storagev1.CSINode]
	attachments  reader[*storagev1.VolumeAttachment]
	drivers      reader[*storagev1.CSIDriver]
	capacities   reader[*storagev1.CSIStorageCapacity]

	// use cannot be watched, so it is handed in.
	use atomic.Pointer[objects.Use]

	// start runs a watch until Stop. It is nil for a view that lists on each call.
	start   func(func(context.Context))
	log     logr.Logger
	stop    context.CancelFunc
	running sync.WaitGroup
}

// reader returns all the objects of one kind.
type reader[T runtime.Object] func(context.Context) ([]T, error)

// New returns a view that watches each kind from when it is first asked for. Its methods wait for a watch's first
// list until their context ends. They fail while the watch is down or forbidden, so nobody acts on an old view.
// The client must have no timeout, which would cut every watch.
func New(client kubernetes.Interface, log logr.Logger) *View {
	// The informers' own log would repeat each failure.
	ctx, stop := context.WithCancel(logr.NewContext(context.Background(), logr.Discard()))
	v := &View{log: log, stop: stop}
	v.start = func(run func(context.Context)) { v.running.Go(func() { run(ctx) }) }
	return v.of(client)
}

// Once returns a view for a command. Each call lists, and there is nothing to stop.
func Once(client kubernetes.Interface) *View { return new(View).of(client) }

// What is lost while a kind cannot be read.
const (
	withoutView      = "scaling goes on without a view of Kubernetes"
	withoutVolumes   = "pods with volume claims cannot be planned for"
	withoutWebhooks  = "the last backend of an admission webhook may be moved beside other pods"
	withoutTemplates = "moves assume that a resized pod's replacement has the same size"
)

func (v *View) of(client kubernetes.Interface) *View {
	const all = metav1.NamespaceAll
	core := client.CoreV1()
	apps := client.AppsV1()
	storage := client.StorageV1()
	v.nodes = newReader(v, "nodes", core.Nodes(), trimNode, withoutView)
	v.pods = newReader(v, "pods", core.Pods(all), sharingTrimPod(), withoutView)
	v.daemonSets = newReader(v, "daemonsets", apps.DaemonSets(all), trimDaemonSet, withoutView)
	v.budgets = newReader(
		v,
		"poddisruptionbudgets",
		client.PolicyV1().PodDisruptionBudgets(all),
		trimBudget,
		withoutView,
	)
	v.namespaces = newReader(
		v,
		"namespaces",
		core.Namespaces(),
		trimNamespace,
		"a pod's rules can select namespaces by name only",
	)
	v.replicaSets = newReader(v, "replicasets", apps.ReplicaSets(all), trimReplicaSet, withoutTemplates)
	v.statefulSets = newReader(v, "statefulsets", apps.StatefulSets(all), trimStatefulSet, withoutTemplates)
	v.autoscalers = newReader(
		v,
		"horizontalpodautoscalers",
		client.AutoscalingV2().HorizontalPodAutoscalers(all),
		trimAutoscaler,
		"spare:auto keeps no room for the next step of a HorizontalPodAutoscaler",
	)
	v.services = newReader(
		v,
		"services",
		core.Services(all),
		trimService,
		"a node leaves the load balancers only once it is empty",
	)
	admission := client.AdmissionregistrationV1()
	v.mutating = newReader(
		v,
		"mutatingwebhookconfigurations",
		admission.MutatingWebhookConfigurations(),
		trimMutating,
		withoutWebhooks,
	)
	v.validating = newReader(
		v,
		"validatingwebhookconfigurations",
		admission.ValidatingWebhookConfigurations(),
		trimValidating,
		withoutWebhooks,
	)
	v.claims = newReader(v, "persistentvolumeclaims", core.PersistentVolumeClaims(all), trimClaim, withoutVolumes)
	v.volumes = newReader(v, "persistentvolumes", core.PersistentVolumes(), trimVolume, withoutVolumes)
	v.classes = newReader(v, "storageclasses", storage.StorageClasses(), trimClass, withoutVolumes)
	v.csiNodes = newReader(v, "csinodes", storage.CSINodes(), trimCSINode, withoutVolumes)
	v.attachments = newReader(v, "volumeattachments", storage.VolumeAttachments(), trimAttachment, withoutVolumes)
	v.drivers = newReader(v, "csidrivers", storage.CSIDrivers(), trimDriver, withoutVolumes)
	v.capacities = newReader(v, "csistoragecapacities", storage.CSIStorageCapacities(all), trimCapacity, withoutVolumes)
	return v
}

func newReader[T, List runtime.Object](v *View, name string, api client[List], trim func(T) T, loss string) reader[T] {
	if v.start == nil {
		return func(ctx context.Context) ([]T, error) { return listAll(ctx, name, api, trim) }
	}
	return newResource(name, api, trim, v.start, v.log, loss).all
}

// Nodes returns every Node.
func (v *View) Nodes(ctx context.Context) ([]*corev1.Node, error) { return v.nodes(ctx) }

// Pods returns every pod; see [TrimPod].
func (v *View) Pods(ctx context.Context) ([]*corev1.Pod, error) { return v.pods(ctx) }

// Namespaces returns every Namespace.
func (v *View) Namespaces(ctx context.Context) ([]*corev1.Namespace, error) { return v.namespaces(ctx) }

// Autoscalers returns every HorizontalPodAutoscaler. Few callers need them, so [View.Objects] leaves them out.
func (v *View) Autoscalers(ctx context.Context) ([]*autoscalingv2.HorizontalPodAutoscaler, error) {
	return v.autoscalers(ctx)
}

// SetUse sets what [View.Objects] returns of that.
func (v *View) SetUse(use objects.Use) { v.use.Store(&use) }

// Objects returns every kind that a snapshot takes. It fails without the Nodes, pods, DaemonSets or budgets, and does
// without the others.
func (v *View) Objects(ctx context.Context) (objects.Set, error) {
	o := objects.Set{Use: *cmp.Or(v.use.Load(), &objects.Use{})}
	var s objects.Storage
	var reading sync.WaitGroup
	var needed [4]error
	var storage [7]error
	var refining [3]error
	read(ctx, &reading, v.nodes, &o.Nodes, &needed[0])
	read(ctx, &reading, v.pods, &o.Pods, &needed[1])
	read(ctx, &reading, v.daemonSets, &o.DaemonSets, &needed[2])
	read(ctx, &reading, v.budgets, &o.Budgets, &needed[3])
	read(ctx, &reading, v.namespaces, &o.Namespaces, &refining[0])
	read(ctx, &reading, v.replicaSets, &o.ReplicaSets, &refining[1])
	read(ctx, &reading, v.statefulSets, &o.StatefulSets, &refining[2])
	read(ctx, &reading, v.claims, &s.Claims, &storage[0])
	read(ctx, &reading, v.volumes, &s.Volumes, &storage[1])
	read(ctx, &reading, v.classes, &s.Classes, &storage[2])
	read(ctx, &reading, v.csiNodes, &s.CSINodes, &storage[3])
	read(ctx, &reading, v.attachments, &s.Attachments, &storage[4])
	read(ctx, &reading, v.drivers, &s.Drivers, &storage[5])
	read(ctx, &reading, v.capacities, &s.Capacities, &storage[6])
	reading.Wait()
	o.WorkloadsStale = slices.ContainsFunc(refining[1:], func(err error) bool {
		return err != nil && !apierrors.IsForbidden(err)
	})
	if errors.Join(storage[:]...) == nil {
		o.Storage = &s
	}
	return o, errors.Join(needed[:]...)
}

func read[T runtime.Object](ctx context.Context, reading *sync.WaitGroup, from reader[T], into *[]T, err *error) {
	reading.Go(func() { *into, *err = from(ctx) })
}

// Stop ends the watches. No other call may be under way.
func (v *View) Stop() {
	v.stop()
	v.running.Wait()
}
