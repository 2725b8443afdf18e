package sim

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// autoscalerFlags is those of the autoscaler's flags that the model heeds.
type autoscalerFlags struct {
	scan, provision   time.Duration
	unneeded, unready time.Duration
	afterAdd          time.Duration
	threshold         float64
	scalesDown        bool
	// evictsDaemons is only for the invariants, as the model leaves the pods of DaemonSets alone.
	evictsDaemons bool
}

func parseFlags(args []string) (f autoscalerFlags) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.ParseErrorsAllowlist.UnknownFlags = true
	set.DurationVar(&f.scan, "scan-interval", 10*time.Second, "")
	set.DurationVar(&f.provision, "max-node-provision-time", 15*time.Minute, "")
	set.DurationVar(&f.unneeded, "scale-down-unneeded-time", 10*time.Minute, "")
	set.DurationVar(&f.unready, "scale-down-unready-time", 20*time.Minute, "")
	set.DurationVar(&f.afterAdd, "scale-down-delay-after-add", 10*time.Minute, "")
	set.Float64Var(&f.threshold, "scale-down-utilization-threshold", 0.5, "")
	set.BoolVar(&f.scalesDown, "scale-down-enabled", true, "")
	set.BoolVar(&f.evictsDaemons, "daemonset-eviction-for-occupied-nodes", true, "")
	_ = set.Parse(args) // a wrong value leaves the default
	return f
}

// autoscaler is a model of Cluster Autoscaler 1.36. It runs on one goroutine, and reads Kubernetes without a lag.
type autoscaler struct {
	autoscalerFlags
	w        *World
	process  *Process
	provider protos.CloudProviderClient
	expander protos.ExpanderClient

	memories map[string]*groupMemory
	// unregistered holds since when each instance has had no Node, and unneededSince since when each node could go.
	unregistered, unneededSince map[string]time.Time
	removals                    []*removal
	// cooldown is until when no node is removed.
	cooldown time.Time
}

func newAutoscaler(p *Process, args []string) *autoscaler {
	conn := p.server.dial()
	return &autoscaler{
		autoscalerFlags: parseFlags(args),
		w:               p.w,
		process:         p,
		provider:        protos.NewCloudProviderClient(conn),
		expander:        protos.NewExpanderClient(conn),
		memories:        map[string]*groupMemory{},
	}
}

func (a *autoscaler) run(ctx context.Context) {
	a.campaign(true)
	defer a.campaign(false)
	select {
	case <-a.process.elected:
	case <-ctx.Done():
		return
	}
	_, _ = a.provider.GPULabel(ctx, &protos.GPULabelRequest{}) // the model has no GPUs
	a.removeLeftoverTaints()
	for ctx.Err() == nil {
		next := time.Now().Add(a.scan)
		if ordered := a.loop(ctx); ordered {
			next = time.Now().Add(slowestReaction)
		}
		select {
		case <-time.After(time.Until(next)):
		case <-a.process.podPending:
			sleep(ctx.Done(), slowestReaction)
		case <-ctx.Done():
		}
	}
	if a.process.Alive() {
		_, _ = a.provider.Cleanup(context.WithoutCancel(ctx), &protos.CleanupRequest{}) // it exits in any case
	}
}

func (a *autoscaler) campaign(on bool) {
	defer a.w.lock()()
	a.process.campaigning = on
}

// inKubernetes runs a function under the world's lock, unless the process cannot reach Kubernetes.
func (a *autoscaler) inKubernetes(do func()) {
	defer a.w.lock()()
	if a.process.reachesKubernetes() {
		do()
	}
}

func (a *autoscaler) note(format string, args ...any) {
	a.inKubernetes(func() { a.w.note("the autoscaler "+format, args...) })
}

// loop reports whether it has ordered nodes.
func (a *autoscaler) loop(ctx context.Context) (ordered bool) {
	var set objects.Set
	a.inKubernetes(func() { set = a.w.set() })
	if len(set.Nodes) == 0 {
		return false
	}
	if _, err := a.provider.Refresh(ctx, &protos.RefreshRequest{}); err != nil {
		return false
	}
	groups, err := a.readGroups(ctx, set.Nodes)
	if err != nil {
		return false
	}
	a.continueRemovals(ctx)
	a.closeOrders(ctx, groups)
	a.removeUnregistered(ctx, groups, set.Nodes)
	healthy := isHealthy(set.Nodes)
	a.writeStatus(groups, healthy)
	if !healthy || a.removeFailed(ctx, groups) {
		return false
	}
	if a.scaleUp(ctx, groups, set) {
		return true
	}
	a.scaleDown(groups, set)
	return a.enforceMin(ctx, groups)
}

