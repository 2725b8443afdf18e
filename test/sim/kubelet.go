package sim

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// Trouble is what goes wrong when a container starts.
type Trouble string

// The troubles. The zero value is none.
const (
	// NoImage keeps a pod in ImagePullBackOff.
	NoImage Trouble = "no image"
	// NeverReady lets a pod run, and fail its readiness probe.
	NeverReady Trouble = "never ready"
	// Crashes puts a pod in a crash loop.
	Crashes Trouble = "crashes"
)

// Behavior is how the pods of an app start and end.
type Behavior struct {
	// StartsIn is the time from a container's start until it is ready, and EndsIn the time that it takes of its
	// grace period. They default to those of the [Options].
	StartsIn, EndsIn time.Duration
	// Trouble meets each start of a container, except on the nodes that Except names. One that is ready runs on.
	Trouble Trouble
	Except  []string
	// CrashesAfter is how long a container that crashes is ready first. With zero, it never is.
	CrashesAfter time.Duration
}

// SetBehavior changes how an app's pods start and end from now on.
func (w *World) SetBehavior(app string, b Behavior) {
	defer w.disturb("the pods of %s behave as %+v", app, b)()
	w.behaviors[app] = b
}

// SetRegistryDown lets pods outside kube-system start only on the nodes that have run their app's image before.
func (w *World) SetRegistryDown(down bool) {
	defer w.disturb("the registry is down: %t", down)()
	w.registryDown = down
}

// FailProbes makes pods unready for a while, without a restart.
func (w *World) FailProbes(d time.Duration, pods ...*corev1.Pod) {
	for _, pod := range pods {
		unlock := w.disturb("%s fails its probes for %v", pod.Name, d)
		if c := w.containers[pod.UID]; c != nil {
			c.unreadyUntil = time.Now().Add(d)
			w.syncPod(w.pods.get(pod.Namespace, pod.Name))
		}
		unlock()
	}
}

type stage int

const (
	waiting stage = iota
	starting
	started
)

// container is what a kubelet knows of a pod's containers, which all do the same.
type container struct {
	stage stage
	// next is when the stage ends. A container that has started and is to run on has none.
	next time.Time
	// reason says why it waits.
	reason string
	// failures counts the pulls and runs that have failed.
	failures             int
	restarts             int32
	startedAt, crashedAt metav1.Time
	willCrash, completed bool
	unreadyUntil         time.Time
}

func (w *World) behaviorOf(pod *corev1.Pod) Behavior {
	b := w.behaviors[AppOf(pod)]
	b.StartsIn = cmp.Or(b.StartsIn, w.options.PodStartsIn)
	b.EndsIn = cmp.Or(b.EndsIn, w.options.PodEndsIn)
	if slices.Contains(b.Except, pod.Spec.NodeName) {
		b.Trouble = ""
	}
	return b
}

func (w *World) syncPods() {
	for _, pod := range w.pods.all() {
		if pod.Spec.NodeName != "" {
			w.syncPod(pod)
		}
	}
}

func (w *World) syncPod(pod *corev1.Pod) {
	switch m := w.machines[pod.Spec.NodeName]; {
	case m == nil:
		w.removePod(pod)
	case m.isDown(), hasEnded(pod):
	case pod.DeletionTimestamp != nil:
		grace := time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second
		unused := max(grace-w.behaviorOf(pod).EndsIn, 0)
		if pod.Status.Phase == corev1.PodPending || w.reached(pod.DeletionTimestamp.Add(-unused)) {
			w.removePod(pod)
		}
	default:
		w.runPod(pod, m)
	}
}

