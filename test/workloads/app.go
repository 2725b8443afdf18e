package workloads

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
)

// App is a set of pods with one container, whose sizes are given and not drawn.
type App struct {
	Namespace, Name string
	// Chart is its label app.kubernetes.io/name, "app" by default.
	Chart               string
	Replicas            int
	MilliCPU, MemoryMiB int // requests; zero for none
	Placement           Placement
	// Stateful makes it a StatefulSet whose pods start together and have one volume each.
	Stateful bool
	// MaxUnavailable or MinAvailable gives it a disruption budget, unless both are zero.
	MaxUnavailable, MinAvailable int
}

// Objects renders the app.
func (a App) Objects() Objects {
	c := newComponent(
		a.Namespace,
		cmp.Or(a.Chart, "app"),
		a.Name,
		container("main", a.MilliCPU, a.MemoryMiB),
	).placed(a.Placement)
	objects := c.deployment(a.Replicas, 1)
	if a.Stateful {
		objects = c.statefulSet(a.Replicas, appsv1.ParallelPodManagement, ClaimTemplate("data", 1))
	}
	if a.MaxUnavailable > 0 {
		objects = Join(objects, c.maxUnavailable(a.MaxUnavailable))
	}
	if a.MinAvailable > 0 {
		objects = Join(objects, c.minAvailable(a.MinAvailable))
	}
	return objects
}
