package launcher

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
)

// StockPath is where the image keeps the official binary.
const StockPath = "/cluster-autoscaler.stock"

// Binary is a stock autoscaler on disk.
type Binary struct {
	Path string
	// Version is 1.MINOR.0, since a build does not record the autoscaler's patch; empty if unknown.
	Version string
}

// FindBinary returns the autoscaler at path. With no path it looks in the image's place, then in PATH.
func FindBinary(path string) (Binary, error) {
	if path != "" {
		binary, err := inspect(path)
		if err != nil {
			return Binary{}, fmt.Errorf("--autoscaler-binary must name a stock cluster-autoscaler: %w", err)
		}
		return binary, nil
	}
	for _, candidate := range []string{StockPath, "cluster-autoscaler"} {
		if binary, err := inspect(candidate); err == nil {
			return binary, nil
		}
	}
	return Binary{}, fmt.Errorf(
		"no stock cluster-autoscaler at %s or in PATH: copy /cluster-autoscaler out of the official image and pass "+
			"--autoscaler-binary",
		StockPath,
	)
}

func inspect(name string) (Binary, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return Binary{}, err
	}
	// A wrapper script has no build information, and is welcome all the same.
	info, _ := buildinfo.ReadFile(path)
	if isThisFile(path) || isThisProgram(info) {
		return Binary{}, fmt.Errorf("%s is doks-autoscaler itself", path)
	}
	return Binary{Path: path, Version: versionOf(info)}, nil
}

func isThisFile(path string) bool {
	self, err := os.Executable()
	if err != nil {
		return false
	}
	a, errA := os.Stat(self)
	b, errB := os.Stat(path)
	return errA == nil && errB == nil && os.SameFile(a, b)
}

// isThisProgram recognises copies and other releases of this program.
func isThisProgram(info *debug.BuildInfo) bool {
	own, ok := debug.ReadBuildInfo()
	return ok && info != nil && info.Path == own.Path
}

// versionOf relies on each autoscaler being built with the client-go of its own minor version.
func versionOf(info *debug.BuildInfo) string {
	if info == nil {
		return ""
	}
	for _, dep := range info.Deps {
		if dep.Path != "k8s.io/client-go" {
			continue
		}
		if dep.Replace != nil {
			dep = dep.Replace
		}
		if match := regexp.MustCompile(`^v0\.([1-9]\d+)\.`).FindStringSubmatch(dep.Version); match != nil {
			return "1." + match[1] + ".0"
		}
	}
	return ""
}
