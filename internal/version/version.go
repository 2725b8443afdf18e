// Package version tells which release this build is.
package version

import "runtime/debug"

const module = "github.com/doks-autoscaler/doks-autoscaler"

// stamp is set by the linker in release builds, and never at run time.
var stamp string

// String returns the release, or "dev" for a build from a work tree.
func String() string {
	if stamp != "" {
		return stamp
	}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "dev"
	}
	for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
		if m.Path == module && m.Version != "" && m.Version != "(devel)" {
			return m.Version
		}
	}
	return "dev"
}
