package operator

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/exit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

func (w *world) row(line, pool string) poolRow {
	w.t.Helper()
	var list poolList
	require.NoError(w.t, json.Unmarshal([]byte(w.succeed(line+" -o json").stdout), &list))
	for _, row := range list.Pools {
		if row.Name == pool {
			return row
		}
	}
	require.FailNow(w.t, "no such pool", pool)
	return poolRow{}
}

func TestPoolsShowsEveryKindOfPool(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddPool(dokstest.PoolSpec{Name: "legacy", Count: 2, AutoScale: true, MinNodes: 1, MaxNodes: 4})
		w.AddPool(dokstest.PoolSpec{
			Name:      "both",
			Count:     1,
			AutoScale: true,
			MinNodes:  1,
			MaxNodes:  2,
			Tags:      tags("enabled:true"),
		})
		w.AddPool(dokstest.PoolSpec{Name: "typo", Count: 1, Tags: tags("enabled:true maxx:4")})
		w.AddPool(dokstest.PoolSpec{Name: "paused", Count: 1, Tags: tags("enabled:false")})
		w.AddPool(dokstest.PoolSpec{Name: "full", Count: 2, Tags: tags("enabled:true max:2")})
		w.AddPool(dokstest.PoolSpec{
			Name: "gpu",
			Size: "gpu-h100x1-80gb",
			Tags: tags("enabled:true min:0 max:2 scale-to-zero:true"),
		})
		w.web.Resize(5)
		w.cloudConfig("max_hourly_cost: 5")

		for file, format := range map[string]string{"pools.txt": "table", "pools.json": "json", "pools.yaml": "yaml"} {
			r := w.succeed("pools -o " + format)
			w.golden(file, r.stdout)
			assert.Empty(t, r.stderr)
		}
		assert.Empty(t, w.Writes())
	})
}

func TestPoolsInventsNoPrice(t *testing.T) {
	inWorld(t, func(w *world) {
		w.HideSizes("s-4vcpu-8gb")
		assert.Nil(t, w.row("pools", "web").HourlyCost)
		assert.Contains(t, w.succeed("pools").stdout, "No total")
	})
}

func TestPoolsFollowsTheNodesFlag(t *testing.T) {
	inWorld(t, func(w *world) {
		assert.Equal(t, 7, w.row("pools --nodes=1:7:system", "system").Max)
		assert.Contains(t, w.succeed("pools --nodes=1:7:nothing").stderr, "matches no pool")

		w.install(w.system, "--nodes=1:4:system")
		assert.Equal(t, nodepools.OwnerNone, w.row("pools", "system").Owner)
		assert.Empty(t, w.kube.Actions(), "a context that is merely current is not asked")

		assert.Equal(t, 4, w.row("pools --context=prod", "system").Max)
		assert.Contains(
			t,
			w.succeed("pools set system --max 9 --context=prod").stderr,
			"overrides its min and max tags",
		)
	})
}

func TestFindsTheCluster(t *testing.T) {
	inWorld(t, func(w *world) {
		other := w.AddCluster("staging")
		fails := func(want string, args ...string) {
			r := w.exec(w.t.Context(), append([]string{"pools"}, args...)...)
			assert.Equal(t, exit.Failure, r.status)
			assert.Contains(t, r.stderr, want)
			assert.NotContains(t, r.stderr, "dop_v1")
		}
		finds := func(args ...string) {
			r := w.exec(w.t.Context(), append([]string{"pools", "-o=yaml"}, args...)...)
			assert.Contains(t, r.stdout, "cluster: sample", r.stderr)
		}
		fails(`pass --cluster NAME-OR-ID; the token's team has "sample"`)
		fails(`no cluster "prod"; it has "sample"`, "--cluster=prod")
		fails("no cluster", "--cluster=dop_v1_0123456789abcdef")
		fails("over plain HTTP", "--api-url=http://api.dokstest.invalid")
		fails("use table, json or yaml", "-o=xml")
		finds("--cluster=" + strings.ToUpper(dokstest.ClusterID))

		w.install(w.system)
		finds("--context=prod") // by its Nodes
		w.server = "https://" + dokstest.ClusterID + ".k8s.ondigitalocean.com"
		finds()

		w.cloudConfig("cluster_id: " + other)
		finds("--cluster=sample")
		w.AddCluster("sample")
		fails("several clusters have that name", "--cluster=sample")
		w.t.Setenv(doks.TokenVariables()[0], "")
		fails(doks.TokenVariables()[0])
	})
}

func TestAConfigsWarningsComeWithItsError(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cloudConfig("tokn_file: /token\nrefresh_interval: often\n")
		r := w.exec(w.t.Context(), "pools")
		assert.Equal(t, exit.Failure, r.status)
		assert.Regexp(t, `(?s)token_file.*refresh_interval`, r.stderr)
	})
}

func (w *world) watch(d time.Duration, args ...string) result {
	ctx, cancel := context.WithTimeout(w.t.Context(), d)
	defer cancel()
	r := w.exec(ctx, append([]string{"pools", "--watch", "--cluster=sample"}, args...)...)
	require.Zero(w.t, r.status, r.stderr)
	return r
}

func TestWatchPrintsOnlyChanges(t *testing.T) {
	inWorld(t, func(w *world) {
		time.AfterFunc(15*time.Second, func() { w.web.Resize(5) })
		w.golden("watch.txt", w.watch(5*time.Minute).stdout)

		time.AfterFunc(15*time.Second, func() { w.web.SetTags() })
		assert.Equal(t, 1, strings.Count(w.watch(time.Minute, "-o=yaml").stdout, "\n---\n"))
	})
}

func TestWatchOutlivesAnOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		time.AfterFunc(15*time.Second, func() { w.Inject(dokstest.Fault{Times: 3}); w.web.Resize(4) })
		r := w.watch(time.Minute, "-o=json")
		assert.Equal(t, 1, strings.Count(r.stderr, "Warning:"))
		assert.Contains(t, r.stdout, `"target": 4`)
	})
}

func TestWatchSharesTheRequestBudget(t *testing.T) {
	inWorld(t, func(w *world) {
		const startUp = 10
		w.watch(time.Hour)
		assert.LessOrEqual(t, len(w.TakeRequests()), 360+startUp)

		time.Sleep(time.Hour)
		w.SpendRequests(4600)
		w.watch(30 * time.Minute)
		assert.LessOrEqual(t, len(w.TakeRequests()), 15+startUp, "one listing in two minutes while requests are short")

		assert.Contains(t, w.run("pools --watch --interval=1s").stderr, "at least 5s")
	})
}

func TestNamesCannotReachTheTerminalOrTheShell(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.Rename("web\x1b[2J\u009b\u202e\nFAIL'; echo $(id) #")
		w.web.SetTags(tags("enabled:true")...)
		w.system.Rename("--release")
		w.system.SetTags(tags("enabled:true x';$(echo)`echo`")...)
		w.install(w.system)

		for _, line := range []string{"pools", "doctor", "inventory", "pools set missing --max 1",
			"pools set " + w.web.ID() + " --max 4 --dry-run"} {
			for _, format := range []string{"table", "json", "yaml"} {
				r := w.run(line + " -o " + format)
				text := r.stdout + r.stderr
				assert.Contains(t, text, "echo $(id)")
				assert.False(
					t,
					strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }),
					"%q",
					text,
				)
				assert.NotContains(t, text, "\nFAIL'")
			}
		}
		for _, check := range []string{"tags", "default-max"} {
			for _, finding := range w.check(check).Findings {
				w.paste(finding.Fix[0])
			}
		}
		w.succeed("doctor")
	})
}
