package compat

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// world is a cluster in which the commands print every key that they have.
type world struct {
	t                  *testing.T
	web                *dokstest.Pool
	config, kubeconfig string
}

func newWorld(t *testing.T) *world {
	const tag = "k8s-cluster-autoscaler-"
	sim := dokstest.New()
	w := &world{
		t:          t,
		config:     filepath.Join(t.TempDir(), "config"),
		kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"),
	}
	w.web = sim.AddPool(dokstest.PoolSpec{
		Name:  "web",
		Count: 4,
		Tags:  []string{tag + "enabled:true", tag + "size:c-4"},
	})
	sim.AddPool(dokstest.PoolSpec{
		Name: siblingName("web", w.web.ID(), "c-4"),
		Size: "c-4",
		Tags: []string{"cluster-autoscaler-sibling-of:" + w.web.ID()},
	})
	sim.AddPool(dokstest.PoolSpec{Name: "wrong", Count: 1, Tags: []string{tag + "enabled:true", tag + "mxa:3"}})
	sim.AddPool(dokstest.PoolSpec{
		Name:      "managed",
		Count:     1,
		AutoScale: true,
		MinNodes:  1,
		MaxNodes:  90,
		Tags:      []string{tag + "max:2"},
	})
	cloud := httptest.NewServer(sim)
	t.Cleanup(cloud.Close)

	stored := corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		Data:     map[string]string{"inventory.yaml": read(t, "testdata/inventory-v1.yaml")},
	}
	mux := http.NewServeMux()
	nodes, pods := w.workload()
	for path, object := range map[string]runtime.Object{
		"/api/v1/namespaces/default/configmaps/doks-autoscaler-inventory": &stored,
		"/api/v1/nodes":                        nodes,
		"/api/v1/pods":                         pods,
		"/apis/apps/v1/daemonsets":             &appsv1.DaemonSetList{},
		"/apis/policy/v1/poddisruptionbudgets": &policyv1.PodDisruptionBudgetList{},
	} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(object)
		})
	}
	kubernetes := httptest.NewServer(mux)
	t.Cleanup(kubernetes.Close)

	require.NoError(t, os.WriteFile(w.config, fmt.Appendf(
		nil,
		"cluster_id: %s\ntoken: %s\nurl: %s\nmax_hourly_cost: 1\n",
		dokstest.ClusterID,
		dokstest.Token,
		cloud.URL,
	), 0o600))
	require.NoError(t, os.WriteFile(w.kubeconfig, fmt.Appendf(
		nil,
		"{current-context: c, contexts: [{name: c, context: {cluster: c, namespace: default}}], clusters: [{name: c, "+
			"cluster: {server: %q}}]}",
		kubernetes.URL,
	), 0o600))
	return w
}

// workload has a pod that waits, and pods without a controller that fill three nodes of the pool web a little more than
// half. It takes both their annotation and consolidation to free one of those.
func (w *world) workload() (*corev1.NodeList, *corev1.PodList) {
	nodes := &corev1.NodeList{}
	for _, n := range w.web.State().Nodes {
		nodes.Items = append(nodes.Items, corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: n.Name}, Spec: corev1.NodeSpec{ProviderID: n.ProviderID()},
			Status: corev1.NodeStatus{
				Allocatable: corev1.ResourceList{
					"cpu":    resource.MustParse("2"),
					"memory": resource.MustParse("3Gi"),
					"pods":   resource.MustParse("110"),
				},
				Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			},
		})
	}
	pods := []corev1.Pod{
		{
			ObjectMeta: metav1.ObjectMeta{Name: "waiting", Namespace: "default"},
			Status: corev1.PodStatus{
				Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}},
			},
		},
	}
	requests := corev1.ResourceList{"cpu": resource.MustParse("550m"), "memory": resource.MustParse("64Mi")}
	for i := range 6 {
		name := fmt.Sprint("bare-", i)
		pods = append(pods, corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "default", UID: types.UID(name)},
			Spec: corev1.PodSpec{
				NodeName:   nodes.Items[1+i/2].Name,
				Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}},
			},
		})
	}
	return nodes, &corev1.PodList{Items: pods}
}

func (w *world) flags(more ...string) []string {
	return append(more, "--cloud-config", w.config, "--kubeconfig", w.kubeconfig)
}

// serve runs that command until the test ends.
func (w *world) serve() (client protos.CloudProviderClient, scrape func() string) {
	t := w.t
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	cert := filepath.Join(t.TempDir(), "expander.crt")
	var running sync.WaitGroup
	running.Go(func() {
		cli.Main(
			t.Context(),
			w.flags("doks-autoscaler", "serve", "--listen=127.0.0.1:0", "--metrics-address=127.0.0.1:0",
				"--expander-listen=127.0.0.1:0", "--expander-cert="+cert),
			log,
			log,
		)
	})
	t.Cleanup(func() { running.Wait(); _ = log.Close() })

	var addresses []string
	require.Eventually(t, func() bool {
		addresses = regexp.MustCompile(`address="(.+?)" metricsAddress="(.+?)"`).FindStringSubmatch(read(t, log.Name()))
		return addresses != nil
	}, time.Minute, 10*time.Millisecond)
	conn, err := grpc.NewClient(
		addresses[1],
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
	)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })

	return protos.NewCloudProviderClient(conn), func() string {
		response, err := http.Get("http://" + addresses[2] + "/metrics")
		require.NoError(t, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(page)
	}
}

// output runs a command, which may have findings.
func output(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	status := cli.Main(t.Context(), append([]string{"doks-autoscaler"}, args...), &stdout, &stderr)
	require.LessOrEqual(t, status, 1, "%v: %s", args, &stderr)
	return stdout.String()
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}
