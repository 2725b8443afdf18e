package expander

import (
	"context"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/market"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// schedulerBackoff outlasts the scheduler's longest wait before it tries a pod again.
const schedulerBackoff = 15 * time.Second

// alreadyOrdered reports whether the new nodes have room for every waiting pod.
//
// The autoscaler fits those pods on them anew in every loop, in any order. With nodes of several sizes
// it often finds a pod too many, and would buy again and again until they have arrived.
func (e *Expander) alreadyOrdered(ctx context.Context, q question) bool {
	now, status := time.Now(), e.Provider.Status()
	groups, flags := market.Groups(status), market.Flags(drain.ParseFlags(nil), status)
	if e.View == nil || !slices.ContainsFunc(groups, func(g digitalocean.PoolStatus) bool { return g.Young > 0 }) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, viewWithin)
	defer cancel()
	objects, err := market.Read(ctx, e.View)
	if err != nil {
		return false
	}
	c := e.Cluster(status, objects, flags)
	coming, arriving := make([]int, len(c.Groups)), false
	for i, s := range c.Status {
		coming[i] = c.Coming(i, s.Young, now)
		arriving = arriving || coming[i] > 0
	}
	provided, seen := c.Provided(coming, now), 0
	for _, pod := range provided {
		if q.pods[identity(pod)] {
			seen++
		}
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if arriving || e.lastArrival.IsZero() {
		e.lastArrival = now
	}
	// If the scheduler has had its chance, it is our figures that are wrong.
	return seen == len(q.pods) && now.Sub(e.lastArrival) < schedulerBackoff
}
