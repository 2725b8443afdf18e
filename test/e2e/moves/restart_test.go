//go:build e2e

package moves

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/doctor"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

func TestAMoveSurvivesAKillAtEachStep(t *testing.T) {
	t.Parallel()
	arrived := func(method string) func(*scene, string) {
		return func(s *scene, _ string) {
			s.waitFor("a "+method, func() bool {
				return slices.ContainsFunc(s.cloud.Writes(), func(r dokstest.Request) bool {
					return r.Method == method
				})
			})
		}
	}
	// A request that hangs holds the daemon at a step that would otherwise pass too quickly.
	for name, step := range map[string]struct {
		hang  dokstest.Fault
		reach func(s *scene, old string)
	}{
		"record written": {hang: dokstest.Fault{Method: http.MethodPut}, reach: arrived(http.MethodPut)},
		"node ordered": {hang: dokstest.Fault{Method: http.MethodPut, Applied: true},
			reach: arrived(http.MethodPut)},
		"node tainted":      {reach: (*scene).waitForDrain},
		"first pod evicted": {reach: func(s *scene, _ string) { s.waitForEviction() }},
		"node empty":        {hang: dokstest.Fault{Method: http.MethodDelete}, reach: arrived(http.MethodDelete)},
		"delete sent": {hang: dokstest.Fault{Method: http.MethodDelete, Applied: true},
			reach: arrived(http.MethodDelete)},
	} {
		playAs(t, name, func(t *testing.T, s *scene) {
			// The Node must outlast the restart, for the next daemon to find what is written on it.
			s.cloud.SetTimings(dokstest.Timings{Droplet: loop, Running: 2 * time.Second, Gone: 4 * time.Second})
			old, _ := s.wasteful(harness.Pods{ReadyAfter: time.Second})
			if step.hang.Method != "" {
				step.hang.Effect = dokstest.Hang
				s.cloud.Inject(step.hang)
			}
			s.launch("--node-delete-delay-after-taint=1s")
			step.reach(s, old)
			s.Kill()
			require.True(t, inMove(s.node(old)), "the move is written down")
			s.cloud.ClearFaults()

			s.Restart()
			s.assertReplacedOnce(old)
			s.waitForReady("app", 2)
			assert.Equal(t, 2, s.Evictions())
		})
	}
}

// inMidDrain starts a move, and holds it after its first eviction.
func (s *scene) inMidDrain() (old string, release func()) {
	old, _ = s.wasteful(harness.Pods{})
	release = s.HoldReadiness("app")
	s.launch()
	s.waitForEviction()
	require.NotEmpty(s.t, s.marks())
	return old, release
}

func TestAStopInMidDrainGivesTheNodeBack(t *testing.T) {
	play(t, func(s *scene) {
		old, release := s.inMidDrain()
		assert.Zero(t, s.Stop())
		assert.Empty(t, s.marks())

		release()
		s.Restart()
		s.assertReplacedOnce(old)
	})
}

func TestDoctorFindsWhatAKillLeaves(t *testing.T) {
	if _, err := exec.LookPath("kubectl"); err != nil {
		t.Skip("needs kubectl: run make e2e")
	}
	play(t, func(s *scene) {
		s.inMidDrain()
		s.Kill()
		laptop := s.Laptop(s.cloud, harness.Binary(t))
		findings := func() []doctor.Finding {
			var report doctor.Report
			// The status 1 means that there are findings.
			out := laptop.Run("doks-autoscaler doctor --cluster " + dokstest.ClusterName + " -o json || test $? = 1")
			require.NoError(t, json.Unmarshal([]byte(out), &report))
			i := slices.IndexFunc(report.Checks, func(check doctor.Check) bool { return check.Name == "consolidation" })
			require.GreaterOrEqual(t, i, 0)
			return report.Checks[i].Findings
		}

		found := findings()
		if !s.standIn {
			// The status of a real autoscaler counts as a sign of life for a minute.
			time.Sleep(time.Minute + 3*loop)
			found = findings()
		}
		require.NotEmpty(t, found)
		for _, finding := range found {
			for _, command := range finding.Fix {
				if strings.HasPrefix(command, "kubectl ") {
					laptop.Run(command)
				}
			}
		}
		assert.Empty(t, s.marks())
	})
}

// earlierRecord spells a move as it was written when the autoscaler still drained.
func earlierRecord(node string, from, to *dokstest.Pool, pods, gain, left int) string {
	now := time.Now().UTC()
	return fmt.Sprintf(
		`{"version":1,"kind":"replace","started":%q,"nodes":[%q],"pods":%d,"hourlySaving":0.25,"gain":{%q:%d},"lose":{%q:0},"left":%d,"deadline":%q}`,
		now.Add(-10*time.Minute).
			Format(time.RFC3339),
		node,
		pods,
		to.ID(),
		gain,
		from.ID(),
		left,
		now.Add(20*time.Minute).Format(time.RFC3339),
	)
}

func TestAMoveThatAnEarlierVersionBeganIsFinished(t *testing.T) {
	play(t, func(s *scene) {
		expensive := s.pool("dear", huge, 1)
		cheap := s.pool("cheap", small, 1)
		old := nodesOf(expensive)[0]
		s.deploy(harness.Pods{Name: "app", Count: 2, CPU: "400m", Memory: "256Mi"}, old)
		s.annotate(old, moveAnnotation, earlierRecord(old, expensive, cheap, 2, 1, 1))
		s.launch()
		s.waitUntilGone(old)
		s.waitForRest()
		assert.Equal(t, "1 x "+small, s.cloud.Mix())
		assert.Zero(t, s.cloud.Outcomes().Ordered.API)
	})
}

func TestAnEditedRecordIsDropped(t *testing.T) {
	play(t, func(s *scene) {
		// The nodes are full and of the cheapest size, so there is no move to make.
		web := s.pool("web", small, 2)
		other := s.pool("other", large, 0, "max:200")
		nodes := nodesOf(web)
		s.deploy(harness.Pods{Name: "app", Count: 2, CPU: "1", Memory: "256Mi"}, nodes...)
		s.annotate(nodes[0], moveAnnotation, earlierRecord(nodes[0], web, other, -1, 1, 0))
		s.annotate(nodes[1], moveAnnotation, earlierRecord(nodes[1], web, other, 1, 150, 0))
		s.launch()
		s.waitFor("the records to go", func() bool {
			return !inMove(s.node(nodes[1])) && s.node(nodes[0]).Annotations[moveAnnotation] == ""
		})
		s.waitForRest()
		s.assertUntouched()
		for _, node := range nodes {
			assert.Regexp(t, "Warning.*"+node, s.Log())
		}
	})
}
