package operator

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

func (w *world) savings() (report savings.Report) {
	w.t.Helper()
	require.NoError(w.t, json.Unmarshal([]byte(w.succeed("savings -o json").stdout), &report))
	return report
}

func commandsOf(report savings.Report) (all []string) {
	for _, step := range report.Steps {
		all = append(all, step.Commands...)
	}
	return all
}

func pinAbout(t *testing.T, report savings.Report, what string) savings.Pin {
	t.Helper()
	i := slices.IndexFunc(report.Pins, func(pin savings.Pin) bool { return strings.Contains(pin.What, what) })
	require.GreaterOrEqual(t, i, 0, "no pin about %q in %+v", what, report.Pins)
	return report.Pins[i]
}

// fixed makes web a fixed pool of some nodes, and keeps all pods off the system pool.
func (w *world) fixed(nodes int) []dokstest.Node {
	w.web.SetTags("team:shop")
	w.system.SetTaints(dokstest.Taint{Key: "system", Effect: "NoSchedule"})
	w.web.Resize(nodes)
	time.Sleep(time.Hour)
	w.join()
	return w.web.State().Nodes
}

// anchor adds a pod that no other node would do for.
func (w *world) anchor(cpu string, n dokstest.Node) {
	name := "anchor-" + n.Name
	w.pod(name, "ReplicaSet", cpu, n.Name)
	w.editPod(name, func(pod *corev1.Pod) {
		pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: n.Name}
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	})
}

func withClaim(pod *corev1.Pod) {
	pod.Spec.Volumes = []corev1.Volume{
		{
			Name: "data",
			VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pod.Name},
			},
		},
	}
}

func (w *world) database(name, node string) {
	w.replica(name, "StatefulSet", "postgres", "100m", node)
	w.editPod(name, withClaim)
	meta := metav1.ObjectMeta{
		Name:        name,
		Namespace:   "shop",
		Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"},
	}
	w.add(
		&corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: name}},
		&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}},
	)
}

func TestSavingsNeedsNothingInstalled(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.SetTags()
		db := w.AddPool(dokstest.PoolSpec{Name: "db", Size: "g-8vcpu-32gb", Count: 3})
		w.join()
		for i, n := range w.web.State().Nodes {
			w.pod(fmt.Sprint("api-", i), "ReplicaSet", "2", n.Name)
		}
		w.pod("cron", "", "100m", db.State().Nodes[0].Name)
		w.pod("db", "StatefulSet", "7", db.State().Nodes[1].Name)
		w.DenyScopes(dokstest.ScopeKubernetesUpdate)
		w.golden("savings.txt", w.succeed("savings").stdout)
		w.golden("savings.md", w.succeed("savings -o markdown").stdout)
		assert.Empty(t, w.Writes())

		w.DenyScopes()
		for _, command := range commandsOf(w.savings()) {
			w.paste(command)
		}
		assert.NotContains(t, db.State().Tags, tags("size-family:s")[0], "a dedicated pool gets no shared sizes")
		assert.Empty(t, commandsOf(w.savings()))
	})
}

func TestTheFirstStepKeepsReplicasApartAndPleasesTheDoctor(t *testing.T) {
	inWorld(t, func(w *world) {
		w.SetDropletLimit(8, 0)
		for i, n := range w.fixed(4) {
			w.replica(fmt.Sprint("api-", i), "ReplicaSet", "api", "100m", n.Name)
		}
		report := w.savings()
		assert.InDelta(t, 96, report.Steps[0].Monthly, 0.5, "two nodes of web")
		for _, command := range report.Steps[0].Commands {
			w.paste(command)
		}
		assert.Subset(t, w.web.State().Tags, tags("min:2 consolidate-after:5m"))
		assert.Empty(t, report.Steps[1].Commands, "it saves nothing")
		w.install(w.web)
		w.succeed("doctor --skip consolidation --skip config-maps")

		for _, command := range report.Steps[2].Commands {
			w.paste(command)
		}
		assert.Subset(t, w.web.State().Tags, tags("min:0 family-min:2 size-family:s"))
		w.succeed("doctor --skip consolidation --skip config-maps")
	})
}

