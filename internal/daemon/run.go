package daemon

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"

	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/launcher"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/priorities"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/version"
)

// childGrace is how long the autoscaler may take to exit once its provider has failed.
const childGrace = 10 * time.Second

// Run starts the daemon, then the autoscaler as its child, and stops them in the opposite order.
// It handles signals itself, and returns the child's exit status.
func Run(ctx context.Context, args launcher.Args, log logr.Logger, stdout, stderr io.Writer) (int, error) {
	forwarded := []os.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP}
	signals := make(chan os.Signal, len(forwarded))
	signal.Notify(signals, forwarded...)
	defer signal.Stop(signals)
	// A signal ends the start-up and the jobs. The provider serves until the child has exited.
	untilSignal, stop := signal.NotifyContext(ctx, forwarded...)
	defer stop()

	warnOf(args, log)
	binary, err := launcher.FindBinary(args.Binary)
	if err != nil {
		return 0, err
	}
	// What the binary was built from counts, whatever the flag says.
	args.BinaryVersion = cmp.Or(binary.Version, args.AutoscalerVersion)
	if err := version.CheckAutoscaler(args.BinaryVersion); err != nil {
		return 0, err
	}
	var cheapest *Expander
	if args.UsesCheapest() {
		cheapest = &Expander{Priorities: args.CheapestAppliesPriorities()}
	}
	d, err := Start(untilSignal, Options{
		CloudConfig:       args.CloudConfig,
		NodeSpecs:         args.NodeSpecs,
		AutoscalerVersion: cmp.Or(args.AutoscalerVersion, binary.Version),
		MetricsAddress:    args.MetricsAddress,
		Expander:          cheapest,
		AutoscalerArgs:    args.ChildArgs(),
		NoSurge:           !args.Surge,
		Log:               log,
		Kubernetes: &Kubernetes{
			Kubeconfig:        args.Kubeconfig,
			Namespace:         args.Namespace,
			Priorities:        args.ReadsPriorities(),
			RolloutDeployment: args.RolloutDeployment,
		},
	})
	if err == nil {
		defer d.Stop()
		// The autoscaler asks for the pools before its first Refresh.
		select {
		case <-d.Ready():
		case <-untilSignal.Done():
		case err = <-d.listeners.Failed():
		}
	}
	if untilSignal.Err() != nil {
		log.Info("Stopped before the autoscaler was started")
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	if d.noKeeper != nil && priorities.Tagged(d.provider.Status().Pools) {
		log.Info("Warning: priority tags are not applied", "cause", d.noKeeper.Error())
	}

	argv := args.ChildArgs(d.AutoscalerFlags()...)
	log.Info("Starting the autoscaler", "binary", binary.Path, "args", argv)
	return supervise(ctx, d.listeners.Failed(), launcher.Child{
		Path: binary.Path, Args: argv, Stdout: stdout, Stderr: stderr,
		HiddenEnv: doks.TokenVariables(), Signals: signals, Grace: childGrace,
	})
}

// RunDry runs the daemon as a dry run, with no autoscaler, until a signal comes.
func RunDry(ctx context.Context, args launcher.Args, dryRun DryRun, log logr.Logger) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	return Serve(ctx, Options{
		CloudConfig:    args.CloudConfig,
		NodeSpecs:      args.NodeSpecs,
		MetricsAddress: args.MetricsAddress,
		AutoscalerArgs: args.ChildArgs(),
		NoSurge:        !args.Surge,
		DryRun:         dryRun,
		Log:            log,
		Kubernetes: &Kubernetes{
			Kubeconfig:        args.Kubeconfig,
			Namespace:         args.Namespace,
			RolloutDeployment: args.RolloutDeployment,
		},
	})
}

func warnOf(args launcher.Args, log logr.Logger) {
	if args.Namespace == launcher.SystemNamespace {
		log.Info(
			"Warning: DOKS's managed autoscaler holds the lease and the status ConfigMap in kube-system, so this one "+
				"may never lead",
			"fix", "deploy it in a namespace of its own, and pass that as --namespace",
		)
	}
	if len(args.Ignored) > 0 {
		log.Info(`Warning: the autoscaler ignores what follows "--"`, "ignored", args.Ignored, "fix", `remove the "--"`)
	}
}

// supervise runs the child until it exits, and ends it if the provider fails.
func supervise(ctx context.Context, failed <-chan error, child launcher.Child) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	failure := make(chan error, 1)
	go func() {
		defer close(failure)
		select {
		case err := <-failed:
			failure <- err
			cancel()
		case <-ctx.Done():
		}
	}()
	status, err := child.Run(ctx)
	cancel()
	if cause := <-failure; cause != nil {
		return 0, fmt.Errorf("the provider failed, so the autoscaler was stopped: %w", cause)
	}
	return status, err
}
