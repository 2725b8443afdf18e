package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
)

func (e *examination) checkConsolidation(ctx context.Context) Check {
	if findings := append(e.openBreaker(), e.leftovers(ctx)...); len(findings) > 0 {
		return verdict("", findings...)
	}
	moves := func(pool survey.Pool) bool {
		return cmp.Or(pool.Settings.ConsolidateAfter, pool.Settings.RepairAfter) != nil
	}
	if !slices.ContainsFunc(e.owned(nodepools.OwnerThis), moves) {
		return verdict("no pool has the tag consolidate-after")
	}
	if why := cmp.Or(e.needDeployments(), e.needOwn(), e.needNoDryRun()); why != "" {
		return skip(why)
	}
	own, _ := e.kube.Own()
	account := own.Deployment.Namespace + ":" + cmp.Or(own.Deployment.Spec.Template.Spec.ServiceAccountName, "default")
	subject := account
	if e.Pod != "" {
		subject = "" // our pod may ask about itself alone
	}
	needed := kube.MoveRights()
	if !slices.Contains(own.Flag("surge"), "false") {
		needed = append(needed, kube.SurgeRights()...)
	}
	lacking, err := kube.Lacking(ctx, e.kube.Client, subject, needed)
	if err != nil {
		return skip("cannot ask for the ServiceAccount's rights: " + err.Error())
	}
	var findings []Finding
	var forSurge []string
	for _, right := range lacking {
		if slices.Contains(kube.SurgeRights(), right) {
			forSurge = append(forSurge, right.String())
			continue
		}
		role := "doks-autoscaler-" + right.Verb + "-" + right.Resource
		findings = append(findings, Finding{
			Message: fmt.Sprintf(
				"ServiceAccount %s may not %s, so no pod is moved, and scale-down is left to the autoscaler. The "+
					"current chart grants it, and so do these:",
				account,
				right,
			),
			Fix: []string{
				e.kubectl(own, "create", "clusterrole", role, "--verb="+right.Verb, "--resource="+right.Path()),
				e.kubectl(
					own,
					"create",
					"clusterrolebinding",
					role,
					"--clusterrole="+role,
					"--serviceaccount="+account,
				),
			},
		})
	}
	if len(forSurge) > 0 {
		const message = "ServiceAccount %s may not %s, so a node that runs a workload's only replica is not moved. " +
			"The current chart grants that, within an admission policy. " +
			"Upgrade the chart, or pass --surge=false to have such a replica evicted. To see the rights:"
		findings = append(findings, Finding{
			Message: fmt.Sprintf(message, account, strings.Join(forSurge, " or ")),
			Fix:     []string{e.kubectl(own, "auth", "can-i", "--list", "--as=system:serviceaccount:"+account)},
		})
	}
	return verdict("the ServiceAccount may mark Nodes and evict pods", findings...)
}

func (e *examination) openBreaker() []Finding {
	breaker := cmp.Or(e.pools.Daemon.Document, &status.Document{}).CircuitBreaker
	if breaker == nil {
		return nil
	}
	found := Finding{
		Message: breaker.Why + ". Fix that workload, and moves resume by themselves.",
		Fix:     []string{e.Self("report", "--since=1d")},
	}
	if len(breaker.Nodes) > 0 {
		found.Message += " The first command shows what has failed, and the second lets a trial move begin at once:"
		found.Fix = append(found.Fix, e.Kubectl("annotate", "node", breaker.Nodes[0], doksnode.Move+"-"))
	}
	return []Finding{found}
}

// leftovers finds the marks of a daemon that was killed. One that runs removes them itself, or goes on with their move.
func (e *examination) leftovers(ctx context.Context) (findings []Finding) {
	daemon := e.pools.Daemon
	if e.kube.Err != nil || daemon.Autoscaler != nil && !cmp.Or(daemon.Document, &status.Document{}).AutoscalerDrains {
		return nil
	}
	nodes, _ := e.nodes() // the check of the kubeconfig reports a failure
	for _, node := range nodes {
		if fix := e.unmark(node); len(fix) > 0 {
			message := fmt.Sprintf(
				"node %q still has the taints or labels of a move, which keep pods or traffic off it, and no daemon "+
					"is running to remove them. Start the daemon, or run:",
				node.Name,
			)
			findings = append(findings, Finding{Message: message, Fix: fix})
		}
	}
	// Whoever may not list the pods still gets the findings on the Nodes.
	_ = kube.Each(
		ctx,
		e.kube.Client.CoreV1().Pods(metav1.NamespaceAll).List,
		metav1.ListOptions{LabelSelector: "!" + appsv1.DefaultDeploymentUniqueLabelKey},
		func(pod *corev1.Pod) {
			if cluster.IsReplaced(pod) && pod.DeletionTimestamp == nil {
				label := appsv1.DefaultDeploymentUniqueLabelKey + "=" + pod.Annotations[doksnode.Replaced]
				findings = append(findings, Finding{
					Message: fmt.Sprintf(
						"an interrupted move has left pod %q detached from its ReplicaSet, so it runs as an extra "+
							"replica. To attach it again:",
						pod.Namespace+"/"+pod.Name,
					),
					Fix: []string{e.Kubectl("label", "pod", pod.Name, "--namespace="+pod.Namespace, label)},
				})
			}
		},
	)
	return findings
}

// unmark returns the commands that give a node back.
func (e *examination) unmark(node *corev1.Node) (fix []string) {
	for _, key := range []string{doksnode.TaintDraining, doksnode.TaintAvoid, doksnode.TaintHeld} {
		if doksnode.HasTaint(node, key) {
			fix = append(fix, e.Kubectl("taint", "node", node.Name, key+"-"))
		}
	}
	if doksnode.IsCordonedByMove(node) {
		fix = append(
			fix,
			e.Kubectl("uncordon", node.Name),
			e.Kubectl("annotate", "node", node.Name, doksnode.Cordoned+"-"),
		)
	}
	if node.Labels[corev1.LabelNodeExcludeBalancers] == doksnode.ExcludedByMove {
		fix = append(fix, e.Kubectl("label", "node", node.Name, corev1.LabelNodeExcludeBalancers+"-"))
	}
	if len(fix) > 0 && node.Annotations[doksnode.Move] != "" {
		fix = append(fix, e.Kubectl("annotate", "node", node.Name, doksnode.Move+"-"))
	}
	return fix
}
