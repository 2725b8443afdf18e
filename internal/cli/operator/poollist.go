package operator

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/pause"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// poolList is the output of `pools`. Scripts rely on its JSON names.
type poolList struct {
	Cluster   string    `json:"cluster"`
	ClusterID string    `json:"clusterID"`
	Pools     []poolRow `json:"pools"`
	// StatusChangedAt is the time of the daemon's status, and null without one.
	StatusChangedAt *time.Time `json:"statusChangedAt"`
	Consolidation   string     `json:"consolidation,omitempty"`
	// CircuitBreaker is set while that is open.
	CircuitBreaker *disruption.BreakerStatus `json:"circuitBreaker,omitempty"`
	// Pause is that of the command `pause`, while it is in force.
	Pause *pause.Pause `json:"pause,omitempty"`
	// PausedSizes are the siblings that have no pool yet, and cannot get one now.
	PausedSizes []poolRow `json:"pausedSizes,omitempty"`
	// ReadyInKubernetes is false if Kubernetes could not be asked, so that every running node counts as ready.
	ReadyInKubernetes bool `json:"readyInKubernetes"`
	zoneAssumed       bool
	whyNotAsked       string
	total             survey.Cost
	daemon            survey.Daemon
}

type poolRow struct {
	Name   string          `json:"name"`
	ID     string          `json:"id"`
	Size   string          `json:"size"`
	Owner  nodepools.Owner `json:"owner"`
	Min    int             `json:"min"`
	Target int             `json:"target"`
	Max    int             `json:"max"`
	// EffectiveMin and EffectiveMax are the range in which this autoscaler may move the pool now.
	EffectiveMin int `json:"effectiveMin"`
	EffectiveMax int `json:"effectiveMax"`
	Ready        int `json:"ready"`
	// Unready counts the nodes that DigitalOcean lists as running, and that are not ready in Kubernetes or have not
	// joined it.
	Unready int `json:"unready,omitempty"`
	Pending int `json:"pending"`
	// Overdue counts those of the pending nodes that the provider reports as failed.
	Overdue  int `json:"overdue"`
	Deleting int `json:"deleting"`
	// Open counts the orders that were given up, which are not in the target.
	Open int `json:"open,omitempty"`
	// The costs are in USD, and null for a size without a price.
	HourlyCost      *float64 `json:"hourlyCost"`
	HourlyCostAtMax *float64 `json:"hourlyCostAtMax"`
	Reasons         []reason `json:"reasons"`
	// Parent is the id of a sibling's parent, whose cost at max includes the sibling's.
	Parent     string   `json:"parent,omitempty"`
	OtherSizes []string `json:"otherSizes,omitempty"`
	// Windows is set for a pool that we scale, and not for its siblings.
	Windows []survey.Window `json:"windows,omitempty"`

	capped                   bool
	siblingNodes, maxInForce int
	used                     float64
}

type reason struct {
	Reason  nodepools.Reason `json:"reason"`
	Message string           `json:"message"`
	// chosen is set for a reason that a pool has by its owner's choice.
	chosen bool
}

func newPoolList(cluster doks.Cluster, pools survey.Pools) poolList {
	list := poolList{Cluster: cluster.Name, ClusterID: cluster.ID, Pools: []poolRow{}, total: pools.Cost()}
	list.Pause = pools.Daemon.Pause
	for _, pool := range pools.All {
		row := newPoolRow(pool)
		if pool.Owner == nodepools.OwnerThis {
			row.Windows = pools.Windows(pool, time.Now())
		}
		list.Pools = append(list.Pools, row)
	}
	list.daemon = pools.Daemon
	if list.daemon.Document != nil {
		list.StatusChangedAt = &list.daemon.Document.ChangedAt
		list.Consolidation = list.daemon.Document.Consolidation
		list.CircuitBreaker = list.daemon.Document.CircuitBreaker
	}
	list.daemon.AutoscalerErr = nil // it is not shown, so another error is no change to --watch
	if list.daemon.Autoscaler != nil {
		list.daemon.Autoscaler = &status.Autoscaler{} // each of its loops would be a change to --watch
	}
	for _, pool := range pools.Uncreated {
		if len(state.Pauses(pool.PoolStatus)) > 0 {
			list.PausedSizes = append(list.PausedSizes, newPoolRow(pool))
		}
	}
	// Siblings follow their parent.
	place := func(p poolRow) []string {
		i := slices.IndexFunc(pools.All, func(other survey.Pool) bool { return other.ID == p.Parent })
		if i >= 0 && p.capped {
			return []string{pools.All[i].Name, p.Parent, p.Size, p.ID}
		}
		return []string{p.Name, p.ID}
	}
	slices.SortFunc(list.Pools, func(a, b poolRow) int { return slices.Compare(place(a), place(b)) })
	return list
}

// countReady takes Kubernetes's word for which of the running nodes are ready, if it could be asked.
func (l *poolList) countReady(byPool map[string]int, err error) {
	l.ReadyInKubernetes = err == nil
	if err != nil {
		l.whyNotAsked = err.Error()
		return
	}
	for i := range l.Pools {
		p := &l.Pools[i]
		p.Unready = max(p.Ready-byPool[p.ID], 0)
		p.Ready -= p.Unready
	}
}

