package packing

import (
	"cmp"
	"math"
	"slices"
)

// shares holds a number for each resource.
type shares [len(resources{})]float64

// item is a class that is worth putting on the node.
type item struct {
	class, most int
	// weight is the share of the node that one pod takes, in a blend of the resources.
	value, weight float64
}

// knapsack searches for the most valuable pods for one node, by branch and bound.
type knapsack struct {
	*problem
	items []item // the most value for their weight first
	// scale turns resources into weight.
	scale shares

	pods, excluded []int // of the branch in hand; excluded counts the classes on the node that exclude each class
	steps          int   // left to take
	best           []int
	toBeat         float64
}

// fill returns the most valuable pods that it finds for a node, or nil if none are worth more than toBeat. If it took
// fewer than the given steps, it has proved that there are no better ones.
func (p *problem) fill(
	o *offering,
	counts []int,
	values []float64,
	toBeat float64,
	steps int,
) (pods []int, proved bool) {
	k := knapsack{
		problem:  p,
		pods:     make([]int, len(counts)),
		excluded: make([]int, len(counts)),
		steps:    steps,
		toBeat:   toBeat,
	}
	for i, c := range p.classes {
		if most := o.room.holds(c.needs, min(counts[i], c.perNode)); most > 0 && values[i] > epsilon {
			k.items = append(k.items, item{class: i, most: most, value: values[i]})
		}
	}
	// Every blend gives a valid bound, and the lowest one prunes the most.
	tightest := shares{}
	lowest := math.Inf(1)
	for _, slots := range [][2]float64{{0, 0}, {0, 0.2}, {0, 0.5}, {0, 1}, {1, 0}} {
		rest := 1 - slots[0] - slots[1]
		for cpu := 0.0; cpu <= rest; cpu += 0.1 {
			blend := shares{milliCPU: cpu, memoryBytes: rest - cpu, podSlots: slots[0], volumeSlots: slots[1]}
			k.weigh(blend, o.room)
			if bound := k.bound(0, o.room); bound < lowest {
				tightest = blend
				lowest = bound
			}
		}
	}
	k.weigh(tightest, o.room)
	k.branch(0, o.room, 0)
	return k.best, k.steps > 0
}

func (k *knapsack) weigh(blend shares, room resources) {
	for i := range blend {
		k.scale[i] = blend[i] / float64(max(room[i], 1))
	}
	for i := range k.items {
		k.items[i].weight = k.weight(k.classes[k.items[i].class].needs)
	}
	slices.SortFunc(k.items, func(a, b item) int { return cmp.Compare(a.weight/a.value, b.weight/b.value) })
}

func (k *knapsack) weight(r resources) (weight float64) {
	for i := range r {
		weight += k.scale[i] * float64(r[i])
	}
	return weight
}

func (k *knapsack) fitting(it item, room resources) int {
	if k.excluded[it.class] > 0 {
		return 0
	}
	return room.holds(k.classes[it.class].needs, it.most)
}

// bound returns the most that the items from an index on could add, if a pod could be split.
func (k *knapsack) bound(from int, room resources) (value float64) {
	left := k.weight(room)
	for _, it := range k.items[from:] {
		count := float64(k.fitting(it, room))
		if count > 0 && count*it.weight > left {
			return value + it.value*left/it.weight
		}
		value += count * it.value
		left -= count * it.weight
	}
	return value
}

func (k *knapsack) branch(at int, room resources, value float64) {
	if value > k.toBeat {
		k.best = slices.Clone(k.pods)
		k.toBeat = value + epsilon
	}
	k.steps--
	if k.steps <= 0 || at == len(k.items) || value+k.bound(at, room) <= k.toBeat {
		return
	}
	it := k.items[at]
	c := &k.classes[it.class]
	count := k.fitting(it, room)
	k.exclude(c, 1)
	for ; count > 0; count-- {
		k.pods[it.class] = count
		k.branch(at+1, room.minus(c.needs, count), value+float64(count)*it.value)
	}
	k.exclude(c, -1)
	k.pods[it.class] = 0
	k.branch(at+1, room, value)
}

func (k *knapsack) exclude(c *class, change int) {
	for _, other := range c.excludes {
		k.excluded[other] += change
	}
}
