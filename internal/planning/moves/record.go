package moves

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// Record is a move as it is written on its Nodes, for the next leader to go on with.
type Record struct {
	Version int       `json:"version"`
	Kind    Kind      `json:"kind"`
	Started time.Time `json:"started"`
	Nodes   []string  `json:"nodes"`
	Pods    int       `json:"pods"`
	Saving  float64   `json:"hourlySaving"`
	// Gain and Lose hold the final counts, by group id.
	Gain map[string]int `json:"gain,omitempty"`
	Lose map[string]int `json:"lose"`
	// Left is how many nodes are still to go, or 0 until the drain has begun.
	Left int `json:"left"`
	// Deadline is when the move is given up unless it makes progress.
	Deadline time.Time `json:"deadline"`
	// Baseline is nil if the guards are to go by the cluster as it is found.
	Baseline *Baseline `json:"baseline,omitempty"`
	// Failure is set once the move has failed, or was called off.
	Failure *Failure `json:"failure,omitempty"`
}

// Failure keeps a Node out of moves for a while, and moves from buying in some groups.
type Failure struct {
	Why string `json:"why"`
	// InARow counts the moves of the Node that did not finish.
	InARow int       `json:"inARow"`
	Groups []string  `json:"groups"`
	Until  time.Time `json:"until"`
}

// RecordVersion is the format of a Record.
const RecordVersion = 1

// No cluster has more nodes or pods than these.
const mostNodes, mostPods = 1000, 110_000

// RecordOn returns the move that is written on a Node, or nil if there is none or it is not sound.
func RecordOn(node *corev1.Node) *Record {
	r, _ := ParseRecord(node) // the daemon reports and removes what is not sound
	return r
}

// ParseRecord returns the move that is written on a Node, or nil. Anyone who may edit the Node can have written it.
func ParseRecord(node *corev1.Node) (*Record, error) {
	text, annotated := node.Annotations[doksnode.Move]
	if !annotated {
		return nil, nil
	}
	var r Record
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return nil, err
	}
	isCount := func(n int) bool { return n >= 0 && n <= mostNodes }
	counts := slices.Concat(slices.Collect(maps.Values(r.Gain)), slices.Collect(maps.Values(r.Lose)))
	for _, field := range []struct {
		name  string
		sound bool
	}{
		{"version", r.Version == RecordVersion},
		{"kind", slices.Contains(Kinds(), r.Kind)},
		// A failure is written on another Node once the move's own are gone.
		{"nodes", len(r.Nodes) > 0 && isCount(len(r.Nodes)) && (r.Failure != nil || slices.Contains(r.Nodes, node.Name))},
		{"pods", r.Pods >= 0 && r.Pods <= mostPods},
		{"hourlySaving", math.Abs(r.Saving) < 1e6},
		{"gain or lose", len(r.Lose) > 0 && !slices.ContainsFunc(counts, func(n int) bool { return !isCount(n) })},
		{"baseline", r.Baseline == nil || !slices.ContainsFunc(slices.Collect(maps.Values(r.Baseline.Memory)), func(bytes int64) bool { return bytes < 0 || bytes > 1<<50 })},
		{"left", isCount(r.Left)},
		{"failure", r.Failure == nil || r.Failure.InARow >= 0 && r.Failure.InARow < math.MaxInt32},
	} {
		if !field.sound {
			return nil, fmt.Errorf("its %s cannot be right", field.name)
		}
	}
	return &r, nil
}
