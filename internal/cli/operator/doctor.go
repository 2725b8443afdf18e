package operator

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/doctor"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/exit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

func doctorCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what keeps the cluster from scaling, and how to fix it",
		Long: `Check the token, the pools' tags and limits, the nodes, the spread of replicas, and that an autoscaler
runs. It changes nothing.

Each finding comes with a command that fixes it. Checks that need Kubernetes are skipped without access.
The exit status is 0 without findings, 1 with, and 2 if the checks could not run.`,
		Example: `  doks-autoscaler doctor --cluster prod

  # With the autoscaler's own token and budget
  kubectl exec -n doks-autoscaler deploy/doks-autoscaler -- doks-autoscaler doctor`,
		Args: cobra.NoArgs,
	}
	var skipped []string
	cmd.Flags().StringSliceVar(&skipped, "skip", nil, "leave out a `CHECK`; may be repeated")
	t.bind(cmd, func(cmd *cobra.Command, _ []string) error {
		return t.within(cmd, func(ctx context.Context, session *survey.Session) error {
			report, err := doctor.Run(ctx, session, t.invocation(session), skipped)
			if err != nil {
				return err
			}
			if err := output.Write(cmd.OutOrStdout(), t.format, report, drawReport); err != nil {
				return err
			}
			if report.Findings() > 0 {
				return exit.Finding
			}
			return nil
		})
	})
	return cmd
}

func (t *target) invocation(session *survey.Session) advice.Invocation {
	invocation := advice.Invocation{Flags: t.givenFlags(), CloudConfig: t.configPath()}
	if session.DOKS.ID != "" && !session.NamesCluster() {
		invocation.Flags = append(invocation.Flags, "--cluster="+session.DOKS.ID)
	}
	// Any pod may have these variables. Ours also has the one that names the cloud config.
	pod, namespace := os.Getenv("POD_NAME"), os.Getenv("POD_NAMESPACE")
	if pod != "" && namespace != "" && t.cloudConfig != t.configPath() {
		invocation.Pod = pod
		invocation.Namespace = namespace
		invocation.Node = os.Getenv("NODE_NAME")
	}
	return invocation
}

func drawReport(page *output.Page, report doctor.Report) {
	skipped := 0
	for _, check := range report.Checks {
		switch check.Status {
		case doctor.Passed:
			page.Linef(output.Good, "ok    %s: %s", check.Name, check.Message)
		case doctor.Skipped:
			skipped++
			page.Linef(output.Faint, "skip  %s: %s", check.Name, check.Message)
		case doctor.Failed:
			for _, finding := range check.Findings {
				page.Linef(output.Bad, "FAIL  %s: %s", check.Name, finding.Message)
				for _, command := range finding.Fix {
					page.Linef(output.Plain, "      $ %s", command)
				}
			}
		}
	}
	page.Blank()
	page.Linef(
		output.Heading,
		"%s, %s skipped.",
		output.Count(report.Findings(), "finding"),
		output.Count(skipped, "check"),
	)
}
