package meter

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
)

// readings is what the last sample has left for the metrics. It is never changed.
type readings struct {
	sample      history.Sample
	invoice     []history.Line
	unrequested map[string]float64
	tagsLost    []nodepools.PoolStatus
	waiting     waiting
	// savedHourly is what moves have taken off the hourly bill, and saved what they have off this month's invoice.
	savedHourly, saved float64
}

func (m *Meter) show(sample history.Sample, status nodepools.Status) {
	r := &readings{sample: sample, unrequested: m.unrequested, waiting: m.waiting}
	if m.usage != nil {
		month := history.MonthKey(m.usage.At)
		r.invoice = m.usage.Invoice(month)
		r.savedHourly = max(m.usage.MoveSaving, 0)
		r.saved = cmp.Or(m.usage.Months[month], &history.Month{}).Moves.Saved * m.usage.Billed(month)
		r.tagsLost = slices.DeleteFunc(status.Pools, func(pool nodepools.PoolStatus) bool {
			return !m.usage.Tagged[pool.GroupID].Lost
		})
	}
	m.shown.Store(r)
}

type collector struct {
	meter   *Meter
	leading func() bool

	soFar, forecast, ratio, tagsLost, namespace, unrequested, wouldBe *prometheus.Desc
	savedHourly, saved, waiting, longestWait                          *prometheus.Desc
}

// Collector returns the metrics, which a standby leaves out.
func (m *Meter) Collector(leading func() bool) prometheus.Collector {
	gauge := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("doks_autoscaler_"+name, help, labels, nil)
	}
	return &collector{
		meter:   m,
		leading: leading,
		soFar: gauge(
			"pool_invoice_dollars",
			"What the pool has added to this month's invoice so far.",
			"pool",
			"pool_id",
		),
		forecast: gauge(
			"pool_invoice_forecast_dollars",
			"What it should have added by the month's end.",
			"pool",
			"pool_id",
		),
		ratio: gauge(
			"pool_unrequested_ratio",
			"The share of the pool's nodes that no pod requests, by each node's fullest resource.",
			"pool",
			"pool_id",
		),
		tagsLost: gauge(
			"pool_tags_lost",
			"1 for a pool that we scaled, and that no tag enables or disables any more.",
			"pool",
			"pool_id",
		),
		// Prometheus gives the label namespace to the scraped pod.
		namespace: gauge(
			"namespace_hourly_cost_dollars",
			"What the part of the nodes costs that a namespace's pods request.",
			"pod_namespace",
		),
		unrequested: gauge("unrequested_hourly_cost_dollars", "What the part of the nodes costs that no pod requests."),
		wouldBe:     gauge("dry_run_hourly_cost_dollars", "What the nodes would cost if this were no dry run."),
		savedHourly: gauge(
			"moves_hourly_saving_dollars",
			"What moves have taken off the hourly bill, less what has been bought back.",
		),
		saved:       gauge("moves_invoice_saving_dollars", "What moves have taken off this month's invoice so far."),
		waiting:     gauge("waiting_pods", "Pods that wait for a node."),
		longestWait: gauge("longest_pod_wait_seconds", "The age of the oldest pod that waits for a node."),
	}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{
		c.soFar, c.forecast, c.ratio, c.tagsLost, c.namespace, c.unrequested, c.wouldBe, c.savedHourly, c.saved,
		c.waiting, c.longestWait,
	} {
		out <- d
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	r := c.meter.shown.Load()
	if r == nil || !c.leading() {
		return
	}
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	gauge(c.savedHourly, r.savedHourly)
	gauge(c.saved, r.saved)
	gauge(c.waiting, float64(r.waiting.uids.Len()))
	gauge(c.longestWait, r.waiting.longest.Seconds())
	for _, line := range r.invoice {
		gauge(c.soFar, line.SoFar, line.Name, line.GroupID)
		gauge(c.forecast, line.Forecast, line.Name, line.GroupID)
	}
	for id, pool := range r.sample.Pools {
		if ratio, known := r.unrequested[id]; known {
			gauge(c.ratio, ratio, pool.Name, id)
		}
	}
	for _, pool := range r.tagsLost {
		gauge(c.tagsLost, 1, pool.Name, pool.GroupID)
	}
	if costs := r.sample.Costs; costs.Namespaces != nil {
		gauge(c.unrequested, costs.Unrequested)
		for namespace, dollars := range costs.Namespaces {
			gauge(c.namespace, dollars, namespace)
		}
	}
	if f := r.sample.WouldBe; f != nil {
		gauge(c.wouldBe, f.Hourly())
	}
}
