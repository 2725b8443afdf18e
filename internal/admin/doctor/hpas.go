package doctor

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// shortfall is what a pool lacks if all HorizontalPodAutoscalers reach their maxReplicas.
type shortfall struct {
	pool        survey.Pool
	nodes, pods int
	workloads   sets.Set[string]
}

func (e *examination) checkHPAMaxima() Check {
	shortfalls, err := e.shortfalls()
	if err != nil {
		return skip(err.Error())
	}
	var findings []Finding
	for _, short := range shortfalls {
		enough := min(short.pool.ConfiguredMax+short.nodes, pooltags.MaxNodes)
		message := fmt.Sprintf(
			"its max of %d cannot hold the HorizontalPodAutoscalers at their maxReplicas: %s would stay pending, "+
				"such as those of %s. "+
				"Lower their maxReplicas, or raise the max to %d:",
			short.pool.ConfiguredMax,
			output.Count(short.pods, "pod"),
			sets.List(short.workloads)[0],
			enough,
		)
		fix := e.editFlags()
		if !short.pool.FromFlag {
			fix = e.setLimit(short.pool, pooltags.Max, enough)
		}
		findings = append(findings, about(short.pool, message, fix))
	}
	return verdict("the maxima hold every HorizontalPodAutoscaler at its maxReplicas", findings...)
}

// findShortfalls reads the whole cluster only if it has a HorizontalPodAutoscaler.
func (e *examination) findShortfalls(ctx context.Context) ([]shortfall, error) {
	autoscalers, err := view.Once(e.kube.Client).Autoscalers(ctx)
	if err != nil || len(autoscalers) == 0 {
		return nil, err
	}
	c, err := e.ReadCluster(ctx)
	if err != nil {
		return nil, err
	}
	c.NoteAutoscalers(autoscalers)
	usable := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *cluster.Node) bool { return !n.Usable() })
	pods := slices.DeleteFunc(replicasToCome(c), func(pod *cluster.Pod) bool {
		at := slices.IndexFunc(usable, c.Judge(pod).Fits)
		if at >= 0 {
			c.Place(pod, usable[at])
		}
		return at >= 0
	})
	return shortfallsFor(ctx, c, leftAtMaxima(ctx, c, pods)), nil
}

// replicasToCome returns the pods that the HorizontalPodAutoscalers may add to those on the nodes, the largest first.
func replicasToCome(c *survey.Cluster) (pods []*cluster.Pod) {
	const mostOfOne = 2000
	seen := sets.New[*cluster.Workload]()
	for _, n := range c.Nodes {
		for _, pod := range n.LongLived() {
			if w := pod.Workload; !seen.Has(w) && pod.Unmodelled == "" {
				seen.Insert(w)
				for range min(w.MaxReplicas-w.Placed(), mostOfOne) {
					pods = append(pods, c.Parse(withoutClaims(pod.Pod)))
				}
			}
		}
	}
	slices.SortStableFunc(pods, func(a, b *cluster.Pod) int {
		return cmp.Or(
			cmp.Compare(b.Requests.Memory, a.Requests.Memory),
			cmp.Compare(b.Requests.MilliCPU, a.Requests.MilliCPU),
		)
	})
	return pods
}

// withoutClaims returns a further replica, which would not share the volumes of this one.
func withoutClaims(pod *corev1.Pod) *corev1.Pod {
	replica := *pod
	replica.Spec.Volumes = nil
	return &replica
}

// leftAtMaxima returns the pods that get no node once every pool has reached its max. The budget and the pauses have
// checks of their own.
func leftAtMaxima(ctx context.Context, c *survey.Cluster, pods []*cluster.Pod) []*cluster.Pod {
	problem := pack.Problem{Snapshot: c.Snapshot, Pods: pods, Offers: make([]pack.Offer, len(c.Offerings)), Quick: true}
	problem.Allowances = state.Allowances(
		slices.DeleteFunc(slices.Clone(c.Pools.Allowances), func(a nodepools.Allowance) bool {
			return a.Reason != nodepools.ReasonFamilyMax
		}),
		c.Status,
	)
	for i, pool := range c.Pool {
		if pool.Owner == nodepools.OwnerNone || c.Offerings[i].Template == nil {
			continue
		}
		room := pool.ConfiguredMax - pool.Target
		if pool.Parent != "" {
			room = pooltags.MaxNodes
		}
		// The nodes on order are bought, and have yet to take pods.
		problem.Offers[i] = offerOf(c.Offerings[i], max(room, 0)+pool.Pending)
	}
	return pack.New(problem).Cheapest(ctx, math.MaxInt).Left
}

func offerOf(o cluster.Offering, nodes int) pack.Offer {
	const unknownPrice = 1
	return pack.Offer{Template: o.Template, Price: cmp.Or(o.Price, unknownPrice), Max: nodes}
}

// shortfallsFor returns the further nodes that some pods need in our pools. A pod that fits none of them is not a
// matter of a max.
func shortfallsFor(ctx context.Context, c *survey.Cluster, pods []*cluster.Pod) (all []shortfall) {
	problem := pack.Problem{Snapshot: c.Snapshot, Pods: pods, Offers: make([]pack.Offer, len(c.Offerings)), Quick: true}
	for i, pool := range c.Pool {
		if pool.Owner == nodepools.OwnerThis && pool.Parent == "" && c.Offerings[i].Template != nil {
			problem.Offers[i] = offerOf(c.Offerings[i], pooltags.MaxNodes)
		}
	}
	for _, node := range pack.New(problem).Cheapest(ctx, math.MaxInt).Nodes {
		at := slices.IndexFunc(all, func(s shortfall) bool { return s.pool.ID == c.Pool[node.Offer].ID })
		if at < 0 {
			at = len(all)
			all = append(all, shortfall{pool: c.Pool[node.Offer], workloads: sets.New[string]()})
		}
		all[at].nodes++
		all[at].pods += len(node.Pods)
		for _, pod := range node.Pods {
			all[at].workloads.Insert(pod.Workload.String())
		}
	}
	return all
}
