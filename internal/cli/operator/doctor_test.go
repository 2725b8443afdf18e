package operator

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/doctor"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/exit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
)

func (w *world) report() doctor.Report {
	w.t.Helper()
	r := w.run("doctor -o json")
	var report doctor.Report
	require.NoError(w.t, json.Unmarshal([]byte(r.stdout), &report), r.stderr)
	assert.Equal(w.t, report.Findings() > 0, r.status == exit.Finding)
	return report
}

func (w *world) check(name string) doctor.Check {
	w.t.Helper()
	for _, check := range w.report().Checks {
		if check.Name == name {
			return check
		}
	}
	require.FailNow(w.t, "no such check", name)
	return doctor.Check{}
}

// degraded gives the cluster a state that the simulator never does.
type degraded struct{ http.RoundTripper }

func (d degraded) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := d.RoundTripper.RoundTrip(request)
	if err != nil || request.URL.Path != string(dokstest.RouteClusters) {
		return response, err
	}
	body, err := io.ReadAll(response.Body)
	response.Body = io.NopCloser(strings.NewReader(strings.ReplaceAll(string(body), `"running"`, `"degraded"`)))
	return response, err
}

// ailment is a way to raise a finding of the check that its name begins with.
type ailment struct {
	name  string
	cause func(*world)
	// cure does what another program's command would. Without one, the printed commands are run.
	cure func(*world)
}

