package survey

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/prometheus"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

// longestQuerying bounds the time that a Prometheus gets. It has less if a command's timeout is near.
const longestQuerying = time.Minute

// ReadUsage adds what the containers really use to a cluster that the session has read. It asks the given Prometheus
// alone. With nil it asks one that runs in the cluster, or else takes the daemon's record.
func (s *Session) ReadUsage(ctx context.Context, c *Cluster, given *prometheus.Server) {
	limit := longestQuerying
	if deadline, has := ctx.Deadline(); has {
		limit = min(limit, time.Until(deadline)/2)
	}
	querying, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	servers := []*prometheus.Server{given}
	if given == nil {
		servers = prometheus.Discover(querying, s.conn)
	}
	c.Usage = firstAnswer(querying, servers, c)
	if c.Usage.Source == "" && given == nil {
		c.Usage = s.recorded(c.Now, c.Usage.Problem)
	}
	if c.Usage.Source == "" {
		return
	}
	var err error
	if c.Managed, err = readManaged(ctx, s.conn.Client); err != nil {
		c.Usage = usage.Measured{
			Problem: "the HorizontalPodAutoscalers or VerticalPodAutoscalers cannot be read, so it is not known " +
				"which requests they depend on: " + err.Error(),
		}
	}
}

func firstAnswer(ctx context.Context, servers []*prometheus.Server, c *Cluster) (m usage.Measured) {
	for i, server := range servers {
		containers, err := server.Usage(ctx, prometheus.NewOwners(c.Nodes, c.Objects.ReplicaSets), c.Now)
		if err == nil {
			return usage.Measured{Source: server.String(), Containers: containers}
		}
		if i == 0 {
			m.Problem = fmt.Sprint(server, " ", err)
		}
	}
	return m
}

// recorded returns what the daemon has seen, beside the problem with Prometheus, if there is one.
func (s *Session) recorded(now time.Time, problem string) usage.Measured {
	m := usage.Measured{Containers: s.record.Containers(now), Problem: problem}
	if len(m.Containers) > 0 {
		m.Source = "the daemon's record of metrics.k8s.io"
	} else if problem == "" && errors.Is(s.recordErr, usage.ErrDamaged) {
		m.Problem = s.recordErr.Error() + "; the daemon begins it anew at its next start"
	}
	return m
}
