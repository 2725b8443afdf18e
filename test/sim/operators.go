package sim

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// Install runs an operator until the test ends.
func (w *World) Install(operator workloads.Operator) {
	defer w.disturb("%T is installed", operator)()
	w.operators = append(w.operators, operator)
}

func (w *World) syncOperators() {
	for _, operator := range w.operators {
		for _, pod := range operator.Reconcile(w.nodes.all(), w.pods.all()) {
			if pod.ResourceVersion == "" {
				w.addPod(pod)
			} else {
				w.pods.put(pod)
			}
		}
	}
}

// CreatePod creates a pod that none of the built-in controllers owns. The scheduler puts it on a node, which may be
// given.
func (w *World) CreatePod(pod *corev1.Pod, on ...string) {
	defer w.disturb("%s is created", pod.Name)()
	w.placements[AppOf(pod)] = on
	w.addPod(pod)
	w.step()
}

// addPod notes who has set a node's name, as the API server does.
func (w *World) addPod(pod *corev1.Pod) {
	if pod.Spec.NodeName != "" {
		pod.ManagedFields = []metav1.ManagedFieldsEntry{
			{Manager: "operator", FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:nodeName":{}}}`)},
		}
	}
	if w.admitPod(pod) == nil {
		w.pods.put(pod)
	}
}

// Injected is the label that a pod gets from the webhook of an [App], if that is up when the pod is made.
const Injected = "sim.test/injected"

func (w *World) callWebhooks(pod *corev1.Pod) {
	for _, webhook := range w.webhooks.all() {
		if w.answers(webhook.Name) {
			pod.Labels[Injected] = "true"
		}
	}
}

func (w *World) answers(app string) bool {
	return slices.ContainsFunc(w.pods.all(), func(pod *corev1.Pod) bool {
		return AppOf(pod) == app && isActive(pod) && isReady(pod)
	})
}

const buffersPath = "/apis/autoscaling.x-k8s.io/v1beta1/capacitybuffers"

// AddBuffer adds a CapacityBuffer with the status that the autoscaler gives it once it keeps that room. The model of
// the autoscaler does not buy for it.
func (w *World) AddBuffer(a App) {
	defer w.disturb("the buffer %s holds %d x %dm", a.Name, a.Replicas, a.MilliCPU)()
	deployment := a.objects().Deployments[0]
	createAll(w, w.podTemplates, &corev1.PodTemplate{
		ObjectMeta: deployment.ObjectMeta,
		Template:   deployment.Spec.Template,
	})
	w.buffers = append(w.buffers, fmt.Sprintf(`{"metadata": {"namespace": %q, "name": %q, "uid": %[2]q}, "status": {
		"replicas": %d, "podTemplateRef": {"name": %[2]q}, "provisioningStrategy": "buffer.x-k8s.io/active-capacity",
		"conditions": [{"type": "ReadyForProvisioning", "status": "True"},
			{"type": "Provisioning", "status": "True"}]}}`,
		AppNamespace, a.Name, a.Replicas))
}

func (w *World) serveBuffers(r *http.Request) *http.Response {
	defer w.lock()()
	list := `{"items": [` + strings.Join(w.buffers, ",") + `]}`
	return respond(r, http.StatusOK, "application/json", io.NopCloser(strings.NewReader(list)))
}
