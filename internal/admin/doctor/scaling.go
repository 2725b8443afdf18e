package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/deployments"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// startAllowed is how long our Deployment may be without a ready pod, which has an image to pull.
const startAllowed = 5 * time.Minute

const unscaled = "so nothing scales the tagged pools"

// checkScaling finds tagged pools that nothing scales. Only the autoscaler's status, which it writes in every loop,
// shows that something does. The daemon's is written on change, and outlasts an uninstall.
func (e *examination) checkScaling() Check {
	ours := e.owned(nodepools.OwnerThis)
	daemon := e.pools.Daemon
	own, installed := e.kube.Own()
	switch {
	case len(ours) == 0:
		return verdict("no pool is opted in, so no autoscaler is needed yet")
	case daemon.Autoscaler != nil:
		return verdict(
			"an autoscaler last checked the opted-in pools " + survey.Age(daemon.Autoscaler.LoopedAt) + " ago",
		)
	case e.isUninstalled():
		return verdict("", e.handBack(ours)...)
	case !installed:
		return e.checkClient()
	case own.DryRun():
		return fail(
			fmt.Sprintf("Deployment %s is a dry run, %s. Once its token may write, end the dry run:", own, unscaled),
			e.endDryRun(own),
		)
	case !own.Running():
		return skip(fmt.Sprintf("Deployment %s has no replicas, which the check autoscalers reports", own))
	default:
		return e.checkLoop(own)
	}
}

// checkClient is for a cluster that has no Deployment of ours, and may be scaled all the same.
func (e *examination) checkClient() Check {
	if i := slices.IndexFunc(e.kube.Autoscalers, deployments.Autoscaler.MayRunUs); i >= 0 {
		return e.checkLoop(e.kube.Autoscalers[i])
	}
	return skip(
		"no Deployment runs doks-autoscaler, and the status of one that runs elsewhere cannot be read: " +
			e.pools.Daemon.AutoscalerErr.Error(),
	)
}

// checkLoop is for a Deployment that should scale our pools, and is not seen to.
func (e *examination) checkLoop(a deployments.Autoscaler) Check {
	name := "deployment/" + a.Deployment.Name
	if since, down := a.DownSince(); down && time.Since(since) > startAllowed {
		return fail(
			fmt.Sprintf("Deployment %s has had no ready pod for %s, %s. To see why:", a, survey.Age(since), unscaled),
			e.kubectl(a, "describe", "pods", "--selector="+a.Selector()),
			e.kubectl(a, "logs", name),
		)
	}
	if last := e.pools.Daemon.LastLoop; !last.IsZero() {
		return fail(
			fmt.Sprintf(
				"the autoscaler's last loop was %s ago, %s. To see why, and start it again:",
				survey.Age(last),
				unscaled,
			),
			e.kubectl(a, "logs", name),
			e.kubectl(a, "rollout", "restart", name),
		)
	}
	return skip(fmt.Sprintf("Deployment %s should scale our pools, but no status of its autoscaler names one yet", a))
}

// isUninstalled reports whether it is certain that no autoscaler of ours is deployed, and that none is seen to run
// elsewhere.
func (e *examination) isUninstalled() bool {
	return e.kube.AutoscalersErr == nil && !slices.ContainsFunc(e.kube.Autoscalers, deployments.Autoscaler.MayRunUs) &&
		e.pools.Daemon.Autoscaler == nil && e.pools.Daemon.AutoscalerErr == nil
}

// handBack leaves the siblings to the check of the orphans.
func (e *examination) handBack(ours []survey.Pool) (findings []Finding) {
	seen := "no autoscaler's status names it (one that runs elsewhere may take a minute to see new tags, and has " +
		"none with --write-status-configmap=false)"
	if last := e.pools.Daemon.LastLoop; !last.IsZero() {
		seen = "the autoscaler's last loop was " + survey.Age(last) + " ago"
	}
	for _, pool := range ours {
		if pool.Parent != "" {
			continue
		}
		most := pool.ConfiguredMax
		if pool.Settings.Max == nil && !pool.FromFlag {
			most = advice.ModestMax(pool)
		}
		findings = append(findings, about(
			pool,
			"nothing scales it, as no Deployment runs doks-autoscaler and "+seen+
				". Install it, or hand the pool to DOKS's autoscaler:",
			e.release(pool, pool.Least(), cmp.Or(e.agreed[pool.ID], most)),
		))
	}
	return findings
}

func (e *examination) endDryRun(own deployments.Autoscaler) string {
	switch {
	case own.GitOps():
		return inGit("dryRun", "false")
	case own.OurChart():
		return e.helmSet(own, "--set=dryRun=false")
	default:
		return "# install doks-autoscaler without --dry-run, and with the rights to scale"
	}
}
