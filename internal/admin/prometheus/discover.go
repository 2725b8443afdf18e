package prometheus

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
)

// mostServers is how many of a cluster's are worth asking.
const mostServers = 3

// usualLabels returns those that the common charts and the operator put on the Service of a Prometheus.
func usualLabels() []labels.Set {
	return []labels.Set{
		{"app": "kube-prometheus-stack-prometheus"},
		{"app.kubernetes.io/name": "prometheus", "app.kubernetes.io/component": "server"},
		{"app": "prometheus", "component": "server"},
		{"app.kubernetes.io/name": "prometheus"},
		{"app": "prometheus-server"},
		{"app": "prometheus-operator-prometheus"},
		{"operated-prometheus": "true"},
		{"app": "prometheus"},
	}
}

// Discover returns the Prometheus servers that run in a cluster, the likeliest first. They are reached through the API
// server's proxy for Services. Whoever may not list Services finds none.
func Discover(ctx context.Context, conn *kube.Connection) (servers []*Server) {
	usual := usualLabels()
	ranked := make([][]*corev1.Service, len(usual))
	_ = kube.Each(
		ctx,
		conn.Client.CoreV1().Services(metav1.NamespaceAll).List,
		metav1.ListOptions{},
		func(service *corev1.Service) {
			rank := slices.IndexFunc(usual, func(set labels.Set) bool {
				return set.AsSelector().Matches(labels.Set(service.Labels))
			})
			if rank >= 0 && len(service.Spec.Ports) > 0 {
				ranked[rank] = append(ranked[rank], service)
			}
		},
	)
	next, err := rest.TransportFor(conn.Config)
	if err != nil {
		return nil
	}
	root, _, err := rest.DefaultServerUrlFor(conn.Config)
	if err != nil {
		return nil
	}
	for _, service := range slices.Concat(ranked...) {
		proxy := root.JoinPath(
			"api/v1/namespaces",
			service.Namespace,
			"services",
			fmt.Sprint(service.Name, ":", queryPort(service)),
			"proxy",
		)
		s := newServer(
			proxy.String(),
			transport{next: next},
			"Prometheus at Service "+service.Namespace+"/"+service.Name,
		)
		s.ifRefused = "ask for the permission to get services/proxy in its namespace, or pass --prometheus with a URL"
		servers = append(servers, s)
	}
	return servers[:min(len(servers), mostServers)]
}

func queryPort(service *corev1.Service) int32 {
	at := slices.IndexFunc(service.Spec.Ports, func(port corev1.ServicePort) bool {
		return port.Port == 9090 || slices.Contains([]string{"web", "http-web", "http"}, port.Name)
	})
	return service.Spec.Ports[max(at, 0)].Port
}
