package doctor

import (
	"cmp"
	"fmt"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

func (e *examination) checkStuckNodes() Check {
	stuck := func(node doks.Node) bool { return node.State == doks.Provisioning }
	message := "no node is stuck provisioning"
	unlisted := 0
	for _, pool := range e.pools.All {
		unlisted += max(pool.API.Count-len(pool.API.Nodes), 0)
	}
	if unlisted > 0 {
		message += fmt.Sprintf(
			"; the API tells no age for %s on order that it does not list yet",
			output.Count(unlisted, "node"),
		)
	}
	return verdict(message, e.overdue(stuck, "is still provisioning")...)
}

func (e *examination) checkUnjoinedNodes() Check {
	joined := map[string]bool{}
	for _, node := range e.kube.Nodes {
		joined[node.ProviderID] = true
		joined[node.Labels[doksnode.LabelNodeID]] = true
	}
	unjoined := func(node doks.Node) bool {
		return node.State == doks.Running && !joined[doksnode.ProviderID(node.DropletID)] && !joined[node.ID]
	}
	return verdict("every running node has joined", e.overdue(unjoined, "runs, but has not joined Kubernetes")...)
}

// overdue reports the nodes that are still late once their time to start is over.
func (e *examination) overdue(late func(doks.Node) bool, state string) []Finding {
	var findings []Finding
	usual := e.provisionTime()
	for _, pool := range e.pools.All {
		for _, node := range pool.API.Nodes {
			limit := usual
			if own := pool.Settings.ProvisionTimeout; own != nil && node.DropletID == "" {
				limit = min(usual, *own)
			}
			if age := time.Since(node.CreatedAt); late(node) && !node.CreatedAt.IsZero() && age > limit {
				message := fmt.Sprintf(
					"node %q %s, %d minutes after it was ordered",
					cmp.Or(node.Name, node.ID),
					state,
					int(age.Minutes()),
				)
				findings = append(findings, about(pool, message, e.replaceByDOKS(pool, node)))
			}
		}
	}
	return findings
}

func (e *examination) provisionTime() time.Duration {
	limit := ledger.DefaultProvisionTimeout
	if own, ok := e.kube.Own(); ok {
		for _, value := range own.Flag("max-node-provision-time") {
			if d, err := time.ParseDuration(value); err == nil {
				limit = d
			}
		}
	}
	return limit
}
