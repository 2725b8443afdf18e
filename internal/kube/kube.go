// Package kube connects to a Kubernetes API server the way kubectl does.
package kube

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/version"
)

// DefaultTimeout limits one request, a watch included, unless Options sets another limit.
const DefaultTimeout = 15 * time.Second

// ErrNoConfig means that there is no kubeconfig and that the process is not in a pod.
var ErrNoConfig = errors.New("no kubeconfig found: set KUBECONFIG or pass --kubeconfig")

// Options chooses a cluster. The zero value tries KUBECONFIG, ~/.kube/config and then the pod's service account.
type Options struct {
	Kubeconfig string
	Context    string
	User       string
	Server     string
	Namespace  string
	As         string
	AsGroups   []string
	Timeout    time.Duration
}

// AddFlags adds kubectl's connection flags. It leaves out --cluster, which means the DOKS cluster
// in our commands, and the flags that would put a credential in an argument list.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(
		&o.Kubeconfig,
		"kubeconfig",
		"",
		"path to the kubeconfig file (default $KUBECONFIG, then ~/.kube/config)",
	)
	flags.StringVar(&o.Context, "context", "", "kubeconfig context to use")
	flags.StringVar(&o.User, "user", "", "kubeconfig user to use")
	flags.StringVarP(&o.Server, "server", "s", "", "address of the Kubernetes API server")
	flags.StringVarP(
		&o.Namespace,
		"namespace",
		"n",
		"",
		"Kubernetes namespace (default: the context's, or the pod's own)",
	)
	flags.StringVar(&o.As, "as", "", "Kubernetes user to impersonate")
	flags.StringArrayVar(&o.AsGroups, "as-group", nil, "Kubernetes group to impersonate; may be repeated")
	flags.DurationVar(&o.Timeout, "request-timeout", DefaultTimeout, "time limit for one Kubernetes request")
}

// InPod reports whether the process runs in a pod.
func InPod() bool { return os.Getenv("KUBERNETES_SERVICE_HOST") != "" }

// Connection is a client with the settings that it was built from.
type Connection struct {
	Config *rest.Config
	Client kubernetes.Interface
	// Metrics reaches metrics.k8s.io. It is nil for a connection that has none.
	Metrics metricsclient.MetricsV1beta1Interface
	// Namespace is the one in Options, else the context's, else the pod's own, else "default".
	Namespace string
}

// Connect builds a client. It sends no request.
func Connect(o Options) (*Connection, error) {
	loader := o.loader()
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNoConfig
	}
	if err != nil {
		return nil, fmt.Errorf("load the kubeconfig: %w", err)
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, fmt.Errorf("load the kubeconfig: %w", err)
	}

	config.UserAgent = "doks-autoscaler/" + version.String()
	// At client-go's five requests a second, listing the pods of a large cluster would take half a minute.
	config.Timeout = DefaultTimeout
	config.QPS = 100
	config.Burst = 200
	if o.Timeout > 0 {
		config.Timeout = o.Timeout
	}
	// Set here because client-go ignores this override in a pod.
	if o.As != "" || len(o.AsGroups) > 0 {
		config.Impersonate = rest.ImpersonationConfig{UserName: o.As, Groups: o.AsGroups}
	}
	return NewConnection(config, namespace)
}

// NewConnection builds the clients of a config.
func NewConnection(config *rest.Config, namespace string) (*Connection, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("build a Kubernetes client: %w", err)
	}
	metrics, err := metricsclient.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("build a client of metrics.k8s.io: %w", err)
	}
	return &Connection{Config: config, Client: client, Metrics: metrics, Namespace: namespace}, nil
}

// WatchClient returns a client without the timeout, which would cut every watch.
func (c *Connection) WatchClient() (kubernetes.Interface, error) {
	config := rest.CopyConfig(c.Config)
	config.Timeout = 0
	return kubernetes.NewForConfig(config)
}

// EndpointCluster returns the cluster's id if the server has a DOKS address, or else "".
func (c *Connection) EndpointCluster() string {
	if c == nil {
		return ""
	}
	server, err := url.Parse(c.Config.Host)
	if err != nil {
		return ""
	}
	if id, ok := strings.CutSuffix(server.Hostname(), ".k8s.ondigitalocean.com"); ok {
		return id
	}
	return ""
}

// DoctlContext returns the context with which the kubeconfig has doctl sign in, or else "".
func (c *Connection) DoctlContext() string {
	if c == nil || c.Config.ExecProvider == nil ||
		strings.TrimSuffix(filepath.Base(c.Config.ExecProvider.Command), ".exe") != "doctl" {
		return ""
	}
	flags := pflag.NewFlagSet("doctl", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	name := flags.String("context", "", "")
	_ = flags.Parse(c.Config.ExecProvider.Args) // doctl reports a wrong argument when it runs
	return *name
}

func (o Options) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.Kubeconfig
	rules.MigrationRules = nil // they write to the home directory
	rules.WarnIfAllMissing = false

	overrides := &clientcmd.ConfigOverrides{CurrentContext: o.Context}
	overrides.Context.AuthInfo = o.User
	overrides.Context.Namespace = o.Namespace
	overrides.ClusterInfo.Server = o.Server
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
}
