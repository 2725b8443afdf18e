package operator

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/replace"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

func replaceCommand(t *target) *cobra.Command {
	t.options.NeedsKubernetes = true
	t.timeout = time.Hour
	cmd := &cobra.Command{
		Use:   "replace NODE",
		Short: "Have the daemon replace one node",
		Long: `Have the daemon buy a node in the same pool, drain this one under the usual guards, and delete it.
If the pool is at its max, the node is drained first, and DOKS then makes another in its place.

It shows what it will do and asks first. The daemon goes on if this command ends.`,
		Example: "  doks-autoscaler replace web-3k2a1",
		Args:    cobra.ExactArgs(1),
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	var consent rules.Consent
	cmd.Flags().
		BoolVar(&consent.DeleteEmptyDirData, "delete-emptydir-data", false,
			"go on even if pods have emptyDirs, whose data is lost")
	cmd.Flags().
		BoolVar(&consent.Force, "force", false, "go on even if pods have no controller, and so do not come back")
	t.bind(cmd, func(cmd *cobra.Command, args []string) error {
		say := func(line string) { _, _ = fmt.Fprintln(cmd.ErrOrStderr(), output.Safe(line)) } // nowhere else to say it
		return t.within(cmd, func(ctx context.Context, session *survey.Session) error {
			c, err := session.ReadCluster(ctx)
			if err != nil {
				return err
			}
			plan, err := replace.NewPlan(c, strings.TrimPrefix(args[0], "node/"), consent, t.invocation(session))
			if err != nil {
				return err
			}
			sayPlan(say, plan)
			if !plan.UnderWay && !*yes && !confirm(ctx, say, bufio.NewReader(cmd.InOrStdin())) {
				return errors.New("nothing was changed; answer y, or pass --yes")
			}
			if err := replace.Run(ctx, c, plan, say); err != nil {
				return err
			}
			return output.Write(cmd.OutOrStdout(), t.format, plan, func(page *output.Page, plan replace.Plan) {
				page.Linef(output.Good, "Node %s has been replaced.", plan.Node)
			})
		})
	})
	return cmd
}

func sayPlan(say func(string), plan replace.Plan) {
	switch {
	case plan.UnderWay:
		say("Node " + plan.Node + " is being replaced already.")
		return
	case plan.InPlace:
		say(fmt.Sprintf(
			"Pool %s may not grow, so the daemon will drain %s first, and DOKS will then make one %s in its place.",
			plan.Pool,
			plan.Node,
			plan.Size,
		))
	case plan.Buys:
		say(fmt.Sprintf(
			"The daemon will buy one %s in pool %s, which costs $%.3f an hour more until %s is gone.",
			plan.Size,
			plan.Pool,
			plan.HourlyPrice,
			plan.Node,
		))
	default:
		say(fmt.Sprintf(
			"The daemon will buy nothing, as a node has been ordered since %s broke down, and no other is needed.",
			plan.Node,
		))
	}
	say(fmt.Sprintf(
		"It will move %s, one replica at a time, and then delete the node.",
		output.Count(len(plan.Pods), "pod"),
	))
	for _, risk := range plan.Risks {
		say("Risk: " + risk)
	}
}
