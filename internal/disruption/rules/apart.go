package rules

import (
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Apart keeps a pod off a node that has a replica already, while too few of the nodes that stay have one.
const Apart Cause = "replicas_apart"

func apart() Rule {
	nodesFor := func(p Placement) int {
		if had, fewer := p.Nodes[p.Pod.Workload.UID]; fewer {
			return had
		}
		return LeastNodes(p.Pod)
	}
	return Rule{
		Cause:  Apart,
		Remedy: "its replicas are kept on separate nodes, so add room on another node or accept this one",
		Blocks: byMoves,
		Refuses: func(p Placement) bool {
			return p.Pod.Workload.IsOn(p.To) && p.Pod.Workload.NodesBeside(p.Sources) < nodesFor(p)
		},
		Explain: func(p Placement) *Blocker {
			return byWorkload(p.Pod.Workload, fmt.Sprintf("keeps its replicas on %d nodes", nodesFor(p)))
		},
	}
}

// LeastNodes is on how many nodes a workload's replicas stay, if they are on that many.
func LeastNodes(pod *cluster.Pod) int {
	if pod.AsksToBeApart() {
		return 3
	}
	return 2
}

func nodesOfReplicas(sources []*cluster.Node) map[types.UID]int {
	fewer := map[types.UID]int{}
	for _, n := range sources {
		for _, pod := range n.LongLived() {
			if w := pod.Workload; len(w.Replicas) > 1 && w.NodesBeside(nil) < LeastNodes(pod) {
				fewer[w.UID] = w.NodesBeside(nil)
			}
		}
	}
	return fewer
}
