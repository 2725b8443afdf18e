// Package reporter tells Kubernetes what the daemon knows: in a status document, in Events and in metrics of cost.
package reporter

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/consolidation"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
)

// retry paces the writes that fail, and the looks at the ConfigMap and at the waiting pods.
const retry = 10 * time.Second

// Reporter is for the leader. Only its metrics may be read beside Sync.
type Reporter struct {
	Provider *digitalocean.Provider
	// Budget is max_hourly_cost, or nil.
	Budget        *float64
	ClusterID     string
	Flags         drain.Flags
	Consolidation func() consolidation.Status
	View          state.View
	Namespace     string
	ConfigMaps    typedv1.ConfigMapInterface
	Events        record.EventRecorder
	// Check comes before a write, and fails for the wrong cluster.
	Check func(context.Context) error
	Log   logr.Logger

	written status.Document
	// stored is the ConfigMap as it was written, which was last compared at checkedAt.
	stored                     *corev1.ConfigMap
	synced, retryAt, checkedAt time.Time
	warned                     bool
	// subject is what the pools' Events are about. It is nil until the cluster has been checked.
	subject *corev1.ObjectReference
	last    map[string]digitalocean.PoolStatus
	// told holds the waiting pods that have their Event.
	told     map[told]bool
	lookedAt time.Time
}

// Sync publishes what has changed.
func (r *Reporter) Sync(ctx context.Context) {
	now, s := time.Now(), r.Provider.Status()
	if now.Sub(r.synced) > time.Minute {
		// Another replica may have led meanwhile.
		r.written, r.stored, r.last = status.Document{}, nil, nil
	}
	r.synced = now
	r.verify(ctx, now)
	moves := r.Consolidation()
	r.publish(ctx, status.Document{
		Consolidation: moves.Summary, AutoscalerDrains: moves.AutoscalerDrains, Nodes: moves.Nodes,
		ClusterID: r.ClusterID, MaxHourlyCost: r.Budget, Flags: state.Flags(r.Flags, s).Args(), Groups: status.Groups(state.Groups(s)),
		Siblings: status.Siblings(s.Pools), Warnings: status.Reasons(slices.DeleteFunc(s.Warnings, func(n digitalocean.Note) bool { return !n.Remembered })),
	}, now)
	if r.subject != nil {
		r.announce(ctx, s, now)
	}
}

// verify has the document written again if someone has edited or deleted it.
func (r *Reporter) verify(ctx context.Context, now time.Time) {
	if r.stored == nil || now.Sub(r.checkedAt) < retry {
		return
	}
	r.checkedAt = now
	// A failure to read it shows at the next write.
	if intact, err := status.Holds(ctx, r.ConfigMaps, r.stored); err == nil && !intact {
		r.Log.Info("Warning: someone else has changed or deleted the status, so it is written again", "configMap", status.Name)
		r.written, r.stored = status.Document{}, nil
	}
}

func (r *Reporter) publish(ctx context.Context, d status.Document, now time.Time) {
	if reflect.DeepEqual(d, r.written) || now.Before(r.retryAt) {
		return
	}
	var err error
	if r.subject == nil {
		if err = r.Check(ctx); err == nil {
			r.subject = &corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: r.Namespace, Name: status.Name}
		}
	}
	if err == nil {
		dated := d
		dated.ChangedAt = now.UTC().Truncate(time.Second)
		var stored *corev1.ConfigMap
		if stored, err = status.Publish(ctx, r.ConfigMaps, dated); err == nil {
			r.written, r.stored, r.warned, r.subject.UID = d, stored, false, stored.UID
			return
		}
	}
	if !r.warned && ctx.Err() == nil {
		r.Log.Info("Warning: the status is not published, so the commands cannot show pauses", "fix", "allow the ServiceAccount to get, create and update ConfigMap "+status.Name, "err", err)
	}
	r.warned, r.retryAt = true, now.Add(retry)
}
