package sim

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
)

// decode reads a request's body, in whichever format it came.
func decode[T runtime.Object](req *request) (T, error) {
	decoded, _, err := scheme.Codecs.UniversalDeserializer().Decode(req.body, nil, nil)
	typed, ok := decoded.(T)
	if !ok {
		return typed, apierrors.NewBadRequest(fmt.Sprintf("the body is a %T: %v", decoded, err))
	}
	return typed, nil
}

// selection returns whether a list or a watch is about an object.
func selection(req *request) (func(object) bool, error) {
	byLabels, err := labels.Parse(req.query.Get("labelSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	byFields, err := fields.ParseSelector(req.query.Get("fieldSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	for _, requirement := range byFields.Requirements() {
		if !fieldsOf(&corev1.Pod{}).Has(requirement.Field) {
			return nil, apierrors.NewBadRequest("the simulation cannot select by " + requirement.Field)
		}
	}
	return func(o object) bool {
		return (req.namespace == "" || o.GetNamespace() == req.namespace) &&
			byLabels.Matches(labels.Set(o.GetLabels())) &&
			(byFields.Empty() || byFields.Matches(fieldsOf(o)))
	}, nil
}

func fieldsOf(o object) fields.Set {
	set := fields.Set{"metadata.name": o.GetName(), "metadata.namespace": o.GetNamespace()}
	if pod, ok := o.(*corev1.Pod); ok {
		set["spec.nodeName"] = pod.Spec.NodeName
		set["status.phase"] = string(pod.Status.Phase)
	}
	return set
}

// serveList ignores a limit, as a server may.
func (k *kind) serveList(req *request) (runtime.Object, error) {
	selects, err := selection(req)
	if err != nil {
		return nil, err
	}
	gvk := k.gvk.GroupVersion().WithKind(k.gvk.Kind + "List")
	list, err := scheme.Scheme.New(gvk)
	if err != nil {
		return nil, err
	}
	var items []runtime.Object
	for _, o := range filter(k.objects, selects) {
		items = append(items, o)
	}
	list.GetObjectKind().SetGroupVersionKind(gvk)
	list.(metav1.ListInterface).SetResourceVersion(strconv.FormatInt(k.store.version, 10))
	return list, meta.SetList(list, items)
}

func (k *kind) serveCreate(req *request) (runtime.Object, error) {
	o, err := decode[object](req)
	if err != nil {
		return nil, err
	}
	return o, k.create(req, o)
}

func (k *kind) create(req *request, o object) error {
	o.SetNamespace(req.namespace)
	if o.GetName() == "" && o.GetGenerateName() == "" {
		return refusal(http.StatusUnprocessableEntity, "name or generateName is required")
	}
	if k.find(req.namespace, o.GetName()) != nil {
		return apierrors.NewAlreadyExists(k.groupResource(), o.GetName())
	}
	k.initialize(o)
	req.name = o.GetName()
	if !req.dryRun {
		k.put(o)
	}
	return nil
}

func (k *kind) serveUpdate(req *request, stored object) (runtime.Object, error) {
	o, err := decode[object](req)
	if err != nil {
		return nil, err
	}
	return k.replace(req, stored, o)
}

func (k *kind) replace(req *request, stored, o object) (runtime.Object, error) {
	if version := o.GetResourceVersion(); version != "" && version != stored.GetResourceVersion() {
		return nil, apierrors.NewConflict(k.groupResource(), req.name, errors.New("the object has been modified"))
	}
	if uid := o.GetUID(); uid != "" && uid != stored.GetUID() {
		if req.verb == "patch" {
			return nil, refusal(http.StatusUnprocessableEntity, "metadata.uid is immutable")
		}
		return nil, apierrors.NewConflict(k.groupResource(), req.name, errors.New("the object has another UID"))
	}
	o.SetNamespace(stored.GetNamespace())
	o.SetUID(stored.GetUID())
	o.SetCreationTimestamp(stored.GetCreationTimestamp())
	o.SetResourceVersion(stored.GetResourceVersion())
	o.GetObjectKind().SetGroupVersionKind(k.gvk)
	if !req.dryRun && !equality.Semantic.DeepEqual(stored, o) {
		k.put(o)
	}
	return o, nil
}

func (k *kind) servePatch(req *request, stored object) (runtime.Object, error) {
	document, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	switch types.PatchType(req.contentType) {
	case types.StrategicMergePatchType:
		document, err = strategicpatch.StrategicMergePatch(document, req.body, stored)
	case types.MergePatchType:
		document, err = mergePatch(document, req.body)
	default:
		return nil, refusal(http.StatusUnsupportedMediaType, "the simulation cannot apply "+req.contentType)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	patched, err := decode[object](&request{body: document})
	if err != nil {
		return nil, err
	}
	return k.replace(req, stored, patched)
}

// mergePatch applies RFC 7386.
func mergePatch(document, patch []byte) ([]byte, error) {
	var target, changes any
	if err := errors.Join(json.Unmarshal(document, &target), json.Unmarshal(patch, &changes)); err != nil {
		return nil, err
	}
	return json.Marshal(merge(target, changes))
}

func merge(target, patch any) any {
	changes, isObject := patch.(map[string]any)
	if !isObject {
		return patch
	}
	merged, isObject := target.(map[string]any)
	if !isObject {
		merged = map[string]any{}
	}
	for key, value := range changes {
		if value == nil {
			delete(merged, key)
		} else {
			merged[key] = merge(merged[key], value)
		}
	}
	return merged
}

func (w *World) serveDelete(req *request, k *kind, stored object) (runtime.Object, error) {
	pod, isPod := stored.(*corev1.Pod)
	switch {
	case req.dryRun:
	case isPod:
		w.disrupt(req, pod)
	default:
		k.remove(stored)
	}
	return statusObject(metav1.Status{Status: metav1.StatusSuccess}), nil
}

func (w *World) servePodCreation(req *request) (runtime.Object, error) {
	pod, err := decode[*corev1.Pod](req)
	if err != nil {
		return nil, err
	}
	pod.Namespace = req.namespace
	if err := w.admitPod(pod); err != nil {
		return nil, err
	}
	return pod, w.pods.create(req, pod)
}
