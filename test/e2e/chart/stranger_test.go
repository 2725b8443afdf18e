//go:build e2e

package chart

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/report"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// TestAStrangersWay goes from `savings` through a dry run and the pasted commands to the invoice.
func TestAStrangersWay(t *testing.T) {
	t.Parallel()
	mustRun(t, "helm", "version")
	c := startCluster(t, harness.ClusterOptions{})
	cloud := harness.StartCloud(t)
	// At real prices, a few minutes would cost less than a pool's minimum charge, and any rule would pass.
	for _, size := range cloud.Sizes() {
		cloud.SetPrice(size.Slug, 1000*size.HourlyPrice)
	}
	// A Node's creation time has whole seconds, and in so short a month one second is most of a per cent.
	began := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(began))
	cloud.AddPool(dokstest.PoolSpec{Name: "web", Size: "s-8vcpu-16gb", Count: 4})
	cloud.AddPool(dokstest.PoolSpec{Name: "legacy", Count: 1, AutoScale: true, MinNodes: 1, MaxNodes: 3})
	c.JoinNodes(cloud, harness.NodeOptions{})
	app := harness.Pods{Name: "shop", Count: 8, CPU: "500m", Memory: "512Mi"}
	c.Deploy(app)
	c.WaitForPods(app.Name, app.Count)
	laptop := c.Laptop(cloud, harness.Binary(t))
	url := "cloudConfig.url=" + cloud.URL
	start := func(flags ...string) (*harness.Process, string) {
		metrics := harness.FreeAddress(t)
		flags = append(
			append(harness.FastFlags(), flags...),
			"--metrics-address="+metrics,
			"--blocking-system-pod-distruption-timeout=1s",
		)
		return c.newPod(c.deployment().Spec.Template.Spec).startProcess(0, flags...), metrics
	}

	cloud.DenyScopes(dokstest.ScopeKubernetesUpdate, dokstest.ScopeTagCreate)
	promise := harness.Ask[savings.Report](laptop, "savings")
	t.Log(laptop.Run("doks-autoscaler savings"))
	require.Greater(t, promise.Saves, promise.Monthly/3)

	c.deploy(url, "dryRun=true")
	c.requireNoRightToChangeNodesOrPods()
	dry, metrics := start()
	var r report.Report
	wouldBeMonthly := func() float64 {
		return 672 * harness.Metric(metrics,
			"doks_autoscaler_dry_run_hourly_cost_dollars")
	}
	dry.WaitFor("the dry run's scale-down", func() bool {
		r = harness.Ask[report.Report](laptop, "report")
		return r.DryRun != nil && len(r.Decisions) > 0 && wouldBeMonthly() < 0.9*promise.Monthly
	})
	t.Log(laptop.Run("doks-autoscaler report"))
	assert.InEpsilon(t, promise.Monthly, r.DryRun.ActualMonthly, 0.01)
	// The other moves come after consolidate-after, which is too long for this test. test/sim compares a whole day's
	// bills.
	assert.GreaterOrEqual(t, wouldBeMonthly(), 0.99*(promise.Monthly-promise.Saves))
	assert.Equal(t, decision.Simulated, r.Decisions[0].Outcome)
	assert.Positive(t, r.DryRun.WouldBeMonthly)
	require.Zero(t, dry.Stop())
	assert.NotContains(t, dry.Log(), "Warning")
	assert.NotContains(t, dry.Log(), "Starting the autoscaler")
	assert.Empty(t, cloud.Writes())

	cloud.DenyScopes()
	c.deploy(url, "cloudConfig.refresh_interval=1s")
	for _, step := range promise.Steps {
		laptop.Run(strings.ReplaceAll(strings.Join(step.Commands, "\n"), "="+advice.ConsolidateAfter, "=3s"))
	}
	// The stand-in will do, as the daemon makes every move itself.
	binary := os.Getenv("CLUSTER_AUTOSCALER_BIN")
	if binary == "" {
		binary = harness.StandInBinary(t)
	}
	daemon, _ := start("--address="+harness.FreeAddress(t), "--autoscaler-binary="+binary)
	daemon.WaitFor("the promised bill", func() bool { return cloud.Bill()*672 < 1.1*(promise.Monthly-promise.Saves) })
	c.WaitForPods(app.Name, app.Count)

	// Any rule would pass while web pays only its minimum, which is a minute for each of its four nodes.
	time.Sleep(time.Until(began.Add(5 * time.Minute)))
	before := cloud.Invoice(time.Now())
	r = harness.Ask[report.Report](laptop, "report")
	invoice := (before + cloud.Invoice(time.Now())) / 2
	assert.InEpsilon(t, invoice, r.SoFar, 0.01)
	assert.Positive(t, r.Moves.Saved)
	t.Logf(
		"the simulator bills $%.2f, and the report has $%.2f:\n%s",
		invoice,
		r.SoFar,
		laptop.Run("doks-autoscaler report"),
	)
	assert.InEpsilon(t, promise.Monthly-promise.Saves, cloud.Bill()*672, 0.1)
	assert.Zero(t, cloud.Outcomes().Lost)
	// It takes the marks of a move for leftovers, unless it sees the status of a real autoscaler.
	laptop.Run("doks-autoscaler doctor --skip=consolidation --cluster=" + dokstest.ClusterName)
}

func (c cluster) requireNoRightToChangeNodesOrPods() {
	c.t.Helper()
	for _, resource := range []string{"nodes", "nodes/status", "pods", "pods/eviction", "pods/status"} {
		for _, verb := range []string{"create", "update", "patch", "delete"} {
			kind, subresource, _ := strings.Cut(resource, "/")
			review, err := c.Client.AuthorizationV1().
				SubjectAccessReviews().
				Create(c.t.Context(), &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
					User: "system:serviceaccount:" + name + ":" + name,
					ResourceAttributes: &authorizationv1.ResourceAttributes{
						Namespace:   name,
						Verb:        verb,
						Resource:    kind,
						Subresource: subresource,
					},
				}}, metav1.CreateOptions{})
			require.NoError(c.t, err)
			require.False(c.t, review.Status.Allowed, "%s %s", verb, resource)
		}
	}
}
