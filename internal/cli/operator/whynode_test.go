package operator

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhyNoticesAnUnreadyNodeAndAClosedWindow(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.SetTags(tags("enabled:true min:3 max:5")...)
		w.join()
		_, loop := w.daemon()
		nodes := w.web.State().Nodes
		w.editNode(nodes[0].Name, func(node *corev1.Node) {
			node.Status.Conditions[0].Status, node.Status.Conditions[0].LastTransitionTime = corev1.ConditionUnknown,
				metav1.Now()
		})
		loop(40 * time.Minute)
		answer := w.succeed("why node " + nodes[0].Name).stdout
		assert.Contains(t, answer, "it has not been ready for 40m (not_ready)")
		assert.Contains(t, answer, "$ doks-autoscaler replace "+nodes[0].Name)

		w.web.SetTags(
			tags(
				"enabled:true max:5 repair-after:1h consolidate-after:5m consolidate-during:mon-fri_2200-0600 " +
					"min-during:daily_0000-1200:2",
			)...)
		w.pod("api", "ReplicaSet", "100m", nodes[1].Name)
		loop(time.Minute)
		assert.Contains(
			t,
			w.succeed("why node "+nodes[0].Name).stdout,
			"repair-after replaces it, so it should go in 19m",
		)

		w.web.SetTags(
			tags(
				"enabled:true max:5 consolidate-after:5m consolidate-during:mon-fri_1200-1300 " +
					"min-during:daily_0000-1200:1",
			)...)
		w.pod("other", "ReplicaSet", "3", nodes[2].Name)
		loop(time.Minute)
		answer = w.succeed("why node " + nodes[1].Name).stdout
		assert.Contains(t, answer, "opens on Mon 2000-01-03 12:00 UTC (outside_window)")
		assert.Contains(
			t,
			answer,
			"at least 1 node every day from 00:00 to 12:00 (UTC); in force until Sat 2000-01-01 12:00 UTC",
		)
	})
}

func TestWhyDoesNotAdviseAFamilyMinThatWouldStackReplicas(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.Resize(2)
		w.web.SetTags(tags("enabled:true min:0 scale-to-zero:true max:5 size:c-4 family-min:2")...)
		time.Sleep(time.Hour)
		w.join()
		nodes := w.web.State().Nodes
		w.replicas("Deployment", "shop/api", 2, nil)
		w.editPod("api-1", func(pod *corev1.Pod) { pod.Spec.NodeName = nodes[1].Name })
		answer := w.succeed("why node " + nodes[0].Name).stdout
		assert.Contains(t, answer, "should keep that, as the replicas of")
		assert.NotContains(t, answer, "lower its family-min")
	})
}
