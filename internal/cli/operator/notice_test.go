package operator

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	k8stesting "k8s.io/client-go/testing"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/doctor"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
)

// operatorsAilments are those that an operator would see at a glance.
func operatorsAilments() []ailment {
	installed := func(cause func(*world)) func(*world) { return func(w *world) { w.install(w.system); cause(w) } }
	loop := func(w *world) { w.autoscalerLoops(); w.publishStatus() }
	unready := func(pool func(*world) *dokstest.Pool) (cause, cure func(*world)) {
		return installed(func(w *world) {
				w.setReady(pool(w), 0, corev1.ConditionUnknown)
				time.Sleep(40 * time.Minute)
			}),
			func(w *world) { w.setReady(pool(w), 0, corev1.ConditionTrue) }
	}
	breakOurs, mendOurs := unready(func(w *world) *dokstest.Pool { return w.web })
	breakFixed, mendFixed := unready(func(w *world) *dokstest.Pool { return w.system })
	lose := installed(func(w *world) {
		w.remember(w.web, "enabled:true min:2 max:10 size:c-4 size:c-8 consolidate-after:1h")
		w.web.SetTags("team:shop")
		w.answerReviews(true)
	})
	released := func(nodes int) func(*world) {
		return func(w *world) {
			w.system.SetTags(tags("enabled:true max:2")...)
			w.system.SetTaints(dokstest.Taint{Key: "system", Effect: "NoSchedule"})
			w.sibling("c-4", nodes)
			w.web.SetTags()
			w.web.SetAutoScale(true, 2, 10)
		}
	}
	return []ailment{
		{"unready-nodes/ours", breakOurs, mendOurs},
		{"unready-nodes/a fixed pool", breakFixed, mendFixed},
		{"scaling/uninstalled", func(w *world) { w.join(); w.publishStatus() }, loop},
		{"scaling/a dry run", func(w *world) { w.install(w.system, "run", "--dry-run") }, installed(loop)},
		{"scaling/stopped", installed(func(w *world) { w.autoscalerLoops(); time.Sleep(10 * time.Minute) }), loop},
		{"scaling/no ready pod", installed(func(w *world) {
			w.editOwn(func(d *appsv1.Deployment) {
				d.Status.Conditions = []appsv1.DeploymentCondition{
					{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()},
				}
			})
			assert.Empty(w.t, w.check("scaling").Findings, "it may be starting")
			time.Sleep(10 * time.Minute)
		}), loop},
		{"lost-tags/all", lose, nil},
		{"lost-tags/to Terraform", func(w *world) { lose(w); w.system.SetTags("terraform:default-node-pool") }, nil},
		{"orphans/released", released(2), nil},
		{"orphans/released and empty", released(0), func(w *world) { w.Pools()[2].Delete(); time.Sleep(time.Hour) }},
		{"hpa-maxima/above the max", func(w *world) {
			w.join()
			w.autoscalerLoops()
			w.replicas("Deployment", "shop/api", 1, func(pod *corev1.Pod) {
				pod.Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse("1500m")
			})
			w.add(&autoscalingv2.HorizontalPodAutoscaler{
				ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "api"},
				Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
					ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{Kind: "Deployment", Name: "api"},
					MaxReplicas:    28,
				},
			})
		}, nil},
		{
			"tags/spare without consolidate-after",
			func(w *world) { w.web.SetTags(tags("enabled:true max:10 spare:auto")...) },
			nil,
		},
		{
			"replicas/on one node",
			func(w *world) { w.join(); w.autoscalerLoops(); w.replicas("Deployment", "shop/api", 2, nil) },
			func(w *world) {
				w.editPod("api-1", func(pod *corev1.Pod) { pod.Spec.NodeName = w.web.State().Nodes[1].Name })
			},
		},
	}
}

// autoscalerLoops writes the status of an autoscaler that scales web.
func (w *world) autoscalerLoops() {
	require.NoError(w.t, kube.EditConfigMap(
		w.t.Context(),
		w.kube.CoreV1().ConfigMaps("ours"),
		"cluster-autoscaler-status",
		func(m *corev1.ConfigMap) error {
			m.Data["status"] = fmt.Sprintf("time: %s\nnodeGroups:\n- name: %s\n", time.Now().UTC().Round(0), w.web.ID())
			return nil
		},
	))
}

func (w *world) publishStatus() {
	_, err := status.Publish(w.t.Context(), w.kube.CoreV1().ConfigMaps("ours"), status.Document{
		ClusterID: dokstest.ClusterID,
		ChangedAt: time.Now(),
	})
	require.NoError(w.t, err)
}

// remember records the tags with which a daemon has scaled a pool.
func (w *world) remember(pool *dokstest.Pool, settings string) {
	store := history.Store{ConfigMaps: w.kube.CoreV1().ConfigMaps("ours"), ClusterID: dokstest.ClusterID}
	require.NoError(w.t, store.SaveUsage(w.t.Context(), &history.Usage{
		ClusterID: dokstest.ClusterID,
		At:        time.Now(),
		Tagged:    map[string]history.Tagged{pool.ID(): {Tags: tags(settings)}},
	}))
}

