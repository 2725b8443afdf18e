package daemon_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/logtest"
)

// kubernetes serves a cluster with one Node in a pool, or none, and counts the requests and the writes.
func kubernetes(t *testing.T, poolID string) (kubeconfig string, requests, writes *atomic.Int32) {
	requests = new(atomic.Int32)
	writes = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.Method != http.MethodGet:
			writes.Add(1)
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "ConfigMap"}`)
		case r.URL.Path == "/api/v1/nodes" && r.FormValue("watch") == "":
			list := corev1.NodeList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}}
			own := labels.Set{doksnode.LabelPoolID: poolID}
			selector, err := labels.Parse(r.FormValue("labelSelector"))
			if err == nil && poolID != "" && selector.Matches(own) {
				list.Items = []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: own}}}
			}
			_ = json.NewEncoder(w).Encode(list)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, fmt.Appendf(
		nil,
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "+
			"%q}}]}",
		server.URL,
	), 0o600))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("KUBECONFIG", kubeconfig)
	return kubeconfig, requests, writes
}

func TestPrioritiesGoOnlyToTheConfiguredCluster(t *testing.T) {
	const ours = "ours"
	for name, c := range map[string]struct {
		named         bool
		pool, warning string
	}{
		"the current context is the cluster": {false, ours, ""},
		"the current context is another":     {false, "other", "points at another cluster"},
		"the current context has no Nodes":   {false, "", "pass --kubeconfig"},
		"the flag names the cluster":         {true, ours, ""},
		"the flag names another":             {true, "other", "points at another cluster"},
		"the flag names one without Nodes":   {true, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			var log logtest.Log
			sim, o := setUp(t, 1)
			sim.Pools()[0].SetTags(pooltags.Prefix+"enabled:true", pooltags.Prefix+"priority:1")
			if c.pool == ours {
				c.pool = sim.Pools()[0].ID()
			}
			kubeconfig, _, writes := kubernetes(t, c.pool)
			o.Log = log.Logger(0)
			o.Kubernetes = &daemon.Kubernetes{Namespace: "ns", Priorities: true}
			if c.named {
				o.Kubernetes.Kubeconfig = kubeconfig
			}
			<-start(t, o).Ready()

			assert.Equal(t, c.warning == "", writes.Load() == 1)
			assert.Equal(t, c.warning == "", len(log.Lines("priority tags are not applied", c.warning)) == 0)
		})
	}
}

func TestTheCurrentContextIsNotAskedWithoutNeed(t *testing.T) {
	sim, o := setUp(t, 1)
	sim.Pools()[0].Resize(3)
	_, requests, _ := kubernetes(t, "other")
	o.Kubernetes = &daemon.Kubernetes{}
	<-start(t, o).Ready()
	assert.Zero(t, requests.Load())
}
