// Package report tells what a month's invoice is, who caused it, and what the daemon did. It only reads.
package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/invoice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/suggest"
)

// Report is the output of `report`, in USD. Scripts rely on its JSON names.
type Report struct {
	Cluster string    `json:"cluster"`
	At      time.Time `json:"at"`
	Month   string    `json:"month"`
	// Recorded is set if a daemon has kept a record. Without one, all follows from the present nodes and pods.
	Recorded bool    `json:"recorded"`
	SoFar    float64 `json:"soFar"`
	Forecast float64 `json:"forecast"`
	// Hourly is what the nodes cost now.
	Hourly float64 `json:"hourly"`
	// LastMonth is the invoice of the month before, if there is a record of that.
	LastMonth *float64       `json:"lastMonth,omitempty"`
	Pools     []history.Line `json:"pools"`
	// Days holds each day's cost at hourly prices, and so before the cap.
	Days []float64 `json:"days"`

	// By is [ByNamespace] or the key of a label. Causes and Unrequested add up to SoFar.
	By          string  `json:"by"`
	Causes      []Cause `json:"causes"`
	Unrequested float64 `json:"unrequested"`

	// Workloads splits the requested part, with the most expensive first.
	Workloads []Cause `json:"workloads"`
	// Teams is the split by the label team, if there is such a label and By is not that.
	Teams []Cause `json:"-"`
	Waits Waits   `json:"waits"`

	Moves history.Moves `json:"moves"`
	// Spare is missing if the tag spare has kept no node.
	Spare  history.Spare `json:"spare,omitzero"`
	DryRun *DryRun       `json:"dryRun,omitempty"`
	// Decisions holds those since a time, the oldest first.
	Since     time.Time           `json:"since"`
	Decisions []decision.Decision `json:"decisions"`
	Gaps      []history.Gap       `json:"gaps"`
	LeftOut   []string            `json:"leftOut"`
}

// Cause is a namespace or a label's value, with its part of the invoice.
type Cause struct {
	Name  string  `json:"name"`
	SoFar float64 `json:"soFar"`
}

// Waits is how long pods have waited for a node, in minutes of all pods together.
type Waits struct {
	Pods    int     `json:"pods"`
	Minutes float64 `json:"minutes"`
	// Days has an entry for each day so far, and Workloads those that have waited longest first.
	Days      []float64 `json:"days"`
	Workloads []Wait    `json:"workloads"`
}

// Wait is one workload's part of that.
type Wait struct {
	Name    string  `json:"name"`
	Minutes float64 `json:"minutes"`
}

// TeamLabel is the label that a page splits the invoice by without being asked.
const TeamLabel = "team"

// ByNamespace is the value of --by that names no label.
const ByNamespace = "namespace"

// Unlabelled is the cause that stands for the pods without the label. No value can be spelled so.
const Unlabelled = "(no label)"

// DryRun compares the nodes as they were with those that we would have had.
type DryRun struct {
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
	Hours float64   `json:"hours"`
	// Advised is set if no pool was ours, so that the steps of `savings` were assumed.
	Advised bool `json:"advised"`
	// Actual and WouldBe are for those hours, and the monthly figures for a month that is like them throughout.
	Actual         float64   `json:"actual"`
	WouldBe        float64   `json:"wouldBe"`
	ActualMonthly  float64   `json:"actualMonthly"`
	WouldBeMonthly float64   `json:"wouldBeMonthly"`
	PeakHourly     float64   `json:"peakHourly"`
	PeakAt         time.Time `json:"peakAt"`
}

// Options says what to report.
type Options struct {
	By string
	// Since is zero for the start of the month.
	Since     time.Time
	LastMonth bool
}

