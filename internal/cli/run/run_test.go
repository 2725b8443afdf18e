//go:build unix

package run

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/exit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/launcher"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

const (
	asCommand = "RUN_TEST_AS_COMMAND"
	timeout   = 2 * time.Minute
	// child stands in for the autoscaler. It tells what it was given, and exits when the test lets it.
	child = `#!/bin/sh
trap 'echo got TERM' TERM
cat "${2#--cloud-config=}"
echo "token=[$DIGITALOCEAN_ACCESS_TOKEN] started with $*"
while [ ! -e "$0.exit" ]; do sleep 0.05; done
exit 42
`
)

// TestMain lets the test binary be the command, which needs a process of its own to be sent signals.
func TestMain(m *testing.M) {
	if os.Getenv(asCommand) == "" {
		os.Exit(m.Run())
	}
	cmd := Command()
	cmd.SetArgs(os.Args[1:])
	var status exit.Status
	if err := cmd.Execute(); err != nil && !errors.As(err, &status) {
		status = exit.Failure
	}
	os.Exit(int(status))
}

type process struct {
	*exec.Cmd
	t   *testing.T
	dir string
}

func newCloud(tags ...string) *dokstest.Simulator {
	sim := dokstest.New()
	sim.AddPool(dokstest.PoolSpec{Name: "web", Count: 1, Tags: tags})
	return sim
}

func start(t *testing.T, sim *dokstest.Simulator, args ...string) process {
	t.Helper()
	server := httptest.NewServer(sim)
	t.Cleanup(server.Close)
	p := process{t: t, dir: t.TempDir()}
	config := fmt.Sprintf(`{"cluster_id": %q, "url": %q}`, dokstest.ClusterID, server.URL)
	require.NoError(t, os.WriteFile(p.file("config"), []byte(config), 0o600))
	require.NoError(t, os.WriteFile(p.file("child"), []byte(child), 0o700))
	log, err := os.Create(p.file("log"))
	require.NoError(t, err)

	p.Cmd = exec.CommandContext(
		t.Context(),
		os.Args[0],
		append([]string{"--autoscaler-binary", p.file("child"), "--cloud-config", p.file("config")}, args...)...)
	p.Env = []string{asCommand + "=1", "PATH=" + os.Getenv("PATH"), "DIGITALOCEAN_ACCESS_TOKEN=" + dokstest.Token}
	p.Stdout = log
	p.Stderr = log
	require.NoError(t, p.Start())
	require.NoError(t, log.Close())
	return p
}

func (p process) file(name string) string { return filepath.Join(p.dir, name) }

func (p process) log() string {
	data, _ := os.ReadFile(p.file("log"))
	return string(data)
}

func (p process) waitFor(text string) {
	p.t.Helper()
	if !assert.Eventually(p.t, func() bool { return strings.Contains(p.log(), text) }, timeout, 10*time.Millisecond) {
		p.t.Fatalf("no %q in:\n%s", text, p.log())
	}
}

func (p process) socket() string {
	return regexp.MustCompile(`address: unix://(\S+)`).FindStringSubmatch(p.log())[1]
}

func (p process) status() int {
	_ = p.Wait()
	return p.ProcessState.ExitCode()
}

func (p process) finish() {
	p.t.Helper()
	require.NoError(p.t, os.WriteFile(p.file("child.exit"), nil, 0o600))
	assert.Equal(p.t, 42, p.status())
}

