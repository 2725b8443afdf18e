package operator

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/recording"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// standardOutput is the value of --file that names no file.
const standardOutput = "-"

type recordOptions struct {
	*target
	file       string
	anonymize  bool
	prometheus prometheusFlag
}

// recorded is the output of `record`. Scripts rely on its JSON names.
type recorded struct {
	File       string `json:"file"`
	Nodes      int    `json:"nodes"`
	Pods       int    `json:"pods"`
	HasUsage   bool   `json:"hasUsage"`
	Anonymized bool   `json:"anonymized"`
}

func recordCommand(t *target) *cobra.Command {
	t.options.NeedsKubernetes = true
	o := &recordOptions{target: t}
	cmd := &cobra.Command{
		Use:   "record --file FILE",
		Short: "Save what savings, nodes and why read, to ask them later or elsewhere",
		Long: `Save what savings, nodes and why read as one JSON file, from which they answer with --from.

It only reads the cluster. The file has no token, and no pod's environment, arguments or images.
It does have names and labels, unless you pass --anonymize.`,
		Example: "  doks-autoscaler record --file prod.json\n  doks-autoscaler savings --from prod.json\n\n" +
			"  # For a bug report\n  doks-autoscaler record --anonymize --file cluster.json",
		Args: cobra.NoArgs,
	}
	cmd.Flags().StringVar(&o.file, "file", "", "write to this `FILE`, or to standard output for "+standardOutput)
	cmd.Flags().
		BoolVar(&o.anonymize, "anonymize", false, "replace all names, labels and ids, and leave out all messages")
	o.prometheus.bind(cmd)
	t.bind(cmd, func(cmd *cobra.Command, _ []string) error {
		if o.file == "" {
			return errors.New("pass --file FILE, or --file " + standardOutput + " for standard output")
		}
		if o.file != standardOutput {
			if err := recording.CheckReplaceable(o.file); err != nil {
				return err
			}
		}
		return t.within(cmd, func(ctx context.Context, session *survey.Session) error {
			return o.run(ctx, cmd, session)
		})
	})
	return cmd
}

func (o *recordOptions) run(ctx context.Context, cmd *cobra.Command, session *survey.Session) error {
	c, err := session.ReadCluster(ctx)
	if err != nil {
		return err
	}
	found := session.History(ctx)
	if err := o.wholeCluster(c, found.Namespace); err != nil {
		return err
	}
	c.Decisions = found.Decisions.All
	if err := o.prometheus.read(ctx, cmd, session, c); err != nil {
		return err
	}
	r, err := recording.Of(c)
	if err == nil && o.anonymize {
		r, err = r.Anonymize()
	}
	if err != nil {
		return err
	}
	if o.file == standardOutput {
		return r.Encode(cmd.OutOrStdout())
	}
	if err := r.Write(o.file); err != nil {
		return err
	}
	result := recorded{
		File:       o.file,
		Nodes:      len(c.Nodes),
		Pods:       len(c.Objects.Pods),
		HasUsage:   c.Usage.Source != "",
		Anonymized: o.anonymize,
	}
	return output.Write(cmd.OutOrStdout(), o.format, result, func(page *output.Page, result recorded) {
		usage := map[bool]string{true: "with", false: "without"}[result.HasUsage]
		page.Linef(
			output.Plain,
			"Recorded %s and %s, %s their real usage.",
			output.Count(result.Nodes, "node"),
			output.Count(result.Pods, "pod"),
			usage,
		)
		page.Linef(output.Plain, "$ %s", output.Command("doks-autoscaler", "savings", "--from="+result.File))
	})
}
