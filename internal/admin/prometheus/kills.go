package prometheus

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

func highest(selector string) string {
	return fmt.Sprintf("max by (namespace, pod, container) (max_over_time(%s[%dd]))", selector, usage.Days)
}

// readKills finds the containers that kube-state-metrics has seen killed for their memory, and the limits that they had
// then.
func (r *reading) readKills(ctx context.Context) error {
	killed := highest(`kube_pod_container_status_last_terminated_reason{reason="OOMKilled"}`) + " > 0"
	kills, err := r.query(ctx, killed, r.now)
	if err != nil || len(kills) == 0 {
		return err
	}
	selector := fmt.Sprintf(`kube_pod_container_resource_limits{resource="memory",namespace=~%s,container=~%s}`,
		anyOf(kills, "namespace"), anyOf(kills, "container"))
	limits, err := r.query(ctx, highest(selector)+" and ("+killed+")", r.now)
	note := func(sample *model.Sample, limitMiB int64) {
		stem, _ := cutLast(string(sample.Metric["pod"]))
		r.edit(sample.Metric, stem, func(s *series) {
			s.kill = usage.Kill{OOMKilled: true, LimitMiB: max(s.kill.LimitMiB, limitMiB)}
		})
	}
	for _, kill := range kills {
		note(kill, 0)
	}
	for _, limit := range limits {
		if isPlausible(float64(limit.Value) / (1 << 20)) {
			note(limit, usage.MiB(int64(limit.Value)))
		}
	}
	return err
}

// anyOf spells a pattern for the values that a label has in some samples.
func anyOf(samples model.Vector, label model.LabelName) string {
	values := sets.New[string]()
	for _, sample := range samples {
		values.Insert(regexp.QuoteMeta(string(sample.Metric[label])))
	}
	return strconv.Quote(strings.Join(sets.List(values), "|"))
}
