package sim

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// option is what one group would need for the pending pods that fit it.
type option struct {
	group    *group
	template *cluster.Node
	nodes    int
	pods     []*cluster.Pod
}

// scaleUp orders from one group at most, and reports whether it has.
func (a *autoscaler) scaleUp(ctx context.Context, groups []*group, set objects.Set) bool {
	// While all pending pods are new, more may be on their way.
	if !slices.ContainsFunc(set.Pods, func(pod *corev1.Pod) bool {
		return isUnschedulable(pod) && time.Since(pod.CreationTimestamp.Time) > 2*time.Second
	}) {
		return false
	}
	s := cluster.New(set, cluster.Options{ExpendableBelow: expendableBelow})
	templates := map[*group]*cluster.Node{}
	for _, g := range groups {
		node := a.templateOf(ctx, g)
		if node == nil {
			continue
		}
		templates[g] = s.Template(node, cluster.NoOffering)
		for range g.upcoming() {
			s.Add(templates[g])
		}
	}
	pending := filter(s.Pending, func(pod *cluster.Pod) bool { return !placeFirstFit(s, pod, s.Nodes) })
	var options []option
	for _, g := range groups {
		if templates[g] == nil || g.isBackedOff() {
			continue
		}
		if o := estimate(s, g, templates[g], pending); o.nodes > 0 {
			options = append(options, o)
		}
	}
	if len(options) == 0 {
		return false
	}
	best, chosen := a.choose(ctx, options)
	return chosen && a.order(ctx, best.group, best.nodes)
}

// templateOf prefers a node that has been ready for a minute to the provider's template. It returns nil without either.
func (a *autoscaler) templateOf(ctx context.Context, g *group) *corev1.Node {
	for _, node := range g.nodes {
		settled := hasStarted(node) && time.Since(readiness(node).LastTransitionTime.Time) > time.Minute
		if settled && !node.Spec.Unschedulable && !doksnode.HasTaint(node, doksnode.TaintToBeDeleted) {
			sample := node.DeepCopy()
			sample.Name = "template-" + g.GetId()
			sample.Spec.Taints = filter(sample.Spec.Taints, func(t corev1.Taint) bool {
				return !strings.HasPrefix(t.Key, "status-taint.cluster-autoscaler.kubernetes.io/")
			})
			return sample
		}
	}
	reply, err := a.provider.NodeGroupTemplateNodeInfo(ctx, &protos.NodeGroupTemplateNodeInfoRequest{Id: g.GetId()})
	node := &corev1.Node{}
	if err != nil || node.Unmarshal(reply.GetNodeBytes()) != nil {
		return nil
	}
	return node
}

func placeFirstFit(s *cluster.Snapshot, pod *cluster.Pod, among []*cluster.Node) bool {
	i := slices.IndexFunc(among, s.Judge(pod).Fits)
	if i >= 0 {
		s.Place(pod, among[i])
	}
	return i >= 0
}

// estimate packs the pods onto new nodes of one group, the largest first.
func estimate(s *cluster.Snapshot, g *group, template *cluster.Node, pending []*cluster.Pod) option {
	defer s.Fork()()
	size := func(pod *cluster.Pod) float64 {
		all := template.Allocatable
		return float64(pod.Requests.MilliCPU)/float64(all.MilliCPU) + float64(pod.Requests.Memory)/float64(all.Memory)
	}
	o := option{group: g, template: template}
	var added []*cluster.Node
	largestFirst := func(a, b *cluster.Pod) int { return cmp.Compare(size(b), size(a)) }
	for _, pod := range slices.SortedStableFunc(slices.Values(pending), largestFirst) {
		placed := placeFirstFit(s, pod, added)
		if !placed && g.target+len(added) < int(g.GetMaxSize()) && s.FitsNew(pod, template) {
			added = append(added, s.Add(template))
			placed = placeFirstFit(s, pod, added[len(added)-1:])
		}
		if placed {
			o.pods = append(o.pods, pod)
		}
	}
	o.nodes = len(added)
	return o
}

// choose asks our expander, which may choose nothing. If that fails, it takes the option with the fewest CPUs.
func (a *autoscaler) choose(ctx context.Context, options []option) (option, bool) {
	request := &protos.BestOptionsRequest{NodeBytesMap: map[string][]byte{}}
	for _, o := range options {
		asked := &protos.Option{NodeGroupId: o.group.GetId(), NodeCount: int32(o.nodes)}
		for _, pod := range o.pods {
			encoded, _ := pod.Marshal() // a pod always encodes, as does a Node
			asked.PodBytes = append(asked.PodBytes, encoded)
		}
		request.NodeBytesMap[o.group.GetId()], _ = o.template.Marshal()
		request.Options = append(request.Options, asked)
	}
	reply, err := a.expander.BestOptions(ctx, request)
	if err != nil {
		cpus := func(o option) int64 { return int64(o.nodes) * o.template.Allocatable.MilliCPU }
		return slices.MinFunc(options, func(a, b option) int { return cmp.Compare(cpus(a), cpus(b)) }), true
	}
	for _, o := range options {
		if best := reply.GetOptions(); len(best) > 0 && best[0].GetNodeGroupId() == o.group.GetId() {
			return o, true
		}
	}
	return option{}, false
}
