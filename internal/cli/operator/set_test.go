package operator

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/exit"
)

func TestSetTakesAPoolOverAndHandsItBack(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.AddPool(dokstest.PoolSpec{
			Name: "legacy", Count: 2, AutoScale: true, MaxNodes: 4, Tags: []string{"terraform:default-node-pool"},
			Labels: map[string]string{"a": "b"}, Taints: []dokstest.Taint{{Key: "c", Effect: "NoSchedule"}},
		})
		before := pool.State()

		var transcript strings.Builder
		for _, step := range []struct {
			flags  string
			writes int
		}{
			{"--adopt --dry-run", 0}, {"--adopt", 2}, {"--adopt", 0}, {"--max 6 --priority 5 -o json", 1},
			{"--max 06", 0}, {"--max 4 --unset priority", 1}, {"--release -o yaml", 1}, {"--release", 0},
		} {
			r := w.succeed("pools set legacy " + step.flags)
			transcript.WriteString("$ pools set legacy " + step.flags + "\n" + r.stdout + r.stderr)
			assert.Len(t, w.Writes(), step.writes, step.flags)
			for _, write := range w.TakeRequests() {
				assert.Nil(t, write.Count)
			}
		}
		w.golden("set.txt", transcript.String())
		assert.Equal(t, before, pool.State())
	})
}

func TestSetHasAFlagForEveryKey(t *testing.T) {
	inWorld(t, func(w *world) {
		w.succeed(
			"pools set system --enabled --min 0 --max 3 --scale-to-zero --priority 2 --provision-timeout 5m " +
				"--scale-down-unneeded-time 1h " +
				"--scale-down-unready-time 90s --scale-down-utilization 40 --scale-down-gpu-utilization 30",
		)
		assert.ElementsMatch(
			t,
			tags(
				"enabled:true min:0 max:3 scale-to-zero:true priority:2 provision-timeout:5m "+
					"scale-down-unneeded-time:1h "+
					"scale-down-unready-time:1m30s scale-down-utilization:40 scale-down-gpu-utilization:30",
			),
			w.system.State().Tags,
		)
	})
}

func TestSetNoticesADroppedTag(t *testing.T) {
	inWorld(t, func(w *world) {
		w.SetBehavior(dokstest.Behavior{ReservedTags: dokstest.TagsDropped})
		r := w.succeed("pools set web --max 4")
		assert.Contains(t, r.stderr, "did not keep")
		assert.ElementsMatch(
			t,
			[]string{
				"team:shop",
				"cluster-autoscaler-enabled:true",
				"cluster-autoscaler-min:2",
				"cluster-autoscaler-max:4",
			},
			w.web.State().Tags,
		)
	})
}

func TestSetRefusesBeforeItWrites(t *testing.T) {
	inWorld(t, func(w *world) {
		refuses := func(line, want string) {
			r := w.run("pools set " + line)
			assert.Equal(t, exit.Failure, r.status, line)
			assert.Contains(t, r.stderr, want)
		}
		refuses("web", "nothing to set")
		refuses("--max 3", "name one pool")
		refuses("web --enabled false", "--enabled=false")
		refuses("web --max 1", "min 2 is above max 1")
		refuses("web --max=", "whole number")
		refuses("web --scale-down-utilization 0.5", "from 0 to 100")
		refuses("web --unset prioirty", "did you mean priority?")
		refuses("shop --max 3", `no pool "shop"; it has "system"`)
		w.system.Rename("web")
		refuses("web --max 3", "use an id")
		w.DenyScopes(dokstest.ScopeTagRead)
		refuses(w.web.ID()+" --max 3", "tag:read")
		assert.Empty(t, w.Writes())
	})
}

func TestSetSaysWhatBecameOfAFailedWrite(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Inject(dokstest.Fault{Method: http.MethodPut, Times: 1})
		assert.Contains(t, w.run("pools set web --max 4").stderr, `pool "web" was not changed`)

		w.Inject(dokstest.Fault{Method: http.MethodPut, Times: 1, Applied: true})
		assert.Contains(t, w.succeed("pools set web --max 4").stdout, "from 2 to 4")
		assert.Len(t, w.Writes(), 2)

		w.DenyScopes(dokstest.ScopeKubernetesUpdate)
		assert.Contains(t, w.run("pools set web --max 5").stderr, "kubernetes:update")
	})
}

func TestSetShowsTheNewStateWhileReadsLag(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddPool(dokstest.PoolSpec{Name: "legacy", Count: 2, AutoScale: true, MinNodes: 1, MaxNodes: 4})
		w.SetLag(dokstest.Lag{List: 10 * time.Second, Pool: 3 * time.Second})
		assert.Contains(
			t,
			w.succeed("pools set legacy --adopt --max 50").stdout,
			"doks-autoscaler may scale it from 1 to 50",
		)
	})
}

func TestACommandMakesNoRequestPerPool(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range 100 {
			w.AddPool(dokstest.PoolSpec{Name: fmt.Sprint("pool-", i), Count: 1, Tags: tags("enabled:true")})
		}
		w.succeed("pools")
		assert.Less(t, w.RequestCount(), 10)
	})
}
