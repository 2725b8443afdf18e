//go:build e2e

package harness_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// The other suites prove nothing if RBAC is off, or if pods run without the nodes they need.
func TestHarness(t *testing.T) {
	cluster := harness.StartCluster(t, harness.ClusterOptions{})

	_, err := cluster.Client.CoreV1().ServiceAccounts("default").Create(t.Context(),
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "nobody"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	config, err := clientcmd.BuildConfigFromFlags("", cluster.ServiceAccountKubeconfig("default", "nobody"))
	require.NoError(t, err)
	_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	require.True(t, apierrors.IsForbidden(err), "got %v", err)

	cloud := harness.StartCloud(t)
	pool := cloud.AddPool(dokstest.PoolSpec{Name: "gpu", Size: "gpu-h100x1-80gb", Count: 1})
	cluster.JoinNodes(cloud, harness.NodeOptions{
		NotReadyFor:     time.Second,
		StartupTaintFor: time.Second,
		NoGPUsFor:       time.Second,
	})
	cluster.CreatePods(harness.Pods{Name: "train", Count: 3, GPU: "nvidia.com/gpu"})
	cluster.WaitForPods("train", 1)

	pool.Resize(2)
	cluster.WaitForPods("train", 2)
	require.Len(t, cluster.RunningPods("train"), 2)

	pool.Resize(0)
	harness.WaitFor(t, "the pods to go with their nodes", func() bool { return len(cluster.RunningPods("train")) == 0 })
}
