package sim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

const restoredTasksRunFor = 30 * time.Minute

// restore builds a recorded cluster, with each pod on the node that stands for its own.
func (w *World) restore(c *survey.Cluster) {
	for _, namespace := range c.Objects.Namespaces {
		w.namespaces.put(
			&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace.Name, Labels: namespace.Labels}},
		)
	}
	nodes := w.restorePools(c)
	byWorkload := map[*cluster.Workload][]*cluster.Pod{}
	var order []*cluster.Workload
	note := func(pods []*cluster.Pod) {
		for _, pod := range pods {
			if pod.DeletionTimestamp != nil || pod.Replaced || pod.IsStatic() {
				continue
			}
			if byWorkload[pod.Workload] == nil {
				order = append(order, pod.Workload)
			}
			byWorkload[pod.Workload] = append(byWorkload[pod.Workload], pod)
		}
	}
	for _, n := range c.Nodes {
		note(slices.Concat(n.Pods, n.Expendable))
	}
	note(c.Pending)
	// The pods of DaemonSets must have their room before the others take it.
	for _, daemons := range []bool{true, false} {
		for _, workload := range order {
			if (workload.Kind == "DaemonSet") == daemons {
				w.restoreWorkload(c, byWorkload[workload], nodes)
			}
		}
	}
	for _, budget := range c.Objects.Budgets {
		meta := metav1.ObjectMeta{
			Namespace:       budget.Namespace,
			Name:            budget.Name,
			OwnerReferences: budget.OwnerReferences,
		}
		createAll(w, w.budgets, &policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: budget.Spec})
	}
	createAll(w, w.autoscalers, c.Objects.Autoscalers...)
}

// restorePools returns the names of the new nodes by those of the recorded ones.
func (w *World) restorePools(c *survey.Cluster) (names map[string]string) {
	names = map[string]string{}
	ids := map[string]string{}
	// A sibling's name and tags hold its parent's id.
	pools := slices.SortedStableFunc(slices.Values(c.Pools.All), func(a, b survey.Pool) int {
		return cmp.Compare(a.Parent, b.Parent)
	})
	for _, pool := range pools {
		api := pool.API
		if parent := c.Pools.Head(pool).API; pool.Parent != "" {
			parent.ID = ids[pool.Parent]
			api = family.Sibling(parent, pool.Size)
		}
		recorded := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool {
			return n.Offering == cluster.NoOffering || n.Deleted || c.Pool[n.Offering].ID != pool.ID
		})
		spec := dokstest.PoolSpec{
			Name:      api.Name,
			Size:      pool.Size,
			Count:     len(recorded),
			Labels:    api.Labels,
			AutoScale: api.AutoScale,
			MinNodes:  api.MinNodes,
			MaxNodes:  api.MaxNodes,
			Tags: slices.DeleteFunc(slices.Clone(api.Tags), func(tag string) bool {
				return tag == "k8s" || strings.HasPrefix(tag, "k8s:")
			}),
		}
		for _, taint := range api.Taints {
			spec.Taints = append(spec.Taints, dokstest.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
		if len(recorded) > 0 {
			w.restoreSize(c, pool.Size, recorded[0])
		}
		state := w.Cloud.AddPool(spec).State()
		ids[pool.ID] = state.ID
		w.syncCloud()
		for i, n := range recorded {
			names[n.Name] = state.Nodes[i].Name
			w.nodes.edit(w.nodes.get("", names[n.Name]), func(node *corev1.Node) {
				node.Spec.Unschedulable = doksnode.IsCordonedByOthers(n.Node)
				if value, has := n.Annotations[doksnode.ScaleDownDisabled]; has {
					metav1.SetMetaDataAnnotation(&node.ObjectMeta, doksnode.ScaleDownDisabled, value)
				}
			})
		}
	}
	return names
}

func (w *World) restoreSize(c *survey.Cluster, slug string, like *cluster.Node) {
	size := c.Sizes[slug]
	if size.GPU.Count > 0 {
		return // the simulator knows how each of those is offered
	}
	w.Cloud.AddSize(dokstest.Size{
		Slug:                slug,
		Description:         size.Description,
		VCPUs:               size.VCPUs,
		MemoryMiB:           size.MemoryMiB,
		DiskGB:              size.DiskGB,
		HourlyPrice:         size.PriceHourly,
		AllocatableMilliCPU: int(like.Allocatable.MilliCPU),
		AllocatableMiB:      int(like.Allocatable.Memory >> 20),
	})
}

func (w *World) restoreWorkload(c *survey.Cluster, pods []*cluster.Pod, nodes map[string]string) {
	workload := pods[0].Workload
	template := templateOf(pods[0])
	app := template.Labels[workloads.SetLabel]
	meta := metav1.ObjectMeta{Namespace: workload.Namespace, Name: workload.Name}
	if kind := c.OperatorOf(pods[0]); kind != "" {
		meta.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "sim.test/v1", Kind: kind, Name: workload.Name, UID: workload.UID, Controller: new(true)},
		}
	}
	selector := &metav1.LabelSelector{MatchLabels: maps.Clone(template.Labels)}
	replicas := new(int32(len(pods)))
	minReady := int32(workload.MinReady.Seconds())
	w.restoreUse(c, pods[0], app)
	for _, pod := range pods {
		if node := nodes[pod.Spec.NodeName]; node != "" && !pod.Daemon {
			w.placements[app] = append(w.placements[app], node)
		}
	}
	switch workload.Kind {
	case "DaemonSet":
		// The affinity of its pod names that pod's node.
		at := slices.IndexFunc(c.Objects.DaemonSets, func(set *appsv1.DaemonSet) bool {
			return set.UID == workload.UID
		})
		if at >= 0 {
			template.Spec.Affinity = c.Objects.DaemonSets[at].Spec.Template.Spec.Affinity
		}
		createAll(w, w.daemonSets, &appsv1.DaemonSet{
			ObjectMeta: meta,
			Spec:       appsv1.DaemonSetSpec{Selector: selector, Template: template},
		})
	case "StatefulSet":
		spec := appsv1.StatefulSetSpec{
			Replicas:            replicas,
			Selector:            selector,
			MinReadySeconds:     minReady,
			PodManagementPolicy: appsv1.ParallelPodManagement,
		}
		template.Spec.Volumes = slices.DeleteFunc(template.Spec.Volumes, func(v corev1.Volume) bool {
			if v.PersistentVolumeClaim != nil {
				spec.VolumeClaimTemplates = append(spec.VolumeClaimTemplates, workloads.ClaimTemplate(v.Name, 1))
			}
			return v.PersistentVolumeClaim != nil
		})
		spec.Template = template
		createAll(w, w.statefulSets, &appsv1.StatefulSet{ObjectMeta: meta, Spec: spec})
	case "Deployment", "ReplicaSet":
		w.provisionFor(workload.Namespace, &template.Spec)
		d := &appsv1.Deployment{
			ObjectMeta: meta,
			Spec: appsv1.DeploymentSpec{
				Replicas:        replicas,
				Selector:        selector,
				MinReadySeconds: minReady,
				Template:        template,
			},
		}
		if !pods[0].StrategySurges() {
			d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
		}
		w.apply(workloads.Objects{Deployments: []*appsv1.Deployment{d}})
	case "Job":
		w.provisionFor(workload.Namespace, &template.Spec)
		createAll(w, w.jobs, &batchv1.Job{
			ObjectMeta: meta,
			Spec:       batchv1.JobSpec{Parallelism: replicas, Template: template},
		})
	default:
		for _, recorded := range pods {
			pod := workloads.Set{Namespace: workload.Namespace, Template: templateOf(recorded)}.Pod(0)
			pod.Name = recorded.Name
			pod.OwnerReferences = recorded.OwnerReferences
			pod.Labels[workloads.SetLabel] = app
			w.provisionFor(pod.Namespace, &pod.Spec)
			w.addPod(pod)
		}
	}
	w.step()
	w.step()
	delete(w.placements, app)
}

