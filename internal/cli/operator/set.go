package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/suggest"
)

type setOptions struct {
	*target
	// tags has one flag for each key.
	tags    *pflag.FlagSet
	request pooledit.Request
	unset   []string
	dryRun  bool
}

func setCommand(t *target) *cobra.Command {
	o := &setOptions{target: t, tags: tagFlags()}
	cmd := &cobra.Command{
		Use:   "set POOL",
		Short: "Change a pool's autoscaler tags, or its owner",
		Long: `Change the autoscaler tags of a pool, named by its name or id. All other tags stay, and so do its nodes.

The result is checked first, written only if it differs, and read back.
A running autoscaler sees it without a restart.`,
		Example: `  # Opt a pool in
  doks-autoscaler pools set web --cluster prod --enabled --min 2 --max 10

  # Let it empty, after a look at what would change
  doks-autoscaler pools set web --cluster prod --min 0 --scale-to-zero --dry-run

  # Let its pods run on whichever of these sizes is cheapest
  doks-autoscaler pools set web --cluster prod --size-family s --size m-2vcpu-16gb

  # Take a pool from DOKS's managed autoscaler, and hand it back
  doks-autoscaler pools set web --cluster prod --adopt
  doks-autoscaler pools set web --cluster prod --release`,
		Args: onePool,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.AddFlagSet(o.tags)
	flags.StringSliceVar(&o.unset, "unset", nil, "remove the tags of a `KEY`, such as priority; may be repeated")
	flags.StringArrayVar(&o.request.RemoveTags, "remove-tag", nil, "remove a misspelt `TAG` of ours; may be repeated")
	flags.BoolVar(
		&o.request.Adopt,
		"adopt",
		false,
		"take the pool over from DOKS's managed autoscaler, with its limits",
	)
	flags.BoolVar(
		&o.request.Release,
		"release",
		false,
		"hand the pool to DOKS's managed autoscaler, with its limits, and remove our tags",
	)
	flags.BoolVar(&o.dryRun, "dry-run", false, "show the change without making it")
	t.bind(cmd, func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0]) })
	return cmd
}

func onePool(_ *cobra.Command, args []string) error {
	switch {
	case len(args) == 1:
		return nil
	case slices.Contains(args, "true") || slices.Contains(args, "false"):
		return errors.New("a boolean flag takes its value after an equals sign, as in --enabled=false")
	default:
		return errors.New("name one pool, as in: pools set web --max 10")
	}
}

// tagFlags takes values as text, so that the provider's own parser judges them.
func tagFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Bool(string(pooltags.Enabled), false, "let doks-autoscaler scale the pool; --enabled=false stops it")
	flags.String(string(pooltags.Min), "", "keep at least `N` nodes")
	flags.String(string(pooltags.Max), "", "buy at most `N` nodes, or other sizes for their price")
	flags.Bool(string(pooltags.ScaleToZero), false, "allow --min 0")
	flags.String(string(pooltags.Priority), "", "pools with a higher `N` are tried first")
	flags.String(string(pooltags.ProvisionTimeout), "", "give up on an undelivered node after this `DURATION`")
	flags.String(string(pooltags.ScaleDownUnneededTime), "", "remove a node that has been unneeded for this `DURATION`")
	flags.String(
		string(pooltags.ScaleDownUnreadyTime),
		"",
		"remove an unneeded node that has been unready for this `DURATION`",
	)
	flags.String(string(pooltags.ScaleDownUtilization), "", "a node used below this `PERCENT` may be removed")
	flags.String(string(pooltags.ScaleDownGPUUtilization), "", "a GPU node used below this `PERCENT` may be removed")
	flags.String(
		string(pooltags.ConsolidateAfter),
		"",
		"replace nodes to save money, once their pods have been left alone for this `DURATION`",
	)
	flags.Bool(string(pooltags.ConsolidateVolumes), false, "let those moves take pods with volume claims too")
	flags.String(
		string(pooltags.EvictLocalStorage),
		"",
		"let those moves delete `WHICH` emptyDirs: none, tmp for those under /tmp, /var/tmp, /run or /var/run, or all",
	)
	flags.String(
		string(pooltags.Spare),
		"",
		"keep room for the next pods, and buy it ahead: a `PERCENT` of the requests, or auto",
	)
	flags.StringSlice(
		string(pooltags.ConsolidateDuring),
		nil,
		"let a move begin to disturb pods only in this `WINDOW`, such as mon-fri_2200-0600; may be repeated, and "+
			"replaces the list",
	)
	flags.StringSlice(
		string(pooltags.MinDuring),
		nil,
		"have N nodes ready in a `WINDOW:N`, such as mon-fri_0800-1800:5; may be repeated, and replaces the list",
	)
	flags.String(string(pooltags.RepairAfter), "", "replace a node that has not been ready for this `DURATION`")
	flags.StringSlice(
		string(pooltags.Size),
		nil,
		"the pool's pods may also run on the size `SLUG`; may be repeated, and replaces the list",
	)
	flags.StringSlice(string(pooltags.SizeFamily), nil, "the same for every size of a `FAMILY`, such as s, g or m")
	flags.String(string(pooltags.FamilyMin), "", "keep at least `N` nodes, of any of those sizes")
	return flags
}