func TestDatabasesStayWhereTheyAre(t *testing.T) {
	inWorld(t, func(w *world) {
		for i, n := range w.fixed(4)[:3] {
			w.database(fmt.Sprint("postgres-", i), n.Name)
		}
		w.pod("api", "ReplicaSet", "3", w.web.State().Nodes[3].Name)
		report := w.savings()
		for _, move := range report.Moves {
			assert.Subset(t, []string{w.system.State().Nodes[0].Name, w.web.State().Nodes[3].Name}, move.Nodes)
		}
		assert.Contains(t, strings.Join(commandsOf(report), "\n"), "--scale-down-utilization=1 ")
		pin := pinAbout(t, report, "volume claims")
		assert.True(t, pin.Alone)
		assert.Equal(t, []string{"shop/postgres"}, pin.Workloads)

		for _, command := range slices.Concat(commandsOf(report), report.PinsNeed, pin.Commands) {
			w.paste(command)
		}
		assert.InDelta(t, report.Saves+pin.Monthly, w.savings().Saves, 24, "the pin's commands free its price")
	})
}

func TestEachPinHasAPriceAndAChange(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := w.fixed(5)
		w.system.SetTags(tags("enabled:true min:1 max:1")...)
		w.web.SetTags(tags("enabled:true min:1 max:10 consolidate-after:30m scale-down-utilization:1")...)
		w.install(w.system)
		w.join()
		w.daemon()
		w.anchor("100m", w.system.State().Nodes[0])
		w.anchor("3", nodes[0])
		w.replica("cache-0", "StatefulSet", "cache", "100m", nodes[1].Name)
		w.editPod("cache-0", func(pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{
				{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
			}
		})
		w.pod("billing", "ReplicaSet", "100m", nodes[2].Name)
		w.editPod("billing", func(pod *corev1.Pod) { pod.Labels = map[string]string{"app": "billing"} })
		w.add(&policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "billing"},
			Spec: policyv1.PodDisruptionBudgetSpec{
				Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "billing"}},
			},
		})
		w.pod("legacy", "ReplicaSet", "100m", nodes[3].Name)
		w.editPod("legacy", func(pod *corev1.Pod) { delete(pod.Spec.Containers[0].Resources.Requests, "memory") })

		report := w.savings()
		cache := pinAbout(t, report, "emptyDirs are not moved: shop/cache")
		assert.InDelta(t, 48, cache.Monthly, 0.5)
		assert.Contains(t, cache.Commands[0], "--evict-local-storage=all")
		assert.Contains(t, cache.Risk, "loses")
		budget := pinAbout(t, report, "allow no eviction: shop/billing")
		assert.InDelta(t, 48, budget.Monthly, 0.5)
		assert.Contains(t, budget.Edits[0].YAML, "maxUnavailable: 1")
		legacy := pinAbout(t, report, "without a memory request")
		assert.Contains(t, legacy.Edits[0].YAML, "memory: 256Mi")
		assert.InDelta(t, report.Pinned, cache.Monthly+budget.Monthly+legacy.Monthly, 0.01, "the figures add up")
		assert.Empty(t, report.Requests, "a supposed request is no advice")
		assert.Contains(
			t,
			w.succeed("why node "+nodes[1].Name).stdout,
			"--evict-local-storage=all",
			"why gives the same advice",
		)
	})
}

func TestAMinIsNamedAndNoAdviceGoesBelowTheFloor(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := w.fixed(4)
		w.web.SetTags(tags("enabled:true min:4 max:10 consolidate-after:30m size-family:s")...)
		for i, n := range nodes[:2] {
			w.replica(fmt.Sprint("api-", i), "ReplicaSet", "api", "3", n.Name)
		}
		pin := pinAbout(t, w.savings(), "pool web has a min of 4")
		assert.InDelta(t, 96, pin.Monthly, 36)
		assert.Contains(t, pin.Commands[0], "--family-min=2")

		w.web.SetTags(tags("enabled:true min:2 max:10")...)
		w.web.DeleteNode(nodes[2].ID)
		w.web.DeleteNode(nodes[3].ID)
		answer := w.succeed("why node " + nodes[0].Name).stdout
		assert.Contains(t, answer, "the replicas of ReplicaSet shop/api should stay on 2 nodes")
		assert.NotContains(t, answer, "--min")
	})
}

func TestWhyLeavesTheAutoscalerItsNode(t *testing.T) {
	inWorld(t, func(w *world) {
		node := w.fixed(1)[0].Name
		w.web.SetTags(tags("enabled:true max:3")...)
		w.pod("autoscaler", "ReplicaSet", "100m", node)
		w.editPod("autoscaler", func(pod *corev1.Pod) {
			pod.Labels = map[string]string{"app.kubernetes.io/name": "doks-autoscaler"}
		})
		assert.NotContains(t, w.succeed("why node "+node).stdout, "--min=0")
	})
}

