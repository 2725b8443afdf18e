package operator

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/exit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/pause"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
)

func (w *world) pauseIn(namespace string) *pause.Pause {
	p, err := pause.Read(w.t.Context(), w.kube.CoreV1().ConfigMaps(namespace))
	require.NoError(w.t, err)
	return p
}

func TestPauseShowsWhileTheDaemonIsDown(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join()
		w.server = "https://" + dokstest.ClusterID + ".k8s.ondigitalocean.com"
		own := deployment("doks-autoscaler", "doks-autoscaler", ourImage, 0)
		own.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": own.Name}}
		w.add(own)
		savings := w.succeed("savings").stdout

		const clause = "scale-down is paused until 2000-01-01T02:00:00Z; doks-autoscaler resume ends that"
		r := w.succeed("pause --for 2h")
		assert.Equal(t, "For the daemon in namespace doks-autoscaler, "+clause+".\n", r.stdout)
		assert.Contains(t, r.stderr, "has no replicas")
		assert.Empty(t, w.Writes())
		assert.Regexp(t, `(?s)web .* paused\n.*`+clause, w.succeed("pools").stdout)
		assert.Contains(t, w.succeed("pools -o json").stdout, `"until": "2000-01-01T02:00:00Z"`)
		assert.Contains(t, w.run("doctor").stdout, clause)
		assert.Contains(t, w.succeed("why node "+w.web.State().Nodes[0].Name).stdout, clause)
		assert.Equal(t, savings, w.succeed("savings").stdout)

		time.Sleep(2 * time.Hour)
		assert.NotContains(t, w.succeed("pools").stdout, "paused")
		assert.JSONEq(t, `{"namespace":"doks-autoscaler","paused":true,"pause":{"since":"2000-01-01T02:00:00Z"}}`,
			w.succeed("pause -o json").stdout)
		assert.JSONEq(t, `{"namespace":"doks-autoscaler","paused":false}`, w.succeed("resume -o json").stdout)
		assert.Nil(t, w.pauseIn("doks-autoscaler"))
	})
}

func TestPauseNeedsNoAPIOfDigitalOcean(t *testing.T) {
	inWorld(t, func(w *world) {
		w.install(w.system, "run", "--namespace=elsewhere")
		require.Zero(t, w.exec(w.t.Context(), "pause").status)
		assert.NotNil(t, w.pauseIn("elsewhere"))
		assert.Zero(t, w.RequestCount())
	})
}

func TestPauseWithoutOurDeployment(t *testing.T) {
	inWorld(t, func(w *world) {
		refused := func(line, want string) {
			r := w.run(line)
			assert.Equal(t, exit.Failure, r.status)
			assert.Contains(t, r.stderr, want)
		}
		publish := func(namespace string) {
			w.add(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: status.Name}})
		}
		w.install(w.system, "run", "--dry-run")
		refused("pause --for 0s", "--for must be at least 1s")
		refused("pause", "is not installed in this cluster, or only as a dry run")

		publish("one")
		assert.Contains(t, w.succeed("pause").stderr, "may be left from an installation that is gone")
		assert.NotNil(t, w.pauseIn("one"))
		publish("two")
		refused("pause", "choose one with --namespace")
		w.succeed("pause -n two")
		assert.NotNil(t, w.pauseIn("two"))

		built := deployment("autoscaling", "cluster-autoscaler", stockImage, 1)
		built.Spec.Template.Spec.Containers[0].Args = []string{"--cloud-provider=doks"}
		w.add(built)
		refused("pause", "has the provider compiled in")
	})
}
