package workloads

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// Use is what each pod of an app really uses.
type Use struct{ MilliCPU, MemoryMiB int }

// OnlineStore is a small company's cluster as it grows by itself: requests are guessed, some charts have none, and
// several write to an emptyDir. It returns the use of each app by its name too. Each pod has one container, which has
// the app's name.
func OnlineStore() (Objects, map[string]Use) {
	uses := map[string]Use{}
	app := func(namespace, name string, milliCPU, memoryMiB int, use Use) *component {
		uses[name] = use
		return newComponent(namespace, name, name, container(name, milliCPU, memoryMiB))
	}
	database := app("data", "postgres", 1000, 6144, Use{620, 5100}).placed(HardAntiAffinity)
	storefront := app("shop", "storefront", 1000, 2048, Use{640, 610}).placed(SoftSpread)
	catalog := app("shop", "catalog", 1500, 3072, Use{310, 1150}).placed(SoftAntiAffinity)
	checkout := app("shop", "checkout", 500, 1024, Use{350, 760})
	ingress := app("ingress", "ingress", 200, 256, Use{150, 190}).placed(SoftAntiAffinity)
	parallel := appsv1.ParallelPodManagement
	return Join(
		app("monitoring", "log-shipper", 50, 128, Use{30, 100}).daemonSet(),
		database.statefulSet(2, parallel, ClaimTemplate("data", 200)), database.maxUnavailable(1),
		app("monitoring", "prometheus", 500, 3072, Use{380, 2500}).statefulSet(1, parallel, ClaimTemplate("db", 50)),
		app("data", "redis", 200, 1024, Use{60, 800}).statefulSet(1, parallel, ClaimTemplate("data", 8)),
		app("data", "search", 1000, 2048, Use{700, 2350}).statefulSet(1, parallel, ClaimTemplate("index", 20)),
		storefront.deployment(8, 3), storefront.maxUnavailable(2),
		catalog.deployment(6, 2), catalog.maxUnavailable(1),
		checkout.deployment(3, 2), checkout.minAvailable(2),
		app("shop", "worker", 1000, 2048, Use{220, 540}).deployment(5, 1),
		app("shop", "thumbnails", 500, 1024, Use{380, 700}).withTmp().deployment(3, 1),
		app("shop", "invoices", 250, 512, Use{40, 380}).withTmp().deployment(2, 1),
		app("shop", "admin", 100, 256, Use{20, 180}).deployment(1, 1),
		ingress.deployment(2, 2), ingress.minAvailable(1),
		app("monitoring", "grafana", 100, 256, Use{25, 210}).withTmp().deployment(1, 1),
		app("gitops", "repo-server", 0, 0, Use{90, 330}).withTmp().deployment(1, 1),
		app("gitops", "sync-controller", 0, 0, Use{140, 520}).deployment(1, 1),
	), uses
}

// withTmp mounts an emptyDir at /tmp.
func (c *component) withTmp() *component {
	const name = "scratch"
	c.spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: name, MountPath: "/tmp"}}
	return c.withScratch(name)
}
