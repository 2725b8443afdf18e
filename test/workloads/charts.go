package workloads

import (
	"math/rand/v2"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RunsFor is the annotation that tells the test cluster after how long a pod succeeds, as in "10s".
const RunsFor = "workloads.test/runs-for"

// The namespaces that the charts are installed in.
const (
	ingressNamespace    = "ingress"
	monitoringNamespace = "monitoring"
	dataNamespace       = "data"
	appsNamespace       = "apps"
)

// Charts renders charts. Each call draws new sizes and replica counts.
type Charts struct{ random *rand.Rand }

// NewCharts takes two seeds, so that one can name a workload and the other vary it.
func NewCharts(workload, seed uint64) Charts {
	return Charts{rand.New(rand.NewPCG(workload, seed))}
}

// draw returns a number from a range that includes both ends.
func (c Charts) draw(from, to int) int { return from + c.random.IntN(to-from+1) }

// Ingress renders an ingress controller with a disruption budget.
func (c Charts) Ingress(name string, placement Placement) Objects {
	controller := newComponent(
		ingressNamespace,
		"ingress",
		name,
		container("controller", c.draw(100, 500), c.draw(90, 512)),
	).placed(placement)
	controller.spec.NodeSelector = map[string]string{corev1.LabelOSStable: "linux"}
	controller.spec.TerminationGracePeriodSeconds = new(int64(300))
	return Join(controller.deployment(c.draw(2, 4), 2), controller.minAvailable(1))
}

// Prometheus renders a monitoring stack. A cluster has room for only one, as its node exporter takes a host port.
func (c Charts) Prometheus() Objects {
	part := func(name string, containers ...corev1.Container) *component {
		return newComponent(monitoringNamespace, "prometheus-stack", name, containers...)
	}
	reloader := limited(container("config-reloader", 10, 50), 0, 50)
	server := func(name string, milliCPU, memoryMiB int) *component {
		s := part(name, container(name, milliCPU, memoryMiB), reloader).placed(SoftAntiAffinity)
		s.spec.InitContainers = []corev1.Container{container("init-config-reloader", 10, 50)}
		s.spec.Volumes = []corev1.Volume{{Name: "config-out", VolumeSource: corev1.VolumeSource{
			EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory},
		}}}
		return s
	}

	// The template has neither requests nor a host port. Its pods get both from the API server.
	exporter := part("node-exporter", limited(container("node-exporter", 0, 0), c.draw(100, 250), c.draw(64, 180)))
	exporter.spec.HostNetwork = true
	exporter.spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "metrics", ContainerPort: 9100}}
	exporter.spec.Volumes = []corev1.Volume{
		{Name: "proc", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/proc"}}},
	}

	return Join(
		exporter.daemonSet(),
		part("prometheus-operator", limited(container("operator", 100, 100), 200, 200)).deployment(1, 1),
		server(
			"prometheus",
			c.draw(500, 1500),
			c.draw(2048, 6144),
		).statefulSet(2, appsv1.ParallelPodManagement, ClaimTemplate("db", 50)),
		server(
			"alertmanager",
			c.draw(10, 100),
			200,
		).statefulSet(c.draw(2, 3), appsv1.ParallelPodManagement, ClaimTemplate("db", 2)),
		part(
			"grafana",
			container("grafana", c.draw(100, 250), c.draw(128, 512)),
			container("dashboards", 0, 0),
			container("datasources", 0, 0),
		).
			withScratch("storage", "dashboards").
			deployment(1, 1),
		part("kube-state-metrics", container("kube-state-metrics", 0, 0)).deployment(1, 1),
	)
}