func (w *world) changeNode(pool *dokstest.Pool, i int, change func(*corev1.Node)) {
	nodes := w.kube.CoreV1().Nodes()
	n, err := nodes.Get(w.t.Context(), pool.State().Nodes[i].Name, metav1.GetOptions{})
	require.NoError(w.t, err)
	change(n)
	_, err = nodes.Update(w.t.Context(), n, metav1.UpdateOptions{})
	require.NoError(w.t, err)
}

func (w *world) setReady(pool *dokstest.Pool, i int, to corev1.ConditionStatus) {
	w.changeNode(pool, i, func(n *corev1.Node) {
		n.Status.Conditions = []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: to, LastTransitionTime: metav1.Now()},
		}
	})
}

func (w *world) forbidListing(resource string) {
	w.kube.PrependReactor("list", resource, func(k8stesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(corev1.Resource(resource), "", errors.New("no right"))
	})
}

// fixes returns all the commands of a check, a line each.
func (w *world) fixes(check string) string {
	var all []string
	for _, finding := range w.check(check).Findings {
		all = append(all, finding.Fix...)
	}
	return strings.Join(all, "\n")
}

func TestANodeIsGivenTimeToStartRebootOrGo(t *testing.T) {
	inWorld(t, func(w *world) {
		w.install(w.system)
		w.setReady(w.web, 0, corev1.ConditionUnknown)
		w.setReady(w.web, 1, corev1.ConditionFalse)
		w.changeNode(w.web, 1, func(n *corev1.Node) { n.CreationTimestamp = metav1.Now() })
		time.Sleep(4 * time.Minute)
		assert.Equal(t, doctor.Passed, w.check("unready-nodes").Status)

		nodes := w.web.State().Nodes
		time.Sleep(2 * time.Minute)
		assert.Equal(
			t,
			"doks-autoscaler replace "+nodes[0].Name+" --cluster=sample",
			w.fixes("unready-nodes"),
			"the other has never been ready, and is new",
		)

		time.Sleep(10 * time.Minute)
		assert.Equal(
			t,
			2,
			strings.Count(w.fixes("unready-nodes"), "kubectl describe node"),
			"half of the nodes are not mended by new ones",
		)

		w.changeNode(w.web, 0, func(n *corev1.Node) {
			n.Spec.Taints = []corev1.Taint{{Key: doksnode.TaintToBeDeleted}}
		})
		w.SetTimings(dokstest.Timings{Gone: time.Hour})
		w.web.DeleteNode(nodes[1].ID)
		assert.Equal(t, doctor.Passed, w.check("unready-nodes").Status)
	})
}

func TestOnlyADaemonIsAskedToReplaceANode(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join()
		w.setReady(w.web, 0, corev1.ConditionUnknown)
		time.Sleep(time.Hour)
		assert.Contains(t, w.fixes("unready-nodes"), "node-pool replace-node", "nothing is installed")
		w.autoscalerLoops()
		assert.Contains(t, w.fixes("unready-nodes"), "node-pool replace-node", "the provider is compiled in")
		w.publishStatus()
		assert.Contains(t, w.fixes("unready-nodes"), "doks-autoscaler replace")
	})
}

func TestTheFixesAfterAnUninstallHandEveryPoolBack(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.SetTags(tags("enabled:true min:2 size:c-4")...)
		sibling := w.sibling("c-4", 2)
		w.join()
		w.autoscalerLoops()
		assert.Equal(t, doctor.Passed, w.check("scaling").Status, "it runs outside the cluster")
		assert.Equal(t, doctor.Passed, w.check("orphans").Status)

		w.publishStatus()
		time.Sleep(time.Hour)
		for _, check := range w.report().Checks {
			for _, finding := range check.Findings {
				w.paste(finding.Fix[0])
			}
		}
		for pool, nodes := range map[*dokstest.Pool]int{w.web: 3, sibling: 2} {
			assert.True(t, pool.State().AutoScale)
			assert.Equal(t, nodes, pool.State().Target)
			assert.NotContains(t, strings.Join(pool.State().Tags, " "), "cluster-autoscaler")
		}
		w.succeed("doctor --skip=pools")
	})
}

func TestDoctorDoesNotGuessThatNothingScales(t *testing.T) {
	for name, cause := range map[string]func(*world){
		"no loop yet": func(w *world) { w.install(w.system) },
		"no right":    func(w *world) { w.join(); w.forbidListing("configmaps") },
		"a client of our serve": func(w *world) {
			w.join()
			client := deployment("kube-system", "ca", stockImage, 1)
			client.Spec.Template.Spec.Containers[0].Args = []string{"--cloud-provider=externalgrpc"}
			w.add(client)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				cause(w)
				assert.Equal(t, doctor.Skipped, w.check("scaling").Status)
				w.succeed("doctor")
			})
		})
	}
}

