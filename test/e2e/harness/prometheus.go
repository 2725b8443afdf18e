package harness

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// PastPod is a container of a pod, as it has been scraped over some time.
type PastPod struct {
	Namespace, Name, Container string
	From, To                   time.Time
	// Use returns the CPUs and the bytes that it used at a moment.
	Use func(time.Time) (cpus, bytes float64)
	// KilledAtBytes, unless it is zero, is the limit at which it was killed for its memory.
	KilledAtBytes float64
}

// StartPrometheus starts a real one that has scraped some pods at an interval, and returns its address.
func StartPrometheus(t testing.TB, pods []PastPod, interval time.Duration) string {
	t.Helper()
	for _, program := range []string{"prometheus", "promtool"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("%s is not in PATH; make e2e installs it", program)
		}
	}
	dir := t.TempDir()
	samples := filepath.Join(dir, "samples.txt")
	data := filepath.Join(dir, "data")
	file, err := os.Create(samples)
	require.NoError(t, err)
	buffered := bufio.NewWriter(file)
	writeSamples(buffered, pods, interval)
	require.NoError(t, buffered.Flush())
	require.NoError(t, file.Close())
	backfill := exec.CommandContext(
		t.Context(),
		"promtool",
		"tsdb",
		"create-blocks-from",
		"openmetrics",
		"--max-block-duration=1458h",
		samples,
		data,
	)
	out, err := backfill.CombinedOutput()
	require.NoError(t, err, "%s", out)

	address := FreeAddress(t)
	process := StartProcess(
		t,
		"prometheus",
		exec.Command("prometheus", "--config.file="+WriteFile(t, "prometheus.yaml", "{}"),
			"--storage.tsdb.path="+data, "--storage.tsdb.retention.time=1y", "--web.listen-address="+address),
	)
	process.WaitFor("Prometheus to be ready", func() bool {
		_, ready := Get(address, "/-/ready")
		return ready
	})
	return address
}

// writeSamples writes OpenMetrics. Its writer keeps any error for the caller.
func writeSamples(w io.Writer, pods []PastPod, interval time.Duration) {
	var line []byte
	series := func(pod PastPod, metric, moreLabels string, value func(time.Time) float64) {
		name := fmt.Sprintf(
			"%s{namespace=%q,pod=%q,container=%q%s} ",
			metric,
			pod.Namespace,
			pod.Name,
			pod.Container,
			moreLabels,
		)
		for at := pod.From; at.Before(pod.To); at = at.Add(interval) {
			line = strconv.AppendFloat(append(line[:0], name...), value(at), 'f', -1, 64)
			line = strconv.AppendInt(append(line, ' '), at.Unix(), 10)
			_, _ = w.Write(append(line, '\n'))
		}
	}
	for _, pod := range pods {
		seconds := 0.0
		series(pod, "container_cpu_usage_seconds_total", "", func(at time.Time) float64 {
			cpus, _ := pod.Use(at)
			seconds += cpus * interval.Seconds()
			return float64(int64(1000*seconds)) / 1000
		})
		series(pod, "container_memory_working_set_bytes", "", func(at time.Time) float64 {
			_, bytes := pod.Use(at)
			return float64(int64(bytes))
		})
		if pod.KilledAtBytes > 0 {
			series(
				pod,
				"kube_pod_container_status_last_terminated_reason",
				`,reason="OOMKilled"`,
				func(time.Time) float64 { return 1 },
			)
			series(pod, "kube_pod_container_resource_limits", `,resource="memory"`, func(time.Time) float64 {
				return pod.KilledAtBytes
			})
		}
	}
	_, _ = io.WriteString(w, "# EOF\n")
}
