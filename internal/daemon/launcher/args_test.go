package launcher

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parse(t *testing.T, line string) Args {
	t.Helper()
	args, err := Parse(strings.Fields(line))
	require.NoError(t, err)
	return args
}

func TestOurFlagsAreTakenInEverySpelling(t *testing.T) {
	for _, line := range []string{
		"--cloud-provider=digitalocean --cloud-config=a=b.yaml",
		"--cloud-provider digitalocean --cloud-config a=b.yaml",
		"--cloud_provider digitalocean --cloud_config=a=b.yaml",
		"--cloud-provider=aws --cloud-config=old --cloud-config a=b.yaml --cloud-provider=digitalocean",
	} {
		args := parse(t, line)
		assert.Equal(t, "a=b.yaml", args.CloudConfig, line)
		assert.Empty(t, args.passed, line)
	}

	args := parse(
		t,
		"--nodes=1:2:a --nodes 0:3:b --autoscaler_binary /ca --autoscaler-version=1.34.3 --metrics-address :1 "+
			"--rollout-deployment=d",
	)
	assert.Equal(t, []string{"1:2:a", "0:3:b"}, args.NodeSpecs)
	assert.Equal(t, []string{"/ca", "1.34.3", ":1", "d"}, []string{
		args.Binary,
		args.AutoscalerVersion,
		args.MetricsAddress,
		args.RolloutDeployment,
	})
	assert.Empty(t, args.passed)
}

func TestOtherFlagsArePassedAsWritten(t *testing.T) {
	const before, after = "--scan_interval 5s --leader-elect",
		"--expendable-pods-priority-cutoff -10 --namespace ns --kubeconfig=k --vmodule=a=4 --cloud-config-x=1"
	args := parse(t, before+" --cloud-config c "+after)

	assert.Equal(t, strings.Fields(before+" "+after), args.passed)
	assert.Equal(t, []string{"c", "ns", "k"}, []string{args.CloudConfig, args.Namespace, args.Kubeconfig})
}

func TestVerbosityIsShared(t *testing.T) {
	for _, line := range []string{"-v4", "-v=4", "-v 4", "--v=4", "--v 4", "-v1 --v=4"} {
		args := parse(t, line)
		assert.Equal(t, 4, args.Verbosity, line)
		assert.Equal(t, strings.Fields(line), args.passed, line)
	}
}

func TestDoubleDashEndsTheFlags(t *testing.T) {
	args := parse(t, "--cloud-config=a -- --cloud-config=b --help")

	assert.Equal(t, "a", args.CloudConfig)
	assert.False(t, args.Help)
	assert.Equal(t, []string{"--cloud-config=b", "--help"}, args.Ignored)
	assert.Equal(t, []string{"--", "--cloud-config=b", "--help"}, args.passed)
}

func TestBadCommandLines(t *testing.T) {
	for line, want := range map[string]string{
		"--cloud-provider=aws":                      "use --cloud-provider=digitalocean",
		"--cloud-config":                            "--cloud-config needs a value",
		"-cloud-config=f":                           "write --cloud-config",
		"--expander=cheapest --grpc-expander-url=x": "one gRPC expander",
		"-v loud": "whole number",
	} {
		_, err := Parse(strings.Fields(line))
		assert.ErrorContains(t, err, want, line)
	}
}

func TestDefaultsComeFirst(t *testing.T) {
	assert.Equal(t, []string{
		"--cloud-provider=externalgrpc",
		"--cloud-config=/client.yaml",
		"--expander=grpc,priority,least-waste",
		"--enforce-node-group-min-size=true",
		"--node-info-cache-expire-time=1m",
		"--startup-taint=readiness.k8s.io/DOKSCriticalComponentsReady",
		"--startup-taint=node.cilium.io/agent-not-ready",
		"--balancing-ignore-label=doks.digitalocean.com/node-id",
		"--balancing-ignore-label=doks.digitalocean.com/node-pool",
		"--balancing-ignore-label=doks.digitalocean.com/node-pool-id",
		"--balancing-ignore-label=doks.digitalocean.com/version",
		"--namespace=ns",
		"--startup-taint=mine",
	}, parse(t, "--namespace=ns --startup-taint=mine").ChildArgs("--cloud-provider=externalgrpc",
		"--cloud-config=/client.yaml"))
}

