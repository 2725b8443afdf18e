package workloads_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

func all(seed uint64) []workloads.Workload {
	return slices.Concat(workloads.Realistic(seed), workloads.Plain(seed))
}

func TestTheSeedDecidesTheObjects(t *testing.T) {
	first := all(1)
	again := all(1)
	other := all(2)
	assert.Equal(t, first, again)
	for i, w := range first {
		assert.NotEqual(t, w, other[i], w.Name)
	}
}

// The autoscaler cannot evict a pod that two budgets select, and a budget that selects none tests nothing.
func TestEachBudgetHasPodsOfItsOwn(t *testing.T) {
	for _, w := range all(0) {
		covered := map[string]bool{}
		for _, budget := range w.All().Budgets {
			selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
			require.NoError(t, err)
			before := len(covered)
			for _, set := range w.All().Sets() {
				for i := range set.Replicas {
					pod := set.Pod(i)
					if pod.Namespace == budget.Namespace && selector.Matches(labels.Set(pod.Labels)) {
						name := pod.Namespace + "/" + pod.Name
						assert.False(t, covered[name], "%s in %s", name, w.Name)
						covered[name] = true
					}
				}
			}
			assert.Greater(t, len(covered), before, "%s in %s", budget.Name, w.Name)
		}
	}
}

func TestAShrinkKeepsStateAndMinimums(t *testing.T) {
	charts := workloads.NewCharts(1, 0)
	peak := workloads.Join(
		charts.Postgres("db"),
		charts.Ingress("public", workloads.HostPorts),
		workloads.App{Name: "app", Replicas: 11}.Objects(),
	)
	var replicas []int
	for _, set := range peak.Shrunk().Sets() {
		replicas = append(replicas, set.Replicas)
	}
	assert.Equal(t, []int{3, 2, 5}, replicas)
	assert.Equal(t, 11, peak.Sets()[2].Replicas, "the peak is left as it was")
}

func TestOnlyTheNodeExportersPodHasRequestsAndAHostPort(t *testing.T) {
	exporter := workloads.NewCharts(1, 0).Prometheus().Sets()[0]
	pod := exporter.Pod(0).Spec.Containers[0]
	template := exporter.Template.Spec.Containers[0]
	assert.Empty(t, template.Resources.Requests)
	assert.Zero(t, template.Ports[0].HostPort)
	assert.Len(t, pod.Resources.Requests, 2)
	assert.Equal(t, template.Resources.Limits, pod.Resources.Requests)
	assert.Equal(t, int32(9100), pod.Ports[0].HostPort)
}

func TestADriftChangesOneAppByOnePod(t *testing.T) {
	for _, w := range all(0) {
		load := workloads.NewCharts(0, 0)
		before := w.All()
		for range 100 {
			after := load.Drift(before)
			var changes []int
			for i, set := range after.Sets() {
				if change := set.Replicas - before.Sets()[i].Replicas; change != 0 {
					changes = append(changes, change)
					assert.Positive(t, set.Replicas, w.Name)
				}
			}
			require.Contains(t, [][]int{{1}, {-1}}, changes, w.Name)
			before = after
		}
	}
}

func TestOnlyPodsWithoutAMemoryRequestAreGivenOne(t *testing.T) {
	given := 0
	for i, w := range all(0) {
		changed := w.WithRequests().All().Sets()
		assert.Equal(t, all(0)[i], w, "the original is left as it was")
		for j, set := range w.All().Sets() {
			if set.Pod(0).Spec.Containers[0].Resources.Requests.Memory().IsZero() {
				assert.Equal(
					t,
					"64Mi",
					changed[j].Pod(0).Spec.Containers[0].Resources.Requests.Memory().String(),
					set.Name,
				)
				given++
			} else {
				assert.Equal(t, set, changed[j])
			}
		}
	}
	assert.Positive(t, given)
}
