package moves

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/clustertest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/invoice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

const (
	monthLength = 31 * 24 * time.Hour
	// monthStep is the usual consolidate-after.
	monthStep = 30 * time.Minute
	// payback is the time within which a move must pay for itself.
	payback = 30 * 24 * time.Hour
)

// BenchmarkMonth replays a month with a daily cycle, and reports the invoice. It plans once by hourly prices, as the
// daemon does, and once by what a purchase or a move adds to the invoice, to show what that would gain.
func BenchmarkMonth(b *testing.B) {
	for _, byInvoice := range []bool{false, true} {
		b.Run(map[bool]string{false: "hourly", true: "invoice"}[byInvoice], func(b *testing.B) {
			for b.Loop() {
				var charged, atHourlyPrices float64
				for seed := range uint64(3) {
					for _, w := range workloads.Plain(seed + 1) {
						m := newMonth(b, w, byInvoice)
						m.play(b.Context(), rand.New(rand.NewPCG(seed, 0)))
						charged += m.charged
						atHourlyPrices += m.atHourlyPrices
						b.Logf("%s, seed %d: $%.0f", w.Name, seed+1, m.charged)
					}
				}
				b.ReportMetric(charged, "invoice-USD")
				b.ReportMetric(atHourlyPrices, "uncapped-USD")
			}
		})
	}
}

// month is a cluster of one family, in which nodes come and go at once.
type month struct {
	*cluster.Snapshot
	tb        testing.TB
	byInvoice bool
	apps      []*scaledApp
	elapsed   time.Duration
	// rates, usage and emptyFor are by offering.
	rates    []invoice.Rate
	usage    []invoice.Usage
	emptyFor []time.Duration

	charged, atHourlyPrices float64
}

// scaledApp has between least and all of its pods.
type scaledApp struct {
	pods           []*cluster.Pod
	least, running int
}

func newMonth(tb testing.TB, w workloads.Workload, byInvoice bool) *month {
	m := &month{Snapshot: clustertest.New(clustertest.NineSizes()...).Snapshot(), tb: tb, byInvoice: byInvoice}
	for i := range m.Offerings {
		o := &m.Offerings[i]
		o.Consolidates = true
		o.Threshold = 0.5
		o.Gain = 1000
		m.rates = append(m.rates, invoice.RateOf(o.Price, math.Round(o.Price*672)))
		m.usage = append(m.usage, invoice.Usage{})
		m.emptyFor = append(m.emptyFor, 0)
	}
	peak := w.All().WithoutJobs()
	for i, set := range peak.Sets() {
		app := &scaledApp{least: peak.Shrunk().Sets()[i].Replicas}
		for replica := range set.Replicas {
			pod := set.Pod(replica)
			pod.OwnerReferences = []metav1.OwnerReference{
				{Kind: "ReplicaSet", Name: set.Name, UID: types.UID(set.Name), Controller: new(true)},
			}
			app.pods = append(app.pods, m.Parse(pod))
		}
		if set.Kind != workloads.DaemonSet {
			m.apps = append(m.apps, app)
		}
	}
	return m
}

func (m *month) play(ctx context.Context, random *rand.Rand) {
	var today float64
	for ; m.elapsed < monthLength; m.elapsed += monthStep {
		hour := math.Mod(m.elapsed.Hours(), 24)
		if hour == 0 {
			today = 0.7 + 0.3*random.Float64()
		}
		// The load rises from six in the morning, and is back by ten at night.
		changed := m.scale(ctx, today*max(math.Sin((hour-6)/16*math.Pi), 0))
		m.move(ctx, changed)
		m.meter()
	}
	for i, rate := range m.rates {
		m.charged += rate.Charge(m.usage[i])
	}
}

// scale gives each app a share of the pods between its least and its most. It names the nodes whose pods have changed.
func (m *month) scale(ctx context.Context, load float64) (changed []string) {
	var waiting []*cluster.Pod
	for _, app := range m.apps {
		wanted := app.least + int(math.Round(load*float64(len(app.pods)-app.least)))
		for _, pod := range app.pods[min(app.running, wanted):wanted] {
			if n := m.Schedule(pod, m.Nodes); n != nil {
				changed = append(changed, n.Name)
			} else {
				waiting = append(waiting, pod)
			}
		}
		for _, pod := range app.pods[wanted:max(app.running, wanted)] {
			n := m.Nodes[slices.IndexFunc(m.Nodes, func(n *cluster.Node) bool { return slices.Contains(n.Pods, pod) })]
			m.Remove(pod, n)
			changed = append(changed, n.Name)
		}
		app.running = wanted
	}
	if len(waiting) == 0 {
		return changed
	}
	problem := pack.Problem{Snapshot: m.Snapshot, Pods: waiting}
	for i, o := range m.Offerings {
		// A pool whose next node is free for the rest of the month must still have a price.
		problem.Offers = append(problem.Offers, pack.Offer{
			Template: o.Template,
			Max:      o.Gain,
			Price:    max(m.adds(i, 1)/payback.Hours(), 1e-6),
		})
	}
	plan := pack.New(problem).Cheapest(ctx, 4)
	require.Empty(m.tb, plan.Left)
	for _, node := range plan.Nodes {
		n := m.Add(m.Offerings[node.Offer].Template)
		for _, pod := range node.Pods {
			m.Place(pod, n)
		}
		m.Resize(node.Offer, 1)
		changed = append(changed, n.Name)
	}
	return changed
}

// adds returns what a change of an offering's count adds to the bill within the time of payback, if it lasts.
func (m *month) adds(offering, nodes int) float64 {
	rate := m.rates[offering]
	count := m.Offerings[offering].Count
	left := min(monthLength-m.elapsed, payback)
	if !m.byInvoice {
		return float64(nodes) * rate.Hourly * payback.Hours()
	}
	cost := func(count int) float64 {
		return rate.Charge(m.usage[offering].Plus(left, invoice.Usage{count: 1})) +
			rate.Charge(invoice.Usage{count: (payback - left).Seconds()})
	}
	return cost(count+nodes) - cost(count)
}

// move makes moves until none is left that pays for itself.
func (m *month) move(ctx context.Context, unsettled []string) {
	p := New(m.Snapshot, drain.Rules{Flags: drain.ParseFlags(nil), Now: time.Now()})
	p.Unsettled.Insert(unsettled...)
	for p.removeUnneeded(ctx); ; {
		s := p.find(ctx, nil, nil)
		if s.best == nil {
			return
		}
		change := map[int]int{}
		added := 0.0
		for _, c := range s.layout.sources {
			change[c.Offering]--
		}
		for _, offering := range s.best.bought {
			change[offering]++
		}
		for offering, nodes := range change {
			added += m.adds(offering, nodes)
		}
		if added >= 0 {
			p.Excluded.Insert(s.layout.sources[0].Name)
			continue
		}
		s.begin()
		for n := range p.receiving {
			p.Unsettled.Insert(n.Name)
		}
		p.Finish()
	}
}

// meter also deletes a sibling that has been empty for an hour, whose next pool has a cap of its own.
func (m *month) meter() {
	for i, o := range m.Offerings {
		m.usage[i][o.Count] += monthStep.Seconds()
		m.atHourlyPrices += float64(o.Count) * m.rates[i].Hourly * monthStep.Hours()
		m.emptyFor[i] += monthStep
		if o.Count > 0 {
			m.emptyFor[i] = 0
		} else if m.emptyFor[i] == time.Hour {
			m.charged += m.rates[i].Charge(m.usage[i])
			m.usage[i] = invoice.Usage{}
		}
	}
}
