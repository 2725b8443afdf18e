package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// unreadyAllowed outlasts a reboot. It is also when Kubernetes begins to evict a node's pods.
const unreadyAllowed = 5 * time.Minute

func (e *examination) checkUnreadyNodes() Check {
	nodes, err := e.nodes()
	if err != nil {
		return skip(err.Error())
	}
	unready := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return !e.staysUnready(node) })
	slices.SortFunc(unready, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	widespread := state.Widespread(len(unready), len(nodes))

	var findings []Finding
	for _, node := range unready {
		message := fmt.Sprintf(
			"node %q has not been ready for %s",
			node.Name,
			survey.Age((&cluster.Node{Node: node}).ReadinessChanged()),
		)
		describe := e.Kubectl("describe", "node", node.Name)
		switch pool, listed, ok := e.find(node); {
		case !ok:
			findings = append(findings, Finding{
				Message: message + ", and no pool lists it. To see why:",
				Fix:     []string{describe},
			})
		case widespread:
			findings = append(findings, about(
				pool,
				fmt.Sprintf(
					"%s. With %d of %d nodes unready, a new one is unlikely to help. To see why:",
					message,
					len(unready),
					len(nodes),
				),
				describe,
			))
		case pool.Owner == nodepools.OwnerThis && e.daemonRuns():
			findings = append(findings, about(
				pool,
				message+". To buy another, and then drain and delete this one:",
				e.Self("replace", node.Name),
			))
		default:
			findings = append(findings, about(
				pool,
				message+". To have DOKS drain and delete it, and make another:",
				e.replaceByDOKS(pool, listed),
			))
		}
	}
	return verdict("no node has stayed unready", findings...)
}

// staysUnready leaves out a node that is being deleted, and one that may still be starting.
func (e *examination) staysUnready(node *corev1.Node) bool {
	n := &cluster.Node{Node: node}
	allowed := unreadyAllowed
	if n.Ready() || n.Draining() || node.DeletionTimestamp != nil {
		return false
	}
	if !state.BrokeDown(n) {
		allowed = e.provisionTime()
	}
	_, listed, ok := e.find(node)
	return time.Since(n.ReadinessChanged()) > allowed && (!ok || listed.State == doks.Running)
}

// find returns the pool that lists a Node, and its entry there.
func (e *examination) find(node *corev1.Node) (survey.Pool, doks.Node, bool) {
	for _, pool := range e.pools.All {
		for _, listed := range pool.API.Nodes {
			if listed.ID == node.Labels[doksnode.LabelNodeID] ||
				listed.DropletID != "" && doksnode.ProviderID(listed.DropletID) == node.Spec.ProviderID {
				return pool, listed, true
			}
		}
	}
	return survey.Pool{}, doks.Node{}, false
}

// daemonRuns reports whether a daemon is likely to carry out a request. An autoscaler with the provider compiled in has
// none.
func (e *examination) daemonRuns() bool {
	daemon := e.pools.Daemon
	if daemon.Autoscaler != nil {
		return !daemon.Missing
	}
	own, installed := e.kube.Own()
	return installed && own.Running() && e.checkScaling().Status != Failed
}
