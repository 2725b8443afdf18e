//go:build e2e

package scheduler_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// schedulerConfig is the default profile without preemption, and with an extender that sees the nodes which pass its
// filters.
const schedulerConfig = `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q, qps: -1}
leaderElection: {leaderElect: false}
profiles:
- plugins: {postFilter: {disabled: [{name: "*"}]}}
extenders:
- {urlPrefix: %q, filterVerb: filter, nodeCacheCapable: true, httpTimeout: %s}
`

// scheduler is a kube-scheduler that knows the whole of one scenario.
type scheduler struct {
	server  *server
	process *harness.Process

	// mu guards passed and mayBind, which are by pod name.
	mu      sync.Mutex
	passed  map[string][]string
	mayBind map[string]bool
}

// decision is what the scheduler made of a pod.
type decision struct {
	// passed holds the nodes that passed the filters, and node the one that the pod was bound to, if any.
	passed          []string
	node            string
	reason, message string
}

// startScheduler starts a scheduler for the scenario that is loaded. Each scenario gets a new one, which lists every
// kind before it schedules, because one that kept running could not tell when it has seen the last change of each kind.
func (s *server) startScheduler(t *testing.T) *scheduler {
	t.Helper()
	k := &scheduler{server: s, passed: map[string][]string{}, mayBind: map[string]bool{}}
	extender := httptest.NewServer(http.HandlerFunc(k.filter))
	t.Cleanup(extender.Close)
	config := harness.WriteFile(
		t,
		"scheduler.yaml",
		fmt.Sprintf(schedulerConfig, s.Kubeconfig, extender.URL, harness.WaitTimeout),
	)
	k.process = harness.StartProcess(t, "kube-scheduler", exec.Command(
		filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "kube-scheduler"),
		"--config="+config,
		"--secure-port=0",
	))
	k.catchUp(t)
	return k
}

// filter is the extender. It records the nodes that have passed, and rejects them all unless the pod may be bound.
func (k *scheduler) filter(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Pod       metav1.PartialObjectMetadata
		NodeNames []string
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reply := struct{ NodeNames []string }{[]string{}}
	k.mu.Lock()
	k.passed[request.Pod.Name] = request.NodeNames
	if k.mayBind[request.Pod.Name] {
		reply.NodeNames = request.NodeNames
	}
	k.mu.Unlock()
	_ = json.NewEncoder(w).Encode(reply) // fails only if the scheduler has ended
}

// catchUp is the barrier. The volume binder copies claims and volumes into caches of its own, which the scheduler does
// not wait for. They are filled in order, so they are complete once a pod passes with a claim and a volume that were
// created after the first lists.
func (k *scheduler) catchUp(t *testing.T) {
	t.Helper()
	const name = "barrier"
	core := k.server.Client.CoreV1()
	tries := 0
	try := func(volumes ...corev1.Volume) decision {
		tries++
		return k.await(t, create(t, core.Pods(metav1.NamespaceDefault), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name: fmt.Sprint(name, "-", tries),
			},
			Spec: corev1.PodSpec{Containers: []corev1.Container{container("main", nil)}, Volumes: volumes},
		}))
	}
	require.Contains(t, try().passed, bareNode)

	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	size := resources("storage", "1Gi")
	create(t, core.PersistentVolumes(), &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes: modes,
			Capacity:    size,
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				HostPath: &corev1.HostPathVolumeSource{Path: "/data"},
			},
		},
	})
	create(t, core.PersistentVolumeClaims(metav1.NamespaceDefault), &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{volumehelper.AnnBindCompleted: "yes"}},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: modes,
			Resources:   corev1.VolumeResourceRequirements{Requests: size},
			VolumeName:  name,
		},
	})
	k.process.WaitFor("the scheduler to know every volume", func() bool {
		return len(try(corev1.Volume{Name: name, VolumeSource: claimed(name)}).passed) > 0
	})
}

// release lifts a newcomer's scheduling gate.
func (k *scheduler) release(t *testing.T, p *corev1.Pod) {
	t.Helper()
	_, err := k.server.Client.CoreV1().
		Pods(p.Namespace).
		Patch(t.Context(), p.Name, types.MergePatchType, []byte(`{"spec": {"schedulingGates": null}}`),
			metav1.PatchOptions{})
	require.NoError(t, err)
}

// bind lets the scheduler bind a newcomer. The scheduler counts the pod on its node before it binds it, so the next one
// needs no barrier.
func (k *scheduler) bind(t *testing.T, p *corev1.Pod) decision {
	t.Helper()
	k.mu.Lock()
	k.mayBind[p.Name] = true
	k.mu.Unlock()
	k.release(t, p)
	return k.await(t, p)
}

// await waits until the scheduler has bound a pod or given up on it. Either comes after the call of the extender, if
// there is one.
func (k *scheduler) await(t *testing.T, p *corev1.Pod) (d decision) {
	t.Helper()
	err := wait.PollUntilContextTimeout(
		t.Context(),
		10*time.Millisecond,
		harness.WaitTimeout,
		true,
		func(ctx context.Context) (bool, error) {
			require.False(t, k.process.Exited(), "kube-scheduler has ended")
			stored, err := k.server.Client.CoreV1().Pods(p.Namespace).Get(ctx, p.Name, metav1.GetOptions{})
			if err != nil {
				return false, err
			}
			i := slices.IndexFunc(stored.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodScheduled && c.Reason != corev1.PodReasonSchedulingGated
			})
			if i >= 0 {
				d = decision{
					node:    stored.Spec.NodeName,
					reason:  stored.Status.Conditions[i].Reason,
					message: stored.Status.Conditions[i].Message,
				}
			}
			return i >= 0, nil
		},
	)
	require.NoError(t, err, "waiting for the scheduler to try pod %s", p.Name)
	k.mu.Lock()
	defer k.mu.Unlock()
	d.passed = k.passed[p.Name]
	return d
}
