//go:build e2e

package chart

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

func TestEveryGuideIsFollowed(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(harness.Root(), "docs", "guides", "*.md"))
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	tests := readFile(t, "tutorial_test.go") + readFile(t, "guides_test.go")
	for _, page := range pages {
		assert.Contains(t, tests, `r.follow("guides/`+filepath.Base(page)+`"`)
	}
}

func TestTheGuidesToALowerBillAndToLeaving(t *testing.T) {
	t.Parallel()
	var web, legacy *dokstest.Pool
	r := newReader(t, func(cloud *harness.Cloud) {
		cloud.AddSystemPool()
		web = cloud.AddPool(dokstest.PoolSpec{
			Name:  "web",
			Size:  "s-8vcpu-16gb",
			Count: 2,
			Tags:  harness.Tags("enabled:true", "min:2", "max:5"),
		})
	})
	r.run("kubectl label namespace default team=sales")
	r.install()
	shop := harness.Pods{Name: "shop", Count: 2, CPU: "250m", Memory: "256Mi", Edit: func(spec *corev1.PodSpec) {
		// This emptyDir keeps no node, and `kubectl drain` still refuses it without its flag.
		spec.Volumes = []corev1.Volume{
			{
				Name: "cache",
				VolumeSource: corev1.VolumeSource{
					EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory},
				},
			},
		}
	}}
	r.Deploy(shop)
	r.WaitForPods(shop.Name, shop.Count)
	r.run("export QUIET_TIME=3s")
	siblings := func() []*dokstest.Pool {
		return slices.DeleteFunc(r.cloud.Pools(), func(p *dokstest.Pool) bool {
			return slices.Contains([]string{harness.SystemPool, "web", "legacy"}, p.State().Name)
		})
	}

	before := r.cloud.Bill()
	r.follow("guides/lower-the-bill.md", checks{
		"--family-min": func(string) {
			r.daemon.WaitFor("smaller nodes", func() bool { return len(web.State().Nodes) == 0 })
			assert.Less(t, r.cloud.Bill(), before/2)
			r.WaitForPods(shop.Name, shop.Count)
			r.run("export NODE=" + r.RunningPods(shop.Name)[0].Spec.NodeName)
		},
		"max_hourly_cost": func(string) {
			assert.Contains(t, r.configMap(name, name).Data[configKey],
				"max_hourly_cost")
		},
		"--by team": func(out string) { assert.Contains(t, out, "sales") },
	})

	legacy = r.cloud.AddPool(dokstest.PoolSpec{
		Name:   "legacy",
		Count:  1,
		Tags:   harness.Tags("enabled:true", "min:1", "max:3"),
		Taints: []dokstest.Taint{{Key: "legacy", Effect: "NoSchedule"}},
	})
	require.Len(t, siblings(), 1)
	sibling := siblings()[0]
	r.run("export SIBLING=" + sibling.State().Name)
	r.follow("guides/leave.md", checks{
		"--unset size": func(string) {
			if r.stock == "" {
				web.Resize(2)
			}
			r.daemon.WaitFor("the parent's nodes", func() bool { return len(web.State().In(dokstest.Running)) == 2 })
		},
		"kubectl drain": func(string) {
			r.WaitForPods(shop.Name, shop.Count)
			r.daemon.WaitFor("the sibling's nodes to go", func() bool { return len(sibling.State().Nodes) == 0 })
			sibling.Delete() // as the daemon would after an hour
			harness.WaitFor(t, "the sibling to go", func() bool { return len(siblings()) == 0 })
		},
		"--unset enabled": func(out string) { assert.NotRegexp(t, `(?m)^\S+ +\S+ +doks-autoscaler `, out) },
	})
	assert.True(t, legacy.State().AutoScale, "the pool is left with no autoscaler")
	assert.Empty(t, legacy.State().Tags)
	assert.Empty(t, web.State().Tags)
	assert.Empty(t, r.existing(render(t)))
	assert.Zero(t, web.Outcomes().Lost)
	r.WaitForPods(shop.Name, shop.Count)
}

