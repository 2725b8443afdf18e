package expander

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/choice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// request is the autoscaler's request on our snapshot. Groups, options and offers are in one order.
type request struct {
	*state.State
	// blind is set without a view of Kubernetes.
	blind bool
	// growing is set if the load has been rising in the family of one of the groups.
	growing    bool
	allowances []nodepools.Allowance
	pods       *askedPods
	// queue holds the waiting pods that can be judged, asked about or not, in the scheduler's order. waiting finds
	// them.
	queue   []*cluster.Pod
	waiting map[podID]*cluster.Pod
	groups  []nodepools.PoolStatus
	options []choice.Option
	offers  []pack.Offer
	// avoided says why a group is bought from only for pods that no other takes, by its id.
	avoided map[string]string
}

func (e *Expander) read(ctx context.Context, req *protos.BestOptionsRequest) (*request, error) {
	status := e.Provider.Status()
	o := e.objects(ctx)
	r := &request{
		State:      state.Of(e.Provider, status, o, e.Flags),
		blind:      o == nil,
		allowances: status.Allowances,
		avoided:    map[string]string{},
	}
	r.pods = newAskedPods(r.Snapshot)
	// The autoscaler's order is not fixed, and ties must fall the same way each time.
	for _, option := range slices.SortedFunc(slices.Values(req.GetOptions()), func(a, b *protos.Option) int {
		return strings.Compare(a.GetNodeGroupId(), b.GetNodeGroupId())
	}) {
		id := option.GetNodeGroupId()
		nodes := int(option.GetNodeCount())
		i := slices.IndexFunc(r.Offerings, func(o cluster.Offering) bool { return o.ID == id })
		if i < 0 || nodes <= 0 {
			continue
		}
		group := r.Status[i]
		node := &corev1.Node{}
		if node.Unmarshal(req.GetNodeBytesMap()[id]) != nil {
			return nil, fmt.Errorf("the template of pool %q cannot be decoded", group.Name)
		}
		pods, err := r.pods.add(option.GetPodBytes())
		if err != nil {
			return nil, err
		}
		r.growing = r.growing || e.IsGrowing != nil && e.IsGrowing(id)
		// The autoscaler's own template is the one that its estimate holds for.
		r.Offerings[i].Template = r.Template(node, i)
		r.groups = append(r.groups, group)
		r.options = append(r.options, choice.Option{Nodes: nodes, Pods: pods, InFlight: group.InFlight})
		r.offers = append(r.offers, pack.Offer{
			Template: r.Offerings[i].Template,
			Price:    e.price(group),
			Max:      max(r.Offerings[i].Gain, nodes),
		})
	}
	r.preferExistingPools()
	r.waiting = map[podID]*cluster.Pod{}
	for _, p := range slices.Concat(r.pods.all, r.Pending) {
		if id := idOf(p); p.Unmodelled == "" && r.waiting[id] == nil {
			r.queue = append(r.queue, p)
			r.waiting[id] = p
		}
	}
	slices.SortStableFunc(r.queue, cluster.InQueueOrder)
	r.queue = r.withoutSurge(r.queue)
	return r, nil
}

// only returns the request with the options of some groups alone.
func (r *request) only(ids []string) *request {
	part := new(*r)
	part.groups = nil
	part.options = nil
	part.offers = nil
	for i, g := range r.groups {
		if slices.Contains(ids, g.GroupID) {
			part.groups = append(part.groups, g)
			part.options = append(part.options, r.options[i])
			part.offers = append(part.offers, r.offers[i])
		}
	}
	return part
}

// question returns the request in the planner's terms, for some pods.
func (r *request) question(pods []*cluster.Pod) choice.Question {
	packer := pack.New(pack.Problem{
		Snapshot:   r.Snapshot,
		Pods:       pods,
		Offers:     r.offers,
		Allowances: state.Allowances(r.allowances, r.groups),
		Excludes:   r.excludes(),
		Growing:    r.growing,
	})
	r.markAvoided(packer)
	return choice.Question{Packer: packer, Options: r.options}
}

// objects returns nil without a fresh view.
func (e *Expander) objects(ctx context.Context) *objects.Set {
	if e.View == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, viewWithin)
	defer cancel()
	o, err := e.View.Objects(ctx)
	if err != nil {
		return nil
	}
	return &o
}

// price is a high estimate for a size that has none.
func (e *Expander) price(group nodepools.PoolStatus) float64 {
	node := adapter.Node{Labels: map[string]string{corev1.LabelInstanceTypeStable: group.Size}}
	return e.Provider.NodePrice(node, time.Time{}, time.Time{}.Add(time.Hour))
}

// preferExistingPools makes a size without a pool lose a tie with a pool of that size, by a surcharge too small to show
// in any price.
func (r *request) preferExistingPools() {
	for i, g := range r.groups {
		if g.ID == "" &&
			slices.ContainsFunc(r.groups, func(other nodepools.PoolStatus) bool {
				return other.ID != "" && other.Size == g.Size
			}) {
			r.offers[i].Price *= 1 + 1e-6
		}
	}
}

// unprovided returns the pods to buy for, which are those that can be judged and have no room on a node that is coming
// or has just come.
//
// The autoscaler fits the waiting pods on coming nodes anew in every loop, in any order, and asks for those that are
// left over. With nodes of several sizes it often finds a pod too many, and would buy again and again until they have
// arrived. So all are packed here together.
func (r *request) unprovided(ctx context.Context, arrived []*cluster.Node, earmarks []pack.Node) []*cluster.Pod {
	all := r.queue
	var supply pack.Supply
	// Without a view, the pods that the autoscaler has fitted on the coming nodes are unknown.
	if !r.blind {
		supply = r.Supply()
		supply.Arrived = arrived
		supply.Earmarks = earmarks
	}
	placed, crowdedOut := pack.Provide(ctx, r.Snapshot, supply, all)
	wanted := func(p *cluster.Pod) bool { return placed[p] == nil && (r.pods.has(p) || crowdedOut[p]) }
	// The autoscaler leaves out a pod that needs the company of one that is still waiting, though it must be bought for
	// with that one.
	follows := func(p *cluster.Pod) bool {
		return p.NeedsCompany() && placed[p] == nil &&
			slices.ContainsFunc(all, func(other *cluster.Pod) bool { return wanted(other) && p.Follows(other) })
	}
	return slices.DeleteFunc(slices.Clone(all), func(p *cluster.Pod) bool { return !wanted(p) && !follows(p) })
}

// excludes keeps a pod from an option that the autoscaler has refused it, for whatever reason. An option
// that is capped leaves pods out without refusing them, and the pods that were not asked about are in none.
func (r *request) excludes() func(*cluster.Pod, int) bool {
	has := make([]map[*cluster.Pod]bool, len(r.options))
	for i, option := range r.options {
		has[i] = make(map[*cluster.Pod]bool, len(option.Pods))
		for _, p := range option.Pods {
			has[i][p] = true
		}
	}
	return func(p *cluster.Pod, option int) bool {
		return !has[option][p] && r.options[option].Nodes < r.offers[option].Max && r.pods.has(p)
	}
}
