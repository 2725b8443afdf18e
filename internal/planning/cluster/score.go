package cluster

import (
	"math"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Schedule places a pod on the node that the scheduler would probably choose among some, and returns that, or nil if
// none fits. Of nodes with the same score, where the scheduler draws lots, it takes the first.
func (s *Snapshot) Schedule(p *Pod, among []*Node) *Node {
	j := s.Judge(p)
	var fitting []*Node
	for _, n := range among {
		if j.Fits(n) {
			fitting = append(fitting, n)
		}
	}
	if len(fitting) == 0 {
		return nil
	}
	best := fitting[0]
	if len(fitting) > 1 {
		scores := j.Scores(fitting)
		best = fitting[slices.Index(scores, slices.Max(scores))]
	}
	s.Place(p, best)
	return best
}

// fullScore is the most that one of the scheduler's scores gives, before its weight.
const fullScore = 100

// taintWeight is the weight of the score for taints, and SoftTaintPenalty what a node loses by a taint with the effect
// PreferNoSchedule.
const (
	taintWeight      = 3
	SoftTaintPenalty = taintWeight * fullScore
)

// Tolerates reports whether the pod tolerates a taint.
func (p *Pod) Tolerates(taint *corev1.Taint) bool {
	return schedulinghelper.TolerationsTolerateTaint(logr.Discard(), p.Spec.Tolerations, taint, true)
}

// Scores returns the scheduler's default scores for all the nodes that fit, but for that of the images that a node has.
func (j *Judge) Scores(nodes []*Node) []int64 {
	total := make([]int64, len(nodes))
	scores := make([]int64, len(nodes))
	add := func(weight int64, score func([]*Node, []int64)) {
		clear(scores)
		score(nodes, scores)
		for i := range scores {
			total[i] += weight * scores[i]
		}
	}
	add(taintWeight, j.scoreTaints)
	add(2, j.scoreNodeAffinity)
	add(2, j.scorePodAffinity)
	add(2, j.scoreSpread)
	add(1, j.scoreResources)
	return total
}

// scale stretches scores so that the highest is the full one.
func scale(scores []int64) {
	if highest := slices.Max(scores); highest > 0 {
		for i := range scores {
			scores[i] = fullScore * scores[i] / highest
		}
	}
}

func (j *Judge) scoreTaints(nodes []*Node, scores []int64) {
	for i, n := range nodes {
		for _, taint := range n.Spec.Taints {
			if taint.Effect == corev1.TaintEffectPreferNoSchedule && !j.pod.Tolerates(&taint) {
				scores[i]++
			}
		}
	}
	scale(scores)
	for i := range scores {
		scores[i] = fullScore - scores[i]
	}
}

func (j *Judge) scoreNodeAffinity(nodes []*Node, scores []int64) {
	a := j.pod.Spec.Affinity
	if a == nil || a.NodeAffinity == nil {
		return
	}
	terms, err := nodeaffinity.NewPreferredSchedulingTerms(
		a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution,
	)
	if err != nil {
		return
	}
	for i, n := range nodes {
		scores[i] = terms.Score(n.Node)
	}
	scale(scores)
}

func (j *Judge) scorePodAffinity(nodes []*Node, scores []int64) {
	add := func(t *term, pods *tally) {
		for i, n := range nodes {
			scores[i] += t.weight * int64(j.inDomain(pods, t.key, n))
		}
	}
	for _, t := range j.pod.class.terms {
		if t.kind == preferred {
			add(t, &t.selects.pods)
		}
	}
	for _, s := range j.pod.class.selections {
		for _, t := range s.terms {
			if t.kind != requiredAntiAffinity {
				add(t, &t.holders)
			}
		}
	}
	lowest := slices.Min(scores)
	for i := range scores {
		scores[i] -= lowest
	}
	scale(scores)
}

// preferredSpread returns the pod's soft constraints, and those whose keys a node needs in order to be scored. A pod
// without any constraint has the scheduler's own, which are taken to select the pods of its controller.
func (j *Judge) preferredSpread() (all, needed []spread) {
	c := j.pod.class
	if len(j.pod.Spec.TopologySpreadConstraints) > 0 || c.replicaOf == "" {
		return c.softSpread, c.softSpread
	}
	replicas := j.s.index.replicasOf(c.replicaOf)
	return []spread{
		{key: corev1.LabelHostname, maxSkew: 3, selects: replicas},
		{key: corev1.LabelTopologyZone, maxSkew: 5, selects: replicas, honours: NodeSelector | NodeAffinity},
	}, nil
}

func (j *Judge) scoreSpread(nodes []*Node, scores []int64) {
	all, needed := j.preferredSpread()
	if len(all) == 0 {
		return
	}
	scored := slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return missingKey(needed, n) != nil })
	crowding := make([]float64, len(scored))
	for i := range all {
		j.addCrowding(crowding, scored, &all[i], needed)
	}
	if len(scored) == 0 {
		return
	}
	lowest := int64(math.Round(slices.Min(crowding)))
	highest := int64(math.Round(slices.Max(crowding)))
	for i, n := range nodes {
		if len(scored) == 0 || scored[0] != n {
			continue
		}
		scores[i] = fullScore
		if highest > 0 {
			scores[i] = fullScore * (highest + lowest - int64(math.Round(crowding[0]))) / highest
		}
		scored = scored[1:]
		crowding = crowding[1:]
	}
}

