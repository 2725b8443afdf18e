//go:build e2e

package chart

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/report"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// TestTheTutorial also follows the guides before and after it: trying, and migrating.
func TestTheTutorial(t *testing.T) {
	t.Parallel()
	var web *dokstest.Pool
	r := newReader(t, func(cloud *harness.Cloud) { web = cloud.AddPool(dokstest.PoolSpec{Name: "web", Count: 1}) })
	// The dry run refers to the tutorial for its image.
	r.run("export IMAGE=registry.invalid/mine")

	r.follow("guides/try.md", checks{
		"doks-autoscaler savings": func(out string) { assert.Contains(t, out, "cost $24 a month") },
		"dryRun=true": func(string) {
			r.daemon.WaitFor("the dry run's record", func() bool {
				return harness.Ask[report.Report](r.laptop, "report").DryRun != nil
			})
		},
		"doks-autoscaler report": func(out string) { assert.Contains(t, out, "dry run") },
	})
	assert.Empty(t, r.cloud.Writes())

	r.follow("install.md", checks{
		"doks-autoscaler probe": func(out string) {
			assert.Contains(t, out, "template_against_node")
			harness.WaitFor(t, "the scratch pool to go", func() bool { return len(r.cloud.Pools()) == 1 })
		},
		"--install": func(string) {
			assert.NotContains(t, r.deployment().Spec.Template.Spec.Containers[0].Args,
				"--dry-run")
		},
		"doctor": func(out string) { assert.Contains(t, out, "\n0 findings") },
		"why pod": func(out string) {
			assert.Contains(t, out, "(scheduled)")
			if r.stock == "" {
				web.Resize(2)
			}
		},
		"delete deployment": func(out string) {
			assert.Contains(t, out, "successfully rolled out")
			assert.Regexp(t, `web +\S+ +doks-autoscaler +1 +2 +5 +2 `, out)
			if r.stock != "" {
				r.daemon.WaitFor("the scale-down", func() bool { return len(web.State().Nodes) == 1 })
			}
		},
		"--reset-then-reuse-values": func(out string) { assert.Contains(t, out, "has been upgraded") },
	})

	legacy := r.cloud.AddPool(dokstest.PoolSpec{Name: "legacy", Count: 1, AutoScale: true, MinNodes: 1, MaxNodes: 3})
	r.run("kubectl wait --for=create --timeout=2m node/" + legacy.State().Nodes[0].Name)
	r.follow("guides/migrate.md", checks{
		"inventory --save": func(string) {
			assert.Contains(t, r.configMap(name, name+"-inventory").Data["inventory.yaml"], "doks-managed")
		},
		"--adopt": func(out string) { assert.Contains(t, out, "\n0 findings") },
	})
	assert.False(t, legacy.State().AutoScale)
	assert.ElementsMatch(t, harness.Tags("enabled:true", "min:1", "max:3"), legacy.State().Tags)
	assert.Zero(t, web.Outcomes().Lost)
	assert.Zero(t, legacy.Outcomes().Lost)
}
