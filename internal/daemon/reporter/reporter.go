// Package reporter tells Kubernetes what the daemon knows: in a status document, in Events and in the list of
// decisions.
package reporter

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	workers "github.com/doks-autoscaler/doks-autoscaler/internal/daemon/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/journal"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
)

// retry paces the writes that fail, and the looks at the ConfigMap and at the waiting pods.
const retry = 10 * time.Second

// Reporter is for the leader, and is not safe for concurrent use.
type Reporter struct {
	Provider *adapter.Provider
	// Budget is max_hourly_cost, or nil.
	Budget              *float64
	ClusterID, TimeZone string
	Flags               drain.Flags
	Consolidation       func() workers.Status
	View                state.View
	Namespace           string
	ConfigMaps          typedv1.ConfigMapInterface
	Events              record.EventRecorder
	// Decisions hands over the new ones.
	Decisions func() []decision.Decision
	// DryRun publishes no status, which would pass for that of an autoscaler, and puts no Event on a pod.
	DryRun bool
	// Check comes before a write, and fails for the wrong cluster.
	Check func(context.Context) error
	Log   logr.Logger

	written status.Document
	// args spells the flags in spelled, which takes too long to be done each second.
	spelled drain.Flags
	args    []string
	// stored is the ConfigMap as it was written, which was last compared at checkedAt.
	stored                     *corev1.ConfigMap
	synced, retryAt, checkedAt time.Time
	warned                     bool
	// checked is set once the cluster is known to be the right one.
	checked                 bool
	statusUID, decisionsUID types.UID
	// unstored holds the decisions that have yet to be written, which is next tried at storeAt.
	unstored    []decision.Decision
	storeAt     time.Time
	storeFailed bool
	// told holds the waiting pods that have their Event.
	told          map[told]bool
	podsCheckedAt time.Time
}

// Sync publishes what has changed.
func (r *Reporter) Sync(ctx context.Context) {
	now := time.Now()
	s := r.Provider.Status()
	if now.Sub(r.synced) > time.Minute {
		// Another replica may have led meanwhile.
		r.written = status.Document{}
		r.stored = nil
	}
	r.synced = now
	if !r.check(ctx, now) {
		return
	}
	if !r.DryRun {
		r.verify(ctx, now)
		moves := r.Consolidation()
		if flags := state.Flags(r.Flags, r.Provider); !reflect.DeepEqual(flags, r.spelled) {
			r.spelled, r.args = flags, flags.Args()
		}
		r.publish(ctx, status.Document{
			Status:           moves.Status,
			AutoscalerDrains: moves.AutoscalerDrains,
			ClusterID:        r.ClusterID,
			TimeZone:         r.TimeZone,
			MaxHourlyCost:    r.Budget,
			Flags:            r.args,
			Groups:           status.Groups(state.Groups(s)),
			Siblings:         status.Siblings(s.Pools),
			Warnings: status.Reasons(
				slices.DeleteFunc(s.Warnings, func(n nodepools.Note) bool { return !n.Remembered }),
			),
		}, now)
	}
	decisions := r.Decisions()
	r.unstored = journal.Latest(append(r.unstored, decisions...))
	if !now.Before(r.storeAt) {
		r.store(ctx)
	}
	r.announce(ctx, decisions, s, now)
}

// Stop stores the last decisions of a process that has led.
func (r *Reporter) Stop(ctx context.Context) {
	if r.checked {
		r.unstored = append(r.unstored, r.Decisions()...)
		r.store(ctx)
	}
}

// check reports whether the cluster may be written to.
func (r *Reporter) check(ctx context.Context, now time.Time) bool {
	if !r.checked && !now.Before(r.retryAt) {
		err := r.Check(ctx)
		r.checked = err == nil
		if err != nil {
			r.warn(ctx, err, now)
		}
	}
	return r.checked
}

func (r *Reporter) store(ctx context.Context) {
	if len(r.unstored) == 0 {
		return
	}
	stored, err := history.Store{ConfigMaps: r.ConfigMaps, ClusterID: r.ClusterID}.Append(ctx, r.unstored)
	if err == nil {
		r.unstored = nil
		r.decisionsUID = stored.UID
	} else if !r.storeFailed && ctx.Err() == nil {
		r.Log.Info("Warning: the decisions are not stored, so report cannot list them", "err", err)
	}
	r.storeAt = time.Now().Add(retry / 2)
	r.storeFailed = err != nil
}

// verify has the document written again if someone has edited or deleted it.
func (r *Reporter) verify(ctx context.Context, now time.Time) {
	if r.stored == nil || now.Sub(r.checkedAt) < retry {
		return
	}
	r.checkedAt = now
	// A failure to read it shows at the next write.
	if intact, err := status.Holds(ctx, r.ConfigMaps, r.stored); err == nil && !intact {
		r.Log.Info(
			"Warning: someone else has changed or deleted the status, so it is written again",
			"configMap", status.Name,
		)
		r.written = status.Document{}
		r.stored = nil
	}
}

func (r *Reporter) publish(ctx context.Context, d status.Document, now time.Time) {
	if reflect.DeepEqual(d, r.written) || now.Before(r.retryAt) {
		return
	}
	dated := d
	dated.ChangedAt = now.UTC().Truncate(time.Second)
	stored, err := status.Publish(ctx, r.ConfigMaps, dated)
	if err != nil {
		r.warn(ctx, err, now)
		return
	}
	r.written = d
	r.stored = stored
	r.warned = false
	r.statusUID = stored.UID
}

func (r *Reporter) warn(ctx context.Context, err error, now time.Time) {
	if !r.warned && ctx.Err() == nil {
		r.Log.Info(
			"Warning: the status is not published, so the commands cannot show restrictions that only the daemon "+
				"knows of",
			"fix", "allow the ServiceAccount to get, create and update ConfigMap "+status.Name,
			"err", err,
		)
	}
	r.warned, r.retryAt = true, now.Add(retry)
}
