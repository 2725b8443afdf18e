package cluster

import (
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Resources is what a pod needs, or what a node has. It is a value: no method changes it.
type Resources struct {
	MilliCPU, Memory, Storage, Pods int64
	// others holds the extended resources and the volume slots, in order of name.
	others []amount
}

type amount struct {
	name  corev1.ResourceName
	value int64
}

// slotPrefix makes a resource of the volumes that a CSI driver can attach to a node. No real resource has a colon in
// its name.
const slotPrefix = "volumes:"

func slotsOf(driver string) corev1.ResourceName { return corev1.ResourceName(slotPrefix + driver) }

func driverOf(name corev1.ResourceName) (driver string, isSlot bool) {
	return strings.CutPrefix(string(name), slotPrefix)
}

// ResourcesOf converts a resource list.
func ResourcesOf(list corev1.ResourceList) (r Resources) {
	for name, quantity := range list {
		if name == corev1.ResourceCPU {
			r.MilliCPU = quantity.MilliValue()
		} else if !quantity.IsZero() {
			r = r.plus(name, quantity.Value())
		}
	}
	return r
}

func (r Resources) plus(name corev1.ResourceName, value int64) Resources {
	switch name {
	case corev1.ResourceMemory:
		r.Memory += value
	case corev1.ResourceEphemeralStorage:
		r.Storage += value
	case corev1.ResourcePods:
		r.Pods += value
	default:
		i, found := slices.BinarySearchFunc(r.others, name, func(a amount, name corev1.ResourceName) int {
			return strings.Compare(string(a.name), string(name))
		})
		r.others = slices.Clone(r.others)
		if !found {
			r.others = slices.Insert(r.others, i, amount{name: name})
		}
		r.others[i].value += value
	}
	return r
}

// Get returns CPU in thousandths, and any other resource in whole units.
func (r Resources) Get(name corev1.ResourceName) int64 {
	switch name {
	case corev1.ResourceCPU:
		return r.MilliCPU
	case corev1.ResourceMemory:
		return r.Memory
	case corev1.ResourceEphemeralStorage:
		return r.Storage
	case corev1.ResourcePods:
		return r.Pods
	default:
		return r.other(name)
	}
}

func (r Resources) other(name corev1.ResourceName) int64 {
	for _, a := range r.others {
		if a.name == name {
			return a.value
		}
	}
	return 0
}

// All yields each resource that is not zero, in a fixed order.
func (r Resources) All() iter.Seq2[corev1.ResourceName, int64] {
	return func(yield func(corev1.ResourceName, int64) bool) {
		usual := []amount{
			{corev1.ResourceCPU, r.MilliCPU},
			{corev1.ResourceMemory, r.Memory},
			{corev1.ResourceEphemeralStorage, r.Storage},
			{corev1.ResourcePods, r.Pods},
		}
		for _, a := range append(usual, r.others...) {
			if a.value != 0 && !yield(a.name, a.value) {
				return
			}
		}
	}
}

// Add returns the sum with other, taken some number of times. A negative number subtracts.
func (r Resources) Add(other Resources, times int) Resources {
	n := int64(times)
	r.MilliCPU += n * other.MilliCPU
	r.Memory += n * other.Memory
	r.Storage += n * other.Storage
	r.Pods += n * other.Pods
	for _, a := range other.others {
		r = r.plus(a.name, n*a.value)
	}
	return r
}

// Holds reports whether there is enough of all that is needed.
func (r *Resources) Holds(need *Resources) bool {
	if lacks(r.MilliCPU, need.MilliCPU) || lacks(r.Memory, need.Memory) || lacks(r.Storage, need.Storage) ||
		lacks(r.Pods, need.Pods) {
		return false
	}
	for _, a := range need.others {
		if lacks(r.other(a.name), a.value) {
			return false
		}
	}
	return true
}

// lacks is false for what is not needed, as a node may be overcommitted in that.
func lacks(have, need int64) bool { return need > 0 && need > have }

// Times returns how often need fits, up to most.
func (r *Resources) Times(need *Resources, most int) int {
	if most <= 0 || !r.Holds(need) {
		return 0
	}
	n := int64(most)
	limit := func(have, need int64) {
		if need > 0 && n > 1 {
			n = min(n, have/need)
		}
	}
	limit(r.MilliCPU, need.MilliCPU)
	limit(r.Memory, need.Memory)
	limit(r.Storage, need.Storage)
	limit(r.Pods, need.Pods)
	for _, a := range need.others {
		limit(r.other(a.name), a.value)
	}
	return int(n)
}

// Share returns the largest part of any resource that need takes.
func (r *Resources) Share(need *Resources) float64 {
	part := func(have, need int64) float64 { return float64(need) / float64(max(have, 1)) }
	share := max(
		part(r.MilliCPU, need.MilliCPU),
		part(r.Memory, need.Memory),
		part(r.Storage, need.Storage),
		part(r.Pods, need.Pods),
	)
	for _, a := range need.others {
		share = max(share, part(r.other(a.name), a.value))
	}
	return share
}

// Max returns the larger amount of each resource.
func (r Resources) Max(other Resources) Resources {
	r.MilliCPU = max(r.MilliCPU, other.MilliCPU)
	r.Memory = max(r.Memory, other.Memory)
	r.Storage = max(r.Storage, other.Storage)
	r.Pods = max(r.Pods, other.Pods)
	for _, a := range other.others {
		if more := a.value - r.other(a.name); more > 0 {
			r = r.plus(a.name, more)
		}
	}
	return r
}

// Spell writes an amount as Kubernetes does.
func Spell(name corev1.ResourceName, value int64) string {
	switch name {
	case corev1.ResourceCPU:
		return resource.NewMilliQuantity(value, resource.DecimalSI).String()
	case corev1.ResourceMemory, corev1.ResourceEphemeralStorage:
		if value%1000 != 0 || value%(1<<20) == 0 {
			return resource.NewQuantity(value, resource.BinarySI).String()
		}
	}
	return resource.NewQuantity(value, resource.DecimalSI).String()
}
