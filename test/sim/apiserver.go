package sim

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

var errCut = errors.New("the connection is cut")

// request is a call to the API server.
type request struct {
	// process is nil for the administrator, whom no right, fault or invariant concerns.
	process *Process
	sent    time.Time
	verb    string
	// resource is spelt as in a role, such as "pods/eviction".
	resource        string
	namespace, name string
	query           url.Values
	contentType     string
	body            []byte
	dryRun          bool
}

func parseRequest(r *http.Request) (*request, error) {
	req := &request{sent: time.Now(), query: r.URL.Query(), contentType: r.Header.Get("Content-Type")}
	req.dryRun = req.query.Has("dryRun")
	if r.Body != nil {
		defer r.Body.Close()
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return nil, err
		}
		req.body = body
	}
	_, path, _ := strings.Cut(strings.Replace(r.URL.Path, "/v2/", "/v1/", 1), "/v1/")
	parts := strings.Split(path, "/")
	if len(parts) > 2 && parts[0] == "namespaces" {
		req.namespace = parts[1]
		parts = parts[2:]
	}
	req.resource = parts[0]
	if len(parts) > 1 {
		req.name = parts[1]
	}
	if len(parts) > 2 {
		req.resource += "/" + parts[2]
	}
	req.verb = verbOf(r.Method, req)
	return req, nil
}

func verbOf(method string, req *request) string {
	switch {
	case method == http.MethodPost:
		return "create"
	case method == http.MethodPut:
		return "update"
	case method != http.MethodGet:
		return strings.ToLower(method)
	case req.query.Get("watch") == "true":
		return "watch"
	case req.name == "":
		return "list"
	}
	return "get"
}

func (r *request) isWrite() bool {
	return r.verb != "get" && r.verb != "list" && r.verb != "watch" && r.resource != accessReviews
}

// apiTransport is the way to the API server. A request runs on its caller's goroutine.
type apiTransport struct {
	w       *World
	process *Process
}

func (t apiTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	req, err := parseRequest(r)
	if err != nil {
		return nil, err
	}
	req.process = t.process
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	if !t.process.reachesKubernetes() {
		return nil, errCut
	}
	if r.URL.Path == buffersPath {
		return t.w.serveBuffers(r), nil
	}
	if resource, ok := strings.CutPrefix(r.URL.Path, metricsPath); ok {
		return t.w.serveMetrics(r, resource)
	}
	format := formatFor(r)
	var reply runtime.Object
	if req.verb == "watch" {
		var body io.ReadCloser
		if body, err = t.w.watch(r.Context(), req, format); err == nil {
			return respond(r, http.StatusOK, format.MediaType+";stream=watch", body), nil
		}
	} else {
		reply, err = t.w.serveWithFaults(r.Context(), req)
	}
	if !t.process.reachesKubernetes() {
		return nil, errCut
	}
	return encodeReply(r, format, reply, err)
}

func encodeReply(
	r *http.Request,
	format runtime.SerializerInfo,
	reply runtime.Object,
	err error,
) (*http.Response, error) {
	code := http.StatusOK
	if refused, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code = int(refused.ErrStatus.Code)
		reply = statusObject(refused.ErrStatus)
	} else if err != nil {
		return nil, err
	}
	encoded, err := runtime.Encode(format.Serializer, reply)
	if err != nil {
		return nil, err
	}
	return respond(r, code, format.MediaType, io.NopCloser(bytes.NewReader(encoded))), nil
}

func statusObject(status metav1.Status) *metav1.Status {
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return &status
}

func formatFor(r *http.Request) runtime.SerializerInfo {
	mediaType := runtime.ContentTypeJSON
	if strings.Contains(r.Header.Get("Accept"), runtime.ContentTypeProtobuf) {
		mediaType = runtime.ContentTypeProtobuf
	}
	format, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
	return format
}

func respond(r *http.Request, code int, contentType string, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {contentType}}, Body: body, Request: r}
}

// serve answers a request at once.
func (w *World) serve(req *request) (runtime.Object, error) {
	w.mu.Lock()
	if req.process == nil || !req.isWrite() {
		defer w.mu.Unlock()
		return w.handle(req)
	}
	judgeBalancers := w.watchBalancers(req)
	followSurge := w.watchSurge(req)
	followRollback := w.watchRollback(req)
	reply, err := w.handle(req)
	followSurge()
	followRollback()
	judgeBalancers()
	write := w.recordWrite(req, err)
	hook := w.onWrite
	w.mu.Unlock()
	if hook != nil {
		hook(write)
	}
	return reply, err
}

func (w *World) handle(req *request) (runtime.Object, error) {
	if req.resource == accessReviews {
		return w.reviewAccess(req)
	}
	if err := w.authorize(req); err != nil {
		return nil, err
	}
	if req.resource == "pods/eviction" {
		return w.serveEviction(req)
	}
	k := w.kinds[req.resource]
	switch {
	case k == nil:
		return nil, refusal(http.StatusNotFound, "the simulation does not serve "+req.resource)
	case req.verb == "list":
		return k.serveList(req)
	case req.verb == "create" && k == w.pods.kind:
		return w.servePodCreation(req)
	case req.verb == "create":
		return k.serveCreate(req)
	}
	stored := k.find(req.namespace, req.name)
	switch {
	case stored == nil:
		return nil, apierrors.NewNotFound(k.groupResource(), req.name)
	case req.verb == "update":
		return k.serveUpdate(req, stored)
	case req.verb == "patch":
		return k.servePatch(req, stored)
	case req.verb == "delete":
		return w.serveDelete(req, k, stored)
	}
	return stored, nil
}

// refusal returns an error with the reason that the API server gives for a status code.
func refusal(code int, message string) error {
	err := apierrors.NewGenericServerResponse(code, "", schema.GroupResource{}, "", message, 0, false)
	err.ErrStatus.Message = message
	return err
}
