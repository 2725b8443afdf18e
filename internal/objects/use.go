package objects

import "time"

// Use is what metrics.k8s.io has shown. It is empty where that is not served.
type Use struct {
	// Nodes holds the last reading of each node, by name.
	Nodes map[string]Reading `json:"nodes,omitempty"`
	// Peaks holds those of the workloads, under names such as "Deployment shop/web".
	Peaks map[string]Peak `json:"peaks,omitempty"`
}

// Reading is a working set and a use of CPU at a moment.
type Reading struct {
	Bytes    int64     `json:"bytes"`
	MilliCPU int64     `json:"milliCPU"`
	At       time.Time `json:"at"`
}

// Peak is the largest working set of any pod of a workload, and since when that has been watched.
type Peak struct {
	Bytes int64     `json:"bytes"`
	Since time.Time `json:"since"`
}
