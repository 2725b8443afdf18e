//go:build e2e

package usage

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/sizing"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

const (
	day      = 24 * time.Hour
	mebibyte = 1 << 20
)

const autoscalers = `
kubectl autoscale deployment scaled --max=4
kubectl apply -f - <<EOF
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
 metadata: {name: verticalpodautoscalers.autoscaling.k8s.io, annotations: {api-approved.kubernetes.io: "unapproved, a test"}},
 spec: {group: autoscaling.k8s.io, scope: Namespaced, names: {kind: VerticalPodAutoscaler, plural: verticalpodautoscalers},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
EOF
for _ in $(seq 60); do kubectl get verticalpodautoscalers && break; sleep 1; done
kubectl apply -f - <<EOF
---
{apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler, metadata: {name: managed}, spec: {targetRef: {kind: Deployment, name: managed}}}
---
{apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler, metadata: {name: fat},
 spec: {targetRef: {kind: Deployment, name: fat}, updatePolicy: {updateMode: "Off"}}}
EOF
`

func steady(cpus, mebibytes float64) func(time.Time) (float64, float64) {
	return func(time.Time) (float64, float64) { return cpus, mebibytes * mebibyte }
}

func TestSavingsAdvisesRequestsByARealPrometheus(t *testing.T) {
	cluster := harness.StartCluster(t, harness.ClusterOptions{})
	cloud := harness.StartCloud(t)
	cloud.AddSystemPool()
	cloud.AddPool(dokstest.PoolSpec{Name: "apps", Size: "s-8vcpu-16gb", Count: 5})
	cluster.JoinNodes(cloud, harness.NodeOptions{})
	now := time.Now()
	var past []harness.PastPod
	// deploy gives an app its present pods' use of some days, and returns a pod of an earlier rollout that covers the
	// rest.
	deploy := func(app harness.Pods, days int, use func(time.Time) (float64, float64)) harness.PastPod {
		cluster.Deploy(app)
		cluster.WaitForPods(app.Name, app.Count)
		for _, pod := range cluster.RunningPods(app.Name) {
			past = append(past, harness.PastPod{
				Namespace: pod.Namespace,
				Name:      pod.Name,
				Container: pod.Spec.Containers[0].Name,
				From:      now.Add(-time.Duration(days) * day),
				To:        now,
				Use:       use,
			})
		}
		earlier := past[len(past)-1]
		earlier.Name = app.Name + "-5f6c7b9d44-x2x7q"
		earlier.From, earlier.To = now.Add(-14*day), earlier.From
		return earlier
	}
	spiky := func(at time.Time) (float64, float64) {
		if at.Hour() == 3 && at.Minute() < 10 {
			return 2, 500 * mebibyte
		}
		return 0.2, 500 * mebibyte
	}
	fat := deploy(harness.Pods{Name: "fat", Count: 8, CPU: "2", Memory: "4Gi"}, 2, spiky)
	fat.Use = steady(0.2, 900)
	killed := deploy(harness.Pods{Name: "killed", Count: 1, CPU: "100m", Memory: "256Mi"}, 5, steady(0.05, 200))
	killed.KilledAtBytes = 512 * mebibyte
	deploy(harness.Pods{Name: "starved", Count: 1, CPU: "100m", Memory: "128Mi"}, 14, steady(0.5, 400))
	deploy(harness.Pods{Name: "unrequested", Count: 1}, 14, steady(0.1, 100))
	deploy(harness.Pods{Name: "scaled", Count: 1, CPU: "100m", Memory: "128Mi"}, 14, steady(0.9, 300))
	deploy(harness.Pods{Name: "managed", Count: 1, CPU: "100m", Memory: "128Mi"}, 14, steady(0.9, 300))
	deploy(harness.Pods{Name: "young", Count: 1, CPU: "100m", Memory: "128Mi"}, 1, steady(0.9, 300))
	deploy(harness.Pods{Name: "tiny", Count: 1, CPU: "80m", Memory: "110Mi"}, 14, steady(0.001, 10))
	// Neither the total of a pod nor a Job with a name like it may count for an app.
	total := fat
	job := fat
	total.Container, total.Use = "", steady(9, 9000)
	job.Name, job.Use = "fat-migrate-k8w2z", steady(9, 9000)
	address := harness.StartPrometheus(t, append(past, fat, killed, total, job), 2*time.Minute)

	laptop := cluster.Laptop(cloud, harness.Binary(t))
	laptop.Run(autoscalers)
	report := harness.Ask[savings.Report](laptop, "savings", "--prometheus=http://"+address)
	t.Log(laptop.Run("doks-autoscaler savings --prometheus=http://" + address))
	type advised struct {
		name                string
		finding             sizing.Finding
		milliCPU, mebibytes int64
	}
	var got []advised
	for _, a := range report.Requests {
		got = append(got, advised{a.Name, a.Finding, a.MilliCPU, a.MemoryMiB})
		assert.InDelta(t, 14, a.Days, 0.1)
	}
	assert.Equal(t, []advised{
		{"killed", sizing.OOMKilled, 0, 640},
		{"starved", sizing.TooLow, 575, 464},
		{"scaled", sizing.TooLow, 0, 352},
		{"unrequested", sizing.Missing, 115, 128},
		{"fat", sizing.TooHigh, 230, 1040},
	}, got)
	assert.Equal(t, savings.HigherRequests, report.Steps[0].Name)
	assert.Equal(t, 1, report.Usage.TooFewDays)
	require.NotEmpty(t, report.Pins)
	assert.Greater(t, report.Pins[0].Monthly, 96.0)

	file := filepath.Join(t.TempDir(), "cluster.json")
	laptop.Run("doks-autoscaler record --file " + file + " --prometheus=http://" + address)
	assert.Equal(t, report.Requests, harness.Ask[savings.Report](laptop, "savings", "--from", file).Requests)

	for edit := range strings.SplitSeq(strings.TrimPrefix(laptop.Run("doks-autoscaler savings --edits --from "+file),
		"---\n"), "---\n") {
		path := harness.WriteFile(t, "edit.yaml", edit)
		assert.Contains(t, laptop.Run("kubectl patch -f "+path+" --patch-file "+path), "patched\n")
	}

	unreachable := harness.Ask[savings.Report](laptop, "savings", "--prometheus=http://"+harness.FreeAddress(t))
	assert.Contains(t, unreachable.Usage.Problem, "cannot be reached")
	assert.Empty(t, unreachable.Requests)
}