// Make takes the record up to the present as the daemon would, and reads it. It changes found.
func Make(c *survey.Cluster, found history.Found, o Options) (Report, error) {
	u := found.Usage
	sample := sampleOf(c)
	sample.At = slices.MaxFunc([]time.Time{c.Now, u.At}, time.Time.Compare)
	u.Advance(sample)
	start, end := invoice.MonthOf(u.At)
	if o.LastMonth {
		start, end = start.AddDate(0, -1, 0), start
		if u.Months[history.MonthKey(start)] == nil {
			return Report{}, fmt.Errorf(
				"no daemon has kept a record of %s; leave out --last-month",
				history.MonthKey(start),
			)
		}
	}
	r := Report{
		Cluster:  c.DOKS.Name,
		At:       c.Now.UTC().Truncate(time.Second),
		Month:    history.MonthKey(start),
		Recorded: found.Namespace != "",
		By:       o.By,
		Since:    cmp.Or(o.Since, start).UTC(),
	}
	month := cmp.Or(u.Months[r.Month], &history.Month{})
	r.addInvoice(u, month, history.MonthKey(start.AddDate(0, -1, 0)))
	for _, pool := range sample.Pools {
		r.Hourly += float64(len(pool.Since)) * pool.Rate.Hourly
	}
	r.Hourly = math.Round(r.Hourly*1e5) / 1e5
	r.DryRun = dryRunOf(u.DryRun)
	r.Gaps = append(
		[]history.Gap{},
		month.Gaps...)
	r.Decisions = slices.DeleteFunc(
		append([]decision.Decision{}, found.Decisions.All...),
		func(d decision.Decision) bool {
			return d.At.Before(r.Since) || o.LastMonth && !d.At.Before(end)
		},
	)
	err := r.addCauses(month.Costs)
	r.addWaits(month.Waits)
	r.addLeftOut(found)
	return r, err
}

func sampleOf(c *survey.Cluster) history.Sample {
	var groups []nodepools.PoolStatus
	for _, pool := range c.Pool {
		groups = append(groups, pool.PoolStatus)
	}
	index := survey.NewIndex(c.DOKS.Pools)
	poolOf := func(node *corev1.Node) string {
		id, _ := index.PoolID(kube.Node{ProviderID: node.Spec.ProviderID, Labels: node.Labels})
		return id
	}
	pools := history.SamplePools(groups, c.Objects.Nodes, poolOf)
	return history.Sample{Pools: pools, Costs: history.CostsOf(pools, c.Nodes, c.Objects.Namespaces, poolOf)}
}

func (r *Report) addInvoice(u *history.Usage, month *history.Month, monthBefore string) {
	r.Pools = u.Invoice(r.Month)
	r.Days = []float64{}
	r.Moves = month.Moves
	for i := range r.Pools {
		line := &r.Pools[i]
		r.SoFar += line.SoFar
		r.Forecast += line.Forecast
		line.SoFar = invoice.Cents(line.SoFar)
		line.Forecast = invoice.Cents(line.Forecast)
		line.NodeHours = roundHours(line.NodeHours)
	}
	for _, dollars := range month.Days {
		r.Days = append(r.Days, invoice.Cents(dollars))
	}
	billed := u.Billed(r.Month)
	r.Moves.Saved = invoice.Cents(r.Moves.Saved * billed)
	r.Spare = history.Spare{Cost: invoice.Cents(month.Spare.Cost * billed), Pods: month.Spare.Pods}
	r.SoFar, r.Forecast = invoice.Cents(r.SoFar), invoice.Cents(r.Forecast)
	if u.Months[monthBefore] != nil {
		total := 0.0
		for _, line := range u.Invoice(monthBefore) {
			total += line.SoFar
		}
		r.LastMonth = new(invoice.Cents(total))
	}
}

// addCauses splits the invoice as the recorded costs are split.
func (r *Report) addCauses(costs history.Costs) error {
	scale := r.SoFar / max(costs.Total(), 1e-9)
	split := func(shares map[string]float64, rest string) []Cause {
		shares = maps.Collect(maps.All(shares))
		left := costs.Total() - costs.Unrequested
		for _, dollars := range shares {
			left -= dollars
		}
		if left > 1e-6*costs.Total() {
			shares[rest] += left
		}
		causes := []Cause{}
		for _, name := range ranked(shares) {
			causes = append(causes, Cause{Name: name, SoFar: invoice.Cents(shares[name] * scale)})
		}
		return causes
	}
	r.Unrequested = invoice.Cents(costs.Unrequested * scale)
	r.Workloads = split(costs.Workloads, history.Others)
	if r.By != TeamLabel && costs.Labels[TeamLabel] != nil {
		r.Teams = split(costs.Labels[TeamLabel], Unlabelled)
	}
	switch {
	case r.By == ByNamespace:
		r.Causes = split(costs.Namespaces, history.Others)
	case costs.Labels[r.By] == nil:
		return unknownLabel(r.By, costs)
	default:
		r.Causes = split(costs.Labels[r.By], Unlabelled)
	}
	return nil
}

