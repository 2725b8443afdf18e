package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/priorities"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/rollout"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/clusterid"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/statestore"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
)

// Kubernetes says how to reach the cluster, and what to keep in it.
type Kubernetes struct {
	Kubeconfig string
	// Connection, if set, is used in place of a kubeconfig.
	Connection *kube.Connection
	// Namespace is the autoscaler's.
	Namespace string
	// Priorities keeps the priority expander's ConfigMap in step with the tags.
	Priorities bool
	// RolloutDeployment, if set, is restarted when one of its ConfigMaps is edited.
	RolloutDeployment string
}

var errNotNamed = errors.New("this is not a pod, so pass --kubeconfig")

// cluster is the daemon's one connection to Kubernetes.
type cluster struct {
	Kubernetes
	// conn and view are nil if err says why.
	conn *kube.Connection
	view *view.View
	err  error
	// events collapses repeats. It is set with the view.
	events      record.EventRecorder
	broadcaster record.EventBroadcaster
	// named is set if a flag or the pod names the cluster. kubectl's current context may be any.
	named bool
}

// connect takes the cluster that --kubeconfig names, or the pod's. Without either it takes the current
// context, but only for what cannot do without, as asking it could start a login to an unrelated cluster.
func (d *Daemon) connect(context.Context) error {
	c := &cluster{err: errNotNamed}
	d.cluster = c
	if d.options.Kubernetes == nil {
		return nil
	}
	c.Kubernetes = *d.options.Kubernetes
	c.named = c.Connection != nil || c.Kubeconfig != "" || kube.InPod()
	if !c.named && !c.Priorities && d.options.Config.ClusterID != "" {
		return nil
	}
	c.conn = c.Connection
	c.err = nil
	if c.conn == nil {
		c.conn, c.err = kube.Connect(kube.Options{Kubeconfig: c.Kubeconfig})
	}
	if c.err != nil || !c.named {
		return nil
	}
	client, err := c.conn.WatchClient()
	if err == nil {
		c.view, c.broadcaster = view.New(client, d.log),
			record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{BurstSize: 100, QPS: 0.1}))
		c.broadcaster.StartRecordingToSink(
			&typedv1.EventSinkImpl{Interface: c.conn.Client.CoreV1().Events(metav1.NamespaceAll)},
		)
		c.events = c.broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "doks-autoscaler"})
	}
	return err
}

// providerOptions leaves the state to standIn if there is no view of Kubernetes.
func (c *cluster) providerOptions(standIn nodepools.Store) []nodepools.Option {
	if c.view == nil {
		return []nodepools.Option{nodepools.WithStore(standIn)}
	}
	store := statestore.Store{ConfigMaps: c.conn.Client.CoreV1().ConfigMaps(c.namespace())}
	return []nodepools.Option{nodepools.WithClusterView(c.view), nodepools.WithStore(store)}
}

// listNodes fails with the reason why there is no view, which the provider logs when it needs the Nodes.
func (c *cluster) listNodes(ctx context.Context, options metav1.ListOptions) (*corev1.NodeList, error) {
	if c.view == nil {
		return nil, cmp.Or(c.err, errNotNamed)
	}
	return c.conn.Client.CoreV1().Nodes().List(ctx, options)
}

// namespace is that of our ConfigMaps and of the autoscaler's Lease.
func (c *cluster) namespace() string { return cmp.Or(c.Namespace, c.conn.Namespace) }

func (c *cluster) close() {
	if c != nil && c.view != nil {
		c.view.Stop()
		c.broadcaster.Shutdown()
	}
}

func (d *Daemon) findCluster(ctx context.Context) error {
	config := &d.options.Config
	if config.ClusterID != "" {
		return nil
	}
	if err := d.cluster.err; err != nil {
		return fmt.Errorf(
			"the cloud config has no cluster_id, and finding it needs Kubernetes; put the cluster's UUID there, or "+
				"fix this: %w",
			err,
		)
	}
	api, err := doks.New(doks.Options{
		URL:       config.URL,
		Token:     string(config.Token),
		TokenFile: config.TokenFile,
		Transport: d.transport(),
	})
	if err != nil {
		return err
	}
	defer api.CloseIdleConnections()
	config.ClusterID, err = clusterid.Await(ctx, d.cluster.conn.Client, api, d.log)
	return err
}

// watchConfigMaps runs on a standby too. It goes by the flags alone, as cluster_id may be what an edit mends.
func (d *Daemon) watchConfigMaps(ctx context.Context) (err error) {
	c := d.cluster
	if c.RolloutDeployment == "" {
		return nil
	}
	if c.view == nil {
		return fmt.Errorf("--rollout-deployment: %w", cmp.Or(c.err, errNotNamed))
	}
	o := rollout.Options{
		Client:          c.conn.Client,
		Namespace:       c.Namespace,
		Deployment:      c.RolloutDeployment,
		CloudConfigPath: d.options.CloudConfig,
		Log:             d.log,
	}
	if o.CloudConfigPath != "" {
		if o.CloudConfig, err = os.ReadFile(o.CloudConfigPath); err != nil {
			return fmt.Errorf("--rollout-deployment: %w", err)
		}
	}
	d.jobs.Go(func() { rollout.New(o).Run(ctx) })
	return nil
}

func (d *Daemon) newKeeper() (*priorities.Keeper, error) {
	c := d.cluster
	if !c.Priorities {
		return nil, errors.New(
			`the flag --expander does not include "priority"; put "priority," at the start of its value, and run ` +
				`outside kube-system`,
		)
	}
	if c.err != nil {
		return nil, fmt.Errorf("the priority ConfigMap needs Kubernetes: %w", c.err)
	}
	keeper, err := priorities.New(c.conn.Client, c.Namespace, d.provider.Status, d.log)
	if err == nil {
		keeper.Check = d.checkCluster
	}
	return keeper, err
}

// checkCluster comes before a write to Kubernetes, which must be that of the configured cluster.
// Where nothing tells, a cluster that was named is trusted, and the current context is not.
func (d *Daemon) checkCluster(ctx context.Context) error {
	var pools []string
	for _, pool := range d.provider.Status().Pools {
		pools = append(pools, pool.ID)
	}
	err := clusterid.Verify(ctx, d.cluster.conn, d.options.Config.ClusterID, pools)
	if d.cluster.named && errors.Is(err, clusterid.ErrCannotTell) {
		return nil
	}
	return err
}
