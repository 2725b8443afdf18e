package operator

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/report"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

func reportCommand(t *target) *cobra.Command {
	t.options.NeedsKubernetes = true
	t.documents = true
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Show this month's invoice so far, who caused it, and what the daemon did",
		Long: `Show the month's invoice for nodes so far and its forecast, who caused it, and the daemon's decisions.

It only reads. It takes the record that the daemon or a dry run keeps, and without one it goes by the present nodes.`,
		Example: "  doks-autoscaler report\n  doks-autoscaler report --by team --since 7d -o markdown > report.md\n" +
			"  doks-autoscaler report -o html > report.html",
		Args: cobra.NoArgs,
	}
	var o report.Options
	var since string
	cmd.Flags().
		StringVar(&o.By, "by", report.ByNamespace,
			"split the invoice by namespace, or by this `LABEL` of the pods or their namespaces")
	cmd.Flags().
		StringVar(&since, "since", "", "list all decisions since this `TIME`: 90m, 7d, 2026-03-01 or one in RFC 3339 "+
			"(default: the month's latest)")
	cmd.Flags().BoolVar(&o.LastMonth, "last-month", false, "report the last month in place of this one")
	t.bind(cmd, func(cmd *cobra.Command, _ []string) (err error) {
		if o.Since, err = parseSince(since); err != nil {
			return err
		}
		return t.within(cmd, func(ctx context.Context, session *survey.Session) error {
			c, err := session.ReadCluster(ctx)
			if err != nil {
				return err
			}
			found := session.History(ctx)
			if err := t.wholeCluster(c, found.Namespace); err != nil {
				return err
			}
			r, err := report.Make(c, found, o)
			if err != nil {
				return err
			}
			return output.Write(cmd.OutOrStdout(), t.format, r, func(page *output.Page, r report.Report) {
				drawInvoice(page, r, since != "")
			})
		})
	})
	return cmd
}

func parseSince(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil &&
		strings.HasSuffix(text, "d") {
		return time.Now().AddDate(0, 0, -int(days)), nil
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return time.Now().Add(-ago), nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, errors.New(
		"--since: write a duration such as 90m or 7d, a date such as 2026-03-01, or a time such as " +
			"2026-03-01T08:00:00Z",
	)
}
