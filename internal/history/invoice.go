package history

import (
	"cmp"
	"maps"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/invoice"
)

// Line is one node group's part of a month's invoice, in USD.
type Line struct {
	GroupID string `json:"id"`
	Name    string `json:"name"`
	Size    string `json:"size"`
	// Nodes is how many it is billed for now.
	Nodes     int     `json:"nodes"`
	NodeHours float64 `json:"nodeHours"`
	SoFar     float64 `json:"soFar"`
	Forecast  float64 `json:"forecast"`
	// Unpriced is set if the size list has no price for its size.
	Unpriced bool `json:"unpriced,omitempty"`
}

// Invoice returns the lines of a month, the most expensive first. For the forecast, each further day of a pool that is
// scaled is like yesterday. Any other pool, and one whose yesterday was not watched, stays as it is.
func (u *Usage) Invoice(month string) []Line {
	pools := map[string]*PoolUsage{}
	maps.Copy(pools, cmp.Or(u.Months[month], &Month{}).Pools)
	present := map[string]*Latest{}
	if month == MonthKey(u.At) {
		present = u.Latest
	}
	for id, l := range present {
		pools[id] = cmp.Or(pools[id], &PoolUsage{Pool: l.Pool})
	}
	_, end := invoice.MonthOf(u.At)
	lines := []Line{}
	for id, p := range pools {
		line := Line{
			GroupID:   id,
			Name:      p.Name,
			Size:      p.Size,
			NodeHours: p.NodeHours(),
			SoFar:     p.Charge(),
			Forecast:  p.Charge(),
			Unpriced:  p.Rate.Hourly == 0,
		}
		if l := present[id]; l != nil {
			like := invoice.Usage{l.Nodes: 1}
			if l.Scaled && l.Yesterday.Seconds() > day.Seconds()-1 {
				like = l.Yesterday
			}
			line.Nodes, line.Forecast = l.Nodes, p.Earlier+p.Rate.Charge(p.Seconds.Plus(end.Sub(u.At), like))
		}
		if line.NodeHours > 0 || line.Nodes > 0 || line.Forecast > 0 {
			lines = append(lines, line)
		}
	}
	slices.SortFunc(lines, func(a, b Line) int {
		return cmp.Or(cmp.Compare(b.Forecast, a.Forecast), cmp.Compare(a.GroupID, b.GroupID))
	})
	return lines
}
