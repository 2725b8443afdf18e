package nodepools

import (
	"context"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// A lease takes longer than this to change hands, so a younger list has seen the last leader's orders.
const resumeAge = 10 * time.Second

// Resume tells the provider that its caller has just started, or has taken over from another process. It reloads the
// pools and the store, which that process may have changed.
//
// If the pools cannot be listed, or ctx has ended, that happens at each pool's next good read.
func (p *Provider) Resume(ctx context.Context) error {
	p.mu.Lock()
	now := time.Now()
	r := p.cache
	r.startedAt, r.takeover = now, now.Sub(r.listing.at) >= resumeAge
	p.memory.forget()
	for _, pl := range r.pools {
		// The other replica may have used it.
		pl.emptySince = time.Time{}
		pl.takeover = true
		if !r.takeover {
			r.takeOver(pl, now)
		}
	}
	for _, o := range r.uncreated {
		o.attempted = o.attempted && o.outcomeUnknown(now)
	}
	p.mu.Unlock()
	return p.refresh(ctx, doks.RequestTimeout, func(time.Time) bool { return r.takeover })
}
