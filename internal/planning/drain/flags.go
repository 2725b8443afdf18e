// Package drain knows the autoscaler's flags, and how it measures a node for scale-down. It does no I/O.
package drain

import (
	"io"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// DefaultUnneeded is the default of --scale-down-unneeded-time.
const DefaultUnneeded = 10 * time.Minute

// Flags is the autoscaler's flags that bear on planning.
type Flags struct {
	ScaleDown, ScaleDownUnready                      bool
	Threshold, GPUThreshold                          float64
	IgnoreDaemonSets, IgnoreMirrorPods               bool
	SkipSystemPods, SkipLocalStorage, SkipCustomPods bool
	// These say whether the pods of DaemonSets are evicted from a node that had other pods, and from one that had none.
	EvictsDaemonsOfOccupied, EvictsDaemonsOfEmpty bool
	// Buffers is set if the autoscaler keeps room for CapacityBuffers.
	Buffers bool
	// Surge is our own flag. It starts the successor of a lone replica before that is evicted.
	Surge bool
	// Lease names the one that the autoscaler takes, unless Elects is false.
	Lease  string
	Elects bool
	// ExpendableBelow is the priority under which a pod neither buys a node nor keeps one.
	ExpendableBelow int32
	// Parallelism is how many empty nodes may go at once.
	Parallelism int
	// Nothing scales while the unready nodes are more than OKUnready, and more than MaxUnreadyPercent of all.
	OKUnready         int
	MaxUnreadyPercent float64

	Scan, Provision, Unneeded, Unready time.Duration
	AfterAdd, AfterDelete, AfterTaint  time.Duration
	// SystemPodTimeout is the age at which a system pod stops keeping its node.
	SystemPodTimeout time.Duration
	// GracefulSeconds is the longest grace period that the autoscaler's own drain grants.
	GracefulSeconds int
	// LocalDelays is set if a scale-up delays the scale-down of its own group alone.
	LocalDelays bool

	// These are the autoscaler's own limits on growth, as they were given.
	MaxNodesTotal, MaxNodesPerScaleUp, CoresTotal, MemoryTotal string
	GPUTotal                                                   []string
}

// ParseFlags reads an autoscaler's command line. What is missing or wrong has the autoscaler's default.
func ParseFlags(argv []string) Flags {
	var f Flags
	_ = f.bind().Parse(argv) // the autoscaler reports a wrong value itself
	return f
}

// Args spells the flags for [ParseFlags].
func (f Flags) Args() (argv []string) {
	var bound Flags
	set := bound.bind()
	bound = f
	set.VisitAll(func(flag *pflag.Flag) {
		if value := flag.Value.String(); value != flag.DefValue {
			if list, ok := flag.Value.(pflag.SliceValue); ok {
				value = strings.Join(list.GetSlice(), ",")
			}
			argv = append(argv, "--"+flag.Name+"="+value)
		}
	})
	return argv
}

func (f *Flags) bind() *pflag.FlagSet {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.ParseErrorsAllowlist.UnknownFlags = true
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	set.BoolVar(&f.ScaleDown, "scale-down-enabled", true, "")
	set.BoolVar(&f.ScaleDownUnready, "scale-down-unready-enabled", true, "")
	set.IntVar(&f.Parallelism, "max-scale-down-parallelism", 10, "")
	set.IntVar(&f.OKUnready, "ok-total-unready-count", 3, "")
	set.Float64Var(&f.MaxUnreadyPercent, "max-total-unready-percentage", 45, "")
	set.Float64Var(&f.Threshold, "scale-down-utilization-threshold", 0.5, "")
	set.Float64Var(&f.GPUThreshold, "scale-down-gpu-utilization-threshold", 0.5, "")
	set.BoolVar(&f.IgnoreDaemonSets, "ignore-daemonsets-utilization", false, "")
	set.BoolVar(&f.IgnoreMirrorPods, "ignore-mirror-pods-utilization", false, "")
	set.BoolVar(&f.SkipSystemPods, "skip-nodes-with-system-pods", true, "")
	set.BoolVar(&f.SkipLocalStorage, "skip-nodes-with-local-storage", true, "")
	set.BoolVar(&f.SkipCustomPods, "skip-nodes-with-custom-controller-pods", true, "")
	set.BoolVar(&f.EvictsDaemonsOfOccupied, "daemonset-eviction-for-occupied-nodes", true, "")
	set.BoolVar(&f.EvictsDaemonsOfEmpty, "daemonset-eviction-for-empty-nodes", false, "")
	set.BoolVar(&f.Buffers, "capacity-buffer-pod-injection-enabled", false, "")
	set.BoolVar(&f.Surge, "surge", true, "")
	set.BoolVar(&f.Elects, "leader-elect", true, "")
	set.StringVar(&f.Lease, "leader-elect-resource-name", "cluster-autoscaler", "")
	set.IntVar(&f.GracefulSeconds, "max-graceful-termination-sec", 600, "")
	set.Int32Var(&f.ExpendableBelow, "expendable-pods-priority-cutoff", -10, "")
	set.DurationVar(&f.Scan, "scan-interval", 10*time.Second, "")
	set.DurationVar(&f.Provision, "max-node-provision-time", 15*time.Minute, "")
	set.DurationVar(&f.Unneeded, "scale-down-unneeded-time", DefaultUnneeded, "")
	set.DurationVar(&f.Unready, "scale-down-unready-time", 20*time.Minute, "")
	set.DurationVar(&f.AfterAdd, "scale-down-delay-after-add", 10*time.Minute, "")
	set.DurationVar(&f.AfterDelete, "scale-down-delay-after-delete", 0, "")
	set.DurationVar(&f.AfterTaint, "node-delete-delay-after-taint", 5*time.Second, "")
	set.BoolVar(&f.LocalDelays, "scale-down-delay-type-local", false, "")
	set.DurationVar(&f.SystemPodTimeout, "blocking-system-pod-distruption-timeout", time.Hour, "")
	set.StringVar(&f.MaxNodesTotal, "max-nodes-total", "", "")
	set.StringVar(&f.MaxNodesPerScaleUp, "max-nodes-per-scaleup", "", "")
	set.StringVar(&f.CoresTotal, "cores-total", "", "")
	set.StringVar(&f.MemoryTotal, "memory-total", "", "")
	set.StringSliceVar(&f.GPUTotal, "gpu-total", nil, "")
	return set
}

// Loops is the time that some loops take.
func (f Flags) Loops(n int) time.Duration { return time.Duration(n) * f.Scan }

// Patience is how long a move waits for a step that makes no progress. It is also how long a task may run and count as
// short.
func (f Flags) Patience() time.Duration { return f.Loops(60) }

// MaxGraceful is GracefulSeconds as a duration.
func (f Flags) MaxGraceful() time.Duration { return time.Duration(f.GracefulSeconds) * time.Second }

// LongestWait bounds each wait whose length a workload sets: its grace period, its probes and its minReadySeconds.
func (f Flags) LongestWait() time.Duration { return max(f.Loops(360), f.MaxGraceful()) }

// SnapshotAt returns the options of a snapshot that judges pods by these flags.
func (f Flags) SnapshotAt(now time.Time) cluster.Options {
	return cluster.Options{
		ExpendableBelow: f.ExpendableBelow,
		Now:             now,
		Patience:        f.Patience(),
		LongestWait:     f.LongestWait(),
	}
}

// LimitsGrowth reports whether the autoscaler has a limit of its own on what it orders.
func (f Flags) LimitsGrowth() bool {
	return f.MaxNodesTotal+f.MaxNodesPerScaleUp+f.CoresTotal+f.MemoryTotal != "" || len(f.GPUTotal) > 0
}
