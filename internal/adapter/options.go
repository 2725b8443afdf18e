package adapter

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/readiness"
)

// ScaleDownOptions is the part of the autoscaler's options for a group that tags can override.
type ScaleDownOptions struct {
	// The thresholds are fractions, from 0 to 1.
	UtilizationThreshold    float64
	GPUUtilizationThreshold float64
	UnneededTime            time.Duration
	UnreadyTime             time.Duration
}

// Flags is what the autoscaler's flags say, which it passes as the defaults of each group's options.
type Flags struct {
	ScaleDown            ScaleDownOptions
	MaxNodeProvisionTime time.Duration
	// OptionsZeroStartupTime is set if the autoscaler loses a group's node startup time when it is sent options, as it
	// does over gRPC.
	OptionsZeroStartupTime bool
}

// Flags returns nil until [NodeGroup.GetOptions] has shown them.
func (p *Provider) Flags() *Flags { return p.flags.Load() }

// GetOptions returns the flags with the pool's overrides applied, or false if the autoscaler is to use its flags.
//
// Where options would zero the startup time, a booting node would count as broken and be bought again. They are then
// withheld while a node is starting or, without a view of the cluster, is young. If the flags would remove a node
// earlier than the overrides, MinSize is the target meanwhile.
func (g *NodeGroup) GetOptions(flags Flags) (ScaleDownOptions, bool) {
	p := g.provider
	if known := p.Flags(); known == nil || *known != flags {
		p.Update(func(entries []nodepools.Entry, now time.Time) {
			p.flags.Store(new(flags))
			for _, e := range entries {
				p.decideWithholding(e, now)
			}
		})
	}
	s := g.shown.Load()
	if !s.sendsOptions {
		return flags.ScaleDown, false
	}
	return override(flags.ScaleDown, s.settings), true
}

// settingsOf returns a group's tags. A small sibling gets a higher threshold, as its system pods alone could exceed the
// flag's.
func (p *Provider) settingsOf(e nodepools.Entry) pooltags.Settings {
	s := e.Settings()
	if flags := p.Flags(); flags != nil && e.IsSibling() && s.ScaleDownUtilization == nil {
		s.ScaleDownUtilization = family.Utilization(flags.ScaleDown.UtilizationThreshold, e.Group().Allocatable())
	}
	return s
}

// hasOverrides is false for a group whose nodes the autoscaler does not remove, as it has no use for them.
func (g *NodeGroup) hasOverrides(s pooltags.Settings) bool {
	thresholds := s.ScaleDownUtilization != nil || s.ScaleDownGPUUtilization != nil
	times := s.ScaleDownUnneededTime != nil || s.ScaleDownUnreadyTime != nil
	return !g.consolidated && (thresholds || times)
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

// removesEarlierThan reports whether these options could remove a node that the others would keep.
func (o ScaleDownOptions) removesEarlierThan(other ScaleDownOptions) bool {
	return o.UnneededTime < other.UnneededTime ||
		o.UnreadyTime < other.UnreadyTime ||
		o.UtilizationThreshold > other.UtilizationThreshold ||
		o.GPUUtilizationThreshold > other.GPUUtilizationThreshold
}

// decideWithholding does not run after a write: the autoscaler reads MinSize once a loop, so options that are withheld
// in mid-loop would meet a min that does not protect the nodes yet.
func (p *Provider) decideWithholding(e nodepools.Entry, now time.Time) {
	g := p.groupOf(e)
	g.optionsWithheld = false
	e.Lift(nodepools.ReasonYoungNodes)
	flags := p.Flags()
	tags := p.settingsOf(e)
	if flags == nil || !flags.OptionsZeroStartupTime || !g.hasOverrides(tags) {
		return
	}
	until := p.startingUntil(e, now)
	g.optionsWithheld = until.After(now)
	if g.optionsWithheld && flags.ScaleDown.removesEarlierThan(override(flags.ScaleDown, tags)) {
		e.Restrict(
			nodepools.ReasonYoungNodes,
			limits.Wait,
			limits.HoldScaleDown,
			until,
			"a new node is still starting, and the autoscaler would buy it again if it were sent the pool's "+
				"scale-down tags now",
		)
	}
}

// startingUntil returns when the autoscaler stops waiting for the last of the nodes that may not take pods yet.
func (p *Provider) startingUntil(e nodepools.Entry, now time.Time) (until time.Time) {
	timeout := p.provisionTimeout()
	starting := func(node *corev1.Node) bool { return node == nil || !readiness.CanTakePods(node) }
	for _, in := range e.Instances() {
		end := in.OrderedAt.Add(timeout)
		if in.Young(timeout, now) && maySee(e.Nodes(), in.ID, starting) && end.After(until) {
			until = end
		}
	}
	return until
}
