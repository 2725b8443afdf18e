// Package dokstest simulates the parts of the DigitalOcean API that concern DOKS node pools.
//
// A [Simulator] is an [http.Handler], and its [Simulator.Transport] reaches it without a socket. It starts
// no goroutine: state catches up with [time.Now] whenever it is looked at, so it runs in the virtual time of
// [testing/synctest]. Ids are the same from run to run, and every method is safe for concurrent use.
//
// The methods of [Simulator] and [Pool] stand for the rest of the world, such as Terraform or the control
// panel. They cost no request, and no limit or fault applies to them.
//
// It follows DigitalOcean's published API and has not been compared with a live account. Where the
// documentation is silent, [Behavior] selects a reading.
package dokstest

import (
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"
)

// What a new Simulator starts with.
const (
	ClusterID   = "c1a57e40-0000-4000-8000-000000000001"
	ClusterName = "sample"
	Region      = "nyc1"
	Version     = "1.36.0-do.2"
	Token       = "dokstest-token"
)

const (
	firstDropletID      = 101
	defaultDropletLimit = 25_000 // out of the way until a test lowers it
)

// Simulator is one DigitalOcean account.
type Simulator struct {
	mux *http.ServeMux

	mu       sync.Mutex // guards the fields below, and those of every Pool
	now      time.Time
	serial   int
	droplets int // Droplet ids handed out
	behavior Behavior
	timings  Timings
	latency  time.Duration
	hooks    Hooks

	token         string
	deniedScopes  []Scope
	limiter       limiter
	dropletLimit  int
	otherDroplets int
	sizes         []Size
	hiddenSizes   map[string]bool
	elsewhere     []string
	restricted    []string
	soldOut       map[string]bool
	tagSpellings  map[string]string

	clusters []*cluster
	pools    []*Pool
	faults   []*Fault
	unhang   chan struct{}
	late     []lateWrite
	log      requestLog
	outcomes Outcomes
	history  history
}

type cluster struct {
	id, name   string
	tags       []string
	upgrading  bool
	pluginsOff []string // by GPU vendor
	maxPods    int
	everyPool  []*Pool // those that are gone too, as they stay on the invoice
}

// New returns an account with one cluster, [ClusterID], that has no pools. It accepts [Token] with every
// scope, enforces DigitalOcean's rate limits and answers without delay. A new node is listed at once, has a
// Droplet after 20 s and runs after 90 s; a deleted one is gone after 30 s.
func New() *Simulator {
	s := &Simulator{
		timings:      Timings{Droplet: 20 * time.Second, Running: 90 * time.Second, Gone: 30 * time.Second},
		token:        Token,
		limiter:      limiter{perHour: 5000, perMinute: 250},
		dropletLimit: defaultDropletLimit,
		sizes:        catalog(),
		hiddenSizes:  map[string]bool{},
		soldOut:      map[string]bool{},
		tagSpellings: map[string]string{},
		clusters:     []*cluster{{id: ClusterID, name: ClusterName}},
	}
	s.mux = s.routes()
	return s
}

// SetBehavior selects the readings of what DigitalOcean leaves unsaid.
func (s *Simulator) SetBehavior(b Behavior) {
	defer s.lock()()
	s.behavior = b
}

// SetTimings sets the life cycle of nodes that are ordered or deleted from now on.
func (s *Simulator) SetTimings(t Timings) {
	defer s.lock()()
	s.timings = t
}

// SetLatency delays every request: by half of d on the way in, and by half on the way back.
func (s *Simulator) SetLatency(d time.Duration) {
	defer s.lock()()
	s.latency = d
}

// AddCluster adds a cluster and returns its id. Names need not be unique.
func (s *Simulator) AddCluster(name string) string {
	defer s.lock()()
	c := &cluster{id: s.newID(), name: name}
	s.clusters = append(s.clusters, c)
	return c.id
}

// SetClusterTags replaces the custom tags of the first cluster. Its pools do not inherit them.
func (s *Simulator) SetClusterTags(tags ...string) {
	defer s.lock()()
	s.clusters[0].tags = slices.Clone(tags)
}

// SetMaxPodsPerNode makes the first cluster report that limit. Its node templates go on saying 110, as it is not known
// whether the real ones follow it.
func (s *Simulator) SetMaxPodsPerNode(pods int) {
	defer s.lock()()
	s.clusters[0].maxPods = pods
}

// TurnOffGPUPlugins makes the first cluster report that the device plugins of these vendors, and only these, are off.
func (s *Simulator) TurnOffGPUPlugins(vendors ...string) {
	defer s.lock()()
	s.clusters[0].pluginsOff = slices.Clone(vendors)
}

// lock takes the mutex, brings the state up to the present and returns the unlock function.
func (s *Simulator) lock() (unlock func()) {
	s.mu.Lock()
	now := time.Now()
	for len(s.late) > 0 && !s.late[0].at.After(now) {
		w := s.late[0]
		s.late = s.late[1:]
		s.advance(w.at)
		s.applyLate(w.call)
	}
	s.advance(now)
	return s.mu.Unlock
}

func (s *Simulator) advance(now time.Time) {
	for len(s.history.moments) > 0 && s.now.Before(now) {
		s.remember()
		s.jumpTo(s.nextEvent(now))
	}
	s.jumpTo(now)
}

func (s *Simulator) jumpTo(now time.Time) {
	s.now = now
	s.pools = slices.DeleteFunc(s.pools, func(p *Pool) bool {
		p.advance()
		return p.gone()
	})
}

func (s *Simulator) newID() string {
	s.serial++
	return uuid.NewSHA1(uuid.NameSpaceOID, []byte(strconv.Itoa(s.serial))).String()
}

// find returns the first match, or nil.
func find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

func count[T any](items []T, match func(T) bool) int {
	n := 0
	for _, item := range items {
		if match(item) {
			n++
		}
	}
	return n
}
