package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/deployments"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
)

func (e *examination) checkAutoscalers() Check {
	own, installed := e.kube.Own()
	if installed && own.DryRun() {
		return verdict(
			fmt.Sprintf("Deployment %s is a dry run, which buys nothing and so may run beside any autoscaler", own),
		)
	}
	var findings []Finding
	for _, a := range e.kube.Autoscalers {
		switch {
		case a.DryRun():
		case installed && a.Deployment == own.Deployment && !a.Running():
			findings = append(findings, Finding{
				Message: fmt.Sprintf("Deployment %s has no replicas, so nothing scales our pools", a),
				Fix:     []string{e.scale(a, 1)},
			})
		case !a.Running() || installed && a.Deployment == own.Deployment:
		case !installed && a.MayBeOurClient():
		default:
			findings = append(findings, Finding{
				Message: fmt.Sprintf(
					"Deployment %s runs another cluster autoscaler, so two may buy a node for one pod",
					a,
				),
				Fix: []string{e.scale(a, 0)},
			})
		}
	}
	if !installed {
		return verdict("no other autoscaler runs; neither does any Deployment of doks-autoscaler", findings...)
	}
	return verdict(fmt.Sprintf("Deployment %s is the only autoscaler", own), findings...)
}

func (e *examination) checkVersion() Check {
	own, _ := e.kube.Own()
	have, haveErr := version.ParseGeneric(own.Release())
	want, wantErr := version.ParseGeneric(e.DOKS.Version)
	switch {
	case haveErr != nil || wantErr != nil:
		return skip(fmt.Sprintf(
			"cannot compare the image %q with the cluster's version %q",
			own.Container.Image,
			e.DOKS.Version,
		))
	case have.Major() == want.Major() && have.Minor() == want.Minor():
		return verdict(fmt.Sprintf("autoscaler %s suits Kubernetes %s", have, want))
	}
	release := newestPatch(want)
	return fail(fmt.Sprintf("Deployment %s runs autoscaler %s on Kubernetes %s, so it may misjudge where pods fit; "+
		"use %s, which is the value autoscaler.version in the chart", own, have, want, release),
		e.changeVersion(own, release)...)
}

// newestPatch returns the newest autoscaler that we know of for a Kubernetes version.
func newestPatch(of *version.Version) string {
	patches := map[uint]int{35: 2, 36: 1}
	return fmt.Sprintf("%d.%d.%d", of.Major(), of.Minor(), patches[of.Minor()])
}

func (e *examination) changeVersion(own deployments.Autoscaler, release string) []string {
	image, _, _ := strings.Cut(own.Container.Image, "@")
	repository := strings.TrimSuffix(image, ":"+own.Version())
	tag := "v" + release
	var commands []string
	// Our tags go on after the autoscaler's version; the stock image has nothing to build.
	if _, suffix, builtIn := strings.Cut(own.Version(), own.Release()+"-"); builtIn {
		tag += "-" + suffix
		commands = append(commands, makePush(repository, release))
	}
	if own.GitOps() {
		return append(commands, inGit("autoscaler.version", release+", and clear image.tag and image.digest"))
	}
	if own.OurChart() {
		return append(commands, e.helmSet(own, "--set=autoscaler.version="+release, "--set=image.tag=,image.digest="))
	}
	return append(
		commands,
		e.kubectl(own, "set", "image", "deployment/"+own.Deployment.Name, own.Container.Name+"="+repository+":"+tag),
	)
}

func (e *examination) checkOwnPod() Check {
	hosting, err := e.hosting()
	if err != nil {
		return skip(err.Error())
	}
	var findings []Finding
	for _, pool := range e.pools.All {
		hosts := hosting[pool.ID]
		pool = e.pools.Head(pool)
		if !hosts || pool.Owner == nodepools.OwnerNone || pool.Least() > 0 {
			continue
		}
		fix := e.setLimit(pool, pooltags.Min, 1)
		if pool.Owner == nodepools.OwnerManaged {
			fix = e.set(pool, pooledit.Request{Release: true, Set: map[pooltags.Key]string{pooltags.Min: "1"}})
		} else if pool.FromFlag {
			fix = e.editFlags()
		}
		findings = append(findings, about(
			pool,
			"the autoscaler's own pod runs there, and the pool can reach zero; raise its min, or give the pod a "+
				"nodeSelector for another pool",
			fix,
		))
	}
	return verdict("the autoscaler's pod is on no pool that can reach zero", findings...)
}

// poolsOfOwnPods returns the ids of the pools that our pods are on.
func (e *examination) poolsOfOwnPods(ctx context.Context) (map[string]bool, error) {
	hosts, err := e.ownNodes(ctx)
	index := survey.NewIndex(e.DOKS.Pools)
	hosting := map[string]bool{}
	for _, node := range e.kube.Nodes {
		if id, ok := index.PoolID(node); ok && slices.Contains(hosts, node.Name) {
			hosting[id] = true
		}
	}
	return hosting, err
}

// ownNodes returns the names of the Nodes that our pods are on.
func (e *examination) ownNodes(ctx context.Context) ([]string, error) {
	var nodes []string
	if e.Pod != "" && e.Node != "" {
		nodes = append(nodes, e.Node)
	}
	if own, ok := e.kube.Own(); ok {
		options := metav1.ListOptions{LabelSelector: own.Selector()}
		err := kube.Each(
			ctx,
			e.kube.Client.CoreV1().Pods(own.Deployment.Namespace).List,
			options,
			func(pod *corev1.Pod) {
				done := pod.Status.Phase == corev1.PodSucceeded ||
					pod.Status.Phase == corev1.PodFailed
				if !done && pod.Spec.NodeName != "" {
					nodes = append(nodes, pod.Spec.NodeName)
				}
			},
		)
		if err != nil && len(nodes) == 0 {
			return nil, fmt.Errorf("list Pods: %w", err)
		}
	}
	if len(nodes) == 0 {
		return nil, errors.New("no pod of doks-autoscaler was found on a node")
	}
	return nodes, nil
}
