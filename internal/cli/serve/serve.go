// Package serve is the command that serves the provider to an autoscaler that runs elsewhere.
package serve

import (
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2/textlogger"

	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon"
)

// Command returns the serve command.
func Command() *cobra.Command {
	var verbosity int
	var surge bool
	var expander daemon.Expander
	o := daemon.Options{Kubernetes: &daemon.Kubernetes{}}
	cmd := &cobra.Command{
		Use:   "serve --cloud-config FILE",
		Short: "Serve the provider over gRPC",
		Long: `Serve the provider to a Cluster Autoscaler that runs with --cloud-provider=externalgrpc.

Whoever reaches the address can delete nodes. A socket is private to its user; an address
that is not loopback needs mutual TLS, or --insecure.`,
		Example: `  doks-autoscaler serve --cloud-config cloud-config.yaml --listen unix:///run/doks/provider.sock
  doks-autoscaler serve --cloud-config cloud-config.yaml --listen unix:///run/doks/provider.sock \
    --expander-listen unix:///run/doks/expander.sock --expander-cert /run/doks/expander.crt
  doks-autoscaler serve --cloud-config cloud-config.yaml --listen :8086 \
    --tls-cert tls.crt --tls-key tls.key --tls-client-ca ca.crt`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.CloudConfig == "" {
				return errors.New("--cloud-config is missing; give it a file with cluster_id and the token")
			}
			if o.Listen == "" {
				return errors.New("--listen is empty; write host:port or unix:///path")
			}
			if (expander.Listen == "") != (expander.Cert == "") {
				return errors.New("the expander needs both --expander-listen and --expander-cert")
			}
			if expander.Listen != "" {
				o.Expander = &expander
			}
			o.NoSurge = !surge
			o.Kubernetes.Priorities = o.Kubernetes.Namespace != ""
			expander.Priorities = o.Kubernetes.Priorities
			o.Log = textlogger.NewLogger(
				textlogger.NewConfig(textlogger.Output(cmd.ErrOrStderr()), textlogger.Verbosity(verbosity)),
			)
			return daemon.Serve(cmd.Context(), o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.CloudConfig, "cloud-config", "", "the provider's config, JSON or YAML")
	flags.StringVar(&o.Listen, "listen", "127.0.0.1:8086", "where to serve gRPC: host:port or unix:///path")
	flags.StringVar(
		&expander.Listen,
		"expander-listen",
		"",
		`serve the expander "cheapest" on unix:///path or a loopback host:port`,
	)
	flags.StringVar(
		&expander.Cert,
		"expander-cert",
		"",
		"its certificate, for --grpc-expander-cert; made if it is missing",
	)
	flags.StringVar(&o.MetricsAddress, "metrics-address", "", "serve /metrics, /healthz and /readyz on this host:port")
	flags.StringArrayVar(&o.NodeSpecs, "nodes", nil, "MIN:MAX:POOL opts a pool in without tags; may be repeated")
	flags.StringVar(
		&o.AutoscalerVersion,
		"autoscaler-version",
		"",
		"the autoscaler's version; one before 1.35 is refused at start, and not only once it calls",
	)
	flags.StringVar(&o.Security.CertFile, "tls-cert", "", "the server's certificate, for mutual TLS")
	flags.StringVar(&o.Security.KeyFile, "tls-key", "", "its key")
	flags.StringVar(&o.Security.ClientCAFile, "tls-client-ca", "", "the CA that signs the autoscaler's certificate")
	flags.BoolVar(&o.Security.Insecure, "insecure", false, "allow plain text on an address that is not loopback")
	flags.StringVar(
		&o.Kubernetes.Namespace,
		"priorities-namespace",
		"",
		"keep the priority expander's ConfigMap in this namespace in step with the tags",
	)
	flags.StringVar(
		&o.Kubernetes.Kubeconfig,
		"kubeconfig",
		"",
		"the autoscaler's cluster, where this is not a pod in it",
	)
	flags.BoolVar(
		&surge,
		"surge",
		true,
		"before a move evicts a Deployment's only replica, start its replacement; this needs the right to patch pods",
	)
	flags.IntVarP(&verbosity, "v", "v", 0, "log level; 6 and above logs single nodes")
	return cmd
}
