//go:build e2e

package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/nodes"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/report"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/why"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

var (
	commandsPercent = flag.Int("commands-percent", 100, "size of the clusters of TestCommandsAtScale, from 10 to 100")
	scrapeInterval  = flag.Duration(
		"scrape-interval",
		2*time.Minute,
		"time between the samples of TestPrometheusAtScale",
	)
)

// commandLimit is when a command is killed, so that a slow one still gives a figure.
const commandLimit = 5 * time.Minute

// TestCommandsAtScale times the commands that read a whole cluster. It needs no autoscaler.
func TestCommandsAtScale(t *testing.T) {
	require.True(t, 10 <= *commandsPercent && *commandsPercent <= 100, "-commands-percent must be from 10 to 100")
	for _, size := range []clusterSize{{nodes: 30, pods: 600, budgets: 20}, {nodes: 300, pods: 6000, budgets: 200},
		{nodes: 1000, pods: 30_000, budgets: 1000}} {
		t.Run(fmt.Sprint(size.nodes, "-nodes"), func(t *testing.T) {
			c := startLargeCluster(t, size.percent(*commandsPercent))
			file := filepath.Join(t.TempDir(), "recording.json")
			show := func(what string, took timing) {
				t.Logf(
					"%-28s %5.2f s, and %5.2f s of CPU; %s",
					what,
					took.clock.Seconds(),
					took.cpu.Seconds(),
					took.result,
				)
			}
			describeRecording := func(r struct{ Pods int }) string { return fmt.Sprint(r.Pods, " pods") }
			show("why node", timeWhyNode(t, c))
			show("nodes", timeCommand(t, c.laptop, 0, describeNodes, "nodes"))
			show("report", timeCommand(
				t,
				c.laptop,
				0,
				func(r report.Report) string { return fmt.Sprint(len(r.Workloads), " workloads") },
				"report",
			))
			show("savings", timeCommand(t, c.laptop, 0, describeSavings, "savings"))
			show("savings --timeout 5s", timeCommand(t, c.laptop, 5*time.Second, describeSavings, "savings"))
			show(
				"record --anonymize",
				timeCommand(t, c.laptop, 0, describeRecording, "record", "--anonymize", "--file="+file),
			)
			show("record", timeCommand(t, c.laptop, 0, describeRecording, "record", "--file="+file))
			show("nodes --from", timeCommand(t, c.laptop, 0, describeNodes, "nodes", "--from="+file))
			for _, pool := range c.cloud.Pools() {
				pool.SetTags(harness.Tags("enabled:true", "max:1000", "consolidate-after:5m")...)
			}
			show("nodes, with consolidation", timeCommand(t, c.laptop, 0, describeNodes, "nodes"))
		})
	}
}

// TestPrometheusAtScale times `savings` with two weeks of usage for 1,000 workloads, each of which was rolled out twice
// a week.
func TestPrometheusAtScale(t *testing.T) {
	const rollouts, between = 4, 84 * time.Hour
	c := startLargeCluster(t, clusterSize{nodes: 100, pods: 2100, budgets: 1000})
	now := time.Now()
	var past []harness.PastPod
	for i, pod := range c.pods {
		requests := pod.Spec.Containers[0].Resources.Requests
		use := func(at time.Time) (cpus, bytes float64) {
			load := 0.2 + 0.1*math.Sin(float64(at.Unix()+int64(i))/1e4)
			return load * max(requests.Cpu().AsApproximateFloat64(), 0.1),
				load * max(requests.Memory().AsApproximateFloat64(), 1e8)
		}
		for age := range rollouts {
			name := pod.Name
			if owner := pod.OwnerReferences[0]; age > 0 && owner.Kind == "ReplicaSet" {
				name = fmt.Sprintf("%s-bcdfghj%d-%d", pod.Labels[workloads.SetLabel], 4+age, i)
			}
			to := now.Add(-time.Duration(age) * between)
			past = append(past, harness.PastPod{
				Namespace: pod.Namespace,
				Name:      name,
				Container: pod.Spec.Containers[0].Name,
				From:      to.Add(-between),
				To:        to,
				Use:       use,
			})
		}
	}
	// The pods of a StatefulSet keep their names, so their samples must be in order.
	slices.Reverse(past)
	address := harness.StartPrometheus(t, past, *scrapeInterval)
	flag := "--prometheus=http://" + address
	took := timeCommand(t, c.laptop, 0, describeSavings, "savings", flag)
	queries := 0.0
	for _, handler := range []string{"query", "query_range", "series"} {
		queries += harness.Metric(address, `prometheus_http_requests_total{code="200",handler="/api/v1/`+handler+`"}`)
	}
	t.Logf("savings: %s with %.0f queries; %s", target(30).beside("%.1f s", took.clock.Seconds()), queries, took.result)
}

func describeNodes(list nodes.List) string {
	unsearched := 0
	for _, n := range list.Nodes {
		if n.Verdict == nodes.Unsearched {
			unsearched++
		}
	}
	return fmt.Sprintf("%d nodes, of which %d are unsearched", len(list.Nodes), unsearched)
}

// timing is one run of a command.
type timing struct {
	cpu, clock time.Duration
	// result shows whether the command did the work that was to be timed.
	result string
}

// timeWhyNode asks about the emptiest node, as that one is below the threshold and its pods must be placed elsewhere.
func timeWhyNode(t *testing.T, c largeCluster) timing {
	return timeCommand(
		t,
		c.laptop,
		0,
		func(a why.Answer) string { return "the verdict is " + string(a.Verdict) },
		"why",
		"node",
		c.emptiestNode,
	)
}

func describeSavings(r savings.Report) string {
	bills := []string{fmt.Sprintf("$%.0f a month", r.Monthly)}
	for _, step := range r.Steps {
		bills = append(bills, fmt.Sprintf("$%.0f with %s", step.Monthly, step.Name))
	}
	return fmt.Sprintf(
		"%s, $%.0f with %d pins, and %d requests %s",
		strings.Join(bills, ", "),
		r.Monthly-r.Saves-r.Pinned,
		len(r.Pins),
		len(r.Requests),
		r.Usage.Problem,
	)
}

// timeCommand runs a command with a --timeout, of which zero means none. It must succeed unless it runs out of time.
func timeCommand[T any](
	t *testing.T,
	laptop harness.Laptop,
	timeout time.Duration,
	describe func(T) string,
	args ...string,
) timing {
	binary := harness.Binary(t)
	ctx, cancel := context.WithTimeout(t.Context(), commandLimit)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, binary, append(args, "--timeout="+timeout.String(), "--output=json")...)
	cmd.Env = laptop.Env
	cmd.Stderr = &stderr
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
