// Package usage runs `savings`, as a binary, against a real Prometheus with two weeks of backfilled data.
// It needs the build tag e2e.
package usage
