// Package peaks follows what nodes and containers use, by metrics.k8s.io, and keeps the record of that.
package peaks

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

const (
	saveEvery = 15 * time.Minute
	// A peak that moves go by is saved at once when it has risen by this much.
	notableRise = 16 << 20
)

// Sampler is not safe for concurrent use.
type Sampler struct {
	Conn  *kube.Connection
	View  state.View
	Store usage.Store
	// MayWrite reports whether this process leads, in the right cluster.
	MayWrite func(context.Context) bool
	Log      logr.Logger

	record *usage.Record
	// loaded is set once the stored record has been read. Until then it must not be replaced.
	loaded bool
	// saved holds the peaks as they were written at savedAt.
	saved   map[string]objects.Peak
	savedAt time.Time

	warnedOfMetrics, warnedOfStore bool
}

// Load reads the stored record unless it has been read, and returns the peaks that are known.
func (s *Sampler) Load(ctx context.Context) map[string]objects.Peak {
	ctx, cancel := context.WithTimeout(ctx, kube.DefaultTimeout)
	defer cancel()
	if s.record == nil {
		s.record = &usage.Record{ClusterID: s.Store.ClusterID}
	}
	if s.loaded {
		return s.record.Peaks()
	}
	stored, err := s.Store.Load(ctx)
	if errors.Is(err, usage.ErrDamaged) {
		s.Log.Info(
			"Warning: the stored record of what containers use cannot be used, so a new one is started",
			"err", err,
		)
	}
	s.loaded = stored != nil
	if s.loaded && len(stored.Series) > 0 {
		s.record = stored
	}
	return s.record.Peaks()
}

// Sample reads the use once more. Without an answer, the peaks stand and nothing is known of the nodes.
func (s *Sampler) Sample(ctx context.Context) objects.Use {
	use := objects.Use{Peaks: s.Load(ctx)}
	reading, cancel := context.WithTimeout(ctx, kube.DefaultTimeout)
	defer cancel()
	var pods map[types.NamespacedName][]metricsv1.ContainerMetrics
	var err error
	if use.Nodes, err = s.Conn.NodeUse(reading); err == nil {
		pods, err = s.Conn.PodUse(reading)
	}
	failed := err != nil && !errors.Is(err, kube.ErrNoMetrics) && ctx.Err() == nil
	if failed && !s.warnedOfMetrics {
		s.Log.Info("Warning: real memory usage cannot be read, so moves are planned from requests alone", "err", err,
			"fix", "check metrics-server, and allow the ServiceAccount to list nodes and pods in metrics.k8s.io")
	}
	s.warnedOfMetrics = failed
	if err != nil {
		return use
	}
	o, err := s.View.Objects(reading)
	if err != nil || o.WorkloadsStale {
		return use // the view has said why
	}
	withoutRequest, others := samplesOf(cluster.New(o, cluster.Options{Now: time.Now()}), pods)
	s.record.Add(time.Now(), slices.Concat(withoutRequest, others))
	use.Peaks = s.record.Peaks()
	hasRisen := slices.ContainsFunc(withoutRequest, func(w usage.WorkloadSample) bool {
		return use.Peaks[w.String()].Bytes >= s.saved[w.String()].Bytes+notableRise
	})
	if (hasRisen || time.Since(s.savedAt) >= saveEvery) && s.MayWrite(ctx) {
		s.save(ctx, use.Peaks)
	}
	return use
}

func (s *Sampler) save(ctx context.Context, peaks map[string]objects.Peak) {
	ctx, cancel := context.WithTimeout(ctx, kube.DefaultTimeout)
	defer cancel()
	var err error
	if s.loaded {
		err = s.Store.Save(ctx, s.record)
	} else if _, err = s.Store.Load(ctx); err == nil {
		return // the next sample begins with it
	}
	if err == nil {
		s.saved = peaks
		s.savedAt = time.Now()
	} else if !s.warnedOfStore && !errors.Is(ctx.Err(), context.Canceled) {
		s.Log.Info(
			"Warning: what containers use is not stored, so a restart loses it and the command savings cannot use it",
			"err", err,
		)
	}
	s.warnedOfStore = err != nil
}