// Postgres renders three instances that start in turn, each with a volume for data and one for the log. As under an
// operator, one budget allows no eviction of the primary, and another keeps one of the two standbys.
func (c Charts) Postgres(name string) Objects {
	milliCPU := c.draw(500, 2000)
	memoryMiB := c.draw(1024, 6144)
	instance := newComponent(
		dataNamespace,
		"postgres",
		name,
		limited(container("postgres", milliCPU, memoryMiB), milliCPU, memoryMiB),
	).
		placed(HardAntiAffinity)
	instance.spec.InitContainers = []corev1.Container{container("bootstrap", milliCPU, memoryMiB)}
	budget := func(role string, operator metav1.LabelSelectorOperator) Objects {
		objects := instance.minAvailable(1)
		objects.Budgets[0].Name += "-" + role
		objects.Budgets[0].Spec.Selector.MatchExpressions = []metav1.LabelSelectorRequirement{
			{Key: appsv1.PodIndexLabel, Operator: operator, Values: []string{"0"}},
		}
		return objects
	}
	return Join(
		instance.statefulSet(3, appsv1.OrderedReadyPodManagement, ClaimTemplate("data", 100), ClaimTemplate("wal", 20)),
		budget("primary", metav1.LabelSelectorOpIn), budget("standbys", metav1.LabelSelectorOpNotIn),
	)
}

// Redis renders a master and its replicas, each with a volume and an exporter.
func (c Charts) Redis(name string) Objects {
	milliCPU := c.draw(100, 500)
	memoryMiB := c.draw(256, 3072)
	part := func(role string, replicas int) Objects {
		p := newComponent(
			dataNamespace,
			"redis",
			name+"-"+role,
			limited(container("redis", milliCPU, memoryMiB), 0, memoryMiB*3/2),
			container("metrics", 10, 32),
		).
			placed(SoftAntiAffinity)
		return Join(
			p.statefulSet(replicas, appsv1.OrderedReadyPodManagement, ClaimTemplate("data", 8)),
			p.maxUnavailable(1),
		)
	}
	return Join(part("master", 1), part("replicas", c.draw(2, 3)))
}

// Web renders a web app with a disruption budget. Its proxy is a sidecar, which is an init container that keeps
// running.
func (c Charts) Web(name string, placement Placement) Objects {
	replicas := c.draw(8, 20)
	memoryMiB := c.draw(128, 1024)
	if placement == HardSpread || placement == HardAntiAffinity || placement == HostPorts {
		replicas = c.draw(3, 6) // each of them can take a node of its own
	}
	web := newComponent(
		appsNamespace,
		"web",
		name,
		limited(container("web", c.draw(100, 500), memoryMiB), 0, 2*memoryMiB),
	).placed(placement)
	proxy := container("proxy", 20, 40)
	proxy.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	web.spec.InitContainers = []corev1.Container{proxy}
	return Join(web.deployment(replicas, 2), web.maxUnavailable(max(1, replicas/4)))
}

// Worker renders the consumers of a queue, which need whole CPUs and have no constraints.
func (c Charts) Worker(name string) Objects {
	return App{
		Namespace: appsNamespace,
		Name:      name,
		Replicas:  c.draw(3, 8),
		MilliCPU:  c.draw(1000, 2500),
		MemoryMiB: c.draw(512, 4096),
	}.Objects()
}

// WithoutRequests renders an app whose chart leaves the resources empty, as most do by default.
func (c Charts) WithoutRequests(name string) Objects {
	return App{Namespace: appsNamespace, Name: name, Replicas: c.draw(6, 20)}.Objects()
}

// Tenants renders many small pods with a volume each, which use up a node's volumes before its CPU or memory.
func (c Charts) Tenants(name string) Objects {
	return App{
		Namespace: dataNamespace,
		Name:      name,
		Replicas:  c.draw(35, 50),
		MilliCPU:  c.draw(20, 60),
		MemoryMiB: c.draw(64, 128),
		Stateful:  true,
	}.Objects()
}

// Job renders a Job whose pods run side by side for some seconds. It fails at its first eviction if it has no retries.
func (c Charts) Job(name string, retries int32) Objects {
	job := newComponent(appsNamespace, "job", name, container("job", c.draw(250, 1500), c.draw(256, 2048)))
	job.spec.RestartPolicy = corev1.RestartPolicyNever
	template := job.template()
	pods := int32(c.draw(2, 5))
	template.Annotations = map[string]string{RunsFor: (time.Duration(c.draw(5, 15)) * time.Second).String()}
	return Objects{Jobs: []*batchv1.Job{
		{
			ObjectMeta: job.meta(),
			Spec: batchv1.JobSpec{
				Parallelism:  new(pods),
				Completions:  new(pods),
				BackoffLimit: &retries,
				Template:     template,
			},
		},
	}}
}
