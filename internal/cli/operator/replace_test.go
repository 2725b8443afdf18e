package operator

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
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
func (w *world) takeRequest(name string, failure *moves.Failure) {
	record, err := json.Marshal(moves.Record{Version: 1, Kind: moves.Repair, Started: time.Now(), Nodes: []string{name}, Lose: map[string]int{"web": 3}, Failure: failure})
	require.NoError(w.t, err)
	time.AfterFunc(5*time.Second, func() {
		w.editNode(name, func(node *corev1.Node) { node.Annotations = map[string]string{doksnode.Move: string(record)} })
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
		w.takeRequest(node, &moves.Failure{Why: "its new node is not ready"})
		failed := w.run("replace " + node)

		w.takeRequest(node, nil)
		time.AfterFunc(time.Minute, func() { assert.NoError(t, w.kube.CoreV1().Nodes().Delete(w.t.Context(), node, metav1.DeleteOptions{})) })
		done := w.succeed("replace --yes node/" + node)
		w.golden("replace.txt", declined.stderr+"\n"+failed.stderr+"\n"+done.stderr+done.stdout)
		assert.Empty(t, w.Writes(), "only the daemon writes to DigitalOcean")
	})
}

func TestReplaceSaysWhatItNeeds(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.SetTags(tags("enabled:true min:3 max:3")...)
		w.join()
		w.daemon()
		node := w.web.State().Nodes[0].Name
		refused := w.run("replace --yes " + node).stderr
		assert.Contains(t, refused, "at its max of 3 and needs 4")
		assert.Contains(t, refused, "doks-autoscaler pools set web --max=4")
		assert.False(t, w.isRequested(node))

		assert.Contains(t, w.run("replace "+w.system.State().Nodes[0].Name).stderr, "in no pool that we scale")
		assert.Contains(t, w.run("replace web-a002").stderr, `did you mean "web-a002`)
	})
}

func TestWhyNoticesAnUnreadyNodeAndAClosedWindow(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.SetTags(tags("enabled:true min:3 max:5")...)
		w.join()
		_, loop := w.daemon()
		nodes := w.web.State().Nodes
		w.editNode(nodes[0].Name, func(node *corev1.Node) {
			node.Status.Conditions[0].Status, node.Status.Conditions[0].LastTransitionTime = corev1.ConditionUnknown, metav1.Now()
		})
		loop(40 * time.Minute)
		answer := w.succeed("why node " + nodes[0].Name).stdout
		assert.Contains(t, answer, "it has not been ready for 40m (not_ready)")
		assert.Contains(t, answer, "$ doks-autoscaler replace "+nodes[0].Name)

		w.web.SetTags(tags("enabled:true max:5 repair-after:1h consolidate-after:5m consolidate-during:mon-fri_2200-0600 min-during:daily_0000-1200:2")...)
		w.pod("api", "ReplicaSet", "100m", nodes[1].Name)
		loop(time.Minute)
		assert.Contains(t, w.succeed("why node "+nodes[0].Name).stdout, "repair-after replaces it, so it should go in 19m")

		w.web.SetTags(tags("enabled:true max:5 consolidate-after:5m consolidate-during:mon-fri_1200-1300 min-during:daily_0000-1200:1")...)
		w.pod("other", "ReplicaSet", "3", nodes[2].Name)
		loop(time.Minute)
		answer = w.succeed("why node " + nodes[1].Name).stdout
		assert.Contains(t, answer, "which is on Mon 2000-01-03 12:00 UTC (outside_window)")
		assert.Contains(t, answer, "at least 1 node every day from 00:00 to 12:00 (UTC); in force until Sat 2000-01-01 12:00 UTC")
	})
}

func TestSetSaysAWindowBackInWords(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cloudConfig("time_zone: America/New_York")
		r := w.succeed("pools set web --min-during mon-fri_0800-1800:5 --min-during sat_1000-1400:3 --consolidate-during daily_2200-0600 --repair-after 15m")
		assert.Contains(t, r.stdout, "at least 5 nodes Monday to Friday from 08:00 to 18:00 (America/New_York); next from Mon 2000-01-03 08:00 EST")
		assert.Contains(t, r.stderr, "add the tag consolidate-after")
		assert.Subset(t, w.web.State().Tags, tags("min-during:mon-fri_0800-1800:5 min-during:sat_1000-1400:3 consolidate-during:daily_2200-0600 repair-after:15m"))
		assert.Contains(t, w.run("pools set web --min-during 9-5").stderr, "min-during:mon-fri_0800-1800:5")
	})
}

func TestReleaseWarnsOfTheSiblingsThatItLeaves(t *testing.T) {
	inWorld(t, func(w *world) {
		sibling := w.sibling("c-4", 2)
		assert.Contains(t, w.succeed("pools set web --release --dry-run").stderr, sibling.State().Name)
	})
}