func cloudAilments() []ailment {
	useToken := func(token string) func(*world) {
		return func(w *world) { w.t.Setenv(doks.TokenVariables()[0], token) }
	}
	deny := func(scopes ...dokstest.Scope) func(*world) { return func(w *world) { w.DenyScopes(scopes...) } }
	retag := func(settings string) func(*world) { return func(w *world) { w.web.SetTags(tags(settings)...) } }
	label := func(labels map[string]string) func(*world) { return func(w *world) { w.system.SetLabels(labels) } }
	budget := func(dollars string) func(*world) {
		return func(w *world) { w.cloudConfig("max_hourly_cost: " + dollars) }
	}
	return []ailment{
		{"token/missing", useToken(""), useToken(dokstest.Token)},
		{"token/revoked", useToken("dop_v1_0123456789abcdef"), useToken(dokstest.Token)},
		{"token/no kubernetes:read", deny(dokstest.ScopeKubernetesRead), deny()},
		{"scopes/tags", deny(dokstest.ScopeTagRead), deny()},
		{"scopes/others", deny(dokstest.ScopeSizesRead, dokstest.ScopeAccountRead, dokstest.ScopeDropletRead), deny()},
		{"cluster/API down", func(w *world) { w.Inject(dokstest.Fault{Status: 503}) }, (*world).ClearFaults},
		{
			"cluster/degraded",
			func(w *world) { w.transport = degraded{w.Transport()} },
			func(w *world) { w.transport = w.Transport() },
		},
		{"request-budget/low", func(w *world) { w.SpendRequests(4700) }, func(*world) { time.Sleep(time.Hour) }},
		{"request-budget/spent", func(w *world) { w.SpendRequests(5000) }, func(*world) { time.Sleep(time.Hour) }},
		{"pools/none tagged", retag(""), nil},
		{"pools/disabled", retag("enabled:false max:5"), nil},
		{"pools/only managed", func(w *world) { w.web.SetTags(); w.web.SetAutoScale(true, 1, 5) }, nil},
		{"tags/misspelt", retag("enabled:true maxx:6"), nil},
		{"tags/several", retag("enabled:yes min:0 max:4 max:6 priority:high"), nil},
		{"tags/min above max", retag("enabled:true min:8 max:4"), nil},
		{"tags/unknown size", retag("enabled:true max:10 size:s-2vcpu-4g size:c-4"), nil},
		{"tags/unreadable size", retag("enabled:true max:10 size: size:c-4"), nil},
		{
			"tags/copied from a sibling",
			func(w *world) { w.system.SetTags(pooltags.AliasPrefix + "sibling-of:" + w.web.ID()) },
			nil,
		},
		{
			"scopes/a family without the Droplet limit",
			func(w *world) { retag("enabled:true max:10 size:c-4")(w); w.DenyScopes(dokstest.ScopeAccountRead) },
			deny(),
		},
		{"orphans/with nodes", func(w *world) { w.sibling("c-4", 2) }, nil},
		{
			"orphans/empty",
			func(w *world) { w.sibling("c-4", 0) },
			func(w *world) { w.Pools()[2].Delete(); time.Sleep(time.Hour) },
		},
		{
			"tags/on a managed pool",
			func(w *world) { w.system.SetTags(tags("max:x")...); w.system.SetAutoScale(true, 1, 1) },
			nil,
		},
		{
			"misplaced-tags/on the cluster",
			func(w *world) { w.SetClusterTags(append(tags("enabled:true"), "prod")...) },
			func(w *world) { w.SetClusterTags("prod") },
		},
		{
			"misplaced-tags/as labels",
			label(map[string]string{pooltags.Prefix + "enabled": "true", pooltags.AliasPrefix + "max": "3"}),
			nil,
		},
		{"misplaced-tags/as bad labels", label(map[string]string{pooltags.Prefix + "max": "lots", "tier": "a"}), nil},
		{"misplaced-tags/as labels of a managed pool", func(w *world) {
			label(map[string]string{pooltags.Prefix + "enabled": "true", pooltags.Prefix + "min": "0"})(w)
			w.system.SetAutoScale(true, 1, 4)
		}, nil},
		{"two-owners/tags win", func(w *world) { w.web.SetAutoScale(true, 0, 5) }, nil},
		{"two-owners/no max tag", func(w *world) { retag("enabled:true")(w); w.web.SetAutoScale(true, 0, 5) }, nil},
		{"overlap/no taints", func(w *world) { w.system.SetAutoScale(true, 1, 5) }, nil},
		{"default-max/no tag", retag("enabled:true"), nil},
		{"droplet-limit/maxima", func(w *world) { w.SetDropletLimit(10, 2) }, nil},
		{
			"droplet-limit/full",
			func(w *world) { w.SetDropletLimit(10, 9) },
			func(w *world) { w.SetDropletLimit(20, 9) },
		},
		{
			"probe-pools/left by a kill",
			func(w *world) { w.leaveScratchPool() },
			func(w *world) { w.Pools()[2].Delete(); time.Sleep(time.Hour) },
		},
		{"cost-budget/too small", budget("0.25"), budget("0.29")},
		{"cost-budget/no price", func(w *world) { budget("5")(w); w.DenyScopes(dokstest.ScopeSizesRead) }, deny()},
		{"stuck-nodes/provisioning", func(w *world) {
			w.web.Stall(1, dokstest.StuckProvisioning)
			w.web.Resize(4)
			time.Sleep(14 * time.Minute)
			assert.Equal(w.t, doctor.Passed, w.check("stuck-nodes").Status, "it still has time")
			time.Sleep(2 * time.Minute)
		}, func(w *world) { w.web.DeleteNode(w.web.State().In(dokstest.Provisioning)[0].ID) }},
	}
}

