package prometheus

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

const (
	secret    = "s3cret-value"
	noSamples = `{"status":"success","data":{"resultType":"vector","result":[]}}`
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = fmt.Fprint(w, body)
	}
}

// withSamples answers the first query, and leaves the others to a handler.
func withSamples(others http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.Contains(r.FormValue("query"), "count_over_time"):
			answer(
				http.StatusOK,
				`{"status":"success","data":{"resultType":"vector","result":[{"metric":{},"value":[1,"120"]}]}}`,
			)(w, r)
		case strings.HasSuffix(r.URL.Path, "/series"):
			answer(http.StatusOK, `{"status":"success","data":[]}`)(w, r)
		default:
			others(w, r)
		}
	}
}

func TestAnAnswerThatCannotBeTrustedIsAnErrorThatSaysWhatToDo(t *testing.T) {
	t.Setenv(TokenEnv, secret)
	for want, handler := range map[string]http.HandlerFunc{
		"has no container_cpu_usage_seconds_total of the last day; let it scrape": answer(http.StatusOK, noSamples),
		"for any pod of this cluster; check that it scrapes": withSamples(answer(http.StatusOK,
			noSamples)),
		"gives only a partial answer: store 2 is down; try again": withSamples(
			answer(http.StatusOK, strings.Replace(noSamples, "{", `{"warnings":["store 2 is down"],`, 1))),
		"cannot run the query: too many samples for [redacted]; raise its limits": withSamples(
			answer(http.StatusUnprocessableEntity,
				`{"status":"error","errorType":"execution","error":"too many samples for `+secret+`"}`)),
		"has not answered in time": func(_ http.ResponseWriter,
			r *http.Request) {
			<-r.Context().Done()
		},
		"refuses the query with status 401; put a token in": answer(http.StatusUnauthorized, secret),
		"refuses the query with status 302": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/sign-in", http.StatusFound)
		},
		"check that it runs, and that the URL is its root": answer(http.StatusOK, "<html>Grafana</html>"),
	} {
		server, err := At(serve(t, handler))
		require.NoError(t, err)
		limit := time.Minute
		if strings.Contains(want, "in time") {
			limit = 100 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		used, err := server.Usage(ctx, NewOwners(nil, nil), time.Now())
		cancel()
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), secret)
		assert.Empty(t, used)
	}
}

func TestCredentialsAreSentAndNeverShown(t *testing.T) {
	sent := make(chan string, 1)
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		sent <- r.Method + " " + r.URL.Path + " " + password
		w.WriteHeader(http.StatusForbidden)
	})
	server, err := At(strings.Replace(address, "//", "//me:"+secret+"@", 1) + "/prefix/")
	require.NoError(t, err)
	_, err = server.Usage(t.Context(), NewOwners(nil, nil), time.Now())
	assert.Equal(t, "GET /prefix/api/v1/query "+secret, <-sent)
	assert.NotContains(t, fmt.Sprint(server, err), secret)

	for _, wrong := range []string{"localhost:9090", "ftp://host", "http://host/?token=" + secret,
		"http://me:" + secret + "@ho st"} {
		_, err := At(wrong)
		require.ErrorContains(t, err, "such as http://localhost:9090")
		assert.NotContains(t, err.Error(), secret)
	}
}

func TestTheUsualServiceIsReachedThroughTheAPIServer(t *testing.T) {
	service := func(name string, labels map[string]string) *corev1.Service {
		ports := []corev1.ServicePort{{Name: "reloader", Port: 8080}, {Name: "http-web", Port: 9090}}
		return &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: "monitoring", Name: name, Labels: labels},
			Spec:       corev1.ServiceSpec{Ports: ports},
		}
	}
	sent := make(chan string, 1)
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		sent <- r.URL.Path + " " + r.Header.Get("Authorization")
		w.WriteHeader(http.StatusForbidden)
	})
	t.Setenv(TokenEnv, secret)
	servers := Discover(t.Context(), &kube.Connection{
		Config: &rest.Config{Host: host, BearerToken: "of-kubernetes"},
		Client: fake.NewSimpleClientset(
			service("operated", map[string]string{"operated-prometheus": "true"}),
			service("operator", map[string]string{"app": "kube-prometheus-stack-operator"}),
			service("stack", map[string]string{"app": "kube-prometheus-stack-prometheus"}),
		),
	})
	require.Len(t, servers, 2)
	_, err := servers[0].Usage(t.Context(), NewOwners(nil, nil), time.Now())
	assert.Equal(t, "/api/v1/namespaces/monitoring/services/stack:9090/proxy/api/v1/query Bearer of-kubernetes", <-sent)
	assert.ErrorContains(t, err, "services/proxy")
}

func TestWhoseAPodWas(t *testing.T) {
	o := objects.Set{Nodes: []*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "node"}}}}
	ownedBy := func(name, kind, owner string) metav1.ObjectMeta {
		owners := []metav1.OwnerReference{
			{Kind: kind, Name: owner, UID: types.UID(kind + owner), Controller: new(true)},
		}
		return metav1.ObjectMeta{
			Namespace:       "shop",
			Name:            name,
			UID:             types.UID("ReplicaSet" + name),
			OwnerReferences: owners,
		}
	}
	pod := func(name, kind, owner string) {
		o.Pods = append(o.Pods, &corev1.Pod{
			ObjectMeta: ownedBy(name, kind, owner),
			Spec:       corev1.PodSpec{NodeName: "node"},
		})
	}
	o.ReplicaSets = []*appsv1.ReplicaSet{{ObjectMeta: ownedBy("api-7d4b9c8f6d", "Deployment", "api")}}
	pod("api-7d4b9c8f6d-x2x7q", "ReplicaSet", "api-7d4b9c8f6d")
	pod("api-db-0", "StatefulSet", "api-db")
	pod("twin-0", "StatefulSet", "twin")
	pod("twin-k8w2z", "DaemonSet", "twin")
	owners := NewOwners(cluster.New(o, cluster.Options{}).Nodes, o.ReplicaSets)
	for stem, want := range map[string]string{
		"api-7d4b9c8f6d": "api", "api-5f6c7b9d44": "api", "api-db": "api-db", "api-migrate": "", "api-29301120": "",
		"twin": "", "gone-5f6c7b9d44": "",
	} {
		w, found := owners.find("shop", stem)
		assert.Equal(t, want, w.Name, stem)
		assert.Equal(t, want != "", found, stem)
	}
}
