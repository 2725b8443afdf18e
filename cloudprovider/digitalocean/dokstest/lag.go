package dokstest

import (
	"reflect"
	"slices"
	"time"
)

// Lag is how far reads trail the truth. The reply to a write never does.
type Lag struct {
	// List is for the lists of pools, also inside a cluster, and Pool for the read of one pool.
	List, Pool time.Duration
	// Flicker makes every other read of each kind fresh, so that reads go back in time.
	Flicker bool
}

// longestLag bounds the history.
const longestLag = 10 * time.Minute

// history is what reads showed in the past. It is empty until lag is first set.
type history struct {
	lag          Lag
	moments      []moment // oldest first
	lists, reads int
}

// moment is every pool, from a time until the next moment's.
type moment struct {
	from  time.Time
	pools map[*cluster][]wirePool
}

// SetLag makes reads show the past, up to ten minutes of it, but nothing from before its first call.
// Raising the lag makes reads go back in time.
func (s *Simulator) SetLag(lag Lag) {
	defer s.lock()()
	s.history.lag = lag
	if len(s.history.moments) == 0 {
		s.history.moments = []moment{{pools: s.wirePools()}}
	}
}

func (s *Simulator) wirePools() map[*cluster][]wirePool {
	pools := map[*cluster][]wirePool{}
	for _, c := range s.clusters {
		pools[c] = convert(s.poolsOf(c), (*Pool).wire)
	}
	return pools
}

// remember notes the state before the clock moves on.
func (s *Simulator) remember() {
	h := &s.history
	if pools := s.wirePools(); !reflect.DeepEqual(pools, h.moments[len(h.moments)-1].pools) {
		h.moments = append(h.moments, moment{s.now, pools})
	}
	for len(h.moments) > 1 && s.now.Sub(h.moments[1].from) > longestLag {
		h.moments = h.moments[1:]
	}
}

// nextEvent is when a node next changes by itself, or limit if that is sooner.
func (s *Simulator) nextEvent(limit time.Time) time.Time {
	for _, p := range s.pools {
		for _, at := range [...]time.Time{p.nextEvent, p.goneAt} {
			if at.After(s.now) && at.Before(limit) {
				limit = at
			}
		}
	}
	return limit
}

// shownPools returns a cluster's pools as a read shows them.
func (s *Simulator) shownPools(c *cluster, lag time.Duration, reads *int) []wirePool {
	*reads++
	if lag == 0 || s.history.lag.Flicker && *reads%2 == 0 {
		return convert(s.poolsOf(c), (*Pool).wire)
	}
	moments := s.history.moments
	after := slices.IndexFunc(moments, func(m moment) bool { return m.from.After(s.now.Add(-lag)) })
	if after < 0 {
		after = len(moments)
	}
	return append([]wirePool{}, moments[max(after-1, 0)].pools[c]...)
}

func (s *Simulator) listedPools(c *cluster) []wirePool {
	return s.shownPools(c, s.history.lag.List, &s.history.lists)
}