func kubernetesAilments() []ailment {
	installed := func(cause func(*world)) func(*world) { return func(w *world) { w.install(w.system); cause(w) } }
	image := func(image string) func(*world) {
		return func(w *world) {
			w.editOwn(func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = image })
		}
	}
	scale := func(namespace, name string, n int32) func(*world) {
		return func(w *world) { w.editDeployment(namespace, name, func(d *appsv1.Deployment) { d.Spec.Replicas = &n }) }
	}
	reinstall := func(w *world) { w.server = "https://kubernetes.invalid"; w.install(w.system) }
	old := strings.Replace(ourImage, "1.36", "1.34", 1)
	return []ailment{
		{
			"kubeconfig/by address",
			installed(func(w *world) { w.server = "https://" + w.AddCluster("staging") + ".k8s.ondigitalocean.com" }),
			reinstall,
		},
		{
			"kubeconfig/by Nodes",
			func(w *world) { w.kube = fake.NewSimpleClientset(node("kind", "kind://a")) },
			reinstall,
		},
		{"pools/unmatched flag", func(w *world) { w.install(w.system, "--nodes=1:3:gone") }, reinstall},
		{
			"tags/flags at odds",
			func(w *world) { w.install(w.system, "--nodes=1:3:system", "--nodes=1:4:system") },
			reinstall,
		},
		{"unjoined-nodes/no Node", installed(func(w *world) {
			require.NoError(
				w.t,
				w.kube.CoreV1().Nodes().Delete(w.t.Context(), w.web.State().Nodes[1].Name, metav1.DeleteOptions{}),
			)
		}), func(w *world) { w.web.DeleteNode(w.web.State().Nodes[1].ID) }},
		{
			"autoscalers/a second",
			installed(func(w *world) { w.add(deployment("kube-system", "ca", stockImage, 1)) }),
			scale("kube-system", "ca", 0),
		},
		{
			"autoscalers/ours is off",
			installed(scale("doks-autoscaler", "doks-autoscaler", 0)),
			scale("doks-autoscaler", "doks-autoscaler", 1),
		},
		{"version/our chart", installed(image(old)), image(ourImage)},
		{"version/manifests", installed(func(w *world) {
			image(old)(w)
			w.editOwn(func(d *appsv1.Deployment) { d.Annotations = nil })
		}), image(ourImage)},
		{"version/Argo CD", installed(func(w *world) {
			image(old)(w)
			w.editOwn(func(d *appsv1.Deployment) {
				d.Annotations = nil
				d.Labels["app.kubernetes.io/managed-by"] = "Helm"
			})
		}), image(ourImage)},
		{
			"pauses/sold out",
			installed(func(w *world) { w.publishSoldOut() }),
			func(*world) { time.Sleep(6 * time.Minute) },
		},
		{"config-maps/a damaged status", installed(func(w *world) {
			w.add(&corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Namespace: "ours", Name: status.Name},
				Data:       map[string]string{"v1.json": "{"},
			})
		}), func(w *world) { w.daemon() }},
		{"consolidation/no right", installed(func(w *world) {
			w.web.SetTags(tags("enabled:true max:10 consolidate-after:1h")...)
			w.answerReviews(false)
		}), func(w *world) { w.answerReviews(true) }},
		{"own-pod/our pool", func(w *world) {
			w.web.SetTags(tags("enabled:true min:0 max:5 scale-to-zero:true")...)
			w.install(w.web)
		}, nil},
		{"own-pod/managed pool", installed(func(w *world) {
			w.system.SetTaints(dokstest.Taint{Key: "system", Effect: "NoSchedule"})
			w.system.SetAutoScale(true, 0, 2)
		}), nil},
	}
}

func TestEveryFindingHasAFixThatClearsIt(t *testing.T) {
	raised := map[string]bool{}
	var transcript strings.Builder
	for _, a := range slices.Concat(cloudAilments(), kubernetesAilments(), operatorsAilments()) {
		name, _, _ := strings.Cut(a.name, "/")
		raised[name] = true
		t.Run(a.name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				a.cause(w)
				check := w.check(name)
				require.Equal(w.t, doctor.Failed, check.Status, check.Message)
				assert.Empty(w.t, w.Writes(), "the doctor only reads")

				fmt.Fprintf(&transcript, "# %s\n", a.name)
				for _, finding := range check.Findings {
					require.NotEmpty(w.t, finding.Fix)
					fmt.Fprintf(
						&transcript,
						"%s\n$ %s\n",
						finding.Message,
						w.withoutTempDir(strings.Join(finding.Fix, "\n$ ")),
					)
					if a.cure == nil {
						for _, command := range finding.Fix {
							w.paste(command)
						}
					}
				}
				if a.cure != nil {
					a.cure(w)
				}
				assert.Equal(w.t, doctor.Passed, w.check(name).Status)
				w.succeed("doctor")
			})
		})
	}
	inWorld(t, func(w *world) {
		w.golden("findings.txt", transcript.String())
		for _, check := range w.report().Checks {
			assert.True(t, raised[check.Name], "no case raises %s", check.Name)
		}
	})
}

