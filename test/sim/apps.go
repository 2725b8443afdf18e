package sim

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// AppNamespace is where [World.Deploy] puts an app.
const AppNamespace = "shop"

// App is a Deployment, unless Stateful, RunsFor or PerNode says otherwise.
type App struct {
	Name string
	// Chart is its label app.kubernetes.io/name, "app" by default.
	Chart    string
	Replicas int
	// MilliCPU and MemoryMiB are requests, or zero for none.
	MilliCPU, MemoryMiB int
	Placement           workloads.Placement
	// Stateful makes it a StatefulSet with a volume for each pod, PerNode a DaemonSet, and RunsFor a Job.
	Stateful, PerNode bool
	RunsFor           time.Duration
	// Recreate gives a Deployment the strategy of that name.
	Recreate        bool
	MinReadySeconds int32
	// MaxUnavailable or MinAvailable gives it a disruption budget, unless both are zero.
	MaxUnavailable, MinAvailable int
	// LoadBalancer gives it a Service of that type, with externalTrafficPolicy: Local.
	LoadBalancer bool
	// CheckEvery is the interval of that load balancer's health checks in seconds, or zero for the default.
	CheckEvery int
	// Webhook makes it the backend of an admission webhook; see [Injected].
	Webhook  bool
	Behavior Behavior
	// On names the node of each of its first pods. Any other goes where the scheduler puts it.
	On []string
	// Edit changes its template.
	Edit func(*corev1.PodTemplateSpec)
}

// Deploy creates an app. Its pods start once time passes, and those with a node in On have been bound when it returns.
func (w *World) Deploy(a App) {
	defer w.disturb("%s is deployed with %d x %dm and %d MiB", a.Name, a.Replicas, a.MilliCPU, a.MemoryMiB)()
	w.behaviors[a.Name] = a.Behavior
	w.placements[a.Name] = a.On
	w.apply(a.objects())
	if a.LoadBalancer || a.Webhook {
		w.services.put(a.service())
	}
	if a.Webhook {
		w.webhooks.put(workloads.Injector(AppNamespace, a.Name))
	}
	if len(a.On) > 0 {
		w.step()
		w.step()
	}
}

func (a App) service() *corev1.Service {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: AppNamespace, Name: a.Name},
		Spec:       corev1.ServiceSpec{Selector: map[string]string{workloads.SetLabel: a.Name}},
	}
	if a.LoadBalancer {
		service.Spec.Type = corev1.ServiceTypeLoadBalancer
		service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
	}
	if a.CheckEvery > 0 {
		service.Annotations = map[string]string{
			healthCheckAnnotation + "check-interval-seconds": strconv.Itoa(a.CheckEvery),
		}
	}
	return service
}

func (a App) objects() workloads.Objects {
	o := workloads.App{
		Namespace:      AppNamespace,
		Name:           a.Name,
		Chart:          a.Chart,
		Replicas:       a.Replicas,
		MilliCPU:       a.MilliCPU,
		MemoryMiB:      a.MemoryMiB,
		Placement:      a.Placement,
		Stateful:       a.Stateful,
		MaxUnavailable: a.MaxUnavailable,
		MinAvailable:   a.MinAvailable,
	}.Objects()
	var template *corev1.PodTemplateSpec
	switch {
	case a.Stateful:
		o.StatefulSets[0].Spec.MinReadySeconds = a.MinReadySeconds
		template = &o.StatefulSets[0].Spec.Template
	case a.PerNode:
		d := o.Deployments[0]
		o.Deployments = nil
		o.DaemonSets = []*appsv1.DaemonSet{{
			ObjectMeta: d.ObjectMeta,
			Spec:       appsv1.DaemonSetSpec{Selector: d.Spec.Selector, Template: d.Spec.Template},
		}}
		template = &o.DaemonSets[0].Spec.Template
	case a.RunsFor > 0:
		d := o.Deployments[0]
		o.Deployments = nil
		o.Jobs = []*batchv1.Job{{
			ObjectMeta: d.ObjectMeta,
			Spec:       batchv1.JobSpec{Parallelism: d.Spec.Replicas, Template: d.Spec.Template},
		}}
		template = &o.Jobs[0].Spec.Template
		template.Spec.RestartPolicy = corev1.RestartPolicyNever
		template.Annotations = map[string]string{workloads.RunsFor: a.RunsFor.String()}
	default:
		spec := &o.Deployments[0].Spec
		spec.MinReadySeconds = a.MinReadySeconds
		if a.Recreate {
			spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
		}
		template = &spec.Template
	}
	if a.Edit != nil {
		a.Edit(template)
	}
	return o
}

// takePlacement returns the node that a test has chosen for a pod, if there is one left.
func (w *World) takePlacement(pod *corev1.Pod) string {
	nodes := w.placements[AppOf(pod)]
	if len(nodes) == 0 {
		return ""
	}
	w.placements[AppOf(pod)] = nodes[1:]
	return nodes[0]
}

