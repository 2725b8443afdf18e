package nodepools

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

const metricPrefix = "doks_autoscaler_"

type metrics struct {
	requests, changes, neverJoined *prometheus.CounterVec
	latency                        *prometheus.HistogramVec

	target, min, max, instances, restricted, poolCost *prometheus.Desc
	remaining, age, cost, maxCost                     *prometheus.Desc
}

func newMetrics() *metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}, labels)
	}
	gauge := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(metricPrefix+name, help, labels, nil)
	}
	return &metrics{
		requests: counter(
			"api_requests_total",
			"Requests to DigitalOcean's API. Code 0 means no response.",
			"method",
			"route",
			"code",
		),
		changes: counter("changes_total", "Attempts to change a pool.", "pool", "pool_id", "operation", "outcome"),
		neverJoined: counter(
			"never_joined_nodes_total",
			"Nodes that were removed with a Droplet, having never joined.",
			"pool",
			"pool_id",
		),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: metricPrefix + "api_request_duration_seconds", Help: "Latency of DigitalOcean's API.",
		}, []string{"method", "route"}),

		target:    gauge("pool_target_nodes", "Nodes that the pool has or awaits.", "pool", "pool_id"),
		min:       gauge("pool_min_nodes", "The min that the autoscaler sees.", "pool", "pool_id"),
		max:       gauge("pool_max_nodes", "The max that the autoscaler sees.", "pool", "pool_id"),
		instances: gauge("pool_instances", "The pool's nodes and placeholders.", "pool", "pool_id", "state"),
		restricted: gauge(
			"pool_restricted",
			"1 for each reason why the pool is not scaled, or not over its whole range.",
			"pool",
			"pool_id",
			"reason",
		),
		poolCost: gauge(
			"pool_hourly_cost_dollars",
			"What the pool's target costs, if its price is known.",
			"pool",
			"pool_id",
		),
		remaining: gauge("api_rate_limit_remaining", "Requests that the token has left this hour."),
		age:       gauge("listing_age_seconds", "Age of the last good pool listing."),
		cost:      gauge("hourly_cost_dollars", "What the opted-in pools are committed to, at the known prices."),
		maxCost:   gauge("max_hourly_cost_dollars", "The budget, if there is one."),
	}
}

func (m *metrics) observeRequest(r doks.Request) {
	m.requests.WithLabelValues(r.Method, r.Route, strconv.Itoa(r.Status)).Inc()
	m.latency.WithLabelValues(r.Method, r.Route).Observe(r.Duration.Seconds())
}

func (m *metrics) forget(poolID string) {
	m.changes.DeletePartialMatch(prometheus.Labels{"pool_id": poolID})
	m.neverJoined.DeletePartialMatch(prometheus.Labels{"pool_id": poolID})
}

func (m *metrics) counters() []prometheus.Collector {
	return []prometheus.Collector{m.requests, m.changes, m.neverJoined, m.latency}
}

// collector reads gauges from the snapshot, so that a pool's series go when it does.
type collector struct{ p *Provider }

func (c collector) Describe(out chan<- *prometheus.Desc) {
	m := c.p.metrics
	for _, counter := range m.counters() {
		counter.Describe(out)
	}
	for _, d := range []*prometheus.Desc{m.target, m.min, m.max, m.instances, m.restricted, m.poolCost, m.remaining,
		m.age, m.cost, m.maxCost} {
		out <- d
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	m := c.p.metrics
	s := c.p.publisher.latest.Load()
	for _, counter := range m.counters() {
		counter.Collect(out)
	}
	gauge := func(d *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	if limit := c.p.api.RateLimit(); limit.Limit > 0 {
		gauge(m.remaining, float64(limit.Remaining))
	}
	if ceiling := c.p.config.MaxHourlyCost; ceiling != nil {
		gauge(m.maxCost, *ceiling)
	}
	if s.status.ListedAt.IsZero() {
		return
	}
	gauge(m.age, time.Since(s.status.ListedAt).Seconds())
	gauge(m.cost, s.spent)
	for _, pl := range s.status.Pools {
		gauge(m.target, float64(pl.Target), pl.Name, pl.GroupID)
		gauge(m.min, float64(pl.Min), pl.Name, pl.GroupID)
		gauge(m.max, float64(pl.Max), pl.Name, pl.GroupID)
		if pl.HourlyPrice > 0 {
			gauge(m.poolCost, float64(pl.Target)*pl.HourlyPrice, pl.Name, pl.GroupID)
		}
		for state, n := range map[string]int{"running": pl.Running, "pending": pl.Pending, "failed": pl.Failed,
			"deleting": pl.Deleting, "open": pl.Open} {
			gauge(m.instances, float64(n), pl.Name, pl.GroupID, state)
		}
		for _, n := range pl.Notes {
			gauge(m.restricted, 1, pl.Name, pl.GroupID, string(n.Reason))
		}
	}
}
