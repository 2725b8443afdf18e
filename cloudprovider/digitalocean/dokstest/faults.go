package dokstest

import (
	"cmp"
	"net/http"
	"slices"
	"time"
)

// Fault spoils the requests that match it. The zero value answers 500 to all of them and applies none.
// Requests that the token check or the rate limit refuses meet no fault.
type Fault struct {
	Method string // empty matches any, as do the next two
	Route  Route
	PoolID string
	Times  int // how many requests it spoils; zero means all, until it is cleared

	Effect     Effect
	Status     int           // for ErrorStatus; default 500
	Message    string        // for ErrorStatus; default DigitalOcean's usual text
	RetryAfter time.Duration // for ErrorStatus: the header, as on a 429

	// Applied lets the request take effect before its answer is spoilt.
	Applied bool
	// AppliedAfter lets a write take effect this long after its answer was spoilt.
	AppliedAfter time.Duration
}

// Effect is what the client gets from a [Fault].
type Effect int

// The effects.
const (
	ErrorStatus     Effect = iota // an error in DigitalOcean's format
	ConnectionReset               // no answer
	Hang                          // no answer until the client gives up or ClearFaults is called
	EmptyList                     // success, with the route's list empty, or {} where it has none
	EmptyObject                   // success, with the body {}
	MalformedBody                 // success, with JSON that is cut short
)

// Inject adds a fault and returns a function that removes it. Of several that match, the oldest acts.
func (s *Simulator) Inject(f Fault) (remove func()) {
	defer s.lock()()
	s.faults = append(s.faults, &f)
	return func() {
		defer s.lock()()
		s.removeFault(&f)
	}
}

// ClearFaults removes every fault and resets the requests that hang. Late writes still arrive.
func (s *Simulator) ClearFaults() {
	defer s.lock()()
	s.faults = nil
	if s.unhang != nil {
		close(s.unhang)
		s.unhang = nil
	}
}

// Hooks run on the goroutine of each request with no lock held, so they may change the simulator, as someone
// else might between a client's read and its write.
type Hooks struct {
	Before func(Request) // on arrival; only the fields that the client sent are set
	After  func(Request) // once the answer is settled, before the client has it
}

// SetHooks replaces the hooks. Either may be nil.
func (s *Simulator) SetHooks(h Hooks) {
	defer s.lock()()
	s.hooks = h
}

func (s *Simulator) removeFault(f *Fault) {
	s.faults = slices.DeleteFunc(s.faults, func(other *Fault) bool { return other == f })
}

func (s *Simulator) takeFault(r *Request) *Fault {
	f := find(s.faults, func(f *Fault) bool {
		return cmp.Or(f.Method, r.Method) == r.Method && cmp.Or(f.Route, r.Route) == r.Route &&
			cmp.Or(f.PoolID, r.PoolID) == r.PoolID
	})
	if f != nil && f.Times > 0 {
		f.Times--
		if f.Times == 0 {
			s.removeFault(f)
		}
	}
	return f
}

type lateWrite struct {
	at   time.Time
	call call
}

func (s *Simulator) spoil(c *call, f *Fault) *reply {
	c.Faulted = true
	switch {
	case f.AppliedAfter > 0 && c.IsWrite():
		s.late = append(s.late, lateWrite{s.now.Add(f.AppliedAfter), *c})
		slices.SortStableFunc(s.late, func(a, b lateWrite) int { return a.at.Compare(b.at) })
	case f.Applied:
		s.apply(c)
	}
	success := http.StatusOK
	if c.IsWrite() {
		success = http.StatusAccepted
	}
	switch f.Effect {
	case ConnectionReset:
		return &reply{}
	case Hang:
		if s.unhang == nil {
			s.unhang = make(chan struct{})
		}
		return &reply{hang: s.unhang}
	case EmptyList:
		return respond(success, emptyList(c.Route))
	case EmptyObject:
		return respond(success, document{})
	case MalformedBody:
		return &reply{status: success, raw: `{"node_pools":[{"id":"`}
	default:
		r := fail(cmp.Or(f.Status, http.StatusInternalServerError), f.Message)
		r.retryAfter = f.RetryAfter
		return r
	}
}

func (s *Simulator) applyLate(c call) {
	c.Time = s.now
	c.Late = true
	s.resolve(&c)
	s.apply(&c)
	s.log.add(c.Request)
}

func emptyList(route Route) document {
	switch route {
	case RoutePools:
		return document{Pools: []wirePool{}}
	case RouteClusters:
		return document{Clusters: []wireCluster{}}
	case RouteSizes:
		return document{Sizes: []wireSize{}}
	default:
		return document{}
	}
}
