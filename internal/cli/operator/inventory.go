package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/inventory"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

type inventoryOptions struct {
	*target
	save, saved, bestEffort, keep bool
	configMap                     string
}

func inventoryCommand(t *target) *cobra.Command {
	o := &inventoryOptions{target: t}
	cmd := &cobra.Command{
		Use:   "inventory",
		Short: "Show what manages each Node, and which autoscalers run",
		Long: `Group every Node by what manages it, and list the Deployments that run a cluster autoscaler.

Save it before a migration, as the record of who managed what. It needs Kubernetes; without
a DigitalOcean token, the owners of pools are unknown.`,
		Example: `  doks-autoscaler inventory --cluster prod

  # Keep it in the ConfigMap doks-autoscaler-inventory, and read it later
  doks-autoscaler inventory --cluster prod --save -n doks-autoscaler
  doks-autoscaler inventory --saved -n doks-autoscaler`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.save, "save", false, "also store the snapshot in a ConfigMap, replacing an earlier one")
	flags.BoolVar(&o.keep, "keep", false, "with --save, leave an earlier snapshot as it is")
	flags.BoolVar(&o.saved, "saved", false, "show the stored snapshot instead of taking one")
	flags.StringVar(&o.configMap, "configmap", inventory.ConfigMapName, "name of that ConfigMap")
	flags.BoolVar(&o.bestEffort, "best-effort", false, "record what can be read, and make any failure a warning")
	cmd.MarkFlagsMutuallyExclusive("save", "saved")
	t.bind(cmd, func(cmd *cobra.Command, _ []string) error {
		err := o.run(cmd)
		if err != nil && o.bestEffort {
			warn(cmd, err.Error())
			return nil
		}
		return err
	})
	return cmd
}

func (o *inventoryOptions) run(cmd *cobra.Command) error {
	if o.saved {
		return o.showSaved(cmd)
	}
	return o.within(cmd, func(ctx context.Context, session *survey.Session) error {
		sources, err := inventory.Gather(ctx, session, o.configPath() != "", o.bestEffort)
		if err != nil {
			return err
		}
		snapshot := inventory.Take(sources, time.Now())
		if err := o.show(cmd, snapshot); err != nil || !o.save {
			return err
		}
		k := session.Kubernetes(ctx)
		save := inventory.Save
		if o.keep {
			save = inventory.SaveFirst
		}
		configMaps := k.Client.CoreV1().ConfigMaps(k.Namespace)
		if err := save(ctx, configMaps, o.configMap, snapshot); errors.Is(err, inventory.ErrKept) {
			_, err = fmt.Fprintln(
				cmd.ErrOrStderr(),
				output.Safe("Kept the earlier snapshot in ConfigMap "+k.Namespace+"/"+o.configMap),
			)
			return err
		} else if err != nil {
			return fmt.Errorf("cannot save to ConfigMap %s/%s: %w", k.Namespace, o.configMap, err)
		}
		_, err = fmt.Fprintln(cmd.ErrOrStderr(), output.Safe("Saved to ConfigMap "+k.Namespace+"/"+o.configMap))
		return err
	})
}

func (o *inventoryOptions) showSaved(cmd *cobra.Command) error {
	conn, err := o.options.Connect(o.options.Kube)
	if err != nil {
		return err
	}
	snapshot, err := inventory.Load(cmd.Context(), conn.Client.CoreV1().ConfigMaps(conn.Namespace), o.configMap)
	if err != nil {
		return fmt.Errorf("cannot read ConfigMap %s/%s: %w", conn.Namespace, o.configMap, err)
	}
	return o.show(cmd, snapshot)
}

func (o *inventoryOptions) show(cmd *cobra.Command, snapshot inventory.Snapshot) error {
	for _, gap := range snapshot.Gaps {
		warn(cmd, gap)
	}
	return output.Write(cmd.OutOrStdout(), o.format, snapshot, drawInventory)
}

func drawInventory(page *output.Page, s inventory.Snapshot) {
	nodes := 0
	groups := make([]output.Row, len(s.Groups))
	for i, g := range s.Groups {
		var least, most string
		if g.Limits != nil {
			least = strconv.Itoa(g.Limits.Min)
			most = strconv.Itoa(g.Limits.Max)
		}
		groups[i].Cells = []string{string(g.Manager), g.Name, g.Size, least, most, strconv.Itoa(len(g.Nodes))}
		nodes += len(g.Nodes)
	}
	page.Linef(
		output.Plain,
		"Cluster %s: %s at %s",
		cmp.Or(s.ClusterName, s.ClusterID, "(unknown)"),
		output.Count(nodes, "Node"),
		s.GeneratedAt.Format(time.RFC3339),
	)
	page.Blank()
	page.Table([]string{"MANAGER", "GROUP", "SIZE", "MIN", "MAX", "NODES"}, groups)
	page.Blank()
	if len(s.Autoscalers) == 0 {
		page.Linef(output.Plain, "No autoscaler Deployment was found. DOKS's managed autoscaler has none.")
		return
	}
	yesNo := map[bool]string{true: "yes", false: "no"}
	autoscalers := make([]output.Row, len(s.Autoscalers))
	for i, a := range s.Autoscalers {
		autoscalers[i].Cells = []string{
			a.Namespace,
			a.Name,
			strconv.Itoa(a.Replicas),
			yesNo[a.Running],
			a.Version,
			yesNo[a.Ours],
		}
	}
	page.Table([]string{"NAMESPACE", "AUTOSCALER", "REPLICAS", "RUNNING", "VERSION", "OURS"}, autoscalers)
}
