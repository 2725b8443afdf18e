package sim_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/recording"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

// TestTheWalkthrough types the page's commands into the example's cluster, and lets that settle after each block that
// changes a pool. The page leaves out with "..." what differs from run to run.
func TestTheWalkthrough(t *testing.T) {
	page, err := os.ReadFile("../../docs/walkthrough.md")
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```console\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, blocks)
	recorded, err := recording.Read(examplePath)
	require.NoError(t, err)

	inScene(t, sim.Options{Surge: true, From: recorded}, func(t *testing.T, w *scene) {
		advice, err := savings.Make(t.Context(), recorded.Open(), savings.Options{})
		require.NoError(t, err)
		w.Await("the workloads to run", w.AllRun)
		w.follow(nil, advice.Steps[0].Edits)
		w.Await("the raised requests", w.AllRun)
		for _, block := range blocks {
			for _, typed := range regexp.MustCompile(`(?m)^\$ `).Split(block[1], -1)[1:] {
				line, shown, _ := strings.Cut(typed, "\n")
				// Another test checks the answers from the recording.
				if strings.HasPrefix(line, "doks-autoscaler ") && !strings.Contains(line, "--from") {
					assertShows(t, w.command(line), shown, line)
				}
			}
			if strings.Contains(block[1], "pools set") {
				w.rest()
			}
		}
	})
}

func assertShows(t *testing.T, output, shown, command string) {
	t.Helper()
	parts := strings.Split(regexp.QuoteMeta(shown), `\.\.\.`)
	pattern := strings.ReplaceAll(strings.Join(parts, `.*`), ".*\n", ".*")
	assert.Regexp(t, "(?s)^"+pattern+"$", output, command)
}
