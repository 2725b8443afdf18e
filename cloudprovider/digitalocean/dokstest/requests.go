package dokstest

import (
	"net/http"
	"net/url"
	"slices"
	"time"
)

// Request is an entry of the request log.
type Request struct {
	Time           time.Time
	Method         string
	Route          Route // empty for an unknown path
	Path           string
	Query          url.Values
	PoolID, NodeID string
	Body           string
	Count          *int // the count in the body of a write, if any

	Status  int        // zero if no answer was sent
	Faulted bool       // a Fault spoilt the answer
	Applied bool       // a write that was accepted, whatever the client was told
	Late    bool       // not a new request, but the moment at which an earlier one arrived (Fault.AppliedAfter)
	Lost    int        // running nodes that it removed without naming them
	Before  *PoolState // for a write to a pool, the pool just before
}

// IsWrite reports whether the request asks for a change.
func (r Request) IsWrite() bool { return r.Method != http.MethodGet && r.Method != http.MethodHead }

// Requests returns the log, oldest first. To bound memory, it forgets its oldest entries beyond 100,000,
// where each node in a Before counts as an entry.
func (s *Simulator) Requests() []Request {
	defer s.lock()()
	return slices.Clone(s.log.entries)
}

// Writes returns the entries of the log that ask for a change, refused ones included.
func (s *Simulator) Writes() []Request {
	return slices.DeleteFunc(s.Requests(), func(r Request) bool { return !r.IsWrite() })
}

// TakeRequests returns the log and empties it.
func (s *Simulator) TakeRequests() []Request {
	defer s.lock()()
	entries := s.log.entries
	s.log.entries = nil
	s.log.weight = 0
	return entries
}

// RequestCount returns how many requests have ever arrived.
func (s *Simulator) RequestCount() int {
	defer s.lock()()
	return s.log.total
}

const maxLogWeight = 100_000

type requestLog struct {
	entries       []Request
	weight, total int
}

func (l *requestLog) add(r Request) {
	if !r.Late {
		l.total++
	}
	l.entries = append(l.entries, r)
	l.weight += r.weight()
	for l.weight > maxLogWeight && len(l.entries) > 1 {
		l.weight -= l.entries[0].weight()
		l.entries[0] = Request{}
		l.entries = l.entries[1:]
	}
}

func (r Request) weight() int {
	if r.Before == nil {
		return 1
	}
	return 1 + len(r.Before.Nodes)
}
