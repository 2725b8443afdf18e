// Package run is the command that serves the provider and runs the stock autoscaler against it.
package run

import (
	"github.com/spf13/cobra"
	"k8s.io/klog/v2/textlogger"

	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/exit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/launcher"
)

// Command returns the run command. It handles signals itself.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [--cloud-config=FILE] [flags] [autoscaler flags]",
		Short: "Serve the provider, and run the stock Cluster Autoscaler against it",
		Long: `Serve the provider on a private socket, and run the stock Cluster Autoscaler as a child.

Every flag that is not listed here goes to the autoscaler; for those, run the stock binary
with --help (in the image, ` + launcher.StockPath + `). Started under the name
cluster-autoscaler, this program is this command. It exits with the autoscaler's status.`,
		Example: `  doks-autoscaler run --cloud-config=cloud-config.yaml --namespace=doks-autoscaler \
    --autoscaler-binary=./cluster-autoscaler --kubeconfig=kubeconfig --scale-down-unneeded-time=5m`,
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, argv []string) error {
			args, err := launcher.Parse(argv)
			if err != nil {
				return err
			}
			if args.Help {
				return cmd.Help()
			}
			log := textlogger.NewLogger(
				textlogger.NewConfig(textlogger.Output(cmd.ErrOrStderr()), textlogger.Verbosity(args.Verbosity)),
			)
			if args.DryRun {
				return daemon.RunDry(cmd.Context(), args, DryRun(), log)
			}
			status, err := daemon.Run(cmd.Context(), args, log, cmd.OutOrStdout(), cmd.ErrOrStderr())
			if err == nil && status != 0 {
				return exit.Status(status)
			}
			return err
		},
	}
	// For the help text and completion; launcher.Parse reads them.
	flags := cmd.Flags()
	flags.String(
		"autoscaler-binary",
		"",
		"the stock autoscaler (default "+launcher.StockPath+", then cluster-autoscaler in PATH)",
	)
	flags.String("autoscaler-version", "", "its version, such as 1.36.1, where the binary does not tell")
	flags.String(
		"cloud-config",
		"",
		"the provider's config, JSON or YAML (default: none, with the token in the environment)",
	)
	flags.String("cloud-provider", "digitalocean", "accepted for compatibility")
	flags.Bool(
		"dry-run",
		false,
		"start no autoscaler and change nothing; record what would be bought and moved, for report",
	)
	flags.String("metrics-address", "", "serve the provider's /metrics, /healthz and /readyz on this host:port")
	flags.StringArray("nodes", nil, "MIN:MAX:POOL opts a pool in without tags; may be repeated")
	flags.String("rollout-deployment", "", "restart this Deployment when a ConfigMap that it uses is edited")
	flags.Bool(
		"surge",
		true,
		"before a move evicts a Deployment's only replica, start its replacement; this needs the right to patch pods",
	)
	return cmd
}
