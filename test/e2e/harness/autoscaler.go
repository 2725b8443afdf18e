package harness

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/launcher"
)

// CloudProvider is a value of the autoscaler's --cloud-provider.
type CloudProvider string

// The ways in which an autoscaler can reach the cloud.
const (
	ExternalGRPC CloudProvider = "externalgrpc" // through `serve`
	Launched     CloudProvider = "run"          // as the child of `run`, which is not one of the autoscaler's values
	CompiledIn   CloudProvider = "doks"         // through cloudprovider/builtin
	Upstream     CloudProvider = "digitalocean" // the autoscaler's own provider
)

// ChosenProvider returns the provider that CLUSTER_AUTOSCALER_PROVIDER names.
func ChosenProvider() CloudProvider {
	return cmp.Or(CloudProvider(os.Getenv("CLUSTER_AUTOSCALER_PROVIDER")), ExternalGRPC)
}

// AutoscalerBinary returns CLUSTER_AUTOSCALER_BIN, or skips the test.
func AutoscalerBinary(t testing.TB) string {
	t.Helper()
	path := os.Getenv("CLUSTER_AUTOSCALER_BIN")
	if path == "" {
		t.Skip(
			"needs an autoscaler: set CLUSTER_AUTOSCALER_BIN to a copy of /cluster-autoscaler from the official image",
		)
	}
	return path
}

// KnowsTaintPrefixes reports whether that autoscaler is known to have --startup-taint-prefix, which came with 1.36.
func KnowsTaintPrefixes(t testing.TB) bool {
	t.Helper()
	binary, err := launcher.FindBinary(AutoscalerBinary(t))
	require.NoError(t, err)
	release, err := version.ParseGeneric(binary.Version)
	return err == nil && release.AtLeast(version.MajorMinor(1, 36))
}

// FastFlags make an autoscaler loop every second and remove a node within seconds.
func FastFlags() []string {
	return []string{
		"--scan-interval=1s", "--scale-down-unneeded-time=4s", "--unremovable-node-recheck-timeout=1s",
		"--scale-down-delay-after-add=0s", "--scale-down-delay-after-delete=0s", "--scale-down-delay-after-failure=1s",
		"--node-delete-delay-after-taint=0s", "--kube-client-qps=100", "--kube-client-burst=200",
	}
}

// AutoscalerOptions shapes an autoscaler and its provider.
type AutoscalerOptions struct {
	Provider CloudProvider // default ChosenProvider
	Config   []string      // further lines of the cloud config
	Flags    []string      // the autoscaler's; they override FastFlags
	// DefaultTimes leaves FastFlags out.
	DefaultTimes bool
	Env          []string // further variables for every process
	// PromptReads leaves the cloud's lag as it is; see [Cloud.TrailWrites].
	PromptReads bool
	// StandIn replaces the autoscaler with a program that calls the provider in every loop, and never buys or drains.
	// It needs no CLUSTER_AUTOSCALER_BIN.
	StandIn bool
}

// Autoscaler is a running cluster-autoscaler.
type Autoscaler struct {
	*Process
	Provider                          *Provider // nil unless it goes through `serve`
	MetricsAddress, OurMetricsAddress string

	cluster *Cluster
	cloud   *Cloud
	options AutoscalerOptions
}

// StartAutoscaler starts the autoscaler, and `serve` if it needs it, and waits for its first loop.
func (c *Cluster) StartAutoscaler(cloud *Cloud, options AutoscalerOptions) *Autoscaler {
	c.t.Helper()
	options.Provider = cmp.Or(options.Provider, ChosenProvider())
	if !options.PromptReads {
		cloud.TrailWrites()
	}
	a := &Autoscaler{cluster: c, cloud: cloud, options: options}
	a.start()
	return a
}

// Restart kills the autoscaler and starts another. `serve`, if there is one, keeps running.
func (a *Autoscaler) Restart() {
	a.t.Helper()
	a.Kill()
	a.start()
}

// RestartWithProvider kills the autoscaler and `serve`, and starts both anew.
func (a *Autoscaler) RestartWithProvider() {
	a.t.Helper()
	a.Shutdown()
	a.Provider = nil
	a.start()
}

// Shutdown kills the autoscaler and `serve`.
func (a *Autoscaler) Shutdown() {
	a.Kill()
	if a.Provider != nil {
		a.Provider.Kill()
	}
}

