// Package peaks follows the memory that nodes use, and the most that each workload without a memory request has used.
package peaks

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

const (
	week = 7 * 24 * time.Hour
	// mostWorkloads bounds the status that the peaks are published in. The pods of any other keep the free memory beside them.
	mostWorkloads = 1000
	// A peak is rounded up to a multiple of stepMiB, so that the status seldom changes.
	stepMiB = 16
)

// Sampler is not safe for concurrent use.
type Sampler struct {
	Conn *kube.Connection
	View state.View
	Log  logr.Logger
	// Peaks may begin with those that the last leader has published. Each sample replaces the map.
	Peaks map[string]objects.Peak

	warned bool
}

// Sample reads the use once more. Without an answer, the peaks stand and nothing is known of the nodes.
func (s *Sampler) Sample(ctx context.Context) objects.MemoryUse {
	ctx, cancel := context.WithTimeout(ctx, kube.DefaultTimeout)
	defer cancel()
	s.Peaks = aged(s.Peaks, time.Now())
	nodes, err := s.Conn.NodeMemory(ctx)
	if err == nil {
		err = s.samplePods(ctx)
	}
	failed := err != nil && !errors.Is(err, kube.ErrNoMetrics) && ctx.Err() == nil
	if failed && !s.warned {
		s.Log.Info("Warning: moves go by requests alone, as the use of memory cannot be read", "err", err,
			"fix", "check metrics-server, and allow the ServiceAccount to list nodes and pods in metrics.k8s.io")
	}
	s.warned = failed
	return objects.MemoryUse{Nodes: nodes, Peaks: s.Peaks}
}

// aged returns the peaks with a new week for those that need one, and without those that were not seen in the last.
func aged(peaks map[string]objects.Peak, now time.Time) map[string]objects.Peak {
	next := map[string]objects.Peak{}
	for name, peak := range peaks {
		if now.Sub(peak.WeekBegan) >= week {
			peak = objects.Peak{Since: peak.Since, WeekBegan: stamp(now), LastWeekMiB: peak.ThisWeekMiB}
		}
		if peak.Bytes() > 0 {
			next[name] = peak
		}
	}
	return next
}

func stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

// samplePods asks only for the namespaces that have a pod without a memory request.
func (s *Sampler) samplePods(ctx context.Context) error {
	o, err := s.View.Objects(ctx)
	if err != nil || o.WorkloadsStale {
		return nil //nolint:nilerr // the view has said why
	}
	byNamespace := map[string][]*cluster.Pod{}
	for _, n := range cluster.New(o, cluster.Options{Now: time.Now()}).Nodes {
		for _, pod := range n.LongLived() {
			// A pod that is starting has yet to use what it needs.
			if pod.Requests.Memory == 0 && pod.Available() {
				byNamespace[pod.Namespace] = append(byNamespace[pod.Namespace], pod)
			}
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		used, err := s.Conn.PodMemory(ctx, namespace)
		if err != nil {
			return err
		}
		for _, pod := range byNamespace[namespace] {
			s.note(pod.Workload.String(), used[pod.Name])
		}
	}
	return nil
}

func (s *Sampler) note(workload string, bytes int64) {
	peak, known := s.Peaks[workload]
	if bytes <= 0 || !known && len(s.Peaks) >= mostWorkloads {
		return
	}
	if !known {
		peak.Since = stamp(time.Now())
		peak.WeekBegan = peak.Since
	}
	const step = stepMiB << 20
	peak.ThisWeekMiB = max(peak.ThisWeekMiB, int32((bytes+step-1)/step*stepMiB))
	s.Peaks[workload] = peak
}