// templateOf returns a template that makes pods like one.
func templateOf(pod *cluster.Pod) corev1.PodTemplateSpec {
	t := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      maps.Collect(maps.All(pod.Labels)),
			Annotations: maps.Clone(pod.Annotations),
		},
		Spec: *pod.Spec.DeepCopy(),
	}
	for _, key := range []string{appsv1.DefaultDeploymentUniqueLabelKey, appsv1.ControllerRevisionHashLabelKey,
		appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel} {
		delete(t.Labels, key)
	}
	t.Labels[workloads.SetLabel] = cmp.Or(t.Labels[workloads.SetLabel], pod.Workload.Name)
	if pod.IsTask() {
		metav1.SetMetaDataAnnotation(&t.ObjectMeta, workloads.RunsFor, restoredTasksRunFor.String())
	}
	t.Spec.NodeName = ""
	t.Spec.Volumes = slices.DeleteFunc(t.Spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil })
	for _, containers := range [][]corev1.Container{t.Spec.InitContainers, t.Spec.Containers} {
		for i := range containers {
			containers[i].Image = "recorded.invalid/" + pod.Workload.Name
		}
	}
	return t
}

func (w *World) provisionFor(namespace string, spec *corev1.PodSpec) {
	for _, volume := range spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			claim := workloads.ClaimTemplate(source.ClaimName, 1)
			claim.Namespace = namespace
			w.provision(&claim)
		}
	}
}

// restoreUse has each pod of an app use its peak, if the recording has real usage.
func (w *World) restoreUse(c *survey.Cluster, pod *cluster.Pod, app string) {
	var sum use
	for _, container := range c.Usage.Containers {
		if container.Workload == usage.WorkloadOf(pod) {
			sum.milliCPU += int(container.MilliCPU)
			sum.mebibytes += int(container.PeakMiB)
		}
	}
	if sum != (use{}) {
		w.setUse(app, sum)
	}
}
