package cluster

import (
	"cmp"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// A pod without a memory request counts at its workload's peak times a margin, which is wider until that has been
// watched for a day.
const (
	firstMargin, laterMargin = 2, 1.25
	watchedLongEnough        = 24 * time.Hour
)

// estimateOf returns the memory that a pod of a workload is taken to need, or 0 if that is unknown.
func estimateOf(use objects.Use, w *Workload, now time.Time) int64 {
	if len(use.Peaks) == 0 {
		return 0
	}
	peak := use.Peaks[w.String()]
	if now.Sub(peak.Since) < watchedLongEnough {
		return firstMargin * peak.Bytes
	}
	return int64(laterMargin * float64(peak.Bytes))
}

// Memory returns what the pod requests, or else what it is taken to need by its measured use. That is 0 if neither is
// known.
func (p *Pod) Memory() int64 { return cmp.Or(p.Requests.Memory, p.estimatedMemory) }

// UnclaimedMemory is what no pod of the node requests, or is taken to need in place of a request.
func (n *Node) UnclaimedMemory() int64 { return n.Free.Memory - n.estimatedMemory }

// UnusedMemory is [Node.UnclaimedMemory], or less if the node has been measured to use more. The pods that have come
// since then count at what they need.
func (n *Node) UnusedMemory() int64 {
	if n.measured.Bytes == 0 {
		return max(n.UnclaimedMemory(), 0)
	}
	unused := n.Allocatable.Memory - n.measured.Bytes
	for _, p := range n.Pods {
		if p.Spec.NodeName != n.Name || p.CreationTimestamp.After(n.measured.At) {
			unused -= p.Memory()
		}
	}
	return min(unused, max(n.UnclaimedMemory(), 0))
}