func TestADryRunIsNotTakenToScale(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.SetTags()
		w.web.SetAutoScale(true, 0, 5)
		w.install(w.web, "run", "--dry-run")
		w.editOwn(func(d *appsv1.Deployment) {
			d.Spec.Template.Spec.Containers[0].Image = strings.Replace(ourImage, "1.36", "1.34", 1)
		})
		w.add(deployment("kube-system", "ca", stockImage, 1))
		w.answerReviews(false)
		assert.Contains(t, w.succeed("doctor").stdout, "a dry run needs none")

		w.succeed("pools set web --adopt --consolidate-after=1h")
		assert.Equal(t, 1, w.report().Findings())
		assert.Contains(t, w.fixes("scaling"), "--set=dryRun=false")
	})
}

func TestADryRunBesideOurAutoscalerIsNoSecondOne(t *testing.T) {
	inWorld(t, func(w *world) {
		w.install(w.system)
		dry := deployment("a-trial", "doks-autoscaler", ourImage, 1)
		dry.Spec.Template.Spec.Containers[0].Args = []string{"run", "--dry-run"}
		w.add(dry)
		assert.Contains(
			t,
			w.succeed("doctor -n a-trial").stdout,
			"Deployment doks-autoscaler/doks-autoscaler is the only autoscaler",
		)
	})
}

func TestWhichPoolsHaveLostTheirTags(t *testing.T) {
	inWorld(t, func(w *world) {
		w.sibling("c-4", 1)
		w.install(w.system)
		w.remember(w.web, "enabled:true min:2 max:10 size:c-4")

		w.web.SetTags(tags("max:8")...)
		assert.Equal(
			t,
			"doks-autoscaler pools set web --enabled=true --min=2 --size=c-4 --cluster=sample",
			w.fixes("lost-tags"),
			"a newer tag stays",
		)
		assert.Equal(t, w.fixes("lost-tags"), w.fixes("pools"))
		assert.Empty(t, w.fixes("orphans"), "the sibling comes back with its parent")

		w.web.SetTags(tags("max:1")...)
		assert.Contains(t, w.fixes("lost-tags"), "--min=2 --max=10", "unless it is at odds with the others")

		w.web.SetTags(tags("enabled:false")...)
		assert.Equal(t, doctor.Passed, w.check("lost-tags").Status)
		assert.Equal(t, doctor.Passed, w.check("orphans").Status, "the family is frozen on purpose")

		w.web.SetTags()
		w.web.SetAutoScale(true, 1, 5)
		assert.Equal(t, doctor.Passed, w.check("lost-tags").Status)
		assert.Contains(t, w.fixes("pools"), "pools set web --adopt", "and not its sibling")
	})
}

func TestAnEditedRecordOfTagsGivesAFixThatWorks(t *testing.T) {
	inWorld(t, func(w *world) {
		w.install(w.system)
		w.remember(w.web, "enabled:true max:$(id) min:2 sibling-of:"+w.system.ID())
		w.web.SetTags()
		w.paste(w.fixes("lost-tags"))
		settings, err := pooltags.Parse(w.web.State().Tags)
		require.NoError(t, err)
		assert.Equal(t, pooltags.Settings{Enabled: new(true), Min: new(2)}, settings)
	})
}

func TestPoolsCountsAsReadyWhatKubernetesDoes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join()
		w.setReady(w.web, 0, corev1.ConditionUnknown)
		assert.Regexp(
			t,
			`(?s)web .* 2 +3 +10 +3 +0 .*Kubernetes cannot be asked: pass --kubeconfig`,
			w.succeed("pools").stdout,
		)
		assert.Contains(t, w.succeed("pools -o json").stdout, `"readyInKubernetes": false`)

		assert.Regexp(
			t,
			`(?s)web .* 2 +3 +10 +2 +0 .*web: DigitalOcean runs 1 node that`,
			w.succeed("pools --context=prod").stdout,
		)
		assert.Regexp(
			t,
			`(?s)"ready": 2,\s+"unready": 1,.*"readyInKubernetes": true`,
			w.succeed("pools --context=prod -o json").stdout,
		)

		time.AfterFunc(15*time.Second, func() { w.setReady(w.web, 0, corev1.ConditionTrue) })
		watched := w.watch(time.Minute, "--context=prod").stdout
		assert.Regexp(t, `(?s)web .* 10 +2 +0 .*web .* 10 +3 +0 `, watched)
		assert.Equal(t, 2, strings.Count(watched, "NAME"))

		w.forbidListing("nodes")
		assert.Contains(t, w.succeed("pools --context=prod").stdout, "Kubernetes cannot be asked: list Nodes")
	})
}

func TestReleaseWarnsOfTheSiblingsThatItLeaves(t *testing.T) {
	inWorld(t, func(w *world) {
		sibling := w.sibling("c-4", 2)
		assert.Contains(t, w.succeed("pools set web --release --dry-run").stderr, sibling.State().Name)
	})
}
