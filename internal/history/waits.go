package history

import "time"

const mostWaitingWorkloads = 50

// Waits is how long pods have waited for a node in a month.
type Waits struct {
	Pods int `json:"pods"`
	// Days and Workloads hold the hours of all pods together.
	Days      []float64          `json:"days,omitempty"`
	Workloads map[string]float64 `json:"workloads,omitempty"`
}

// add takes in a time within one day, in which some pods of each workload were waiting.
func (w *Waits) add(waiting map[string]float64, start, end time.Time) {
	if len(waiting) == 0 {
		return
	}
	hours := end.Sub(start).Hours()
	for _, pods := range waiting {
		w.Days = addToDay(w.Days, start, pods*hours)
	}
	w.Workloads = accrual{hours: hours, hoursAhead: 1}.add(w.Workloads, waiting, mostWaitingWorkloads)
}

// addToDay adds to a list that has an entry for each day of a month so far.
func addToDay(days []float64, at time.Time, amount float64) []float64 {
	days = append(days, make([]float64, max(at.Day()-len(days), 0))...)
	days[at.Day()-1] += amount
	return days
}
