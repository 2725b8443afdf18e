package expander

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/choice"
)

// largestRequest bounds memory. A request repeats every pod in every option.
const largestRequest = 64 << 20

// failure is why the autoscaler got no choice.
type failure string

const (
	failed   failure = "failed"
	slow     failure = "slow"
	tooLarge failure = "too_large"
)

// The results of a call that chooses no option.
const (
	putOff = "put_off"
	noFit  = "no_fit"
)

type metrics struct {
	requests *prometheus.CounterVec
	trimmed  prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer) metrics {
	with := promauto.With(registerer)
	m := metrics{
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "doks_autoscaler_expander_requests_total", Help: "Requests to the expander, by how they ended.",
		}, []string{"result"}),
		trimmed: with.NewCounter(prometheus.CounterOpts{
			Name: "doks_autoscaler_expander_trimmed_nodes_total",
			Help: "Nodes that the autoscaler asked for and the plan left out.",
		}),
	}
	for _, basis := range []choice.Basis{choice.Planned, choice.Whole, choice.InFlight} {
		m.requests.WithLabelValues(string(basis))
	}
	m.requests.WithLabelValues(putOff)
	m.requests.WithLabelValues(noFit)
	for _, f := range []failure{failed, slow, tooLarge} {
		m.requests.WithLabelValues(string(f))
	}
	return m
}

// ServerOptions is for the server that the expander is registered with, which should serve nothing else.
func (e *Expander) ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{grpc.MaxRecvMsgSize(largestRequest), grpc.StatsHandler(watcher{e})}
}

// watcher sees how every call ends, even one that gRPC refuses. The autoscaler logs those only at -v=4.
type watcher struct{ *Expander }

func (w watcher) HandleRPC(_ context.Context, event stats.RPCStats) {
	end, ok := event.(*stats.End)
	if !ok || end.Error == nil {
		return
	}
	result := failed
	why := status.Convert(end.Error).Message()
	switch status.Code(end.Error) {
	case codes.ResourceExhausted:
		result = tooLarge
		why = fmt.Sprintf(
			"the request is above %d MiB; name fewer sizes, or lower --max-nodes-per-scaleup",
			largestRequest>>20,
		)
	case codes.DeadlineExceeded, codes.Canceled:
		result = slow
		why = "the autoscaler did not wait for the reply; give the pod more CPU"
	}
	w.mu.Lock()
	w.chosen = nil
	w.mu.Unlock()
	w.metrics.requests.WithLabelValues(string(result)).Inc()
	w.Log.Info(
		"Warning: the expander cheapest made no choice, so the autoscaler asks its next expander",
		"result", result,
		"why", why,
	)
}

func (watcher) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (watcher) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (watcher) HandleConn(context.Context, stats.ConnStats)                       {}
