package operator

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/probe"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/exit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

type probeOptions struct {
	*target
	yes  bool
	size string
}

func probeCommand(t *target) *cobra.Command {
	o := &probeOptions{target: t}
	cmd := &cobra.Command{
		Use:   "probe",
		Short: "Try our assumptions about DigitalOcean's API on a scratch pool",
		Long: `Create a small, tainted pool, see how the API treats it, and remove it. No other pool is written to.

It says what that costs, and asks first. The exit status is 1 if it sees something that our rules do not cover.`,
		Example: `  doks-autoscaler probe --cluster prod

  # A report for a public issue, with no token, id or name in it
  doks-autoscaler probe --cluster prod --yes -o json`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	cmd.Flags().StringVar(&o.size, "size", "", "the scratch pool's size, as a `SLUG` (default: the cheapest)")
	t.timeout = time.Hour
	t.bind(cmd, func(cmd *cobra.Command, _ []string) error {
		return t.within(cmd, func(ctx context.Context, session *survey.Session) error {
			return o.run(ctx, cmd, session)
		})
	})
	return cmd
}

func (o *probeOptions) run(ctx context.Context, cmd *cobra.Command, session *survey.Session) error {
	if err := session.Open(ctx); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	p, err := probe.New(ctx, session, o.size)
	if err != nil {
		return err
	}
	p.Progress = func(line string) {
		if _, err := fmt.Fprintln(cmd.ErrOrStderr(), output.Safe(line)); err != nil {
			stop() // nobody is reading
		}
	}
	answers := bufio.NewReader(cmd.InOrStdin())
	agrees := func(question string) bool {
		p.Progress(question)
		return o.yes || confirm(ctx, p.Progress, answers)
	}
	for _, pool := range probe.Leftovers(session.DOKS.Pools) {
		if agrees(fmt.Sprintf(
			"An earlier probe has left the pool %s, with %s. Unless that probe still runs, it can be removed.",
			pool.Name,
			output.Count(pool.Count, "node"),
		)) {
			if err := p.Remove(ctx, pool.ID); err != nil {
				return err
			}
		}
	}
	// Ten Droplets are created in all, and each may be billed for an hour.
	if !agrees(fmt.Sprintf(
		"This adds a tainted pool of %s to cluster %s, with up to %d nodes at a time, resizes it, and removes it. "+
			"It touches no other pool, waits for a few nodes to start, and costs $%.2f at most.",
		p.Size.Slug,
		session.DOKS.Name,
		probe.MostNodes,
		10*p.Size.PriceHourly,
	)) {
		return errors.New("no pool was created; answer y, or pass --yes")
	}
	report, err := p.Run(ctx)
	if err := errors.Join(output.Write(cmd.OutOrStdout(), o.format, report, drawProbe), err); err != nil {
		return err
	}
	if slices.ContainsFunc(report.Findings, func(f probe.Finding) bool { return f.Covered == probe.Uncovered }) {
		return exit.Finding
	}
	return nil
}

// confirm gives up on Ctrl-C, which does not end a read.
func confirm(ctx context.Context, say func(string), answers *bufio.Reader) bool {
	say("Go on? [y/N]")
	answer := make(chan string, 1)
	go func() {
		line, _ := answers.ReadString('\n') // no answer is a no
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return false
	case text := <-answer:
		return text == "y" || text == "yes"
	}
}

func drawProbe(page *output.Page, report probe.Report) {
	styles := map[probe.Coverage]output.Style{
		probe.Covered:   output.Good,
		probe.Uncovered: output.Bad,
		probe.Unknown:   output.Faint,
	}
	var rows []output.Row
	for _, f := range report.Findings {
		rows = append(rows, output.Row{
			Style: styles[f.Covered],
			Cells: []string{string(f.Guess), string(f.Covered), f.Message},
		})
	}
	page.Table([]string{"GUESS", "COVERED", "SEEN"}, rows)
}
