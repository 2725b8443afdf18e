package sim

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

const metricsPath = "/apis/metrics.k8s.io/v1beta1/"

// UseMemory sets what each pod of an app uses. From the first call on, metrics.k8s.io is served, and any other pod uses 50 MiB.
func (w *World) UseMemory(app string, mebibytes int) {
	defer w.disturb("each pod of %s uses %d MiB", app, mebibytes)()
	if w.memoryUse == nil {
		w.memoryUse = map[string]int{}
	}
	w.memoryUse[app] = mebibytes
}

func (w *World) serveMetrics(r *http.Request, path string) (*http.Response, error) {
	defer w.lock()()
	if w.memoryUse == nil {
		return encodeReply(r, formatFor(r), nil, refusal(http.StatusNotFound, "the server could not find the requested resource"))
	}
	var pods metricsv1.PodMetricsList
	byNode := map[string]int{}
	for _, pod := range w.pods.all() {
		if pod.Status.Phase != corev1.PodRunning {
			continue
		}
		used := cmp.Or(w.memoryUse[AppOf(pod)], 50)
		byNode[pod.Spec.NodeName] += used
		if strings.HasPrefix(path, "namespaces/"+pod.Namespace+"/") {
			pods.Items = append(pods.Items, metricsv1.PodMetrics{
				ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
				Containers: []metricsv1.ContainerMetrics{{Usage: memoryOf(used)}},
			})
		}
	}
	var nodes metricsv1.NodeMetricsList
	for name, used := range byNode {
		nodes.Items = append(nodes.Items, metricsv1.NodeMetrics{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Timestamp:  stamp(),
			Usage:      memoryOf(used),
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

func memoryOf(mebibytes int) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(int64(mebibytes)<<20, resource.BinarySI)}
}
