package sim

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

const metricsPath = "/apis/metrics.k8s.io/v1beta1/"

// use is what a pod or a node uses.
type use struct{ milliCPU, mebibytes int }

func (u use) list() corev1.ResourceList {
	return cluster.ResourceList(int64(u.milliCPU), int64(u.mebibytes)<<20)
}

// Use sets what the first container of each pod of an app uses. From the first call on, metrics.k8s.io is served, and
// any other pod uses 10m and 50 MiB.
func (w *World) Use(app string, milliCPU, mebibytes int) {
	defer w.disturb("each pod of %s uses %dm and %d MiB", app, milliCPU, mebibytes)()
	w.setUse(app, use{milliCPU, mebibytes})
}

func (w *World) setUse(app string, u use) {
	if w.use == nil {
		w.use = map[string]use{}
	}
	w.use[app] = u
}

func (w *World) serveMetrics(r *http.Request, path string) (*http.Response, error) {
	defer w.lock()()
	if w.use == nil {
		return encodeReply(
			r,
			formatFor(r),
			nil,
			refusal(http.StatusNotFound, "the server could not find the requested resource"),
		)
	}
	var pods metricsv1.PodMetricsList
	byNode := map[string]use{}
	for _, pod := range w.pods.all() {
		if pod.Status.Phase != corev1.PodRunning {
			continue
		}
		used := cmp.Or(w.use[AppOf(pod)], use{10, 50})
		node := byNode[pod.Spec.NodeName]
		byNode[pod.Spec.NodeName] = use{node.milliCPU + used.milliCPU, node.mebibytes + used.mebibytes}
		pods.Items = append(pods.Items, metricsv1.PodMetrics{
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			Containers: []metricsv1.ContainerMetrics{{Name: pod.Spec.Containers[0].Name, Usage: used.list()}},
		})
	}
	var nodes metricsv1.NodeMetricsList
	for name, used := range byNode {
		nodes.Items = append(nodes.Items, metricsv1.NodeMetrics{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Timestamp:  stamp(),
			Usage:      used.list(),
		})
	}
	var list runtime.Object = &pods
	if path == "nodes" {
		list = &nodes
	}
	body, err := json.Marshal(list)
	if err != nil {
		return nil, err
	}
	return respond(r, http.StatusOK, runtime.ContentTypeJSON, io.NopCloser(bytes.NewReader(body))), nil
}