func newPoolRow(p survey.Pool) poolRow {
	row := poolRow{
		Name:         p.Name,
		ID:           p.ID,
		Size:         p.Size,
		Owner:        p.Owner,
		Min:          p.ConfiguredMin,
		Target:       p.Target,
		Max:          p.ConfiguredMax,
		EffectiveMin: p.Min,
		EffectiveMax: p.Max,
		Ready:        p.Running,
		Pending:      p.Pending + p.Failed,
		Overdue:      p.Failed,
		Deleting:     p.Deleting,
		Open:         p.Open,
		Reasons:      []reason{},
		Parent:       p.Parent,
		OtherSizes:   p.OtherSizes,
		capped:       p.Capped,
		siblingNodes: p.SiblingNodes,
		used:         p.Used,
		maxInForce:   p.MaxInForce(),
	}
	row.HourlyCost, row.HourlyCostAtMax = p.Cost().Now, p.Cost().AtMax
	for _, note := range p.Notes {
		row.Reasons = append(row.Reasons, reason{
			Reason:  note.Reason,
			Message: note.Message,
			chosen:  note.Kind == nodepools.NoteChoice,
		})
	}
	return row
}

// needsWords is false for a schedule and for a pause, which have lines of their own.
func (r reason) needsWords() bool {
	return !r.chosen && r.Reason != nodepools.ReasonSchedule && r.Reason != nodepools.ReasonPaused
}

func drawPools(page *output.Page, list poolList) {
	rows := make([]output.Row, len(list.Pools))
	for i, p := range list.Pools {
		reasons := make([]string, len(p.Reasons))
		for j, r := range p.Reasons {
			reasons[j] = string(r.Reason)
		}
		name := p.Name
		most := strconv.Itoa(p.maxInForce)
		atMax := dollars(p.HourlyCostAtMax)
		if p.capped {
			name = "+ " + name
			most = ""
			atMax = ""
		}
		rows[i] = output.Row{Style: p.style(), Cells: []string{
			name, p.Size, string(p.Owner), strconv.Itoa(p.Min), strconv.Itoa(p.Target), most,
			strconv.Itoa(p.Ready), strconv.Itoa(p.Pending), dollars(p.HourlyCost), atMax, strings.Join(reasons, ","),
		}}
	}
	page.Table(
		[]string{"NAME", "SIZE", "OWNER", "MIN", "TARGET", "MAX", "READY", "PENDING", "COST/H", "AT-MAX", "REASON"},
		rows,
	)
	page.Blank()
	if list.total.Now == nil {
		page.Linef(output.Plain, "No total: a size has no known price.")
	} else {
		page.Linef(
			output.Plain,
			"Total: %s an hour now, %s at max.",
			dollars(list.total.Now),
			dollars(list.total.AtMax),
		)
	}
	for _, p := range slices.Concat(list.Pools, list.PausedSizes) {
		p.explain(page)
	}
	if list.zoneAssumed && slices.ContainsFunc(list.Pools, func(p poolRow) bool { return len(p.Windows) > 0 }) {
		page.Linef(
			output.Faint,
			"The windows are shown in UTC, as neither the cloud config nor the daemon's status tells the time_zone.",
		)
	}
	if list.Pause != nil {
		page.Linef(output.Warning, "No node is drained or removed: %s.", list.Pause)
	}
	if list.CircuitBreaker != nil {
		page.Linef(output.Warning, "Nodes are not being consolidated, because %s.", list.CircuitBreaker.Why)
	}
	if list.Consolidation != "" {
		page.Linef(output.Plain, "Consolidation: %s.", strings.TrimPrefix(list.Consolidation, "consolidation is "))
	}
	if !list.ReadyInKubernetes {
		page.Linef(
			output.Faint,
			"READY counts every node that DigitalOcean lists as running, as Kubernetes cannot be asked: %s.",
			list.whyNotAsked,
		)
	}
	if slices.ContainsFunc(list.Pools, func(p poolRow) bool { return p.Owner == nodepools.OwnerThis }) {
		page.Linef(output.Faint, "%s", list.daemon.Summary(time.Now()))
	}
}

func (p poolRow) style() output.Style {
	switch {
	case p.Overdue > 0 || p.Unready > 0 || slices.ContainsFunc(p.Reasons, reason.needsWords):
		return output.Warning
	case p.Owner != nodepools.OwnerThis:
		return output.Faint
	default:
		return output.Plain
	}
}

func (p poolRow) explain(page *output.Page) {
	for _, r := range p.Reasons {
		if r.needsWords() {
			page.Linef(output.Warning, "%s: %s", p.Name, r.Message)
		}
	}
	if p.Overdue > 0 {
		page.Linef(
			output.Warning,
			"%s: DigitalOcean has not delivered %s in time",
			p.Name,
			output.Count(p.Overdue, "node"),
		)
	}
	if p.Unready > 0 {
		page.Linef(
			output.Warning,
			"%s: DigitalOcean runs %s that Kubernetes does not count as ready; if that lasts, run doctor",
			p.Name,
			output.Count(p.Unready, "node"),
		)
	}
	if len(p.OtherSizes) > 0 {
		page.Linef(
			output.Plain,
			"%s: together with its sibling pools it has %s, which cost as much as %.4g of the %d nodes that its max "+
				"allows; their sizes are %s",
			p.Name,
			output.Count(p.Target+p.siblingNodes, "node"),
			p.used,
			p.Max,
			strings.Join(p.OtherSizes, ", "),
		)
	}
	for _, window := range p.Windows {
		style := output.Plain
		if window.InForce {
			style = output.Good
		}
		page.Linef(style, "%s: %s", p.Name, window)
	}
	if p.Owner == nodepools.OwnerThis && p.Parent == "" && p.Target >= p.Max {
		page.Linef(output.Plain, "%s: the pool has reached its max, so it cannot grow", p.Name)
	}
}

func dollars(amount *float64) string {
	if amount == nil {
		return ""
	}
	return "$" + strconv.FormatFloat(*amount, 'f', 2, 64)
}