func isHealthy(nodes []*corev1.Node) bool {
	unready := count(nodes, func(node *corev1.Node) bool { return !doksnode.IsReady(node) && !isYoung(node) })
	return unready <= 3 || 100*unready <= 45*len(nodes)
}

// isYoung reports whether a Node that is not ready may still be starting.
func isYoung(node *corev1.Node) bool { return time.Since(node.CreationTimestamp.Time) < 15*time.Minute }

func isStartupTaint(taint corev1.Taint) bool {
	return taint.Key == startupTaint || strings.HasPrefix(taint.Key, "startup-taint.cluster-autoscaler.kubernetes.io/")
}

func hasStarted(node *corev1.Node) bool {
	return doksnode.IsReady(node) && count(node.Spec.Taints, isStartupTaint) == 0
}

// group is a node group as one loop sees it.
type group struct {
	*protos.NodeGroup
	*groupMemory
	target  int
	nodes   []*corev1.Node
	options *protos.NodeGroupAutoscalingOptions
	// overridden is set if the options are the provider's, which leaves a node no time to start.
	overridden bool
}

// groupMemory is what outlasts a loop.
type groupMemory struct {
	instances []*protos.Instance
	listedAt  time.Time
	// ordered is how many nodes the open order has asked for, and deadline when it is given up.
	ordered  int
	deadline time.Time

	backOff      time.Duration
	backOffUntil time.Time
}

func (a *autoscaler) readGroups(ctx context.Context, nodes []*corev1.Node) ([]*group, error) {
	listed, err := a.provider.NodeGroups(ctx, &protos.NodeGroupsRequest{})
	if err != nil {
		return nil, err
	}
	members := map[string][]*corev1.Node{}
	for _, node := range nodes {
		asked := &protos.ExternalGrpcNode{ProviderID: node.Spec.ProviderID, Name: node.Name}
		found, err := a.provider.NodeGroupForNode(ctx, &protos.NodeGroupForNodeRequest{Node: asked})
		if err != nil {
			return nil, err
		}
		id := found.GetNodeGroup().GetId()
		members[id] = append(members[id], node)
	}
	var groups []*group
	for _, one := range listed.GetNodeGroups() {
		if a.memories[one.GetId()] == nil {
			a.memories[one.GetId()] = &groupMemory{}
		}
		g := &group{NodeGroup: one, groupMemory: a.memories[one.GetId()], nodes: members[one.GetId()]}
		if err := a.readGroup(ctx, g); err != nil {
			return nil, err
		}
		groups = append(groups, g)
	}
	return groups, nil
}

func (a *autoscaler) readGroup(ctx context.Context, g *group) error {
	size, err := a.provider.NodeGroupTargetSize(ctx, &protos.NodeGroupTargetSizeRequest{Id: g.GetId()})
	if err != nil {
		return err
	}
	g.target = int(size.GetTargetSize())
	g.options = &protos.NodeGroupAutoscalingOptions{
		ScaleDownUtilizationThreshold:    a.threshold,
		ScaleDownGpuUtilizationThreshold: a.threshold,
		ScaleDownUnneededDuration:        durationpb.New(a.unneeded),
		ScaleDownUnreadyDuration:         durationpb.New(a.unready),
		MaxNodeProvisionDuration:         durationpb.New(a.provision),
	}
	if g.target > 0 {
		request := &protos.NodeGroupAutoscalingOptionsRequest{Id: g.GetId(), Defaults: g.options}
		if own, err := a.provider.NodeGroupGetOptions(ctx, request); err == nil {
			g.overridden = true
			g.options = own.GetNodeGroupAutoscalingOptions()
		}
	}
	// The instances are cached for two minutes, except while an order is open.
	if g.ordered == 0 && time.Since(g.listedAt) < 2*time.Minute {
		return nil
	}
	listed, err := a.provider.NodeGroupNodes(ctx, &protos.NodeGroupNodesRequest{Id: g.GetId()})
	g.instances = listed.GetInstances()
	g.listedAt = time.Now()
	return err
}

func (a *autoscaler) writeStatus(groups []*group, healthy bool) {
	var status strings.Builder
	health := map[bool]string{true: "Healthy", false: "Unhealthy"}[healthy]
	fmt.Fprintf(&status, "time: %s\nclusterWide: {health: {status: %s}}\nnodeGroups:\n", time.Now().UTC(), health)
	for _, g := range groups {
		activity := "NoActivity"
		if g.isBackedOff() {
			activity = "Backoff"
		}
		fmt.Fprintf(&status, "- {name: %q, scaleUp: {status: %s}}\n", g.GetId(), activity)
	}
	a.inKubernetes(func() {
		a.w.configMaps.put(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: Namespace,
				Name:      "cluster-autoscaler-status",
				UID:       "autoscaler-status",
			},
			Data: map[string]string{"status": status.String()},
		})
	})
}