func (w *World) runPod(pod *corev1.Pod, m *machine) {
	c := w.containers[pod.UID]
	changed := c == nil
	if c == nil {
		c = &container{reason: "ContainerCreating", next: time.Now()}
		w.containers[pod.UID] = c
	}
	for !c.next.IsZero() && w.reached(c.next) && w.hasVolumes(pod) {
		changed = w.advance(pod, c, m) || changed
	}
	ready := c.stage == started && !c.completed && w.reached(c.unreadyUntil)
	if changed || ready != isReady(pod) {
		w.pods.edit(pod, func(pod *corev1.Pod) { c.report(pod, ready) })
		if occupies(pod) && ready != isReady(pod) {
			w.note("%s is ready: %t", pod.Name, ready)
		}
	}
}

// advance ends a container's stage, and reports whether that shows in its status.
func (w *World) advance(pod *corev1.Pod, c *container, m *machine) bool {
	b := w.behaviorOf(pod)
	runsFor, _ := time.ParseDuration(pod.Annotations[workloads.RunsFor]) // without it, the pod runs for ever
	switch {
	case c.stage == waiting:
		return w.startContainer(pod, c, m, b)
	case c.willCrash && (c.stage == started || b.CrashesAfter == 0):
		c.crashedAt = stamp()
		w.backOff(pod, c, "CrashLoopBackOff")
	case c.stage == started:
		c.completed = true
		c.next = time.Time{}
	case b.Trouble == NeverReady:
		c.next = time.Now().Add(30 * time.Second)
		return false
	case c.willCrash:
		c.stage = started
		c.next = time.Now().Add(b.CrashesAfter)
	case runsFor > 0:
		c.stage = started
		c.next = c.startedAt.Add(runsFor)
	default:
		c.stage = started
		c.next = time.Time{}
	}
	return true
}

func (w *World) startContainer(pod *corev1.Pod, c *container, m *machine, b Behavior) bool {
	// The apps of a test share one image name, and stand for different images.
	image := AppOf(pod) + " " + pod.Spec.Containers[0].Image
	unreachable := w.registryDown && pod.Namespace != metav1.NamespaceSystem
	if b.Trouble == NoImage || hasMissingImage(pod) || unreachable && !m.images[image] {
		w.backOff(pod, c, "ImagePullBackOff")
		return c.failures == 1
	}
	m.images[image] = true
	if !c.crashedAt.IsZero() {
		c.restarts++
	}
	c.stage = starting
	c.startedAt = stamp()
	c.next = time.Now().Add(b.StartsIn)
	c.willCrash = b.Trouble == Crashes
	return true
}

// backOff waits for ten seconds, and twice as long each time, up to five minutes.
func (w *World) backOff(pod *corev1.Pod, c *container, reason string) {
	if c.failures == 0 {
		w.note("%s is in %s", pod.Name, reason)
	}
	c.stage = waiting
	c.reason = reason
	c.next = time.Now().Add(min(10*time.Second<<min(c.failures, 5), 5*time.Minute))
	c.failures++
}

func (c *container) report(pod *corev1.Pod, ready bool) {
	status := corev1.ContainerStatus{Ready: ready, RestartCount: c.restarts, Started: new(c.stage != waiting)}
	reason := "ContainersNotReady"
	switch {
	case c.completed:
		pod.Status.Phase = corev1.PodSucceeded
		reason = "PodCompleted"
		status.State.Terminated = &corev1.ContainerStateTerminated{
			Reason:     "Completed",
			StartedAt:  c.startedAt,
			FinishedAt: stamp(),
		}
	case c.stage == waiting:
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: c.reason}
	default:
		pod.Status.Phase = corev1.PodRunning
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: c.startedAt}
	}
	if !c.crashedAt.IsZero() {
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			ExitCode:   1,
			Reason:     "Error",
			FinishedAt: c.crashedAt,
		}
	}
	pod.Status.ContainerStatuses = nil
	for _, spec := range pod.Spec.Containers {
		status.Name = spec.Name
		status.Image = spec.Image
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, status)
	}
	if ready {
		reason = ""
	}
	pod.Status.StartTime = cmp.Or(pod.Status.StartTime, new(stamp()))
	setCondition(pod, corev1.ContainersReady, ready, reason)
	setCondition(pod, corev1.PodReady, ready, reason)
}
