package history

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// These bound a month's record. A label has room for leastValuesOfKey, even if the others have taken all the rest.
const (
	mostNamespaces, mostWorkloads     = 400, 200
	mostLabelKeys, mostLabelValues    = 60, 1200
	leastValuesOfKey, mostValuesOfKey = 3, 150
)

// Costs splits dollars by who requests the nodes. A sample has dollars an hour.
type Costs struct {
	Unrequested float64            `json:"unrequested"`
	Namespaces  map[string]float64 `json:"namespaces,omitempty"`
	// Workloads goes by [WorkloadOf].
	Workloads map[string]float64 `json:"workloads,omitempty"`
	// Labels goes by key and then by value. A pod without a key has that of its namespace, if any.
	Labels map[string]map[string]float64 `json:"labels,omitempty"`
	// KeysLeftOut is set once the record has had no room for a key.
	KeysLeftOut bool `json:"keysLeftOut,omitempty"`
}

// Total returns all the dollars.
func (c Costs) Total() float64 {
	total := c.Unrequested
	for _, dollars := range c.Namespaces {
		total += dollars
	}
	return total
}

// IsRecorded reports whether costs are kept for a label. They are not for those that tell one pod or one rollout from
// another.
func IsRecorded(key string) bool {
	return !strings.HasPrefix(key, "batch.kubernetes.io/") && !slices.Contains([]string{
		appsv1.DefaultDeploymentUniqueLabelKey,
		appsv1.ControllerRevisionHashLabelKey,
		appsv1.StatefulSetPodNameLabel,
		appsv1.PodIndexLabel,
		batchv1.JobNameLabel,
		"job-name",
		"controller-uid",
		"pod-template-generation",
		corev1.LabelMetadataName,
	}, key)
}

// CostsOf splits each node's price. Its requested part goes by its fullest resource, and each pod's share of that by
// all that it requests.
func CostsOf(
	pools map[string]PoolSample,
	nodes []*cluster.Node,
	namespaces []*corev1.Namespace,
	poolOf PoolFinder,
) Costs {
	prices := map[string]float64{}
	inherited := map[string]map[string]string{}
	for _, p := range pools {
		prices[p.ID] = p.Rate.Hourly
	}
	for _, namespace := range namespaces {
		inherited[namespace.Name] = namespace.Labels
	}
	c := Costs{
		Namespaces: map[string]float64{},
		Workloads:  map[string]float64{},
		Labels:     map[string]map[string]float64{},
	}
	for _, n := range nodes {
		id := poolOf(n.Node)
		if id == "" {
			continue
		}
		pods := slices.Concat(n.Pods, n.Expendable)
		weights := 0.0
		for _, pod := range pods {
			weights += weight(pod, n)
		}
		requested := prices[id] * drain.Requested(n)
		c.Unrequested += prices[id] - requested
		for _, pod := range pods {
			if requested > 0 && weight(pod, n) > 0 {
				c.charge(pod, inherited[pod.Namespace], requested*weight(pod, n)/weights)
			}
		}
	}
	return c
}

// weight goes by the GPUs alone on a node that has some, as those are what it is paid for.
func weight(pod *cluster.Pod, n *cluster.Node) (share float64) {
	for _, name := range drain.Scarce(n) {
		share += float64(pod.Requests.Get(name)) / float64(max(n.Allocatable.Get(name), 1))
	}
	return share
}

func (c *Costs) charge(pod *cluster.Pod, inherited map[string]string, dollars float64) {
	c.Namespaces[pod.Namespace] += dollars
	c.Workloads[WorkloadOf(pod.Pod)] += dollars
	labels := maps.Collect(maps.All(inherited))
	maps.Copy(labels, pod.Labels)
	for key, value := range labels {
		if !IsRecorded(key) {
			continue
		}
		if c.Labels[key] == nil {
			c.Labels[key] = map[string]float64{}
		}
		c.Labels[key][value] += dollars
	}
}

// add splits some dollars as a sample is split, within the bounds of a record.
func (c *Costs) add(sample Costs, dollars float64, restOfMonth time.Duration) {
	total := sample.Total()
	if total == 0 || dollars == 0 {
		return
	}
	a := accrual{hours: dollars / total, hoursAhead: max(restOfMonth, day).Hours()}
	c.Unrequested += sample.Unrequested * a.hours
	c.Namespaces = a.add(c.Namespaces, sample.Namespaces, mostNamespaces)
	c.Workloads = a.add(c.Workloads, sample.Workloads, mostWorkloads)
	values := 0
	for _, shares := range c.Labels {
		values += len(shares)
	}
	if c.Labels == nil {
		c.Labels = map[string]map[string]float64{}
	}
	// The keys with the fewest values come first, as those are the ones that people group by.
	for _, key := range slices.SortedFunc(maps.Keys(sample.Labels), func(a, b string) int {
		return cmp.Or(len(sample.Labels[a])-len(sample.Labels[b]), strings.Compare(a, b))
	}) {
		had := len(c.Labels[key])
		if had == 0 && len(c.Labels) >= mostLabelKeys {
			c.KeysLeftOut = true
			continue
		}
		room := min(max(had+mostLabelValues-values, leastValuesOfKey), mostValuesOfKey)
		c.Labels[key] = a.add(c.Labels[key], sample.Labels[key], room)
		values += len(c.Labels[key]) - had
	}
}

// WorkloadOf names a pod's workload as in "shop/web", by the pod alone. The runs of a CronJob share its name, and the
// tasks of an operator go by its kind, as each has an owner of its own.
func WorkloadOf(pod *corev1.Pod) string {
	name := pod.Name
	switch owner := metav1.GetControllerOfNoCopy(pod); {
	case owner == nil:
	case owner.Kind == "ReplicaSet":
		name = strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	case owner.Kind == "Job":
		name = scheduledTime.ReplaceAllString(owner.Name, "")
	case objects.OperatorOf(pod) != nil && pod.Spec.RestartPolicy == corev1.RestartPolicyNever:
		name = "(" + owner.Kind + ")"
	default:
		name = owner.Name
	}
	return fmt.Sprintf("%s/%.63s", pod.Namespace, name)
}

// scheduledTime is what a CronJob appends to the name of a Job.
var scheduledTime = regexp.MustCompile(`-\d{8,}$`)
