package workloads

import appsv1 "k8s.io/api/apps/v1"

// App is a set of pods with one container, whose sizes are given and not drawn.
type App struct {
	Namespace, Name     string
	Replicas            int
	MilliCPU, MemoryMiB int // requests; zero for none
	Placement           Placement
	// Stateful makes it a StatefulSet whose pods start together and have one volume each.
	Stateful bool
	// MaxUnavailable gives it a disruption budget, unless it is zero.
	MaxUnavailable int
}

// Objects renders the app.
func (a App) Objects() Objects {
	c := newComponent(a.Namespace, "app", a.Name, container("main", a.MilliCPU, a.MemoryMiB)).placed(a.Placement)
	objects := c.deployment(a.Replicas, 1)
	if a.Stateful {
		objects = c.statefulSet(a.Replicas, appsv1.ParallelPodManagement, ClaimTemplate("data", 1))
	}
	if a.MaxUnavailable > 0 {
		objects = Join(objects, c.maxUnavailable(a.MaxUnavailable))
	}
	return objects
}
