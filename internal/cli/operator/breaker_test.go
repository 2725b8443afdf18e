package operator

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/exit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
)

func TestPoolsAndDoctorShowAnOpenCircuitBreaker(t *testing.T) {
	inWorld(t, func(w *world) {
		w.install(w.system)
		w.server = "https://" + dokstest.ClusterID + ".k8s.ondigitalocean.com"
		breaker := &disruption.BreakerStatus{Why: "the circuit breaker is open", Nodes: []string{"web-1"}}
		document := status.Document{ClusterID: dokstest.ClusterID, ChangedAt: time.Now()}
		document.CircuitBreaker = breaker
		_, err := status.Publish(t.Context(), w.kube.CoreV1().ConfigMaps("doks-autoscaler"), document)
		require.NoError(t, err)

		assert.Contains(
			t,
			w.succeed("pools").stdout,
			"Nodes are not being consolidated, because the circuit breaker is open.",
		)
		var list poolList
		require.NoError(t, json.Unmarshal([]byte(w.succeed("pools -o json").stdout), &list))
		assert.Equal(t, breaker, list.CircuitBreaker)

		r := w.run("doctor")
		assert.Equal(t, exit.Finding, r.status)
		assert.Contains(t, r.stdout, "the circuit breaker is open")
		assert.Contains(t, r.stdout, "annotate node web-1 doks-autoscaler/move-")
	})
}

func TestWhyNamesTheCircuitBreakerOnEveryNodeThatItKeeps(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.SetTags(tags("enabled:true min:1 max:5 consolidate-after:5m")...)
		w.join()
		_, loop := w.daemon()
		nodes := w.web.State().Nodes
		w.pod("api", "ReplicaSet", "100m", nodes[1].Name)
		w.pod("other", "ReplicaSet", "3", nodes[2].Name)
		loop(10 * time.Minute)
		require.NotContains(t, w.succeed("why node "+nodes[1].Name).stdout, "circuit_breaker")

		until := time.Now().Add(30 * time.Minute)
		record, err := json.Marshal(disruption.Record{
			Version:  1,
			Kind:     moves.Repack,
			Phase:    disruption.BackOff,
			Started:  time.Now(),
			Deadline: time.Now(),
			Nodes:    []string{nodes[0].Name},
			Pods:     1,
			Lose:     map[string]int{w.web.ID(): 2},
			Failure:  &disruption.Failure{Why: "its replacement pod failed", Until: until, InARow: 1},
			Outage:   &disruption.Outage{Name: "Deployment shop/cart", Until: until, InARow: 1},
		})
		require.NoError(t, err)
		w.editNode(nodes[0].Name, func(node *corev1.Node) {
			node.Annotations = map[string]string{doksnode.Move: string(record)}
		})
		for _, node := range nodes[:2] {
			answer := w.succeed("why node " + node.Name).stdout
			assert.Contains(t, answer, "(circuit_breaker)")
			assert.Contains(t, answer, "Deployment shop/cart")
		}
	})
}
