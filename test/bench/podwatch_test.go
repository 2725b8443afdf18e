//go:build e2e

package bench

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// podLife is what a watch saw of one pod. The times are those at which it saw the changes, because a pod's own
// timestamps have only whole seconds.
type podLife struct {
	created time.Time
	// waitEnded is when the pod was bound, or deleted without a node. It is zero while the pod waits.
	waitEnded    time.Time
	job, evicted bool
}

// podWatch follows the pods of a workload. It leaves out those of DaemonSets, which go with their node and not to
// another.
type podWatch struct {
	mu    sync.Mutex // guards lives
	lives map[types.UID]podLife
}

// watchPods must be called before the workload is deployed. The watch lasts until the test ends.
func watchPods(t *testing.T, cluster *harness.Cluster) *podWatch {
	w := &podWatch{lives: map[types.UID]podLife{}}
	factory := informers.NewSharedInformerFactoryWithOptions(
		cluster.Client,
		0,
		informers.WithTweakListOptions(func(options *metav1.ListOptions) {
			options.FieldSelector = "metadata.namespace!=" + metav1.NamespaceSystem
		}),
	)
	handler, err := factory.Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(pod any) { w.observe(pod, false) },
		UpdateFunc: func(_, pod any) { w.observe(pod, false) },
		DeleteFunc: func(pod any) { w.observe(pod, true) },
	})
	require.NoError(t, err)
	factory.Start(t.Context().Done())
	t.Cleanup(factory.Shutdown)
	harness.WaitFor(t, "the watch of the pods to start", handler.HasSynced)
	return w
}

func (w *podWatch) observe(object any, deleted bool) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	pod, ok := object.(*corev1.Pod)
	if !ok || harness.OwnedBy(pod, workloads.DaemonSet) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	life, known := w.lives[pod.UID]
	if !known {
		life = podLife{created: time.Now(), job: harness.OwnedBy(pod, workloads.Job)}
	}
	if life.waitEnded.IsZero() && (pod.Spec.NodeName != "" || deleted) {
		life.waitEnded = time.Now()
	}
	// A pod that has already succeeded loses nothing.
	life.evicted = life.evicted || harness.IsEvicted(pod) && pod.Status.Phase != corev1.PodSucceeded
	w.lives[pod.UID] = life
}

// evictions counts the pods that were evicted, and how many of those belonged to a Job.
func (w *podWatch) evictions() (all, jobs int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, life := range w.lives {
		if life.evicted {
			all++
			if life.job {
				jobs++
			}
		}
	}
	return all, jobs
}

// waits returns how long each pod waited for a node, apart for those created before a moment and after it. A pod
// that still waits counts with its time so far.
func (w *podWatch) waits(moment time.Time) (before, after []time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, life := range w.lives {
		wait := time.Since(life.created)
		if !life.waitEnded.IsZero() {
			wait = life.waitEnded.Sub(life.created)
		}
		if life.created.Before(moment) {
			before = append(before, wait)
		} else {
			after = append(after, wait)
		}
	}
	return before, after
}
