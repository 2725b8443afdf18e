// Package cli puts the commands together into the program.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/demo"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/exit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/operator"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/run"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/serve"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/simulator"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/version"
)

// Main runs the program with its argument list, name included, and returns its exit status.
func Main(ctx context.Context, argv []string, stdout, stderr io.Writer) int {
	args := argv[1:]
	runCmd := run.Command()
	// Upstream's chart hard-codes this name as its command.
	if filepath.Base(argv[0]) == "cluster-autoscaler" {
		args = append([]string{runCmd.Name()}, args...)
	}
	root := &cobra.Command{
		Use:           "doks-autoscaler",
		Short:         "A Cluster Autoscaler provider for DigitalOcean Kubernetes that finds its pools by tags",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(runCmd, serve.Command(), demo.Command(), simulator.Command(), versionCommand())
	root.AddCommand(operator.Commands()...)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})

	// run passes signals on to its child, and must outlive it.
	if cmd, _, err := root.Find(args); err != nil || cmd != runCmd {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, endingSignals()...)
		defer stop()
		if err == nil && cmd.Name() == "probe" {
			// A closed pipe then fails a write, and does not end the process with the scratch pool still billed.
			closed := make(chan os.Signal, 1)
			signal.Notify(closed, syscall.SIGPIPE)
			defer signal.Stop(closed)
		}
	}
	err := root.ExecuteContext(ctx)
	if status, ok := errors.AsType[exit.Status](err); ok {
		return int(status)
	}
	if err != nil {
		fmt.Fprintln(stderr, "Error:", doks.Redact(err.Error()))
		return int(exit.Failure)
	}
	return 0
}

// endingSignals are those that let a command finish or undo its writes. Under nohup, a hang-up stays ignored.
func endingSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	}
	return []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(
				cmd.OutOrStdout(),
				"doks-autoscaler %s (%s, %s/%s)\n",
				version.String(),
				runtime.Version(),
				runtime.GOOS,
				runtime.GOARCH,
			)
		},
	}
}
