package harness

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	listerscorev1 "k8s.io/client-go/listers/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// NodeOptions says how nodes start. The durations count from a Node's registration, and do not apply to the
// nodes that are running when [Cluster.JoinNodes] is called.
type NodeOptions struct {
	NotReadyFor time.Duration // the Ready condition is false
	// the DOKS start-up taint stays at least this long, and always until the system pod runs
	StartupTaintFor time.Duration
	GPUTaintFor     time.Duration // the Node is Ready, but has [GPUTaint]
	NoGPUsFor       time.Duration // a GPU node has its labels, but offers no GPU
	// DetachAfter is how long a volume stays attached to any node after its pod has gone. The default is half a second.
	DetachAfter time.Duration
	// Edit changes each Node before it is registered. It is called from another goroutine.
	Edit func(*corev1.Node)
	// NeverJoins picks nodes that get no Node. It is called from another goroutine.
	NeverJoins func(dokstest.PoolState, dokstest.Node) bool
}

// JoinNodes stands in for the kubelets and the cloud controller until the test ends. It registers a Node for
// each running node of the cloud, cordons and drains it when DOKS does, and deletes it when the Droplet goes.
// It marks bound pods as running and ready, lets those with the annotation [workloads.RunsFor] succeed, and finishes
// their deletion. It also installs DOKS's own pods and storage, and provisions and attaches volumes. The nodes that run
// now can take pods when it returns.
func (c *Cluster) JoinNodes(cloud *Cloud, options NodeOptions) {
	c.t.Helper()
	ctx := c.t.Context()
	deployments := systemDeployments(cloud)
	c.Apply(workloads.Join(workloads.SystemDaemonSet(), deployments))
	c.InstallStorage()
	factory := informers.NewSharedInformerFactory(c.Client, 0)
	volumes := newProvisioner(c.Client, factory)
	attachments := newAttacher(c.Client, factory, cmp.Or(options.DetachAfter, defaultDetachAfter))
	_, err := factory.Core().V1().Pods().Informer().AddEventHandler(onChange(c.evictions.note))
	require.NoError(c.t, err)
	k := &kubelets{
		faults: &c.faults,
		since:  map[podPhase]time.Time{},
		client: c.Client,
		api:    c.Client.CoreV1(),
		pods:   factory.Core().V1().Pods().Lister(),
		cloud:  cloud,
		options: NodeOptions{
			NeverJoins: options.NeverJoins,
			Edit:       options.Edit,
		},
		joined: map[string]*joined{},
		gone:   map[string]bool{},
	}
	require.NoError(c.t, k.syncNodes(ctx))
	k.options = options
	k.booted = true
	initial := len(k.joined)
	factory.Start(ctx.Done())

	var running sync.WaitGroup
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			// Whatever fails is tried again in the next round.
			err := errors.Join(k.syncNodes(ctx), k.syncPods(ctx), volumes.sync(ctx), attachments.sync(ctx))
			if err != nil && ctx.Err() == nil {
				c.t.Logf("kubelet stand-in: %v", err)
			}
		}, 2*pollInterval)
	})
	c.t.Cleanup(func() {
		running.Wait()
		factory.Shutdown()
	})
	WaitFor(c.t, "the system pods to run", func() bool {
		set, err := c.Client.AppsV1().
			DaemonSets(metav1.NamespaceSystem).
			Get(ctx, workloads.SystemPods, metav1.GetOptions{})
		return err == nil && int(set.Status.NumberReady) >= initial && c.Runs(deployments)
	})
}

type kubelets struct {
	client  kubernetes.Interface
	api     typedcorev1.CoreV1Interface
	pods    listerscorev1.PodLister
	cloud   *Cloud
	options NodeOptions
	joined  map[string]*joined // by Node name
	gone    map[string]bool
	faults  *faults
	since   map[podPhase]time.Time
	// booted is set once the first nodes, which are past their start, are registered.
	booted bool
}

type joined struct {
	at                      time.Time
	steps                   []startupStep // still to take
	systemPodRuns, cordoned bool
}

type startupStep struct {
	after          time.Duration
	status         bool // it changes the status, not the spec
	finish         func(*corev1.Node)
	needsSystemPod bool
}

