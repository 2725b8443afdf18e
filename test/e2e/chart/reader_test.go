//go:build e2e

package chart

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// readersShell keeps variables from one block to the next, and answers yes. It adapts three programs:
//   - There is no registry, so `make push` only prints what it would do. The tests have built the binary already.
//   - The pod that Helm installs must reach the simulator.
//   - The kubeconfig's address does not name a DOKS cluster, so our commands are told to use it. `pools set` gets a
//     shorter consolidate-after if the test has set QUIET_TIME.
const readersShell = `
make() { command make -n "$@" >/dev/null; }
helm() {
	[ "$1" = uninstall ] || set -- "$@" --set "cloudConfig.url=$DIGITALOCEAN_API_URL,cloudConfig.refresh_interval=1s"
	command helm "$@"
}
doks-autoscaler() { "$BINARY" "${@/#5m/${QUIET_TIME:-5m}}" --kubeconfig "$KUBECONFIG"; }
[ ! -e ~/env ] || . ~/env
trap 'export -p >~/env' EXIT
set -o pipefail
exec <<<y
`

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// reader follows pages of the manual on a cluster of its own, and runs the chart's pod as a kubelet would.
type reader struct {
	cluster
	cloud  *harness.Cloud
	laptop harness.Laptop
	// stock is the real autoscaler. Without one, a stand-in calls the provider, and nothing buys for pending pods.
	stock      string
	daemon     *harness.Process
	generation int64
}

// checks maps a text to what is done after the first block that contains it. It gets the block's output.
type checks map[string]func(output string)

func newReader(t *testing.T, addPools func(*harness.Cloud)) *reader {
	t.Helper()
	mustRun(t, "helm", "version")
	r := &reader{
		cluster: startCluster(t, harness.ClusterOptions{}),
		cloud:   harness.StartCloud(t),
		stock:   os.Getenv("CLUSTER_AUTOSCALER_BIN"),
	}
	addPools(r.cloud)
	r.JoinNodes(r.cloud, harness.NodeOptions{})
	r.laptop = r.Laptop(r.cloud, harness.Binary(t))
	r.laptop.Env = append(r.laptop.Env, "BINARY="+harness.Binary(t))
	r.run("echo $DIGITALOCEAN_ACCESS_TOKEN >~/token")
	return r
}

func (r *reader) run(script string) string {
	r.t.Helper()
	return r.laptop.Run(readersShell + script)
}

// install is for the guides that begin with the chart installed. Its pod goes to the system pool.
func (r *reader) install() {
	r.t.Helper()
	r.deploy(
		"cloudConfig.url="+r.cloud.URL,
		"cloudConfig.refresh_interval=1s",
		"tolerations[0].operator=Exists",
		"nodeSelector."+strings.ReplaceAll(harness.PoolLabel, ".", `\.`)+"="+harness.SystemPool,
	)
	r.runThePod()
}

// follow runs every sh block of a page below docs, in order.
func (r *reader) follow(page string, after checks) {
	r.t.Helper()
	for _, block := range shellBlock.FindAllStringSubmatch(readFile(r.t, harness.Root(), "docs",
		filepath.FromSlash(page)), -1) {
		output := r.run(block[1])
		r.t.Logf("%s:\n%s\n%s", page, block[1], output)
		r.runThePod()
		for text, check := range after {
			if strings.Contains(block[1], text) {
				delete(after, text)
				check(output)
			}
		}
	}
	require.Empty(r.t, after, "%s has no block for these checks", page)
}

// runThePod starts, restarts or stops the daemon, if the Deployment has changed.
func (r *reader) runThePod() {
	r.t.Helper()
	var generation int64
	deployment, err := r.Client.AppsV1().Deployments(name).Get(r.t.Context(), name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		require.NoError(r.t, err)
		generation = deployment.Generation
	}
	if generation == r.generation {
		return
	}
	if r.generation != 0 {
		r.daemon.Stop()
	}
	r.generation = generation
	if generation == 0 {
		return
	}
	metrics := harness.FreeAddress(r.t)
	r.daemon = r.newPod(deployment.Spec.Template.Spec).startProcess(0, append(harness.FastFlags(),
		"--autoscaler-binary="+cmp.Or(r.stock, harness.StandInBinary(r.t)), "--leader-elect=false",
		"--address="+harness.FreeAddress(r.t), "--metrics-address="+metrics)...)
	r.daemon.WaitFor("the daemon to lead", func() bool {
		return harness.Metric(metrics, "doks_autoscaler_active") == 1
	})
}
