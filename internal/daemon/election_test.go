package daemon_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/credentials/insecure"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// serving is a Kubernetes that has only the objects in a map, by namespace, resource and name.
func serving(t *testing.T, objects *sync.Map) *daemon.Kubernetes {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		found := false
		objects.Range(func(key, object any) bool {
			for _, root := range []string{"/api/v1", "/apis/coordination.k8s.io/v1"} {
				if r.Method == http.MethodGet && r.URL.Path == path.Join(root, "namespaces", key.(string)) {
					found = true
					w.Header().Set("Content-Type", "application/json")
					assert.NoError(t, json.NewEncoder(w).Encode(object))
				}
			}
			return !found
		})
		if !found {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	kubeconfig, _, _ := kubernetes(t, "")
	conn, err := kube.Connect(kube.Options{Kubeconfig: kubeconfig, Server: server.URL})
	require.NoError(t, err)
	return &daemon.Kubernetes{Connection: conn, Namespace: "ours"}
}

func heldBy(holder string) *coordinationv1.Lease {
	return &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
		HolderIdentity:       &holder,
		LeaseDurationSeconds: new(int32(600)),
		RenewTime:            new(metav1.NowMicro()),
	}}
}

func TestAStandbyThatIsCalledDoesNotLead(t *testing.T) {
	var objects sync.Map
	objects.Store("ours/leases/cluster-autoscaler", heldBy("them"))
	_, o := setUp(t, 1)
	o.Kubernetes = serving(t, &objects)
	o.Hostname = "us"
	svc := start(t, o)
	<-svc.Ready()
	client := protos.NewCloudProviderClient(dial(t, o.Listen, insecure.NewCredentials()))
	_, err := client.Refresh(t.Context(), &protos.RefreshRequest{})
	require.NoError(t, err)
	require.False(t, svc.Leading())

	objects.Store("ours/leases/cluster-autoscaler", heldBy("us"))
	require.Eventually(t, svc.Leading, time.Minute, 10*time.Millisecond)
	_, err = client.Cleanup(t.Context(), &protos.CleanupRequest{})
	require.NoError(t, err)
	assert.False(t, svc.Leading())
}
