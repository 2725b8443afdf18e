package operator

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/why"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

func whyCommand(base survey.Options) *cobra.Command {
	cmd := &cobra.Command{
		Use: "why", Short: "Say why a pod is pending, or why a node stays", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		ask(newTarget(base), &cobra.Command{
			Use:     "pod NAME",
			Aliases: []string{"pods", "po"},
			Short:   "Say why a pod is pending, pool by pool",
			Example: "  doks-autoscaler why pod api-7d4b9-x2x7q -n shop",
		}, func(ctx context.Context, s source, name string) (why.Answer, error) {
			return s.question().Pod(ctx, s.namespace, name)
		}),
		ask(newTarget(base), &cobra.Command{
			Use:     "node NAME",
			Aliases: []string{"nodes", "no"},
			Short:   "Say what keeps a node, when it will go, or why it has gone",
			Example: "  doks-autoscaler why node web-3k2a1",
		}, func(ctx context.Context, s source, name string) (why.Answer, error) {
			if s.session != nil && s.Snapshot.Node(name) == nil {
				s.Decisions = s.session.History(ctx).Decisions.All
			}
			return s.question().Node(ctx, name)
		}),
	)
	return cmd
}

func (s source) question() why.Question {
	return why.Question{Cluster: s.Cluster, Invocation: s.Invocation}
}

func ask(
	t *target,
	cmd *cobra.Command,
	answer func(context.Context, source, string) (why.Answer, error),
) *cobra.Command {
	cmd.Args = cobra.ExactArgs(1)
	t.bindReader(cmd, func(ctx context.Context, s source, args []string) error {
		a, err := answer(ctx, s, strings.TrimPrefix(args[0], cmd.Name()+"/"))
		if err != nil {
			return err
		}
		return output.Write(cmd.OutOrStdout(), t.format, a, drawAnswer)
	})
	return cmd
}

func drawAnswer(page *output.Page, a why.Answer) {
	page.Linef(output.Heading, "%s: %s (%s)", a.Name, a.Summary, a.Verdict)
	for _, line := range a.Folded() {
		page.Linef(output.Plain, "  %s", line)
	}
	for _, caveat := range a.Caveats {
		page.Linef(output.Faint, "%s", caveat)
	}
	for _, command := range a.Fix {
		page.Linef(output.Plain, "$ %s", command)
	}
}