func (o *setOptions) buildRequest() (pooledit.Request, error) {
	r := o.request
	r.Set = map[pooltags.Key]string{}
	var keys []pooltags.Key
	o.tags.VisitAll(func(flag *pflag.Flag) {
		keys = append(keys, pooltags.Key(flag.Name))
		if list, ok := flag.Value.(pflag.SliceValue); ok && flag.Changed {
			r.Set[pooltags.Key(flag.Name)] = strings.Join(list.GetSlice(), ",")
		} else if flag.Changed {
			r.Set[pooltags.Key(flag.Name)] = flag.Value.String()
		}
	})
	for _, name := range o.unset {
		key := pooltags.Key(strings.ToLower(name))
		if !slices.Contains(keys, key) {
			return r, fmt.Errorf(
				"--unset: %q is not a key; did you mean %s? --remove-tag removes a misspelt tag",
				name,
				suggest.Nearest(key, keys),
			)
		}
		r.Unset = append(r.Unset, key)
	}
	if len(r.Flags()) == 0 {
		return r, errors.New("nothing to set; pass a flag such as --enabled, --max or --adopt")
	}
	return r, nil
}

func (o *setOptions) run(cmd *cobra.Command, ref string) error {
	request, err := o.buildRequest()
	if err != nil {
		return err
	}
	return o.within(cmd, func(ctx context.Context, session *survey.Session) error {
		if err := session.Open(ctx); err != nil {
			return err
		}
		pool, err := session.FindPool(ctx, ref)
		if err != nil {
			return err
		}
		plan, err := pooledit.NewPlan(pool, request)
		if err != nil {
			return err
		}
		warnOfEdit(cmd, session, plan)
		if problems, err := session.CheckSizes(ctx, pooledit.Missing(plan.After.Tags, plan.Before.Tags)); err != nil ||
			len(problems) > 0 {
			return fmt.Errorf("pool %q was not changed: %w", pool.Name, cmp.Or[error](err, problems))
		}
		if o.dryRun {
			result := newEdit(plan, true)
			result.Windows = windowsAfter(ctx, cmd, session, plan)
			return output.Write(cmd.OutOrStdout(), o.format, result, drawEdit)
		}
		outcome, err := pooledit.Apply(ctx, session.API, session.DOKS.ID, plan)
		if err != nil {
			return err
		}
		for _, message := range outcome.Warnings {
			warn(cmd, message)
		}
		plan.After = outcome.State
		result := newEdit(plan, false)
		result.Now = judge(ctx, cmd, session, pool.ID, plan.After)
		result.Windows = windowsAfter(ctx, cmd, session, plan)
		return output.Write(cmd.OutOrStdout(), o.format, result, drawEdit)
	})
}

func warnOfEdit(cmd *cobra.Command, session *survey.Session, plan pooledit.Plan) {
	if plan.Changes() && advice.Terraformed(session.DOKS.Pools) {
		warn(
			cmd,
			"Terraform owns this cluster. If it owns the pool too, make the same change there, or its next apply "+
				"undoes this one",
		)
	}
	for _, sibling := range session.DOKS.Pools {
		if plan.After.Managed.On && family.ParentOf(sibling) == plan.Pool.ID {
			warn(cmd, fmt.Sprintf(
				"its sibling %q stays, with %s that nothing will scale; doks-autoscaler doctor shows how to "+
					"remove it",
				sibling.Name,
				output.Count(sibling.Count, "node"),
			))
		}
	}
}

