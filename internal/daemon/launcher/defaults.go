package launcher

import (
	"io"
	"slices"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/readiness"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// ChildArgs returns the autoscaler's command line: the flags that name our listeners, what DOKS needs, then what the
// user wrote. Every flag supplied here exists in the autoscalers that get it; an unknown one would be fatal.
func (a Args) ChildArgs(listeners ...string) []string {
	argv := append(slices.Clone(listeners), "--expander="+a.childExpanders())
	supply := func(name, value string) {
		if !a.given[name] {
			argv = append(argv, "--"+name+"="+value)
		}
	}
	supply("enforce-node-group-min-size", "true")
	// The default, ten years, hides every edit to a pool that has been emptied.
	supply("node-info-cache-expire-time", "1m")

	if a.isAtLeast(1, 37) {
		// It is on from 1.37, where a Node without a CSINode fails the whole loop, and the protocol gives a template no
		// volume limits.
		supply("enable-csi-node-aware-scheduling", "false")
	}

	// These accumulate: a user's own taint or label adds to those of DOKS.
	for _, key := range doksnode.StartupTaints() {
		argv = append(argv, "--startup-taint="+key)
	}
	if a.isAtLeast(1, 36) {
		// A Node that keeps such a taint for a minute would become its pool's template, which no pod then fits.
		argv = append(argv, "--startup-taint-prefix="+doksnode.ReadinessTaintPrefix)
	}
	// --balancing-label replaces the comparison that these adjust.
	if !a.given["balancing-label"] {
		for _, key := range []string{doksnode.LabelNodeID, doksnode.LabelPool, doksnode.LabelPoolID,
			doksnode.LabelVersion} {
			argv = append(argv, "--balancing-ignore-label="+key)
		}
	}
	return append(argv, a.passed...)
}

// isAtLeast is false for a child whose version is not known.
func (a Args) isAtLeast(major, minor uint) bool {
	release, err := version.ParseGeneric(a.BinaryVersion)
	return err == nil && release.AtLeast(version.MajorMinor(major, minor))
}

// StartupTaints returns those that an autoscaler's command line names.
func StartupTaints(argv []string) readiness.KnownTaints {
	var known readiness.KnownTaints
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.ParseErrorsAllowlist.UnknownFlags = true
	set.StringArrayVar(&known.Keys, "startup-taint", nil, "")
	set.StringArrayVar(&known.Prefixes, "startup-taint-prefix", nil, "")
	_ = set.Parse(argv) // the autoscaler reports a wrong flag itself
	return known
}
