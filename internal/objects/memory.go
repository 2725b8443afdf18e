package objects

import "time"

// MemoryUse is what metrics.k8s.io has shown. It is empty where that is not served.
type MemoryUse struct {
	// Nodes holds the last reading of each node, by name.
	Nodes map[string]Reading
	// Peaks holds those of the workloads whose pods request no memory, under names such as "Deployment shop/web".
	Peaks map[string]Peak
}

// Reading is a working set at a moment.
type Reading struct {
	Bytes int64
	At    time.Time
}

// Peak is the largest working set of any pod of a workload, in this week of watching it and in the last.
type Peak struct {
	Since       time.Time `json:"since"`
	WeekBegan   time.Time `json:"weekBegan"`
	ThisWeekMiB int32     `json:"thisWeekMiB"`
	LastWeekMiB int32     `json:"lastWeekMiB,omitempty"`
}

// Bytes returns the larger of the two.
func (p Peak) Bytes() int64 { return int64(max(p.ThisWeekMiB, p.LastWeekMiB, 0)) << 20 }
