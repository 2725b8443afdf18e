package digitalocean

import (
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
)

// ScaleDownOptions is the part of the autoscaler's per-group options that tags can override.
type ScaleDownOptions struct {
	// Thresholds are fractions, from 0 to 1.
	UtilizationThreshold, GPUUtilizationThreshold float64
	UnneededTime, UnreadyTime                     time.Duration
}

// Defaults is what the autoscaler's flags say.
type Defaults struct {
	ScaleDown            ScaleDownOptions
	MaxNodeProvisionTime time.Duration
	// OptionsZeroStartupTime is set if the autoscaler loses a group's node start-up time
	// when it is sent options, as it does over gRPC.
	OptionsZeroStartupTime bool
}

// GetOptions returns the defaults with the pool's overrides applied, or false if the
// autoscaler is to use its flags. It also teaches the provider the provision timeout.
//
// Where options would zero the start-up time, a booting node would count as broken and be
// bought again. They are then withheld while a node is starting or, without a view of the cluster, is
// young. If the flags would remove a node earlier than the overrides, MinSize is the target meanwhile.
func (g *NodeGroup) GetOptions(defaults Defaults) (ScaleDownOptions, bool) {
	p := g.provider
	if flags := p.autoscaler.flags.Load(); !flags.known || flags.defaults != defaults {
		p.update(func(now time.Time) {
			next := autoscalerFlags{defaults: defaults, provisionTimeout: p.autoscaler.flags.Load().provisionTimeout, known: true}
			if defaults.MaxNodeProvisionTime > 0 {
				next.provisionTimeout = defaults.MaxNodeProvisionTime
			}
			p.autoscaler.flags.Store(&next)
			p.limiter.decideWithholding(now)
		})
	}
	v := g.state.Load()
	if !v.sendsOptions {
		return defaults.ScaleDown, false
	}
	return override(defaults.ScaleDown, v.status.Settings), true
}

// hasOverrides is false for a pool whose nodes the autoscaler does not remove, as it has no use for them.
func (m *member) hasOverrides() bool {
	s := m.optIn.Settings
	return !m.consolidated && (s.ScaleDownUtilization != nil || s.ScaleDownGPUUtilization != nil || s.ScaleDownUnneededTime != nil || s.ScaleDownUnreadyTime != nil)
}

func override(o ScaleDownOptions, s pooltags.Settings) ScaleDownOptions {
	if s.ScaleDownUtilization != nil {
		o.UtilizationThreshold = float64(*s.ScaleDownUtilization) / 100
	}
	if s.ScaleDownGPUUtilization != nil {
		o.GPUUtilizationThreshold = float64(*s.ScaleDownGPUUtilization) / 100
	}
	if s.ScaleDownUnneededTime != nil {
		o.UnneededTime = *s.ScaleDownUnneededTime
	}
	if s.ScaleDownUnreadyTime != nil {
		o.UnreadyTime = *s.ScaleDownUnreadyTime
	}
	return o
}

// removesEarlierThan reports whether the flags could remove a node that the overrides would keep.
func (a *autoscalerFlags) removesEarlierThan(s pooltags.Settings) bool {
	flags := a.defaults.ScaleDown
	own := override(flags, s)
	return flags.UnneededTime < own.UnneededTime || flags.UnreadyTime < own.UnreadyTime ||
		flags.UtilizationThreshold > own.UtilizationThreshold || flags.GPUUtilizationThreshold > own.GPUUtilizationThreshold
}

// decideWithholding does not run after a write: the autoscaler reads MinSize once a loop, so
// options withheld in mid-loop would meet a min that does not protect the nodes yet.
func (l *limiter) decideWithholding(now time.Time) {
	flags := l.autoscaler.flags.Load()
	for m := range l.roster.members() {
		m.optionsWithheld = false
		l.lift(m.scope(), ReasonYoungNodes)
		if !flags.defaults.OptionsZeroStartupTime || !m.hasOverrides() || m.pool == nil {
			continue
		}
		var until time.Time
		for _, in := range m.pool.ledger.Instances() {
			if end := in.OrderedAt.Add(flags.provisionTimeout); l.kube.starting(in, now) && end.After(until) {
				until = end
			}
		}
		if m.optionsWithheld = until.After(now); m.optionsWithheld && flags.removesEarlierThan(m.optIn.Settings) {
			l.restrict(m.scope(), ReasonYoungNodes, limits.Wait, limits.HoldScaleDown, until, "the pool has young nodes, so its scale-down tags cannot be sent to this autoscaler")
		}
	}
}
