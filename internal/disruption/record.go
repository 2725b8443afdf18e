package disruption

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// Phase is how far a move has come. One that has finished has no Node left to be written on.
type Phase string

// The phases.
const (
	Planned  Phase = "planned"  // it waits for tasks, and checks that its pods can be evicted and made again
	Buying   Phase = "buying"   // it orders its new nodes, and waits for them
	Draining Phase = "draining" // it evicts the pods, and waits for their successors
	Deleting Phase = "deleting" // every successor has become available, and the old nodes go
	// RollingBack is the phase of a move that has been stopped, while pods that it has evicted lack an available
	// successor.
	RollingBack Phase = "rolling_back"
	BackOff     Phase = "back_off" // it has been stopped, and no move takes its nodes for a while
)

// Record is a move as it is written on its Nodes, for the next leader to go on with.
type Record struct {
	Version int        `json:"version"`
	Kind    moves.Kind `json:"kind"`
	Phase   Phase      `json:"phase,omitempty"`
	Started time.Time  `json:"started"`
	Nodes   []string   `json:"nodes"`
	Pods    int        `json:"pods"`
	Saving  float64    `json:"hourlySaving"`
	// Gain and Lose hold the final counts, by group id.
	Gain map[string]int `json:"gain,omitempty"`
	Lose map[string]int `json:"lose"`
	// Left is how many nodes there were to drain, or 0 until the drain has begun.
	Left int `json:"left"`
	// Deadline is when the move is given up unless it makes progress.
	Deadline time.Time `json:"deadline"`
	// Baseline is nil if the rules are to go by the cluster as it is found.
	Baseline *rules.Baseline `json:"baseline,omitempty"`
	// Workloads holds those that the drain takes a serving pod from. By them the next leader sees which successors are
	// awaited.
	Workloads []types.UID `json:"workloads,omitempty"`
	// Down holds how many replicas of each were down for good before it did. The move does not answer for those.
	Down map[types.UID]int `json:"down,omitempty"`
	// InPlace is set on a repair that has DOKS replace the drained node, and WhileUnready on one that nobody has asked
	// for.
	InPlace      bool `json:"inPlace,omitempty"`
	WhileUnready bool `json:"whileUnready,omitempty"`
	// AwaitsWindow is set while nothing but consolidate-during keeps the drain from beginning.
	AwaitsWindow bool `json:"awaitsWindow,omitempty"`
	// Consent is what the request for a repair has allowed.
	Consent rules.Consent `json:"consent,omitzero"`
	// Failure is set once the move has failed, or was called off.
	Failure *Failure `json:"failure,omitempty"`
	// Outage is set if a successor did not become available.
	Outage *Outage `json:"outage,omitempty"`
}

// Failure keeps a Node out of moves for a while, and moves from buying in some groups.
type Failure struct {
	Why string `json:"why"`
	// InARow counts the moves of the Node that did not finish.
	InARow int       `json:"inARow"`
	Groups []string  `json:"groups"`
	Until  time.Time `json:"until"`
}

// recordVersion is the format of a Record.
const recordVersion = 1

// No cluster has more nodes or pods than these.
const mostNodes, mostPods = 1000, 110_000

// RecordOn returns the move that is written on a Node, or nil if there is none or it is not sound.
func RecordOn(node *corev1.Node) *Record {
	r, _ := parseRecord(node) // the daemon reports and removes what is not sound
	return r
}

// parseRecord returns the move that is written on a Node, or nil. Anyone who may edit the Node can have written it.
func parseRecord(node *corev1.Node) (*Record, error) {
	text, annotated := node.Annotations[doksnode.Move]
	if !annotated {
		return nil, nil
	}
	var r Record
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return nil, err
	}
	if r.Phase == "" && r.Failure != nil {
		r.Phase = BackOff
	}
	if err := r.check(node.Name); err != nil {
		return nil, err
	}
	return &r, nil
}

// allUpTo reports whether no value of a map is negative, or above a limit.
func allUpTo[K comparable, V int | int64](values map[K]V, most V) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(values)), func(value V) bool {
		return value < 0 || value > most
	})
}

// check names a field that the daemon cannot have written on a node.
func (r *Record) check(node string) error {
	isCount := func(n int) bool { return n >= 0 && n <= mostNodes }
	for _, field := range []struct {
		name  string
		sound bool
	}{
		{"version", r.Version == recordVersion},
		{"kind", slices.Contains(moves.Kinds(), r.Kind)},
		// A failure is written on another Node once the move's own are gone.
		{"nodes", len(r.Nodes) > 0 && isCount(len(r.Nodes)) && (r.Failure != nil || slices.Contains(r.Nodes, node))},
		{"pods", r.Pods >= 0 && r.Pods <= mostPods},
		{"hourlySaving", math.Abs(r.Saving) < 1e6},
		{"gain or lose", len(r.Lose) > 0 && allUpTo(r.Gain, mostNodes) && allUpTo(r.Lose, mostNodes)},
		{"down", allUpTo(r.Down, mostPods)},
		{"baseline", r.Baseline == nil || allUpTo(r.Baseline.Memory, 1<<50)},
		{"inPlace or consent", r.Kind == moves.Repair && len(r.Lose) == 1 ||
			!r.InPlace && r.Consent == rules.Consent{}},
		{"left", isCount(r.Left)},
		{"phase", r.hasSoundPhase()},
		{"outage", r.Outage == nil || r.Failure != nil && r.Outage.InARow > 0 && r.Outage.InARow < math.MaxInt32},
		{"failure", r.Failure == nil || r.Failure.InARow >= 0 && r.Failure.InARow < math.MaxInt32},
	} {
		if !field.sound {
			return fmt.Errorf("its %s is invalid", field.name)
		}
	}
	return nil
}

// hasSoundPhase also accepts a move under way that was written before there were phases.
func (r *Record) hasSoundPhase() bool {
	if r.Failure != nil {
		return r.Phase == RollingBack || r.Phase == BackOff
	}
	return slices.Contains([]Phase{"", Planned, Buying, Draining, Deleting}, r.Phase)
}

// YieldsToRequest reports whether a repair that someone asks for takes the move's node from it. A saving that has
// ordered nodes removes its own as soon as a repair would, which would buy for the same pods again. So it goes on,
// unless it waits for a window.
func (r *Record) YieldsToRequest() bool {
	ordered := r.Phase == Buying && len(r.Gain) > 0
	return r.Kind != moves.Repair && r.Left == 0 && (!ordered || r.AwaitsWindow)
}

func (r *Record) encode() string {
	text, _ := json.Marshal(r) // a record that has been checked always encodes
	return string(text)
}
