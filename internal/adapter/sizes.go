package adapter

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// shown is what the autoscaler sees of one group. It is never changed once it is stored.
type shown struct {
	min    int
	target int
	max    int
	debug  string
	// settings holds the scale-down tags, which the autoscaler gets only if sendsOptions is set.
	settings     pooltags.Settings
	sendsOptions bool
}

// Publish derives what the autoscaler sees from the group's true sizes.
func (s supervisor) Publish(e nodepools.Entry, l limits.Limits, status *nodepools.PoolStatus, now time.Time) {
	g := s.groupOf(e)
	status.InFlight = s.inFlight(e, now)
	status.Settings = s.settingsOf(e)
	if g.consolidated {
		// The autoscaler looks at no node of a group that is at its min.
		l.Min = max(l.Min, status.Target)
		l.Offered = max(l.Offered, status.Target)
	}
	g.advertised.widen(l, status.Target)
	padding := s.hiddenOrders(e, status.Failed, now)
	g.shown.Store(&shown{
		min:          l.Min + padding,
		target:       status.Target + padding,
		max:          l.Offered + padding,
		debug:        describe(status),
		settings:     status.Settings,
		sendsOptions: e.Ours() && g.hasOverrides(status.Settings) && !g.optionsWithheld,
	})
}

func describe(s *nodepools.PoolStatus) string {
	parts := []string{fmt.Sprintf("%s: min %d, target %d, max %d", output.Safe(s.Name), s.Min, s.Target, s.Max)}
	for _, n := range s.Notes {
		parts = append(parts, string(n.Reason))
	}
	return strings.Join(parts, ", ")
}

// hiddenOrders is what must be added to the sizes that the autoscaler sees. It takes the target less the registered
// Nodes for the nodes to come, so each Node outside the target would hide one order, and so would each that it takes
// for ready too early.
func (p *Provider) hiddenOrders(e nodepools.Entry, failed int, now time.Time) int {
	if e.Ledger() == nil || e.Nodes().Now == nil || !e.Ours() {
		return 0
	}
	counts := func(node *corev1.Node) bool {
		return node != nil && !doksnode.HasTaint(node, doksnode.TaintToBeDeleted)
	}
	consolidated := p.groupOf(e).consolidated
	// The autoscaler expects no Node of a failed order, and would try to close that gap in every loop.
	hidden := max(e.Ledger().Surge()-failed, 0)
	for _, in := range e.Instances() {
		// The autoscaler knows of the deletes that it has asked for, which those of a move are not.
		unknownDelete := in.State == ledger.Deleting && (consolidated || !in.DeletedByUs()) &&
			!p.asksForInstances.Load()
		if unknownDelete && maySee(e.Nodes(), in.ID, counts) || p.looksStarted(e, in, now) {
			hidden++
		}
	}
	return hidden
}

// looksStarted reports whether the autoscaler counts on a node that cannot take pods yet.
func (p *Provider) looksStarted(e nodepools.Entry, in ledger.Instance, now time.Time) bool {
	return in.Young(p.provisionTimeout(), now) && maySee(e.Nodes(), in.ID, func(node *corev1.Node) bool {
		return node != nil && p.options.StartupTaints.LooksStarted(node)
	})
}

// maySee reports whether the autoscaler may see a Node meet a condition. It lists its Nodes just before a Refresh, so
// what it sees lies between this Refresh and the last. A missing Node is nil.
func maySee(nodes nodepools.Registered, id string, condition func(*corev1.Node) bool) bool {
	return condition(nodes.Now[id]) || nodes.Before != nil && condition(nodes.Before[id])
}
