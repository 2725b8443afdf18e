package operator

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/clustertest"
)

func TestWhyNamesTheNeighbourTheLabelOrTheVolume(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.SetTags(tags("enabled:true max:10 size-family:s")...)
		w.join()
		c := clustertest.New()
		nodes := slices.Concat(w.web.State().Nodes, w.system.State().Nodes)
		add := func(name, node string, milliCPU int, edits ...func(*corev1.Pod)) {
			pod := c.Pod(strings.Split(name, "-")[0], milliCPU, 100, edits...)
			pod.Name = name
			pod.Spec.NodeName = node
			w.add(pod)
		}
		for i, n := range nodes {
			add(fmt.Sprint("db-", i), n.Name, 100, clustertest.Apart)
		}
		add("dns", nodes[1].Name, 100, func(pod *corev1.Pod) {
			pod.Namespace, pod.CreationTimestamp = metav1.NamespaceSystem, metav1.NewTime(time.Now().Add(-2*time.Hour))
			pod.Annotations = map[string]string{doksnode.SafeToEvict: "false"}
		})
		add("cache", nodes[0].Name, 3700)
		add("db-new", "", 100, clustertest.Apart)
		add("zonal", "", 100, clustertest.SpreadOver(corev1.LabelTopologyZone))
		add("client", "", 500, clustertest.Follows("cache"))
		add("local", "", 100, c.Volume)
		c.Storage.Volumes[0].Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Key = "rack"
		w.add(c.Storage.Claims[0])
		w.add(c.Storage.Volumes[0])

		held, err := w.kube.CoreV1().Nodes().Get(t.Context(), nodes[2].Name, metav1.GetOptions{})
		require.NoError(t, err)
		held.Spec.Taints = []corev1.Taint{{Key: doksnode.TaintHeld, Effect: corev1.TaintEffectNoSchedule}}
		_, err = w.kube.CoreV1().Nodes().Update(t.Context(), held, metav1.UpdateOptions{})
		require.NoError(t, err)

		var transcript strings.Builder
		for _, question := range []string{"pod db-new -n shop", "pod zonal -n shop", "pod client -n shop",
			"pod local -n shop", "node " + nodes[1].Name, "node " + nodes[2].Name} {
			fmt.Fprintf(&transcript, "# why %s\n%s\n", question, w.succeed("why "+question).stdout)
		}
		w.golden("why-constraints.txt", transcript.String())
		assert.Regexp(
			t,
			`^zonal: .* topology.kubernetes.io/zone, which DOKS's nodes lack.*\n\$ .*\n$`,
			w.succeed("why pod zonal -n shop").stdout,
		)
	})
}
