//go:build e2e

package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/why"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

var commandsPercent = flag.Int("commands-percent", 100, "size of the clusters of TestCommandsAtScale, from 10 to 100")

// commandLimit is when a command is killed, so that a slow one still gives a figure.
const commandLimit = 5 * time.Minute

// TestCommandsAtScale times `why node` and `savings` in large clusters. It needs no autoscaler.
func TestCommandsAtScale(t *testing.T) {
	require.True(t, 10 <= *commandsPercent && *commandsPercent <= 100, "-commands-percent must be from 10 to 100")
	t.Run("300-nodes", func(t *testing.T) {
		c := startLargeCluster(t, clusterSize{nodes: 300, pods: 6000, budgets: 200}.percent(*commandsPercent))
		whyNode, saved := timeWhyNode(t, c), timeSavings(t, c)
		t.Logf("CPU time\nwhy node: %s; %s\nsavings:  %s; %s",
			target(1).beside("%.2f s", whyNode.cpu.Seconds()), whyNode.result, target(5).beside("%.2f s", saved.cpu.Seconds()), saved.result)
	})
	t.Run("1000-nodes", func(t *testing.T) {
		c := startLargeCluster(t, clusterSize{nodes: 1000, pods: 30_000, budgets: 1000}.percent(*commandsPercent))
		whyNode, saved := timeWhyNode(t, c), timeSavings(t, c)
		hurried := timeCommand(t, c.laptop, 3*time.Second, describeSavings, "savings")
		t.Logf("Time on the clock\nwhy node: %s; %s\nsavings:  %s; %s\nsavings --timeout 3s: %.2f s; %s",
			target(10).beside("%.2f s", whyNode.clock.Seconds()), whyNode.result, target(20).beside("%.2f s", saved.clock.Seconds()), saved.result,
			hurried.clock.Seconds(), hurried.result)
	})
}

// timing is one run of a command.
type timing struct {
	cpu, clock time.Duration
	// result shows whether the command did the work that was to be timed.
	result string
}

// timeWhyNode asks about the emptiest node, as that one is below the threshold and its pods must be placed elsewhere.
func timeWhyNode(t *testing.T, c largeCluster) timing {
	return timeCommand(t, c.laptop, 0, func(a why.Answer) string { return "the verdict is " + string(a.Verdict) }, "why", "node", c.emptiestNode)
}

func timeSavings(t *testing.T, c largeCluster) timing {
	return timeCommand(t, c.laptop, 0, describeSavings, "savings")
}

func describeSavings(r savings.Report) string {
	bills := []string{fmt.Sprintf("$%.0f a month", r.Monthly)}
	for _, step := range r.Steps {
		bills = append(bills, fmt.Sprintf("$%.0f with %s", step.Monthly, step.Name))
	}
	return strings.Join(bills, ", ")
}

// timeCommand runs a command with a --timeout, of which zero means none. It must succeed unless it runs out of time.
func timeCommand[T any](t *testing.T, laptop harness.Laptop, timeout time.Duration, describe func(T) string, args ...string) timing {
	binary := harness.Binary(t)
	ctx, cancel := context.WithTimeout(t.Context(), commandLimit)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, binary, append(args, "--timeout="+timeout.String(), "--output=json")...)
	cmd.Env, cmd.Stderr = laptop.Env, &stderr
	start := time.Now()
	out, err := cmd.Output()
	took := timing{clock: time.Since(start)}
	require.NotNil(t, cmd.ProcessState, "starting %v: %v", args, err)
	took.cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	switch {
	case err != nil && ctx.Err() != nil:
		took.result = "it was killed before it finished"
	case err != nil && timeout > 0 && took.clock >= timeout:
		took.result = "it gave up: " + strings.TrimSpace(stderr.String())
	default:
		require.NoError(t, err, "%v\n%s", args, &stderr)
		var answer T
		require.NoError(t, json.Unmarshal(out, &answer))
		took.result = describe(answer)
	}
	return took
}
