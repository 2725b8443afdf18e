// Package launcher runs a stock cluster-autoscaler as a child process: it reads the autoscaler's
// command line, finds its binary, and supervises it.
package launcher

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// SystemNamespace is the autoscaler's default, and where DOKS runs its managed one.
const SystemNamespace = "kube-system"

// Args is a command line for the autoscaler, split into what is ours and what is the child's.
type Args struct {
	// These are ours, and do not reach the child.
	Binary              string
	AutoscalerVersion   string
	CloudConfig         string
	MetricsAddress      string
	RolloutDeployment   string
	NodeSpecs           []string
	Help, DryRun, Surge bool

	// These are the child's, and we read them too.
	Namespace  string
	Kubeconfig string
	Verbosity  int

	// BinaryVersion is the child's, once it has been found. It decides which flags the child knows.
	BinaryVersion string

	// Ignored is what follows "--". The child gets it, and does not read it as flags.
	Ignored []string

	expander      string
	cloudProvider string
	passed        []string
	given         map[string]bool // the names of the passed flags
}

// Parse reads a command line by pflag's rules. pflag itself cannot do it: it drops unknown flags,
// and which flags exist depends on the child's version.
func Parse(argv []string) (Args, error) {
	args := Args{Surge: true, Namespace: SystemNamespace, cloudProvider: "digitalocean", given: map[string]bool{}}
	flags := args.flags()
	for len(argv) > 0 {
		if argv[0] == "--" {
			args.Ignored = argv[1:]
			args.passed = append(args.passed, argv...)
			break
		}
		used, err := args.take(flags, argv)
		if err != nil {
			return Args{}, err
		}
		argv = argv[used:]
	}
	if !slices.Contains([]string{"digitalocean", "doks", "externalgrpc"}, args.cloudProvider) {
		return Args{}, fmt.Errorf(
			"--cloud-provider=%s: this autoscaler serves DigitalOcean alone; use --cloud-provider=digitalocean",
			args.cloudProvider,
		)
	}
	if args.UsesCheapest() && args.hasOwnGRPCExpander() {
		return Args{}, fmt.Errorf(
			"--expander=%s: the autoscaler calls one gRPC expander, and cheapest is one; drop either it or grpc with "+
				"its flags",
			args.expander,
		)
	}
	return args, nil
}

// flag is a flag with a value that we need.
type flag struct {
	set    func(value string) error
	shared bool // the child gets it too
}

func (a *Args) flags() map[string]flag {
	text := func(field *string) func(string) error {
		return func(value string) error { *field = value; return nil }
	}
	return map[string]flag{
		"autoscaler-binary":  {set: text(&a.Binary)},
		"autoscaler-version": {set: text(&a.AutoscalerVersion)},
		"cloud-config":       {set: text(&a.CloudConfig)},
		"cloud-provider":     {set: text(&a.cloudProvider)},
		"metrics-address":    {set: text(&a.MetricsAddress)},
		"rollout-deployment": {set: text(&a.RolloutDeployment)},
		"nodes":              {set: func(spec string) error { a.NodeSpecs = append(a.NodeSpecs, spec); return nil }},
		"namespace":          {set: text(&a.Namespace), shared: true},
		"kubeconfig":         {set: text(&a.Kubeconfig), shared: true},
		"expander": {set: func(chain string) error {
			a.expander = chain
			a.given["expander"] = true
			return nil
		}},
		"v": {set: a.setVerbosity, shared: true},
	}
}

func (a *Args) setVerbosity(value string) error {
	level, err := strconv.Atoi(value)
	if err != nil {
		return fmt.Errorf("-v %q: the log level must be a whole number, such as -v=2", value)
	}
	a.Verbosity = level
	return nil
}

// take reads the flag at the head of argv, and returns how many words it has.
func (a *Args) take(flags map[string]flag, argv []string) (int, error) {
	word := argv[0]
	switches := map[string]*bool{"dry-run": &a.DryRun, "surge": &a.Surge}
	if name, _, _ := splitFlag("-" + word); len(name) > 1 && flags[name].set != nil || switches[name] != nil {
		return 0, fmt.Errorf("-%s needs two dashes: write --%[1]s", name)
	}
	name, value, hasValue := splitFlag(word)
	if name == "help" {
		a.Help = true
		return 1, nil
	}
	if on := switches[name]; on != nil {
		var err error
		*on = true
		if hasValue {
			*on, err = strconv.ParseBool(value)
		}
		// A "false" in the next word would otherwise turn it on, and a slip in the value off.
		if err != nil || !hasValue && len(argv) > 1 && !strings.HasPrefix(argv[1], "-") {
			return 0, fmt.Errorf("write --%s, or --%[1]s=false", name)
		}
		return 1, nil
	}
	used := 1
	known, isKnown := flags[name]
	if isKnown {
		if !hasValue {
			if len(argv) < 2 {
				return 0, fmt.Errorf("%s needs a value: write %[1]s=VALUE", word)
			}
			value = argv[1]
			used = 2
		}
		if err := known.set(value); err != nil {
			return 0, err
		}
	}
	if !isKnown || known.shared {
		a.passed = append(a.passed, argv[:used]...)
		a.given[name] = true
	}
	return used, nil
}

// splitFlag returns a word's flag name in its canonical spelling, or "" if it is not a flag we could know.
func splitFlag(word string) (name, value string, hasValue bool) {
	switch {
	case strings.HasPrefix(word, "--"):
		name, value, hasValue = strings.Cut(word[2:], "=")
		return strings.ReplaceAll(name, "_", "-"), value, hasValue
	case word == "-h":
		return "help", "", false
	case strings.HasPrefix(word, "-v"):
		return "v", strings.TrimPrefix(word[2:], "="), len(word) > 2
	}
	return "", "", false
}
