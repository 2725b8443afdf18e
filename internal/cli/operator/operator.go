// Package operator holds the commands that explain and edit a cluster, such as pools, doctor, why and pause.
package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/deployments"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/doctl"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/exit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

const apiURLEnv = "DIGITALOCEAN_API_URL"

// Commands returns them all.
func Commands() []*cobra.Command { return CommandsThrough(survey.Options{Connect: kube.Connect}) }

// CommandsThrough takes options that hold the ways to the two APIs, which a simulation replaces.
func CommandsThrough(base survey.Options) []*cobra.Command {
	pools := poolsCommand(newTarget(base))
	pools.AddCommand(setCommand(newTarget(base)))
	return []*cobra.Command{
		pools,
		nodesCommand(newTarget(base)),
		doctorCommand(newTarget(base)),
		inventoryCommand(newTarget(base)),
		whyCommand(base),
		savingsCommand(newTarget(base)),
		reportCommand(newTarget(base)),
		replaceCommand(newTarget(base)),
		probeCommand(newTarget(base)),
		pauseCommand(newTarget(base)),
		resumeCommand(newTarget(base)),
		recordCommand(newTarget(base)),
	}
}

// target holds the flags that all the commands share.
type target struct {
	options             survey.Options
	cloudConfig, apiURL string
	format              output.Format
	// documents is set for a command that can print Markdown and HTML.
	documents bool
	timeout   time.Duration
	// connection is the flags that choose the cluster.
	connection *pflag.FlagSet
}

func newTarget(base survey.Options) *target {
	return &target{options: base, format: output.Table, timeout: 2 * time.Minute}
}

// bind gives cmd the shared flags, and makes it call run.
func (t *target) bind(cmd *cobra.Command, run func(cmd *cobra.Command, args []string) error) {
	t.connection = pflag.NewFlagSet("", pflag.ContinueOnError)
	t.connection.StringVar(
		&t.options.Cluster,
		"cluster",
		"",
		"name or id of the DOKS cluster (default: the cloud config's, else the kubeconfig's)",
	)
	t.connection.StringVar(
		&t.cloudConfig,
		"cloud-config",
		"",
		"the provider's cloud config (default $"+deployments.CloudConfigEnv+")",
	)
	t.connection.StringVar(
		&t.apiURL,
		"api-url",
		"",
		"address of DigitalOcean's API (default: the cloud config's, else $"+apiURLEnv+")",
	)
	t.connection.StringArrayVar(
		&t.options.NodeSpecs,
		"nodes",
		nil,
		"the autoscaler's --nodes=MIN:MAX:NAME-OR-ID; may be repeated (default: those of our Deployment)",
	)
	t.options.Kube.AddFlags(t.connection)

	cmd.Flags().AddFlagSet(t.connection)
	formats := []string{string(output.Table), string(output.JSON), string(output.YAML)}
	if t.documents {
		formats = append(formats, string(output.Markdown), string(output.HTML))
	}
	cmd.Flags().VarP(&t.format, "output", "o", "one of "+strings.Join(formats, ", "))
	cmd.Flags().DurationVar(&t.timeout, "timeout", t.timeout, "time limit for the command; 0 for none")
	_ = cmd.RegisterFlagCompletionFunc(
		"output",
		cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp),
	) // fails only without the flag
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !slices.Contains(formats, string(t.format)) {
			return fmt.Errorf("only savings and report print %s; use one of %s", t.format, strings.Join(formats, ", "))
		}
		return printable(run(cmd, args))
	}
}

// printable makes an error fit for a terminal, as it may quote the API or a token typed in the wrong place.
func printable(err error) error {
	if _, silent := errors.AsType[exit.Status](err); err == nil || silent {
		return err
	}
	return errors.New(output.SafeLines(doks.Redact(err.Error())))
}

func warn(cmd *cobra.Command, message string) {
	_, _ = fmt.Fprintln(cmd.ErrOrStderr(), "Warning:", output.Safe(doks.Redact(message))) // nowhere else to say it
}

func (t *target) configPath() string {
	return cmp.Or(t.cloudConfig, os.Getenv(deployments.CloudConfigEnv))
}

// within calls run with a session that is not open yet, and a context that ends at --timeout.
func (t *target) within(cmd *cobra.Command, run func(context.Context, *survey.Session) error) error {
	options := t.options
	if path := t.configPath(); path != "" {
		config, warnings, err := nodepools.LoadConfig(path)
		// These come first, as a misspelt key is often the cause of the error.
		for _, message := range warnings {
			warn(cmd, message)
		}
		if err != nil {
			return err
		}
		options.Config = config
	}
	options.Config.URL = cmp.Or(t.apiURL, options.Config.URL, os.Getenv(apiURLEnv))
	session, err := survey.New(options)
	if err != nil {
		return err
	}
	defer session.Close()
	if err := borrowDoctlsToken(cmd, session); err != nil {
		return err
	}

	ctx, cancel := t.limit(cmd.Context())
	defer cancel()
	return run(ctx, session)
}

// limit returns a context that ends at --timeout.
func (t *target) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if t.timeout > 0 {
		return context.WithTimeout(ctx, t.timeout)
	}
	return context.WithCancel(ctx)
}

// borrowDoctlsToken gives a session the token that doctl has saved, unless it has one from the cloud config or the
// environment.
func borrowDoctlsToken(cmd *cobra.Command, session *survey.Session) error {
	c := session.Config
	if c.Token != "" || c.TokenFile != "" ||
		slices.ContainsFunc(doks.TokenVariables(), func(name string) bool { return os.Getenv(name) != "" }) {
		return nil
	}
	login, err := doctl.Find(session.KubeconfigsDoctl())
	if err != nil || login.Context == "" {
		return err
	}
	session.Doctl, session.Config.Token = doks.Redact(login.Context), nodepools.Token(login.Token)
	named := fmt.Sprintf("context %q", session.Doctl)
	if login.FromKubeconfig {
		named += ", which the kubeconfig names; " + doctl.ContextEnv + " chooses another"
	}
	if login.Token == "" {
		warn(
			cmd,
			"doctl has no token for its "+named+". To save one: "+output.Command(
				"doctl",
				"auth",
				"init",
				"--context="+session.Doctl,
			),
		)
		return nil
	}
	_, _ = fmt.Fprintf(cmd.ErrOrStderr(), "Using the token of doctl's %s.\n", named) // nowhere else to say it
	return nil
}

// givenFlags returns the connection flags that the user typed.
func (t *target) givenFlags() []string {
	var given []string
	t.connection.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed {
			return
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			given = append(given, "--"+flag.Name+"="+doks.Redact(value))
		}
	})
	return given
}

// wholeCluster refuses a --namespace that seems to narrow a command which covers all of them. It may name the one that
// we run in.
func (t *target) wholeCluster(c *survey.Cluster, ours string) error {
	named := t.options.Kube.Namespace
	if named == "" || named == ours || named == deployments.Name {
		return nil
	}
	if c.Kube != nil {
		if own, deployed := c.Kube.Own(); deployed && named == own.Deployment.Namespace {
			return nil
		}
	}
	return fmt.Errorf(
		"this covers the whole cluster, as namespaces share its nodes; leave out --namespace=%s, and see what each "+
			"one costs with doks-autoscaler report",
		named,
	)
}
