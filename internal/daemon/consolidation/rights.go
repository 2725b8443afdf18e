package consolidation

import (
	"context"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
)

// rights is what the ServiceAccount was last seen to be allowed.
type rights struct {
	checked time.Time
	// missing says which right to move pods it lacks, and unreadable which kind the view may not read.
	missing    string
	unreadable error
	// overlaps is set if it may take a pod out of its ReplicaSet.
	overlaps bool
	// told is the lack that the log has last reported.
	told string
}

// checkRights says what moves lack, if anything. The autoscaler then scales their pools down, as nothing else would.
func (m *Mover) checkRights(ctx context.Context) (missing string) {
	r := &m.rights
	if time.Since(r.checked) >= m.Flags.Loops(6) {
		r.checked = time.Now()
		// Without an answer, the last one stands.
		if lacking, err := kube.Lacking(ctx, m.Client, "", kube.MoveRights()); err == nil {
			if r.missing = ""; len(lacking) > 0 {
				r.missing = "the ServiceAccount may not " + lacking[0].String() + "; allow it, as the chart does"
			}
		}
		if lacking, err := kube.Lacking(ctx, m.Client, "", kube.OverlapRights()); err == nil {
			r.overlaps = len(lacking) == 0
		}
		if r.unreadable != nil {
			m.read(ctx, m.Provider.Status())
		}
	}
	if missing = r.missing; missing == "" && r.unreadable != nil {
		missing = r.unreadable.Error()
	}
	if missing != r.told && missing != "" {
		m.Log.Info("Warning: scale-down is left to the autoscaler in the pools with consolidate-after, and no pod is moved", "why", missing)
	}
	r.told = missing
	m.Provider.SetConsolidating(missing == "")
	return missing
}
