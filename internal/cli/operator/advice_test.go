package operator

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/doctor"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/exit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
)

// publishSoldOut is what a daemon does when web's size is sold out.
func (w *world) publishSoldOut() {
	w.server = "https://" + dokstest.ClusterID + ".k8s.ondigitalocean.com"
	_, err := status.Publish(w.t.Context(), w.kube.CoreV1().ConfigMaps("doks-autoscaler"), status.Document{
		ClusterID:     dokstest.ClusterID,
		ChangedAt:     time.Now(),
		MaxHourlyCost: new(0.5),
		Groups: map[string]status.Group{w.web.ID(): {
			Min:    2,
			Target: 3,
			Max:    3,
			Reasons: []status.Reason{
				{
					Reason:      nodepools.ReasonSoldOut,
					Message:     "its size is sold out",
					Until:       time.Now().Add(5 * time.Minute),
					Kind:        nodepools.NotePause,
					StopsGrowth: true,
					Remembered:  true,
				},
			},
		}},
	})
	require.NoError(w.t, err)
}

func TestPoolsShowsWhatOnlyTheDaemonKnows(t *testing.T) {
	inWorld(t, func(w *world) {
		assert.Contains(t, w.succeed("pools").stdout, "cannot be shown")
		w.install(w.system)
		w.publishSoldOut()
		time.Sleep(3 * time.Minute)
		out := w.succeed("pools").stdout
		assert.Contains(t, out, "web: its size is sold out")
		assert.Contains(t, out, "last changed 3m ago")
		time.Sleep(3 * time.Minute)
		out = w.succeed("pools").stdout
		assert.NotContains(t, out, "sold_out")
		assert.Regexp(t, `web .* 2 +3 +6 .* \$0.43 +budget`, out, "the daemon's budget gives the max in force")
	})
}

func TestABudgetBelowTheMaximaIsWhatABudgetIsFor(t *testing.T) {
	inWorld(t, func(w *world) {
		w.system.SetTags(tags("enabled:true max:9")...)
		w.cloudConfig("max_hourly_cost: 0.5")
		w.succeed("doctor")
		assert.Contains(t, w.succeed("pools").stdout, "$0.50 at max")

		w.cloudConfig("max_hourly_cost: 0.3")
		findings := w.check("cost-budget").Findings
		require.Len(t, findings, 1)
		assert.Equal(t, "web", findings[0].Pool)
		w.succeed("doctor --skip cost-budget")
		assert.Contains(t, w.run("doctor --skip cost-buget").stderr, "did you mean cost-budget?")
	})
}

func TestFixesAgreeAndLeaveTheDoctorClean(t *testing.T) {
	for name, cause := range map[string]func(*world){
		"no max":         func(w *world) { w.web.SetTags(tags("enabled:true")...) },
		"a wrong tag":    func(w *world) { w.web.SetTags(tags("enabled:yes")...) },
		"two owners":     func(w *world) { w.web.SetAutoScale(true, 1, 30) },
		"no pool at all": func(w *world) { w.web.SetTags() },
		"a managed pool too": func(w *world) {
			w.web.SetTags(tags("enabled:true")...)
			w.system.SetAutoScale(true, 1,
				30)
		},
		"its pod can be lost": func(w *world) { w.web.SetTags(tags("enabled:true min:0 scale-to-zero:true")...); w.install(w.web) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.SetDropletLimit(6, 0)
				w.cloudConfig("max_hourly_cost: 0.5")
				cause(w)
				var commands, maxima []string
				for _, check := range w.report().Checks {
					for _, finding := range check.Findings {
						commands = append(
							commands,
							slices.DeleteFunc(finding.Fix, func(c string) bool {
								return strings.HasPrefix(c, "doctl")
							})...)
					}
				}
				for _, command := range commands {
					if found := regexp.MustCompile(`set web .*(--max=\d+)`).FindStringSubmatch(command); found != nil {
						maxima = append(maxima, found[1])
					}
					w.paste(command)
				}
				assert.Len(t, slices.Compact(maxima), 1, commands)
				w.succeed("doctor")
			})
		})
	}
}

func TestGPUDropletsCountTowardsTheLimit(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddPool(dokstest.PoolSpec{
			ClusterID: w.AddCluster("training"),
			Name:      "gpu",
			Size:      "gpu-h100x1-80gb",
			Count:     2,
		})
		assert.Contains(t, w.check("droplet-limit").Message, "2 elsewhere")
	})
}

func TestScopes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.DenyScopes(dokstest.ScopeAccountRead, dokstest.ScopeDropletRead, dokstest.ScopeTagCreate)
		w.succeed("doctor")
		assert.Equal(t, doctor.Skipped, w.check("droplet-limit").Status)
		r := w.run("pools set web --max 7")
		assert.Contains(t, r.stderr, "create one that also has the scope tag:create")
		assert.NotContains(t, r.stderr, "kubernetes:update")
	})
}

func TestDoctlsTokenComesAfterOurOwn(t *testing.T) {
	inWorld(t, func(w *world) {
		dir, err := os.UserConfigDir()
		require.NoError(t, err)
		save := func(text string) {
			require.NoError(t, os.MkdirAll(filepath.Join(dir, "doctl"), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(dir, "doctl", "config.yaml"), []byte(text), 0o600))
		}
		save("access-token: another-token\n")
		assert.Empty(t, w.succeed("pools").stderr)

		w.t.Setenv(doks.TokenVariables()[0], "")
		save(
			"\ufeffaccess-token: another-token\r\ncontext: work\r\nauth-contexts:\r\n  work: " + dokstest.Token +
				"\r\n",
		)
		assert.Equal(t, "Using the token of doctl's context \"work\".\n", w.succeed("pools").stderr)

		save("auth-contexts: " + dokstest.Token)
		r := w.run("pools")
		assert.Equal(t, exit.Failure, r.status)
		assert.NotContains(t, r.stderr, dokstest.Token[:7])
	})
}
