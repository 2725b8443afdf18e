package operator

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
)

func (w *world) editNode(name string, edit func(*corev1.Node)) {
	assert.NoError(w.t, kube.EditNode(w.t.Context(), w.kube.CoreV1().Nodes(), name, edit))
}

func (w *world) isRequested(name string) bool {
	node, err := w.kube.CoreV1().Nodes().Get(w.t.Context(), name, metav1.GetOptions{})
	require.NoError(w.t, err)
	return node.Annotations[doksnode.Replace] != ""
}

// takeRequest does the daemon's part some seconds from now: it puts a move's record in the place of the request.
func (w *world) takeRequest(name string, failure *disruption.Failure) {
	record, err := json.Marshal(disruption.Record{
		Version: 1,
		Kind:    moves.Repair,
		Started: time.Now(),
		Nodes:   []string{name},
		Lose:    map[string]int{"web": 3},
		Failure: failure,
	})
	require.NoError(w.t, err)
	time.AfterFunc(5*time.Second, func() {
		w.editNode(name, func(node *corev1.Node) {
			node.Annotations = map[string]string{doksnode.Move: string(record)}
		})
	})
}

func TestReplaceShowsAsksAndFollows(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join()
		node := w.web.State().Nodes[0].Name
		w.pod("api", "ReplicaSet", "1", node)
		w.database("postgres-0", node)
		assert.Contains(t, w.run("replace "+node).stderr, "only a running daemon can replace a node")
		w.daemon()

		w.stdin = "n\n"
		declined := w.run("replace " + node)
		assert.False(t, w.isRequested(node))

		w.stdin = "y\n"
		w.takeRequest(node, &disruption.Failure{Why: "its new node is not ready"})
		failed := w.run("replace " + node)

		w.takeRequest(node, nil)
		time.AfterFunc(time.Minute, func() {
			assert.NoError(t, w.kube.CoreV1().Nodes().Delete(w.t.Context(), node, metav1.DeleteOptions{}))
		})
		done := w.succeed("replace --yes node/" + node)
		w.golden("replace.txt", declined.stderr+"\n"+failed.stderr+"\n"+done.stderr+done.stdout)
		assert.Empty(t, w.Writes(), "only the daemon writes to DigitalOcean")
	})
}

func TestReplaceDoesNotClaimANodeThatSomeoneElseHasRemoved(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join()
		w.daemon()
		node := w.web.State().Nodes[0].Name
		time.AfterFunc(5*time.Second, func() {
			assert.NoError(t, w.kube.CoreV1().Nodes().Delete(w.t.Context(), node, metav1.DeleteOptions{}))
		})
		result := w.run("replace --yes " + node)
		assert.Empty(t, result.stdout)
		assert.Contains(t, result.stderr, "has gone before the daemon began to replace it")
	})
}

func TestReplaceNamesTheFlagsThatAllowALoss(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.SetTags(tags("enabled:true min:3 max:3")...)
		w.join()
		w.daemon()
		node := w.web.State().Nodes[0].Name
		w.pod("debug", "", "100m", node)
		w.pod("cache", "ReplicaSet", "100m", node)
		w.editPod("cache", func(pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{
				{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
			}
		})
		refused := w.run("replace --yes " + node).stderr
		assert.Contains(t, refused, "replace "+node+" --force")
		assert.Contains(t, refused, "replace "+node+" --delete-emptydir-data")
		assert.False(t, w.isRequested(node))

		told := w.run("replace --yes --force --delete-emptydir-data " + node).stderr
		assert.Contains(t, told, "DOKS will then make one s-4vcpu-8gb in its place")
		assert.Contains(t, told, "Pod shop/debug has no controller, and will not come back.")
		assert.Contains(t, told, "Pod shop/cache loses what it keeps in scratch.")
		requested, err := w.kube.CoreV1().Nodes().Get(t.Context(), node, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, "delete-emptydir-data,force", requested.Annotations[doksnode.Replace])
	})
}

func TestReplaceSaysWhatItNeeds(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.SetTags(tags("enabled:true min:3 max:3")...)
		w.join()
		w.daemon()
		nodes := w.web.State().Nodes
		for i, n := range nodes {
			w.pod(fmt.Sprint("api-", i), "ReplicaSet", "3", n.Name)
		}
		node := nodes[0].Name
		refused := w.run("replace --yes " + node).stderr
		assert.Contains(t, refused, "at its max of 3 and needs 4")
		assert.Contains(t, refused, "pod shop/api-0 fits no other node")
		assert.Contains(t, refused, "doks-autoscaler pools set web --max=4")
		assert.False(t, w.isRequested(node))

		assert.Contains(t, w.run("replace "+w.system.State().Nodes[0].Name).stderr, "in no pool that we scale")
		assert.Contains(t, w.run("replace web-a002").stderr, `did you mean "web-a002`)
	})
}

func TestAStatusThatAnUninstallLeftFoolsNoCommand(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join()
		w.pod("api", "ReplicaSet", "3", "")
		w.publishStatus()
		time.Sleep(time.Hour)
		node := w.web.State().Nodes[0].Name
		assert.Contains(t, w.run("replace --yes "+node).stderr, "an installation that is gone")
		assert.False(t, w.isRequested(node))
		assert.Contains(t, w.succeed("savings").stdout, "once doks-autoscaler is installed")
	})
}
