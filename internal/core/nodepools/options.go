package nodepools

import (
	"context"
	"net/http"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
)

// Option adjusts a Provider that [New] builds.
type Option func(*options)

type options struct {
	store      Store
	observer   bool
	supervisor Supervisor
	log        logr.Logger
	transport  http.RoundTripper
	nodeSpecs  []string
	registerer prometheus.Registerer
	view       ClusterView
	onDecision func(Decision)
}

// WithLogger replaces klog as the logger.
func WithLogger(log logr.Logger) Option { return func(o *options) { o.log = log } }

// WithTransport sends the API's requests through a transport, which must not repeat writes.
func WithTransport(t http.RoundTripper) Option { return func(o *options) { o.transport = t } }

// WithNodeSpecs opts pools in without tags. Each spec is a value of the autoscaler's
// --nodes flag, MIN:MAX:NAME-OR-ID, and overrides the pool's min and max tags.
func WithNodeSpecs(specs ...string) Option {
	return func(o *options) { o.nodeSpecs = append(o.nodeSpecs, specs...) }
}

// ClusterView is a cache of Kubernetes objects, such as informers keep. A method may wait until its
// context ends, and fails if its cache is stale; the provider then goes on without. The provider
// does not change the objects, and calls a method only once it needs that kind.
type ClusterView interface {
	Nodes(context.Context) ([]*corev1.Node, error)
	Pods(context.Context) ([]*corev1.Pod, error)
}

// WithClusterView lets the provider see the cluster. Templates then learn from real Nodes, a Droplet that never becomes
// a Node is replaced, and a node that arrives unwanted is deleted only if it has no pods.
func WithClusterView(view ClusterView) Option { return func(o *options) { o.view = view } }

// Store keeps one small document across restarts. Load returns nothing if none has been saved.
type Store interface {
	Load(context.Context) ([]byte, error)
	Save(context.Context, []byte) error
}

// WithStore keeps what the API cannot tell the next process: what [WithClusterView] has shown of the nodes, which
// orders were given up, and which sibling pools are ours or are being created.
func WithStore(store Store) Option { return func(o *options) { o.store = store } }

// AsObserver is for a provider that only reports. Its Refresh then never writes, as it otherwise does to the store
// and to look after pools, and derives all templates, which saves a request for each pool.
func AsObserver() Option { return func(o *options) { o.observer = true } }

// WithSupervisor lets a supervisor take part in every Refresh.
func WithSupervisor(s Supervisor) Option { return func(o *options) { o.supervisor = s } }

// WithMetrics registers the provider's metrics.
func WithMetrics(r prometheus.Registerer) Option { return func(o *options) { o.registerer = r } }

// Decision is the record of a write to a pool, or of the start or end of a pause.
type Decision = decision.Decision

// WithDecisions passes on each decision after it has been logged and counted. keep must not wait, or call the provider.
func WithDecisions(keep func(Decision)) Option { return func(o *options) { o.onDecision = keep } }