func (k *kubelets) syncNodes(ctx context.Context) error {
	var errs []error
	exists := map[string]bool{}
	for _, handle := range k.cloud.Pools() {
		pool := handle.State()
		for _, n := range pool.Nodes {
			exists[n.Name] = true
			switch {
			case k.joined[n.Name] != nil && (n.State == dokstest.Draining || n.State == dokstest.Deleting):
				errs = append(errs, k.drain(ctx, n.Name))
			case k.faults.isLost(n.Name):
			case k.joined[n.Name] != nil:
				errs = append(errs, k.finishStarting(ctx, n.Name))
			case n.State != dokstest.Running || pool.ClusterID != dokstest.ClusterID:
			case k.options.NeverJoins == nil || !k.options.NeverJoins(pool, n):
				errs = append(errs, k.register(ctx, pool, n))
			}
		}
	}
	for name := range k.joined {
		if exists[name] {
			continue
		}
		err := unlessRaced(k.api.Nodes().Delete(ctx, name, metav1.DeleteOptions{}))
		errs = append(errs, err)
		if err == nil {
			delete(k.joined, name)
			k.gone[name] = true
		}
	}
	return errors.Join(errs...)
}

func (k *kubelets) register(ctx context.Context, pool dokstest.PoolState, n dokstest.Node) error {
	node := NewNode(pool, n)
	if time.Since(n.OrderedAt) > time.Hour {
		// The autoscaler takes a node as its pool's template only after a minute of readiness.
		node.Status.Conditions[0] = ready(n.OrderedAt)
	}
	if k.options.Edit != nil {
		k.options.Edit(node)
	}
	steps := k.holdBack(node, pool.Size.GPU)
	if err := k.registerVolumeLimit(ctx, n.Name); err != nil {
		return err
	}
	if _, err := k.api.Nodes().
		Create(ctx, node, metav1.CreateOptions{}); err != nil &&
		!apierrors.IsAlreadyExists(err) {
		return err
	}
	k.joined[n.Name] = &joined{at: time.Now(), steps: steps}
	return nil
}

// holdBack turns a finished Node into a starting one, and returns the steps that finish it.
func (k *kubelets) holdBack(node *corev1.Node, gpu dokstest.GPU) []startupStep {
	var steps []startupStep
	taint := func(key, value string, d time.Duration) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{
			Key:    key,
			Value:  value,
			Effect: corev1.TaintEffectNoSchedule,
		})
		steps = append(steps, startupStep{after: d, status: false, finish: func(n *corev1.Node) {
			n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
		}})
	}
	if d := k.options.NotReadyFor; d > 0 {
		node.Status.Conditions[0].Status, node.Status.Conditions[0].Reason = corev1.ConditionFalse, "KubeletNotReady"
		steps = append(steps, startupStep{
			after:  d,
			status: true,
			finish: func(n *corev1.Node) { n.Status.Conditions[0] = ready(time.Now()) },
		})
		taint(corev1.TaintNodeNotReady, "", d)
	}
	if k.booted {
		taint(StartupTaint, "pending", k.options.StartupTaintFor)
		steps[len(steps)-1].needsSystemPod = true
	}
	if d := k.options.GPUTaintFor; d > 0 {
		taint(GPUTaint, "", d)
	}
	if d := k.options.NoGPUsFor; d > 0 && gpu.Count > 0 {
		delete(node.Status.Capacity, corev1.ResourceName(gpu.Resource()))
		delete(node.Status.Allocatable, corev1.ResourceName(gpu.Resource()))
		steps = append(steps, startupStep{after: d, status: true, finish: func(n *corev1.Node) { offerGPUs(n, gpu) }})
	}
	return steps
}

func (k *kubelets) finishStarting(ctx context.Context, name string) error {
	j := k.joined[name]
	i := slices.IndexFunc(j.steps, func(s startupStep) bool {
		return time.Since(j.at) >= s.after && (j.systemPodRuns || !s.needsSystemPod)
	})
	if i < 0 {
		return nil
	}
	node, err := k.api.Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	update := k.api.Nodes().Update
	if j.steps[i].status {
		update = k.api.Nodes().UpdateStatus
	}
	j.steps[i].finish(node)
	if _, err = update(ctx, node, metav1.UpdateOptions{}); err == nil {
		j.steps = slices.Delete(j.steps, i, i+1)
	}
	return unlessRaced(err)
}

// unlessRaced drops the errors that only mean that someone else was quicker.
func unlessRaced(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