func TestTheGuideToProduction(t *testing.T) {
	t.Parallel()
	var web *dokstest.Pool
	r := newReader(t, func(cloud *harness.Cloud) {
		cloud.AddSystemPool()
		// The long times keep every move but a repair away.
		web = cloud.AddPool(dokstest.PoolSpec{
			Name:  "web",
			Size:  "s-4vcpu-8gb",
			Count: 2,
			Tags:  harness.Tags("enabled:true", "max:5", "consolidate-after:1h", "scale-down-unneeded-time:1h"),
		})
	})
	r.install()
	// Their requests put the two on different nodes.
	r.DeployStateful(harness.Pods{Name: "db", Count: 1, CPU: "2", Memory: "256Mi"})
	r.Deploy(harness.Pods{Name: "cache", Count: 1, CPU: "2", Memory: "256Mi", Edit: func(spec *corev1.PodSpec) {
		spec.Volumes = []corev1.Volume{
			{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		}
	}})
	r.WaitForPods("db", 1)
	r.WaitForPods("cache", 1)
	nodeOf := func(set string) string { return r.RunningPods(set)[0].Spec.NodeName }
	whyNodeOf := func(set string) string { return r.run("doks-autoscaler why node -o json " + nodeOf(set)) }
	rolledOut := func(kind, set string) {
		r.run("kubectl rollout status " + kind + "/" + set)
		r.WaitForPods(set, 1)
	}
	require.Contains(t, whyNodeOf("cache"), "local_storage")

	var replaced string
	r.follow("guides/production.md", checks{
		"consolidation.surge": func(string) {
			r.run("! kubectl auth can-i patch pods --all-namespaces --as system:serviceaccount:" + name + ":" + name)
		},
		"statefulset db": func(string) {
			rolledOut("statefulset", "db")
			assert.Contains(t, whyNodeOf("db"), "do_not_disrupt")
		},
		"deployment cache": func(string) {
			r.run(
				"kubectl scale deployment cache --replicas=0; kubectl scale deployment cache --replicas=1",
			) // a surge has no room
			rolledOut("deployment", "cache")
			assert.NotContains(t, whyNodeOf("cache"), "local_storage")
		},
		"headroom.enabled": func(string) {
			harness.WaitFor(t, "the headroom", func() bool { return r.headroom().Status.ReadyReplicas == 2 })
			replaced = nodeOf("cache")
			r.run("export NODE=" + replaced)
		},
		"replace $NODE": func(string) {
			r.daemon.WaitFor("the node to go", func() bool {
				return !slices.ContainsFunc(web.State().Nodes, func(n dokstest.Node) bool { return n.Name == replaced })
			})
			r.WaitForPods("cache", 1)
			assert.NotEqual(t, replaced, nodeOf("cache"))
		},
		"--repair-after": func(string) { assert.Subset(t, web.State().Tags, harness.Tags("repair-after:15m")) },
	})
	assert.Zero(t, web.Outcomes().Lost)
}

func TestTheGuidesToGitOpsAndSchedules(t *testing.T) {
	t.Parallel()
	var web, staging *dokstest.Pool
	r := newReader(t, func(cloud *harness.Cloud) {
		cloud.AddSystemPool()
		web = cloud.AddPool(dokstest.PoolSpec{Name: "web", Count: 1, Tags: harness.Tags("enabled:true", "max:5")})
		staging = cloud.AddPool(dokstest.PoolSpec{
			Name:   "staging",
			Count:  2,
			Taints: []dokstest.Taint{{Key: "staging", Effect: "NoSchedule"}},
		})
	})

	r.follow("guides/terraform-and-gitops.md", checks{
		"--dry-run": func(out string) { assert.Contains(t, out, harness.Tags("max:8")[0]) },
		"helm template": func(string) {
			assert.Contains(t, r.run("doks-autoscaler doctor --skip default-max"),
				"\n0 findings")
		},
	})
	assert.Empty(t, r.cloud.Writes())
	// Helm does not take over what kubectl has applied.
	r.run(
		"helm template " + name + " charts/" + name + " -n " + name +
			" -f examples/values.yaml --kube-version 1.36.0 | kubectl delete -f - --wait=false",
	)
	r.runThePod()
	r.install()

	r.CreateNamespace("staging")
	r.run("kubectl create -f " + harness.WriteFile(t, "staging.yaml", stagingApps) + "; export QUIET_TIME=3s")
	const awake = "kubectl -n staging rollout status deployment/api; kubectl -n staging rollout status statefulset/db"
	r.run(awake)
	r.follow("guides/schedule.md", checks{
		"time_zone": func(string) {
			r.daemon.WaitFor("the zone in the status", func() bool {
				return strings.Contains(
					r.run("kubectl -n "+name+" get configmap "+name+"-status --ignore-not-found -o yaml"),
					"Europe/Amsterdam",
				)
			})
		},
		"--consolidate-during": func(out string) { assert.Contains(t, out, "Europe/Amsterdam") },
		"--min-during": func(string) {
			assert.Subset(
				t,
				web.State().Tags,
				harness.Tags("consolidate-during:mon-fri_2000-0600", "min-during:mon-fri_0800-1800:3"),
			)
			// The test cannot wait for Monday.
			r.run("doks-autoscaler pools set web --min-during daily_0000-2400:3")
		},
		"cronjob/sleep": func(string) {
			r.runCronJob("staging", "sleep")
			r.daemon.WaitFor("the nodes to follow", func() bool { return len(staging.State().Nodes) == 0 })
		},
	})
	r.runCronJob("staging", "wake")
	if r.stock == "" {
		staging.Resize(2)
	}
	r.run(awake)
	assert.Equal(
		t,
		"1 1",
		r.run("kubectl -n staging get deployments,statefulsets -o jsonpath='{.items[*].status.readyReplicas}'"),
	)
	r.daemon.WaitFor("the nodes of min-during", func() bool { return len(web.State().In(dokstest.Running)) == 3 })
	assert.Zero(t, r.cloud.Outcomes().Lost)
}

// Each of these pods needs a node of the pool staging to itself.
const stagingApps = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: staging}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}` + stagingPod + `
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: staging}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}` + stagingPod

const stagingPod = `
    spec:
      nodeSelector: {` + harness.PoolLabel + `: staging}
      tolerations: [{key: staging, operator: Exists}]
      containers: [{name: main, image: never-pulled.invalid/app, resources: {requests: {cpu: "1", memory: 256Mi}}}]`

// runCronJob runs the kubectl of a CronJob's pod, under that pod's account.
func (c cluster) runCronJob(namespace, cronJob string) {
	c.t.Helper()
	job, err := c.Client.BatchV1().CronJobs(namespace).Get(c.t.Context(), cronJob, metav1.GetOptions{})
	require.NoError(c.t, err)
	pod := job.Spec.JobTemplate.Spec.Template.Spec
	mustRun(
		c.t,
		"kubectl",
		append(
			pod.Containers[0].Args,
			"--kubeconfig="+c.ServiceAccountKubeconfig(namespace, pod.ServiceAccountName),
		)...)
}
