// Package nodes lists each node with how full it is, and when it goes or what keeps it. It only reads.
package nodes

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/why"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/invoice"
)

// List is the output of `nodes`. Scripts rely on its JSON names.
type List struct {
	Cluster string    `json:"cluster"`
	At      time.Time `json:"at"`
	Nodes   []Node    `json:"nodes"`
}

// Node is one row.
type Node struct {
	Name string `json:"name"`
	// Pool and Size are empty for a node that is in no pool. Monthly is in USD.
	Pool    string   `json:"pool"`
	Size    string   `json:"size"`
	Monthly float64  `json:"monthly"`
	CPU     Resource `json:"cpu"`
	Memory  Resource `json:"memory"`

	// Verdict, Summary and GoesAt are those of `why node`, and Status says the same in a few words.
	Verdict why.Verdict `json:"verdict"`
	Summary string      `json:"summary"`
	GoesAt  time.Time   `json:"goesAt,omitzero"`
	Status  string      `json:"status"`
}

// Resource holds parts of what a node offers to pods. Used is nil where metrics.k8s.io is not served.
type Resource struct {
	Requested float64  `json:"requested"`
	Used      *float64 `json:"used,omitempty"`
}

// Unsearched is the verdict for a node that nothing is seen to keep, and for which there was no time to look for a
// move.
const Unsearched why.Verdict = "unsearched"

// searchTime is how long moves are looked for, on top of the one search that the daemon would make.
const searchTime = 400 * time.Millisecond

// Make searches for the emptiest nodes first, as those are the ones that people wonder about.
func Make(ctx context.Context, q why.Question) List {
	fullness := func(n *cluster.Node) float64 {
		cpu, memory := n.RequestedShares()
		return max(cpu, memory)
	}
	all := slices.SortedStableFunc(slices.Values(q.Nodes), func(a, b *cluster.Node) int {
		return cmp.Compare(fullness(a), fullness(b))
	})
	// A small cluster has time for all of its nodes, even on a slow machine.
	const small = 50
	end := time.Now().Add(searchTime)
	answers := q.AllNodes(ctx, all, func() bool { return len(all) > small && time.Now().After(end) })

	list := List{Cluster: q.DOKS.Name, At: q.Now.UTC().Truncate(time.Second), Nodes: []Node{}}
	for i, n := range all {
		a := answers[i]
		if a.Unsearched {
			a = why.Answer{
				Verdict: Unsearched,
				Summary: "no pod blocks its removal, but the cluster is too large to plan a move for every node " +
					"here; run doks-autoscaler why node for this one",
			}
		}
		row := Node{Name: n.Name, Verdict: a.Verdict, Summary: a.Summary, GoesAt: a.GoesAt, Status: statusOf(a, q.Now)}
		if n.Offering != cluster.NoOffering {
			o := q.Offerings[n.Offering]
			row.Pool = q.Head(n.Offering).Name
			row.Size = o.Size
			row.Monthly = invoice.Cents(o.Monthly)
		}
		cpu, memory := n.RequestedShares()
		row.CPU.Requested = rounded(cpu)
		row.Memory.Requested = rounded(memory)
		if used, measured := q.Objects.Use.Nodes[n.Name]; measured {
			row.CPU.Used = new(rounded(float64(used.MilliCPU) / float64(max(n.Allocatable.MilliCPU, 1))))
			row.Memory.Used = new(rounded(float64(used.Bytes) / float64(max(n.Allocatable.Memory, 1))))
		}
		list.Nodes = append(list.Nodes, row)
	}
	slices.SortFunc(list.Nodes, func(a, b Node) int {
		return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Name, b.Name))
	})
	return list
}

func rounded(part float64) float64 { return math.Round(100*part) / 100 }