func TestSavingsGivesTerraformItsLines(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fixed(4)
		w.web.SetTags("team:shop", "terraform:default-node-pool")
		report := w.savings()
		i := slices.IndexFunc(report.Terraform, func(pool savings.Terraform) bool { return pool.Pool == "web" })
		require.GreaterOrEqual(t, i, 0)
		assert.Subset(t, report.Terraform[i].Lines, []string{
			`  "team:shop",`,
			`  "cluster-autoscaler-enabled:true",`,
			"  ignore_changes = [node_pool[0].node_count]",
		})
		assert.NotContains(t, strings.Join(report.Terraform[i].Lines, ""), "terraform:")
		assert.Contains(t, w.succeed("pools set web --enabled").stderr, "Terraform")
	})
}

func TestSavingsTakesClassAndCapFromTheSizeList(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddSize(dokstest.Size{
			Slug:                "s5-2vcpu-4gb",
			VCPUs:               2,
			MemoryMiB:           4096,
			AllocatableMilliCPU: 1900,
			AllocatableMiB:      3110,
			HourlyPrice:         1,
		})
		w.AddPool(dokstest.PoolSpec{Name: "new", Size: "s5-2vcpu-4gb", Count: 1})
		w.join()
		pool := w.savings().Pools[0]
		assert.Equal(t, doks.SharedCPU, pool.CPU)
		assert.InDelta(t, 730, pool.Monthly, 0.01)
	})
}

func TestSavingsAndReportRefuseToSeemNarrowed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join()
		for _, command := range []string{"savings", "report"} {
			assert.Contains(t, w.run(command+" -n prod").stderr, "covers the whole cluster")
			w.succeed(command + " -n doks-autoscaler")
		}
		assert.Contains(t, w.run("pools -o markdown").stderr, "only savings and report print markdown")
	})
}

func TestNoAdviceIsGivenOnATaskOrOnWhatAnOperatorOwns(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := w.fixed(5)
		w.system.SetTags(tags("enabled:true min:1 max:1")...)
		w.web.SetTags(tags("enabled:true min:1 max:10 consolidate-after:30m")...)
		w.anchor("100m", w.system.State().Nodes[0])
		w.anchor("1", nodes[0])
		w.pod("build", "EphemeralRunner", "3500m", nodes[1].Name)
		w.editPod("build", func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyNever })
		w.replica("pg-1", "Cluster", "pg", "100m", nodes[2].Name)
		w.editPod("pg-1", func(pod *corev1.Pod) { pod.Labels = map[string]string{"role": "primary"} })
		w.add(&policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "pg-primary"},
			Spec: policyv1.PodDisruptionBudgetSpec{
				Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"role": "primary"}},
			},
		})
		w.replica("alerts-0", "StatefulSet", "alerts", "100m", nodes[3].Name)
		w.editPod("alerts-0", func(pod *corev1.Pod) {
			pod.Annotations = map[string]string{doksnode.SafeToEvict: "false"}
		})
		w.add(&appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{
			Namespace:       "shop",
			Name:            "alerts",
			UID:             "alerts",
			OwnerReferences: []metav1.OwnerReference{{Kind: "Alertmanager", Name: "main", Controller: new(true)}},
		}})
		time.Sleep(time.Hour)

		report := w.savings()
		assert.Empty(t, report.Pins)
		assert.Contains(
			t,
			strings.Join(report.Notes, "\n"),
			"prevent the removal of 2 nodes for $96 a month: shop/alerts, shop/pg, shop/pg-primary.",
		)
		for _, n := range nodes[1:4] {
			answer := w.succeed("why node " + n.Name).stdout
			for _, advice := range []string{"annotate", "kubectl patch", "dd a replica", "remove that"} {
				assert.NotContains(t, answer, advice)
			}
		}
	})
}

func TestTasksThatRunAtOnceAreNotCountedOnOneNode(t *testing.T) {
	inWorld(t, func(w *world) {
		nodes := w.fixed(4)
		w.anchor("100m", w.system.State().Nodes[0])
		for _, n := range nodes[:3] {
			w.pod("build-"+n.Name, "EphemeralRunner", "3", n.Name)
			w.editPod("build-"+n.Name, func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyNever })
		}
		report := w.savings()
		assert.InDelta(t, 48, report.Saves+report.Pinned, 0.5)
		assert.Contains(
			t,
			strings.Join(report.Notes, "\n"),
			"run on 2 nodes for $96 a month",
			"the third has our own pod too",
		)
	})
}