// addCrowding adds what one soft constraint holds against each node. A pod weighs more where there are more domains.
func (j *Judge) addCrowding(crowding []float64, nodes []*Node, s *spread, needed []spread) {
	labelled := func(n *Node) bool { _, has := n.Labels[s.key]; return has }
	if !slices.ContainsFunc(nodes, labelled) {
		return
	}
	k := &skew{}
	domains := len(nodes)
	if s.key != corev1.LabelHostname {
		values := map[string]bool{}
		for _, n := range nodes {
			values[n.Labels[s.key]] = true
		}
		k = j.skewOf(s, needed)
		domains = len(values)
	}
	weight := math.Log(float64(domains + 2))
	for i, n := range nodes {
		if labelled(n) {
			crowding[i] += float64(k.countAt(s, n))*weight + float64(s.maxSkew-1)
		}
	}
}

// scoreResources is the sum of two scores: for the room that is left, and for what the pod does to the balance of CPU
// and memory.
func (j *Judge) scoreResources(nodes []*Node, scores []int64) {
	p := j.pod
	requests := p.Requests
	unrequested := p.unrequested
	// The first score goes by the newcomer's containers, even if the pod has requests of its own.
	if p.Spec.Resources != nil {
		containers := corev1.Pod{Spec: p.Spec}
		containers.Spec.Resources = nil
		requests, unrequested = requestsOf(&containers)
	}
	for i, n := range nodes {
		all := &n.Allocatable
		free := &n.Free
		cpu := free.MilliCPU - p.Requests.MilliCPU
		memory := free.Memory - p.Requests.Memory
		left := func(free, all int64) int64 { return fullScore * max(free, 0) / max(all, 1) }
		scores[i] = (left(free.MilliCPU-n.unrequested.MilliCPU-requests.MilliCPU-unrequested.MilliCPU, all.MilliCPU) +
			left(free.Memory-n.unrequested.Memory-requests.Memory-unrequested.Memory, all.Memory)) / 2
		if p.Requests.MilliCPU > 0 || p.Requests.Memory > 0 {
			scores[i] += fullScore/2 + (fullScore/2+
				balance(cpu, memory, all)-balance(free.MilliCPU, free.Memory, all))/2
		}
	}
}

func balance(freeCPU, freeMemory int64, all *Resources) int64 {
	used := func(free, all int64) float64 { return min(float64(all-free)/float64(max(all, 1)), 1) }
	return int64(fullScore * (1 - math.Abs(used(freeCPU, all.MilliCPU)-used(freeMemory, all.Memory))/2))
}
