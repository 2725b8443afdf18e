//go:build e2e

package scaling

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMinDuringBuysAheadAndLetsGo(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"ordered by the autoscaler": {"--enforce-node-group-min-size"},
		"ordered by the library": nil} {
		playAs(t, name, func(t *testing.T, s *scene) {
			zone, err := time.LoadLocation("Asia/Kolkata")
			require.NoError(t, err)
			now := time.Now().In(zone).Truncate(time.Minute)
			threeNodes := func(from, to time.Duration) string {
				return "min-during:daily_" + now.Add(from).Format("1504") + "-" + now.Add(to).Format("1504") + ":3"
			}
			soon := s.pool("soon", small, 1, threeNodes(5*time.Minute, time.Hour))
			later := s.pool("later", small, 1, threeNodes(time.Hour, 2*time.Hour))
			ending := s.pool("ending", small, 3, threeNodes(-time.Hour, 2*time.Minute))
			s.join()
			s.startWith([]string{quickRefresh, "time_zone: " + zone.String()}, flags...)

			s.waitForSize(soon, 3)
			s.WaitFor("the window to close", func() bool {
				nodes := len(ending.State().Nodes)
				open := time.Now().Before(now.Add(2 * time.Minute))
				require.True(t, nodes == 3 || !open, "a node went inside its window")
				return !open
			})
			s.waitForSize(ending, 1)
			assert.Len(t, soon.State().Nodes, 3)
			assert.Equal(t, []int{2, 0, 0}, []int{ordered(soon), ordered(later), ordered(ending)})
		})
	}
}
