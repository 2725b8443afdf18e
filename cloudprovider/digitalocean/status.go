package digitalocean

import (
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// Status is what the provider knows, and why it acts as it does.
type Status struct {
	// Pools holds every pool of the cluster, whether or not it is opted in.
	Pools []PoolStatus
	// Uncreated holds the sizes that tags name and that have no pool yet, and so no ID.
	Uncreated []PoolStatus
	// ListedAt is the time of the last good listing.
	ListedAt time.Time
	// ListError is why the latest listing failed, if it did.
	ListError error
	// Warnings are about the whole cluster, such as a token that cannot read tags.
	Warnings []Note
}

// PoolStatus is one pool's part of a [Status].
type PoolStatus struct {
	ID   string
	Name string
	// Size is the slug of the Droplet size.
	Size    string
	OptedIn bool
	// These three are the group's MinSize, MaxSize and TargetSize.
	Min    int
	Max    int
	Target int
	// These count the instances. A failed one has an Error, and is not counted as pending.
	Running  int
	Pending  int
	Failed   int
	Deleting int
	// Open counts the orders that were withdrawn. They are outside the target, and DigitalOcean may still deliver them.
	Open int
	// The prices are those of one node, in USD, and 0 if they are unknown.
	HourlyPrice  float64
	MonthlyPrice float64
	// Notes says why the pool is not scaled, or not over its whole range.
	Notes []Note
}

// Note explains a restriction or a warning.
type Note struct {
	Reason Reason
	// Message gives the cause and the fix, for people.
	Message string
	// Until is when it ends by itself, or zero.
	Until time.Time
}

// Reason is the stable name of a note, such as "sold_out". The manual's page on troubleshooting lists them all.
type Reason string

// Status returns the state that the last Refresh or change left.
func (p *Provider) Status() Status {
	s := p.pools().Status()
	return Status{
		Pools:     exportPools(s.Pools),
		Uncreated: exportPools(s.Uncreated),
		ListedAt:  s.ListedAt,
		ListError: s.ListError,
		Warnings:  exportNotes(s.Warnings),
	}
}

func exportPools(pools []nodepools.PoolStatus) (all []PoolStatus) {
	for _, s := range pools {
		all = append(all, PoolStatus{
			ID:           s.ID,
			Name:         s.Name,
			Size:         s.Size,
			OptedIn:      s.OptedIn,
			Min:          s.Min,
			Max:          s.Max,
			Target:       s.Target,
			Running:      s.Running,
			Pending:      s.Pending,
			Failed:       s.Failed,
			Deleting:     s.Deleting,
			Open:         s.Open,
			HourlyPrice:  s.HourlyPrice,
			MonthlyPrice: s.MonthlyPrice,
			Notes:        exportNotes(s.Notes),
		})
	}
	return all
}

func exportNotes(notes []nodepools.Note) (all []Note) {
	for _, n := range notes {
		all = append(all, Note{Reason: Reason(n.Reason), Message: n.Message, Until: n.Until})
	}
	return all
}
