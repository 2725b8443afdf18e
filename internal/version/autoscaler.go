package version

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
)

// ErrOldAutoscaler is the upgrade step for an autoscaler that is no longer supported.
var ErrOldAutoscaler = errors.New(
	"only Cluster Autoscaler 1.35 and later are supported, as DOKS has ended the versions before; " +
		"use the autoscaler of your cluster's minor version (make push AUTOSCALER_VERSION=1.NN.P, and the chart's " +
		"autoscaler.version)",
)

// CheckAutoscaler refuses a release of the autoscaler that is too old. An empty one is unknown, and passes.
func CheckAutoscaler(release string) error {
	if release == "" {
		return nil
	}
	v, err := version.ParseGeneric(release)
	if err != nil {
		return fmt.Errorf("%q is not a version of the autoscaler; write it like 1.36.1", release)
	}
	if !v.AtLeast(version.MajorMinor(1, 35)) {
		return fmt.Errorf("the autoscaler is %d.%d: %w", v.Major(), v.Minor(), ErrOldAutoscaler)
	}
	return nil
}
