//go:build e2e

package harness_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// The checks of a move's guards prove nothing if the history misses a careless drain.
func TestTheHistoryShowsACarelessDrain(t *testing.T) {
	cluster := harness.StartCluster(t, harness.ClusterOptions{})
	cloud := harness.StartCloud(t)
	pool := cloud.AddPool(dokstest.PoolSpec{Name: "apps", Count: 1})
	node := pool.State().Nodes[0]
	cluster.JoinNodes(cloud, harness.NodeOptions{})
	cluster.DeployStateful(harness.Pods{Name: "db", Count: 1, ReadyAfter: time.Second, StopsAfter: time.Minute})
	history := cluster.Record(cloud)
	seen := func(match func(harness.Moment) bool) bool { return slices.ContainsFunc(history.Moments(), match) }
	harness.WaitFor(t, "the pod to be ready", func() bool {
		return seen(func(m harness.Moment) bool { return len(m.Ready("db")) == 1 })
	})
	assert.True(t, seen(func(m harness.Moment) bool {
		pods := m.Replicas("db")
		return len(pods) == 1 && pods[0].Status.StartTime != nil && !harness.IsReady(pods[0])
	}), "the pod ran before it was ready")

	require.NoError(t, cluster.Client.PolicyV1().Evictions(metav1.NamespaceDefault).Evict(t.Context(),
		&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: "db-0", Namespace: metav1.NamespaceDefault}}))
	harness.WaitFor(t, "the eviction to be seen", func() bool {
		return cluster.Evictions() == 1 &&
			seen(func(m harness.Moment) bool { return m.Evicted != nil && len(m.Ready("db")) == 0 })
	})

	request, err := http.NewRequestWithContext(t.Context(), http.MethodDelete,
		cloud.URL+"/v2/kubernetes/clusters/"+dokstest.ClusterID+"/node_pools/"+pool.ID()+"/nodes/"+node.ID, nil)
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+dokstest.Token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())

	deletions := history.Deletions()
	require.Len(t, deletions, 1)
	assert.Equal(t, node.Name, deletions[0].Name)
	assert.Equal(t, []string{"db-0"}, deletions[0].Pods)
	assert.Len(t, deletions[0].Volumes, 1)
}