func TestServesUntilTheChildHasExited(t *testing.T) {
	p := start(t, newCloud(), "--cloud-provider=digitalocean", "--nodes=1:7:web", "--namespace", "ours")
	p.waitFor("started with")
	assert.Regexp(t, `token=\[\] started with --cloud-provider=externalgrpc .* --namespace ours\n`, p.log())
	assert.NotContains(t, p.log(), "kube-system")

	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	p.waitFor("got TERM")
	conn, err := grpc.NewClient("unix://"+p.socket(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	reply, err := protos.NewCloudProviderClient(conn).NodeGroups(t.Context(), &protos.NodeGroupsRequest{})
	require.NoError(t, err)
	require.NoError(t, conn.Close())
	require.Len(t, reply.GetNodeGroups(), 1)
	assert.EqualValues(t, 7, reply.GetNodeGroups()[0].GetMaxSize())

	p.finish()
	assert.NoDirExists(t, filepath.Dir(p.socket()))
}

func TestWarnings(t *testing.T) {
	p := start(t, newCloud(pooltags.Prefix+"enabled:true", pooltags.Prefix+"priority:1"), "--", "--scan-interval=1s")
	p.finish()
	for _, warning := range []string{"holds the lease", "priority tags are not applied", "ignores what follows"} {
		assert.Contains(t, p.log(), warning)
	}
}

func TestStartingNodesAreLookedUpInTheChildsCluster(t *testing.T) {
	sim := newCloud(pooltags.Prefix + "enabled:true")
	sim.SetTimings(dokstest.Timings{})
	sim.Pools()[0].Resize(3)
	noNodes := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"apiVersion": "v1", "kind": "NodeList"}`)
	}))
	defer noNodes.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, fmt.Appendf(
		nil,
		"{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "+
			"%q}}]}",
		noNodes.URL,
	), 0o600))

	with := start(t, sim, "--kubeconfig", kubeconfig)
	without := start(t, sim)
	with.finish()
	assert.Regexp(t, `Found nodes that are still starting.* nodes=2`, with.log())
	without.finish()
	assert.Regexp(t, `may buy them again.*pass --kubeconfig`, without.log())
}

func TestTheChildWaitsForThePools(t *testing.T) {
	sim := newCloud()
	sim.Inject(dokstest.Fault{Status: 503})
	recovers := start(t, sim)
	stopped := start(t, sim)
	for _, p := range []process{recovers, stopped} {
		p.waitFor("503")
		assert.NotContains(t, p.log(), "Starting the autoscaler")
	}

	require.NoError(t, stopped.Process.Signal(syscall.SIGTERM))
	assert.Zero(t, stopped.status())
	assert.NotContains(t, stopped.log(), "Starting the autoscaler")

	sim.ClearFaults()
	recovers.finish()
}

func TestTheChildDiesWithTheProvider(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a parent-death signal")
	}
	p := start(t, newCloud())
	p.waitFor("started with")
	t.Cleanup(func() { _ = os.RemoveAll(filepath.Dir(p.socket())) })
	childRuns := func() bool {
		commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, file := range commands {
			if line, _ := os.ReadFile(file); bytes.HasPrefix(line, []byte("/bin/sh\x00"+p.file("child"))) {
				return true
			}
		}
		return false
	}
	require.True(t, childRuns())

	require.NoError(t, p.Process.Kill())
	assert.Equal(t, -1, p.status())
	assert.Eventually(t, func() bool { return !childRuns() }, timeout, 10*time.Millisecond)
}

func TestBadInputStartsNothing(t *testing.T) {
	for flag, want := range map[string]string{
		"--cloud-config=/no/such/file":      "/no/such/file",
		"--cloud-config=":                   "no cluster_id",
		"--autoscaler-binary=" + os.Args[0]: "is doks-autoscaler itself",
		"--nodes=5:1:web":                   "5:1:web",
		"--rollout-deployment=us":           "pass --kubeconfig",
	} {
		p := start(t, newCloud(), flag)
		assert.EqualValues(t, exit.Failure, p.status(), flag)
		assert.Contains(t, p.log(), want)
		assert.NotContains(t, p.log(), "started with")
	}
}

func TestHelpListsOnlyFlagsThatAreOurs(t *testing.T) {
	cmd := Command()
	help := &strings.Builder{}
	cmd.SetOut(help)
	cmd.SetArgs([]string{"--unknown", "-h"})
	require.NoError(t, cmd.Execute())

	_, table, _ := strings.Cut(help.String(), "Flags:")
	flags := regexp.MustCompile(`--[a-z-]+`).FindAllString(table, -1)
	require.NotEmpty(t, flags)
	for _, flag := range flags {
		if flag != "--dry-run" && flag != "--surge" {
			flag += "=digitalocean"
		}
		args, err := launcher.Parse([]string{flag})
		require.NoError(t, err)
		assert.NotContains(t, args.ChildArgs(""), flag)
	}
}
