package digitalocean

import (
	"context"
	"net/http"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// Option adjusts the Provider that [New] builds.
type Option nodepools.Option

// WithLogger replaces klog as the logger.
func WithLogger(log logr.Logger) Option { return Option(nodepools.WithLogger(log)) }

// WithTransport sends the API's requests through a transport, which must not repeat writes.
func WithTransport(t http.RoundTripper) Option { return Option(nodepools.WithTransport(t)) }

// WithMetrics registers the provider's metrics.
func WithMetrics(r prometheus.Registerer) Option { return Option(nodepools.WithMetrics(r)) }

// AsObserver is for a provider that only reports. Its Refresh never writes.
func AsObserver() Option { return Option(nodepools.AsObserver()) }

// ClusterView is a cache of Kubernetes objects, such as informers keep. A method may wait until its context ends, and
// should fail if its cache is stale. The provider then goes on without it. The provider does not change the objects.
type ClusterView interface {
	Nodes(context.Context) ([]*corev1.Node, error)
	Pods(context.Context) ([]*corev1.Pod, error)
}

// WithClusterView lets the provider see Kubernetes. Templates then learn from real Nodes, a Droplet that never becomes
// a Node is replaced in a pool at its min, and a node that arrives after its order was withdrawn stays if pods need it.
func WithClusterView(view ClusterView) Option { return Option(nodepools.WithClusterView(view)) }

// Store keeps one small document across restarts. Load returns nothing if none has been saved.
type Store interface {
	Load(context.Context) ([]byte, error)
	Save(context.Context, []byte) error
}

// WithStore keeps what the API cannot tell the next process: which orders were withdrawn, which pools the provider has
// created, and what [WithClusterView] has shown of the nodes.
func WithStore(store Store) Option { return Option(nodepools.WithStore(store)) }