func (a *Autoscaler) start() {
	t := a.cluster.t
	t.Helper()
	binary, err := launcher.FindBinary(a.binary())
	require.NoError(t, err)
	a.MetricsAddress = FreeAddress(t)
	args := []string{
		"--cloud-config=" + a.cloudConfig(binary),
		"--kubeconfig=" + a.cluster.Kubeconfig,
		"--address=" + a.MetricsAddress,
		"--leader-elect=false",
		"-v=2",
	}
	if !a.options.DefaultTimes {
		args = append(args, FastFlags()...)
	}
	var cmd *exec.Cmd
	if a.options.Provider == Launched {
		a.OurMetricsAddress = FreeAddress(t)
		cmd = exec.Command(
			Binary(t),
			"run",
			"--autoscaler-binary="+binary.Path,
			"--namespace=default",
			"--metrics-address="+a.OurMetricsAddress,
		)
	} else {
		cmd = exec.Command(
			binary.Path,
			"--cloud-provider="+string(a.options.Provider),
			"--startup-taint="+StartupTaint,
			"--expander=least-waste",
		)
	}
	if a.Provider != nil {
		a.OurMetricsAddress = a.Provider.MetricsAddress
		args = append(args, a.Provider.ExpanderFlags...)
	}
	cmd.Args, cmd.Env = slices.Concat(cmd.Args, args, a.options.Flags), append(os.Environ(), a.options.Env...)
	a.Process = StartProcess(t, "autoscaler", cmd)
	a.WaitFor("the autoscaler's first loop", func() bool { return a.Loops() > 0 })
}

func (a *Autoscaler) binary() string {
	t := a.cluster.t
	t.Helper()
	if !a.options.StandIn {
		return AutoscalerBinary(t)
	}
	return StandInBinary(t)
}

// StandInBinary returns the program that [AutoscalerOptions] describes.
func StandInBinary(t testing.TB) string {
	t.Helper()
	path, err := buildStandIn()
	require.NoError(t, err)
	return path
}

// cloudConfig returns the file for the autoscaler's --cloud-config, after starting `serve` if need be.
func (a *Autoscaler) cloudConfig(binary launcher.Binary) string {
	t := a.cluster.t
	t.Helper()
	if a.options.Provider == Upstream { // reads JSON only
		return a.cloud.writeUpstreamConfig()
	}
	config := a.cloud.WriteConfig(a.options.Config...)
	if a.options.Provider != ExternalGRPC {
		return config
	}
	if a.Provider == nil {
		address := FreeAddress(t)
		cert := filepath.Join(t.TempDir(), "expander.crt")
		a.Provider = StartProvider(
			t,
			config,
			"--autoscaler-version="+binary.Version,
			"--kubeconfig="+a.cluster.Kubeconfig,
			"--expander-listen="+address,
			"--expander-cert="+cert,
		)
		a.Provider.ExpanderFlags = []string{
			"--expander=grpc,least-waste",
			"--grpc-expander-url=" + address,
			"--grpc-expander-cert=" + cert,
		}
		a.Provider.WaitUntilReady()
	}
	return WriteFile(t, "grpc.yaml", fmt.Sprintf("address: %s\ngrpc_timeout: 35s\n", a.Provider.Address))
}

// Loops returns how many loops the autoscaler has finished.
func (a *Autoscaler) Loops() int {
	return int(Metric(a.MetricsAddress, `cluster_autoscaler_function_duration_seconds_count{function="main"}`))
}

// MinSize returns the min of a node group as the stand-in was told in its last loop.
func (a *Autoscaler) MinSize(group string) int {
	return int(Metric(a.MetricsAddress, fmt.Sprintf("standin_min_size{group=%q}", group)))
}

// WaitLoops waits for n more loops. It is how a test gives the autoscaler the chance to do something wrong.
func (a *Autoscaler) WaitLoops(n int) {
	a.t.Helper()
	until := a.Loops() + n
	a.WaitFor(fmt.Sprintf("%d loops", n), func() bool { return a.Loops() >= until })
}

// Moves counts the moves in the log of `run`.
func (a *Autoscaler) Moves() (started, finished, ended int) {
	log := a.Log()
	finished = strings.Count(log, "Finished a move")
	return strings.Count(log, "Starting a move"), finished,
		finished + strings.Count(log, "a move failed") + strings.Count(log, "Called off a move")
}