// ranked returns the names of some shares, the largest first, and [history.Others] last.
func ranked(shares map[string]float64) []string {
	rank := func(name string) int { return slices.Index([]string{history.Others}, name) }
	return slices.SortedFunc(maps.Keys(shares), func(a, b string) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(shares[b], shares[a]), cmp.Compare(a, b))
	})
}

func (r *Report) addWaits(waits history.Waits) {
	minutes := func(hours float64) float64 { return math.Round(hours*600) / 10 }
	r.Waits = Waits{Pods: waits.Pods, Days: make([]float64, max(len(waits.Days), len(r.Days))), Workloads: []Wait{}}
	all := 0.0
	for i, hours := range waits.Days {
		r.Waits.Days[i] = minutes(hours)
		all += hours
	}
	r.Waits.Minutes = minutes(all)
	for _, name := range ranked(waits.Workloads) {
		r.Waits.Workloads = append(r.Waits.Workloads, Wait{Name: name, Minutes: minutes(waits.Workloads[name])})
	}
}

func unknownLabel(key string, costs history.Costs) error {
	switch {
	case !history.IsRecorded(key):
		return fmt.Errorf(
			"--by: no costs are kept for the label %q, which differs from pod to pod or repeats the namespace; use "+
				"another, or %s",
			key,
			ByNamespace,
		)
	case costs.KeysLeftOut:
		return fmt.Errorf(
			"--by: no costs are kept for the label %q: no pod has had it, or this month's record had no room for one "+
				"more; use another, or %s",
			key,
			ByNamespace,
		)
	}
	return fmt.Errorf(
		"--by: no pod that requests anything has had the label %q, nor has its namespace; did you mean %s?",
		key,
		suggest.Nearest(key, append(slices.Sorted(maps.Keys(costs.Labels)), ByNamespace)),
	)
}

func dryRunOf(run *history.DryRun) *DryRun {
	if run == nil {
		return nil
	}
	actual, actualMonthly := run.Cost(run.Actual)
	wouldBe, wouldBeMonthly := run.Cost(run.WouldBe)
	return &DryRun{
		From:           run.From,
		To:             run.To,
		Hours:          roundHours(run.Seconds / 3600),
		Advised:        run.Advised,
		PeakHourly:     math.Round(run.PeakHourly*1e5) / 1e5,
		PeakAt:         run.PeakAt,
		Actual:         invoice.Cents(actual),
		WouldBe:        invoice.Cents(wouldBe),
		ActualMonthly:  invoice.Cents(actualMonthly),
		WouldBeMonthly: invoice.Cents(wouldBeMonthly),
	}
}

func (r *Report) addLeftOut(found history.Found) {
	r.LeftOut = []string{
		"Everything but nodes: the control plane, volumes, load balancers, traffic, credits and tax. Prices are " +
			"today's list prices.",
	}
	add := func(is bool, format string, args ...any) {
		if is {
			r.LeftOut = append(r.LeftOut, fmt.Sprintf(format, args...))
		}
	}
	add(found.Err != nil, "A record that cannot be read: %v.", found.Err)
	add(
		!r.Recorded,
		"Nodes that are gone, and all decisions: no daemon has kept a record. The present nodes count from when they "+
			"came, with the present pods.",
	)
	add(
		r.Recorded && len(r.Gaps) > 0,
		"Nodes that came and went within a gap. The others count from when they came, and until the middle of the "+
			"gap if they went in it.",
	)
	add(
		found.Decisions.DroppedUntil.After(r.Since),
		"Decisions up to %s, which were dropped because the record has a limited size.",
		found.Decisions.DroppedUntil.Format(time.RFC3339),
	)
	add(
		r.DryRun != nil,
		"In the dry run: sizes that would have been sold out, and real boot and drain times, for which it assumes "+
			"fixed ones.",
	)
	for _, line := range r.Pools {
		add(line.Unpriced, "Pool %q, as size %s has no known price.", line.Name, line.Size)
	}
}

func roundHours(hours float64) float64 { return math.Round(hours*100) / 100 }
