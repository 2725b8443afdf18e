package doctor

import (
	"strconv"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/deployments"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// Every word that came from an API or from the user reaches a fix through output.Command.

func (e *examination) setLimit(pool survey.Pool, key pooltags.Key, n int) string {
	return e.set(pool, advice.Limit(key, n))
}

// release gives a pool to DOKS's autoscaler. The limits are widened to hold its count, so that DOKS does not resize it
// at once.
func (e *examination) release(pool survey.Pool, least, most int) string {
	return e.set(pool, pooledit.Request{Release: true, Set: map[pooltags.Key]string{
		pooltags.Min: strconv.Itoa(min(least, pool.API.Count)), pooltags.Max: strconv.Itoa(max(most, pool.API.Count)),
	}})
}

func (e *examination) replaceByDOKS(pool survey.Pool, node doks.Node) string {
	return doctl("node-pool", "replace-node", e.DOKS.ID, pool.ID, node.ID)
}

func doctl(args ...string) string {
	return output.Command(append([]string{"doctl", "kubernetes", "cluster"}, args...)...)
}

func makePush(repository, release string) string {
	return output.Command("make", "push", "IMAGE="+repository, "AUTOSCALER_VERSION="+release)
}

// inCluster aims kubectl or helm, which name the context flag differently, at a Deployment's namespace.
func (e *examination) inCluster(a deployments.Autoscaler, contextFlag string, words []string) string {
	words = append(words, "--namespace="+a.Deployment.Namespace)
	if e.Kube.Kubeconfig != "" {
		words = append(words, "--kubeconfig="+e.Kube.Kubeconfig)
	}
	if e.Kube.Context != "" {
		words = append(words, contextFlag+"="+e.Kube.Context)
	}
	return output.Command(words...)
}

func (e *examination) kubectl(a deployments.Autoscaler, args ...string) string {
	return e.inCluster(a, "--context", append([]string{"kubectl"}, args...))
}

func (e *examination) helmSet(a deployments.Autoscaler, values ...string) string {
	return e.inCluster(a, "--kube-context", append(
		[]string{"helm", "upgrade", a.HelmRelease(), "./charts/doks-autoscaler", "--reset-then-reuse-values"},
		values...))
}

// inGit is the fix for a chart that Argo CD or Flux keeps, which would revert a change by kubectl or helm.
func inGit(value, to string) string {
	return "# in the chart's values in Git, set " + value + " to " + to
}

func (e *examination) scale(a deployments.Autoscaler, replicas int) string {
	if a.GitOps() {
		return inGit("replicas", strconv.Itoa(replicas))
	}
	return e.kubectl(a, "scale", "deployment/"+a.Deployment.Name, "--replicas="+strconv.Itoa(replicas))
}

// editFlags leads to the --nodes flags.
func (e *examination) editFlags() string {
	if own, ok := e.kube.Own(); ok && len(own.Flag("nodes")) > 0 {
		if own.GitOps() {
			return inGit("autoscaler.extraArgs.nodes", "one MIN:MAX:POOL for each pool that exists")
		}
		return e.kubectl(own, "edit", "deployment/"+own.Deployment.Name)
	}
	return e.Self("pools")
}

func (e *examination) editConfig() string {
	return "${EDITOR:-vi} " + output.Command("--", e.CloudConfig)
}

func (e *examination) setBudget(dollars string) string {
	switch own, ok := e.kube.Own(); {
	case ok && own.GitOps():
		return inGit("cloudConfig.max_hourly_cost", dollars)
	case ok && own.OurChart():
		return e.helmSet(own, "--set-json=cloudConfig.max_hourly_cost="+dollars)
	case e.CloudConfig == "":
		return "# in the daemon's cloud config, set max_hourly_cost to " + dollars
	}
	return e.editConfig()
}

// replaceToken puts a new token where this one came from. It is typed, and so stays out of history and argument lists.
func (e *examination) replaceToken() string {
	const ask = `read -rs token && printf %s "$token" `
	if own, ok := e.kube.Own(); ok && e.Pod != "" && own.Secret() != "" {
		if own.GitOps() && own.Secret() == own.Deployment.Name {
			return inGit("token.existingSecret", "a Secret that holds the new token")
		}
		if own.OurChart() && own.Secret() == own.Deployment.Name {
			return ask + "| " + e.helmSet(own, "--set-file=token.value=/dev/stdin")
		}
		return e.kubectl(own, "edit", "secret/"+own.Secret())
	}
	switch {
	case e.Doctl != "":
		return output.Command("doctl", "auth", "init", "--context="+e.Doctl)
	case e.Config.TokenFile != "":
		return ask + "> " + output.Command(e.Config.TokenFile)
	case e.Config.Token != "":
		return e.editConfig()
	default:
		name := doks.TokenVariables()[0]
		return "read -rs " + name + " && export " + name
	}
}