func TestDoctorSaysWhatItSkips(t *testing.T) {
	inWorld(t, func(w *world) {
		w.golden("doctor-laptop.txt", w.succeed("doctor").stdout)

		w.install(w.system)
		w.cloudConfig("max_hourly_cost: 5")
		w.web.SetTags(tags("enabled:true")...)
		w.golden("doctor-findings.txt", w.run("doctor").stdout)
		w.golden("doctor-findings.yaml", w.run("doctor -o yaml").stdout)
		for _, action := range w.kube.Actions() {
			assert.Contains(t, []string{"get", "list"}, action.GetVerb())
		}
	})
}

func TestDoctorAndPoolsAgreeOnWhatIsLate(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.Stall(1, dokstest.NeverListed)
		w.web.Resize(4)
		assert.Contains(t, w.check("stuck-nodes").Message, "no age for 1 node")

		w.succeed("pools set web --provision-timeout 2m")
		w.web.Stall(1, dokstest.StuckProvisioning)
		w.web.Resize(5)
		assert.Contains(t, w.watch(3*time.Minute).stdout, "has not delivered 2 nodes in time")
		assert.Len(t, w.check("stuck-nodes").Findings, 1)
	})
}

func TestPoolsThatKeepPodsApartDoNotOverlap(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddPool(dokstest.PoolSpec{Name: "gpu", Size: "gpu-h100x1-80gb", AutoScale: true, MaxNodes: 2})
		w.AddPool(dokstest.PoolSpec{Name: "pinned", Count: 1, AutoScale: true, MinNodes: 1, MaxNodes: 1})
		w.AddPool(dokstest.PoolSpec{
			Name:      "db",
			AutoScale: true,
			MaxNodes:  2,
			Taints:    []dokstest.Taint{{Key: "db", Effect: "NoSchedule"}},
		})
		assert.Equal(t, doctor.Passed, w.check("overlap").Status)
	})
}

func TestDoctorInOurPodGivesFixesForTheLaptop(t *testing.T) {
	inWorld(t, func(w *world) {
		w.install(w.system)
		w.cloudConfig("refresh_interval: 1m")
		for name, value := range map[string]string{"POD_NAME": "pod-1", "POD_NAMESPACE": "doks-autoscaler",
			"KUBERNETES_SERVICE_HOST": "kubernetes.invalid"} {
			w.t.Setenv(name, value)
		}
		w.web.SetTags(tags("enabled:true")...)
		assert.Contains(t, w.exec(w.t.Context(), "doctor").stdout,
			"$ kubectl exec --namespace=doks-autoscaler pod-1 -- doks-autoscaler pools set web --max=6\n")

		w.SetToken("rotated")
		assert.Contains(t, w.exec(w.t.Context(), "doctor").stdout, "--set-file=token.value=/dev/stdin")
	})
}

func TestAnUnknownClusterIsAFindingAndNoneAFailure(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.exec(w.t.Context(), "doctor", "--cluster=prod")
		assert.Equal(t, exit.Finding, r.status)
		assert.Contains(t, r.stdout, "$ doctl kubernetes cluster list")
		assert.Equal(t, exit.Failure, w.exec(w.t.Context(), "doctor").status)

		w.Inject(dokstest.Fault{Effect: dokstest.Hang})
		assert.Equal(t, exit.Failure, w.run("doctor --timeout=1s").status)
	})
}
