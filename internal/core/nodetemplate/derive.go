package nodetemplate

import (
	"cmp"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// The derived figures err small: a template that is too large buys a node on which the pod
// then does not fit, again and again.

const (
	mib = 1 << 20

	podsPerNode = 110
	// Less than any size that DOKS offers, for when the size list is not to be had.
	smallestDiskGB = 20
)

// allocatableCPU takes off 100m and 2.5m per core, which fits the real nodes that are on record.
func allocatableCPU(milliCPU int64) int64 {
	return max(milliCPU-100-(milliCPU+399)/400, 0)
}

// allocatableMemory interpolates the real nodes that are on record up to 16 GiB. Nodes of one size differ by about 110
// MiB, so it takes the least of several records, and that much less than a single one. Above 16 GiB they fit 98% of the
// size, less a reserve of 6% up to 128 GiB and 2% of the rest.
func allocatableMemory(bytes int64) int64 {
	table := [...]struct{ node, left int64 }{{0, 0}, {2048, 1400}, {4096, 3000}, {8192, 6340}, {16384, 13529}}
	size := bytes / mib
	for i, high := range table[1:] {
		if low := table[i]; size <= high.node {
			return (low.left + (size-low.node)*(high.left-low.left)/(high.node-low.node)) * mib
		}
	}
	const knee = 128 << 10
	reserve := 2600 + (min(size, knee)-16384)*6/100 + max(size-knee, 0)*2/100
	return (size*98/100 - reserve) * mib
}

// withSystemPods returns a Node's allocatable, given the API's. That may have DOKS's system pods taken off,
// which shows in its CPU. The autoscaler adds every DaemonSet to a template, and would count them twice.
func withSystemPods(fromAPI, derived doks.Resources) doks.Resources {
	const halfOfTheirCPU, theirMemory = 250, 62 * mib
	if fromAPI.MilliCPU > 0 && fromAPI.MilliCPU < derived.MilliCPU-halfOfTheirCPU {
		fromAPI.MilliCPU = derived.MilliCPU
		fromAPI.MemoryBytes = max(fromAPI.MemoryBytes+theirMemory, derived.MemoryBytes)
	}
	return doks.Resources{
		MilliCPU:    cmp.Or(fromAPI.MilliCPU, derived.MilliCPU),
		MemoryBytes: cmp.Or(fromAPI.MemoryBytes, derived.MemoryBytes),
		Pods:        cmp.Or(fromAPI.Pods, derived.Pods),
	}
}

// ephemeralStorage reads the disk size as decimal gigabytes, which leaves room for the file system.
func ephemeralStorage(diskGB int) (capacity, allocatable int64) {
	if diskGB <= 0 {
		diskGB = smallestDiskGB
	}
	capacity = int64(diskGB) * 1e9
	return capacity, capacity / 10 * 9
}