func TestTheUsersChoiceReplacesADefault(t *testing.T) {
	for line, replaced := range map[string]string{
		"--enforce_node_group_min_size=false": "--enforce-node-group-min-size",
		"--node-info-cache-expire-time 1h":    "--node-info-cache-expire-time=",
		"--balancing-label=team":              "--balancing-ignore-label",
	} {
		got := strings.Join(parse(t, line).ChildArgs("c"), " ")
		assert.NotContains(t, got, replaced)
		assert.True(t, strings.HasSuffix(got, line), got)
	}
}

func TestCheapestBecomesTheAutoscalersOwnFlags(t *testing.T) {
	for line, want := range map[string]string{
		"":                                   "grpc,least-waste",
		"--expander=cheapest,price":          "grpc,price",
		"--expander=least-waste,cheapest":    "least-waste,grpc",
		"--expander=priority,cheapest":       "grpc,priority,least-waste",
		"--expander=cheapest,priority":       "grpc,priority",
		"--expander random":                  "random",
		"--expander=priority,least-waste":    "priority,least-waste",
		"--expander=grpc":                    "grpc",
		"--namespace=a --grpc-expander-url=": "priority,least-waste",
	} {
		args := parse(t, line)
		assert.Equal(t, "--expander="+want, args.ChildArgs()[0], line)
		assert.Equal(t, line == "" || strings.Contains(line, "cheapest"), args.UsesCheapest(), line)
	}
}

func TestReadsPriorities(t *testing.T) {
	for line, want := range map[string]bool{
		"":                                false,
		"--namespace=kube-system":         false,
		"--namespace=ns":                  true,
		"--namespace=ns --expander=price": false,
		"--namespace=ns --expander price,priority": true,
	} {
		assert.Equal(t, want, parse(t, line).ReadsPriorities(), line)
	}
}

func TestCSIAwareSchedulingIsTurnedOffFrom137(t *testing.T) {
	const flag = "--enable-csi-node-aware-scheduling"
	for _, c := range []struct {
		version     string
		given, want []string
	}{{"", nil, nil}, {"1.36.0", nil, nil}, {"1.37.0", nil, []string{flag + "=false"}},
		{"1.37.0", []string{flag}, []string{flag}}} {
		args, err := Parse(c.given)
		require.NoError(t, err)
		args.BinaryVersion = c.version
		assert.ElementsMatch(
			t,
			c.want,
			slices.DeleteFunc(args.ChildArgs(), func(arg string) bool { return !strings.HasPrefix(arg, flag) }),
			c.version,
		)
	}
}

func TestEveryReadinessTaintIsAStartupTaintFrom136(t *testing.T) {
	for version, prefixes := range map[string][]string{"": nil, "1.35.2": nil, "1.36.0": {"readiness.k8s.io/"}} {
		args := parse(t, "-v=2 --startup-taint example.com/mine")
		args.BinaryVersion = version
		known := StartupTaints(args.ChildArgs())
		assert.Equal(t, prefixes, known.Prefixes, version)
		assert.Contains(t, known.Keys, "example.com/mine")
	}
}

func TestADryRunIsNeverMistakenForARealOne(t *testing.T) {
	for line, want := range map[string]bool{"--dry-run": true, "--dry_run -v=2": true, "--dry-run=true": true,
		"--dry-run=false": false} {
		args, err := Parse(strings.Fields(line))
		require.NoError(t, err, line)
		assert.Equal(t, want, args.DryRun, line)
	}
	for line, want := range map[string]bool{"": true, "--surge": true, "--surge=false -v=2": false} {
		args, err := Parse(strings.Fields(line))
		require.NoError(t, err)
		assert.Equal(t, want, args.Surge, line)
	}
	for _, line := range []string{"--dry-run=yes", "--dry-run=", "--dry-run false", "-dry-run"} {
		_, err := Parse(strings.Fields(line))
		assert.ErrorContains(t, err, "--dry-run", line)
	}
}