// windowsAfter takes the zone from the cloud config or the daemon, and warns if neither can be read.
func windowsAfter(
	ctx context.Context,
	cmd *cobra.Command,
	session *survey.Session,
	plan pooledit.Plan,
) []survey.Window {
	settings, _ := pooltags.Parse(plan.After.Tags) // the plan has checked them
	if settings.MinDuring+settings.ConsolidateDuring == "" {
		return nil
	}
	pools, _ := session.Pools(ctx) // without them, the zone is unknown
	if zoneIsUnknown(session, pools) {
		warn(
			cmd,
			"the daemon's time_zone cannot be read from here, so the windows are shown in UTC, which is its default",
		)
	}
	return survey.WindowsOf(settings, pools.TimeZone, time.Now())
}

// judge asks the provider what it makes of the pool. The change stands even if it cannot say.
func judge(ctx context.Context, cmd *cobra.Command, session *survey.Session, id string, state pooledit.State) *poolRow {
	var pools survey.Pools
	err := pooledit.AwaitListing(ctx, session.API, session.DOKS.ID, id, state)
	if err == nil {
		pools, err = session.Pools(ctx)
	}
	if err != nil {
		warn(cmd, "the pool's new state cannot be shown: "+err.Error())
	}
	for _, pool := range pools.All {
		if pool.ID != id {
			continue
		}
		for _, note := range pools.Warnings {
			if note.Reason == nodepools.ReasonSizeNotOffered || note.Reason == nodepools.ReasonWindowUnused {
				warn(cmd, note.Message)
			}
		}
		if pool.FromFlag {
			warn(
				cmd,
				"the autoscaler's --nodes flag names this pool, which opts it in and overrides its min and max tags",
			)
		}
		return new(newPoolRow(pool))
	}
	return nil
}

// edit is the output of `pools set`. Scripts rely on its JSON names.
type edit struct {
	Pool        string    `json:"pool"`
	PoolID      string    `json:"poolID"`
	Changed     bool      `json:"changed"`
	DryRun      bool      `json:"dryRun"`
	AddedTags   []string  `json:"addedTags"`
	RemovedTags []string  `json:"removedTags"`
	AutoScale   *managing `json:"autoScale,omitempty"`
	Now         *poolRow  `json:"now,omitempty"`
	// Windows holds all that the pool has afterwards.
	Windows []survey.Window `json:"windows,omitempty"`
}

// managing is the new setting of DOKS's managed autoscaler.
type managing struct {
	On  bool `json:"enabled"`
	Min int  `json:"min"`
	Max int  `json:"max"`
}

func newEdit(plan pooledit.Plan, dryRun bool) edit {
	e := edit{
		Pool:        plan.Pool.Name,
		PoolID:      plan.Pool.ID,
		Changed:     plan.Changes(),
		DryRun:      dryRun,
		AddedTags:   pooledit.Missing(plan.After.Tags, plan.Before.Tags),
		RemovedTags: pooledit.Missing(plan.Before.Tags, plan.After.Tags),
	}
	if plan.After.Managed != plan.Before.Managed {
		e.AutoScale = new(managing(plan.After.Managed))
	}
	return e
}

func drawEdit(page *output.Page, e edit) {
	switch {
	case !e.Changed:
		page.Linef(output.Plain, "Pool %q is already set that way.", e.Pool)
	case e.DryRun:
		page.Linef(output.Plain, "Pool %q would change (dry run):", e.Pool)
	default:
		page.Linef(output.Plain, "Pool %q changed:", e.Pool)
	}
	for _, tag := range e.RemovedTags {
		page.Linef(output.Bad, "  - %s", tag)
	}
	for _, tag := range e.AddedTags {
		page.Linef(output.Good, "  + %s", tag)
	}
	if m := e.AutoScale; m != nil && m.On {
		page.Linef(output.Plain, "  auto_scale on, from %d to %d", m.Min, m.Max)
	} else if m != nil {
		page.Linef(output.Plain, "  auto_scale off")
	}
	for _, window := range e.Windows {
		page.Linef(output.Plain, "  %s", window)
	}
	if e.Now == nil {
		return
	}
	switch p := e.Now; p.Owner {
	case nodepools.OwnerThis:
		page.Linef(
			output.Plain,
			"It has %s, and doks-autoscaler may scale it from %d to %d.",
			output.Count(p.Target, "node"),
			p.Min,
			p.Max,
		)
	case nodepools.OwnerManaged:
		page.Linef(
			output.Plain,
			"It has %s, and DOKS's managed autoscaler may scale it from %d to %d.",
			output.Count(p.Target, "node"),
			p.Min,
			p.Max,
		)
	case nodepools.OwnerNone:
		page.Linef(
			output.Plain,
			"It has %s, and no autoscaler scales it; --enabled opts it in.",
			output.Count(p.Target, "node"),
		)
	}
	e.Now.explain(page)
}
