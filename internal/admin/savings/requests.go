package savings

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/sizing"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

// assumedMiB is the memory request that a container is given while nothing is known of its use.
const assumedMiB = 256

// byWorkload groups advice, and keeps its order.
func byWorkload(all []sizing.Advice) (groups [][]sizing.Advice) {
	at := map[usage.Workload]int{}
	for _, a := range all {
		if _, seen := at[a.Workload]; !seen {
			at[a.Workload] = len(groups)
			groups = append(groups, nil)
		}
		groups[at[a.Workload]] = append(groups[at[a.Workload]], a)
	}
	return groups
}

// editsOf returns one edit for each workload.
func editsOf(all []sizing.Advice) []advice.Edit {
	edits := []advice.Edit{}
	for _, group := range byWorkload(all) {
		var containers, sidecars []corev1.Container
		for _, a := range group {
			c := corev1.Container{
				Name:      a.Container,
				Resources: corev1.ResourceRequirements{Requests: a.Requests(), Limits: a.Limits()},
			}
			if a.Sidecar {
				sidecars = append(sidecars, c)
			} else {
				containers = append(containers, c)
			}
		}
		edits = append(edits, advice.EditContainers(group[0].Workload, containers, sidecars))
	}
	return edits
}

// ofMissingRequests has one part for all such workloads, as any one that is left keeps all the memory beside it.
func (p *simulation) ofMissingRequests() []part {
	change := newPart()
	for _, w := range sizing.Workloads(p.Cluster) {
		if !slices.ContainsFunc(w.Pods, rules.LacksRequest) {
			continue
		}
		change.subjects.Insert(w.Namespace + "/" + w.Name)
		change.requests = append(change.requests, w.Assuming(assumedMiB)...)
	}
	for _, n := range p.scaledNodes() {
		if slices.ContainsFunc(n.LongLived(), rules.LacksRequest) {
			change.nodes.Insert(n.Name)
		}
	}
	if len(change.requests) == 0 {
		return nil
	}
	change.edits = editsOf(change.requests)
	return []part{change}
}

// load is an amount of CPU and of memory, in dollars a month of the nodes that offer it.
type load struct{ cpu, memory float64 }

func (l *load) add(milliCPU, memory int64, n *cluster.Node, monthly float64) {
	l.cpu += monthly * float64(milliCPU) / float64(max(n.Allocatable.MilliCPU, 1))
	l.memory += monthly * float64(memory) / float64(max(n.Allocatable.Memory, 1))
}

// ofUnusedRequests has a part for each workload, those that should free most first. What a pool has to spare anyway
// counts for little.
func (p *simulation) ofUnusedRequests(lower []sizing.Advice) []part {
	var parts []part
	at := map[usage.Workload]int{}
	for i, group := range byWorkload(lower) {
		change := newPart()
		change.subjects.Insert(group[0].Namespace + "/" + group[0].Name)
		change.requests = group
		change.edits = editsOf(group)
		at[group[0].Workload] = i
		parts = append(parts, change)
	}
	for head := range p.Pools.All {
		var requested, allFreed load
		freed := map[int]*load{}
		for _, n := range p.nodesOf(head) {
			o := p.Offerings[n.Offering]
			for _, pod := range n.Pods {
				requested.add(pod.Requests.MilliCPU, pod.Requests.Memory, n, o.Monthly)
				if i, lowered := at[usage.WorkloadOf(pod)]; lowered && !o.Foreign {
					milliCPU, memory := freedBy(parts[i].requests)
					freed[i] = cmp.Or(freed[i], &load{})
					freed[i].add(milliCPU, memory, n, o.Monthly)
					allFreed.add(milliCPU, memory, n, o.Monthly)
					parts[i].nodes.Insert(n.Name)
					parts[i].nodePrice = p.Offerings[head].Monthly
				}
			}
		}
		cpuHalfway := requested.cpu - allFreed.cpu/2
		memoryHalfway := requested.memory - allFreed.memory/2
		cpuWeight := cpuHalfway * cpuHalfway
		memoryWeight := memoryHalfway * memoryHalfway
		for i, l := range freed {
			parts[i].freed += (cpuWeight*l.cpu + memoryWeight*l.memory) / max(cpuWeight+memoryWeight, cluster.Rounding)
		}
	}
	parts = slices.DeleteFunc(parts, func(change part) bool { return change.freed <= 0 || change.nodePrice <= 0 })
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(b.freed, a.freed) })
	return parts
}

// freedBy returns by how much some advice lowers the requests of one pod.
func freedBy(all []sizing.Advice) (milliCPU, memory int64) {
	for _, a := range all {
		milliCPU += a.RequestedMilliCPU - cmp.Or(a.MilliCPU, a.RequestedMilliCPU)
		memory += (a.RequestedMiB - cmp.Or(a.MemoryMiB, a.RequestedMiB)) << 20
	}
	return milliCPU, memory
}

// rankedRequests shares a saving among the parts that lower requests. Without a saving, each has its own estimate.
func rankedRequests(parts []part, saving float64) (all []sizing.Advice) {
	estimated := 0.0
	for _, change := range parts {
		estimated += change.freed
	}
	for _, change := range parts {
		dollars := change.freed * cmp.Or(saving, estimated) / estimated
		first := len(all)
		all = append(all, change.requests...)
		all[first].Nodes = max(math.Round(100*dollars/change.nodePrice)/100, 0.01)
	}
	return all
}