// Apply creates objects, and their namespaces if need be.
func (w *World) Apply(o workloads.Objects) {
	defer w.disturb("objects with %d pods are applied", o.PodCount())()
	w.apply(o)
}

func (w *World) apply(o workloads.Objects) {
	for _, d := range o.Deployments {
		d = d.DeepCopy()
		defaultStrategy(d)
		createAll(w, w.deployments, d)
	}
	createAll(w, w.statefulSets, o.StatefulSets...)
	createAll(w, w.daemonSets, o.DaemonSets...)
	createAll(w, w.jobs, o.Jobs...)
	createAll(w, w.budgets, o.Budgets...)
}

func createAll[T object](w *World, in table[T], all ...T) {
	for _, o := range all {
		if name := o.GetNamespace(); w.namespaces.get("", name) == nil {
			labels := map[string]string{corev1.LabelMetadataName: name}
			w.namespaces.put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
		}
		in.put(o.DeepCopyObject().(T))
	}
}

// Scale sets the replicas of a Deployment or a StatefulSet.
func (w *World) Scale(app string, replicas int) {
	defer w.disturb("%s is scaled to %d", app, replicas)()
	require.True(w.t, w.scale(app, replicas), "there is no app %s", app)
}

func (w *World) scale(app string, replicas int) bool {
	return w.editApp(app, func(wanted *int32, _ *corev1.PodTemplateSpec) { *wanted = int32(replicas) })
}

// AddHPA gives an app a HorizontalPodAutoscaler. No controller acts on it, so the test scales the app itself.
func (w *World) AddHPA(app string, maxReplicas int) {
	defer w.disturb("%s has an HPA of up to %d replicas", app, maxReplicas)()
	for _, d := range named(w.deployments, app) {
		w.autoscalers.put(&autoscalingv2.HorizontalPodAutoscaler{
			ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: app},
			Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
				ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{Kind: "Deployment", Name: app},
				MaxReplicas:    int32(maxReplicas),
			},
		})
	}
}

// RollOut gives a Deployment or a StatefulSet a new template, with an edit that may be nil.
func (w *World) RollOut(app string, edit func(*corev1.PodTemplateSpec)) {
	defer w.disturb("%s is rolled out", app)()
	found := w.editApp(app, func(_ *int32, template *corev1.PodTemplateSpec) {
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, "sim.test/rollout", fmt.Sprint(w.version))
		if edit != nil {
			edit(template)
		}
	})
	require.True(w.t, found, "there is no app %s", app)
}

func (w *World) editApp(app string, edit func(replicas *int32, template *corev1.PodTemplateSpec)) (found bool) {
	for _, d := range named(w.deployments, app) {
		found = true
		w.deployments.edit(d, func(d *appsv1.Deployment) {
			edit(d.Spec.Replicas, &d.Spec.Template)
			d.Generation++
		})
	}
	for _, set := range named(w.statefulSets, app) {
		found = true
		w.statefulSets.edit(set, func(set *appsv1.StatefulSet) {
			edit(set.Spec.Replicas, &set.Spec.Template)
			set.Generation++
		})
	}
	return found
}

func named[T object](in table[T], name string) []T {
	return filter(in.all(), func(o T) bool { return o.GetName() == name })
}

// Delete removes the controller, the budget and the Service of an app.
func (w *World) Delete(app string) {
	defer w.disturb("%s is deleted", app)()
	w.deleteApp(app)
}

func (w *World) deleteApp(app string) {
	delete(w.balancers, app)
	kinds := []*kind{
		w.deployments.kind,
		w.statefulSets.kind,
		w.daemonSets.kind,
		w.jobs.kind,
		w.budgets.kind,
		w.services.kind,
		w.webhooks.kind,
	}
	for _, k := range kinds {
		for _, o := range named(table[object]{k}, app) {
			k.remove(o)
		}
	}
}

// EditPod changes a pod, as kubectl would. The function must not call the world.
func (w *World) EditPod(pod *corev1.Pod, edit func(*corev1.Pod)) {
	defer w.disturb("%s is edited", pod.Name)()
	w.pods.edit(pod, edit)
}

// AllRun reports whether each Deployment and StatefulSet has just its replicas, all available, and each Job has
// finished.
func (w *World) AllRun() bool {
	defer w.lock()()
	w.followWorkloads()
	return len(w.shortfalls) == 0 &&
		!slices.ContainsFunc(w.pods.all(), func(pod *corev1.Pod) bool { return !hasEnded(pod) && !w.isServing(pod) }) &&
		!slices.ContainsFunc(w.jobs.all(), func(job *batchv1.Job) bool { return job.Status.CompletionTime == nil })
}
