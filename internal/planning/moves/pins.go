package moves

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// What keeps a node from a move, beside what would keep it from the autoscaler.
const (
	Busy       drain.Cause = "utilization"
	Cordoned   drain.Cause = "cordoned"
	RunningJob drain.Cause = "running_job"
	Volume     drain.Cause = "volume_claim"
	Unmodelled drain.Cause = "unmodelled"
	Degraded   drain.Cause = "replica_not_ready"
)

// Pin is something that keeps a node.
type Pin struct {
	drain.Blocker
	// Passing is set if it should end by itself in a moment.
	Passing bool
}

// Patience is how long a move waits for a step that makes no progress. It is also how long a Job may run and count as short.
func Patience(f drain.Flags) time.Duration { return f.Loops(60) }

// Pins returns what keeps a node from a kind of move. Some pods may leave a node that is unneeded or is to be repaired, and no other.
func (p *Planner) Pins(n *cluster.Node, kind Kind) []Pin {
	if kind != ScaleDown && kind != Repair {
		kind = Replace
	}
	c := p.candidate(n)
	pins, known := c.pins[kind]
	if !known {
		pins = p.findPins(c, kind)
		c.pins[kind] = pins
	}
	return pins
}

func (p *Planner) findPins(c *candidate, kind Kind) (pins []Pin) {
	forMoney := kind == Replace
	add := func(b drain.Blocker, passing bool) {
		if pin := (Pin{b, passing}); p.counts(b) && !slices.Contains(pins, pin) {
			pins = append(pins, pin)
		}
	}
	if kind == ScaleDown && !p.isBelowThreshold(c) {
		add(drain.Blocker{Cause: Busy, Kind: "node", Name: c.Name, Detail: "is not below the scale-down threshold"}, false)
	}
	add(drain.Disables(c.Node), false)
	add(drain.Guard(c.Node), false)
	if c.Spec.Unschedulable && forMoney {
		add(drain.Blocker{Cause: Cordoned, Kind: "node", Name: c.Name, Detail: "is cordoned"}, false)
	}
	for _, pod := range slices.Concat(c.jobs, c.Expendable) {
		if pod.IsJob() && pod.Movable() && c.Ready() && p.age(pod.Pod) >= Patience(p.Rules.Flags) {
			add(drain.ByPod(pod, RunningJob, "belongs to a Job, which is left to finish"), false)
		}
	}
	// The autoscaler would evict an old system pod whatever protects it.
	for _, b := range p.Rules.Overridden(c.Node) {
		if b.Cause == drain.NotSafe || forMoney {
			add(b, false)
		}
	}
	for _, pod := range c.movable {
		b := p.Rules.Blocker(pod)
		add(b, b.Cause == drain.Budget && p.recovers(pod.Workload))
		add(p.degraded(pod), p.recovers(pod.Workload))
		add(byClaims(pod, !forMoney || p.Offerings[c.Offering].MovesVolumes), false)
	}
	return pins
}

func (p *Planner) counts(b drain.Blocker) bool {
	return b.Cause != "" && (p.Overlooks == nil || !p.Overlooks(b))
}

// byClaims returns why a pod's resource claims or volume claims keep it where it is, if they do.
func byClaims(pod *cluster.Pod, movesVolumes bool) drain.Blocker {
	switch {
	case pod.Unmodelled != "":
		return drain.ByPod(pod, Unmodelled, "has "+pod.Unmodelled+", which no move can plan for")
	case pod.HasClaims() && !movesVolumes:
		return drain.ByPod(pod, Volume, "has a volume claim, so it moves only when its node is below the scale-down threshold")
	}
	return drain.Blocker{}
}

func (p *Planner) age(pod *corev1.Pod) time.Duration {
	return p.Rules.Now.Sub(pod.CreationTimestamp.Time)
}

// degraded returns why a pod must wait for the other replicas of its workload, or for its own start, if it must.
func (p *Planner) degraded(pod *cluster.Pod) drain.Blocker {
	w := pod.Workload
	switch {
	case pod.Ready() && !w.Whole():
		detail := fmt.Sprintf("has only %d ready of the replicas that it wants", len(w.Replicas)-len(w.Unready))
		return drain.Blocker{Cause: Degraded, Kind: w.Kind, Namespace: w.Namespace, Name: w.Name, Detail: detail}
	case !pod.Ready() && p.age(pod.Pod) < Patience(p.Rules.Flags):
		return drain.ByPod(pod, Degraded, "is still starting")
	}
	return drain.Blocker{}
}

// recovers reports whether all that a workload lacks is replicas that are being started.
func (p *Planner) recovers(w *cluster.Workload) bool {
	return !w.Whole() && len(w.Unready)+w.Terminating > 0 &&
		!slices.ContainsFunc(w.Unready, func(pod *corev1.Pod) bool { return p.age(pod) >= Patience(p.Rules.Flags) })
}

func lasts(pin Pin) bool { return !pin.Passing }

// Remedy says what would end a cause. It reads on from a semicolon.
func Remedy(cause drain.Cause) string {
	return map[drain.Cause]string{
		drain.Disabled:     "remove that annotation",
		drain.DoNotDisrupt: "remove that annotation",
		drain.NotSafe:      "remove that annotation",
		drain.Bare:         "annotate it with " + doksnode.SafeToEvict + "=true if it may end",
		drain.System:       "give it a disruption budget",
		drain.LocalStorage: "name the volume in its workload's pod annotation " + doksnode.SafeLocalVolumes + " if the data may be lost",
		drain.Budget:       "let one budget allow one disruption",
		Busy:               "raise scale-down-utilization",
		Cordoned:           "uncordon it",
		RunningJob:         "wait for the Job to end",
		Volume:             "tag the pool consolidate-volumes:true if such pods may be restarted to save money",
		Unmodelled:         "run such pods in a pool without consolidate-after",
		Degraded:           "get every replica ready",
		Apart:              "that needs as many nodes with room",
		MemoryLimit:        "lower the limit",
		NoRequest:          "give it a memory request",
		Unsteerable:        "narrow its tolerations or its preferences",
		NoRoom:             "make room for it on another node",
		Receiving:          "it is judged again once they have come",
		AtMin:              "lower min or family-min",
		AtMax:              "raise max or max_hourly_cost, which must hold the old and the new nodes together",
	}[cause]
}
