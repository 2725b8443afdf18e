// Package deployments finds the Deployments that run a Cluster Autoscaler, and tells ours from the others.
package deployments

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// Name is that of our image, and of our Deployment and its namespace unless the user has chosen others.
const Name = objects.OurName

// CloudConfigEnv names the cloud config inside our pod. It also marks our image under any other name.
const CloudConfigEnv = "DOKS_AUTOSCALER_CLOUD_CONFIG"

const (
	nameLabel    = objects.NameLabel
	versionLabel = "app.kubernetes.io/version"
)

var (
	// A prefix is a Helm release or a cloud. Any other suffix, such as -overprovisioning, is another program.
	stockName = regexp.MustCompile(`(^|-)cluster-autoscaler(-amd64|-arm64|-s390x)?$`)
	// Two digits of minor version tell an autoscaler release from one of ours.
	release = regexp.MustCompile(`(?:^|[^0-9.])(1\.[0-9]{2}(?:\.[0-9]+)?)`)
)

// Autoscaler is a Deployment that runs a Cluster Autoscaler.
type Autoscaler struct {
	Deployment *appsv1.Deployment
	// Container is the one that runs the autoscaler.
	Container corev1.Container
	// Ours is set when the pod holds this provider, built in or as a sidecar.
	Ours bool
}

// Find lists the autoscalers of all namespaces, in order of namespace and name.
func Find(ctx context.Context, client kubernetes.Interface) ([]Autoscaler, error) {
	return FindAmong(ctx, client, func(*appsv1.Deployment) {})
}

// FindAmong is [Find] for a caller that wants to see every Deployment.
func FindAmong(ctx context.Context, client kubernetes.Interface, visit func(*appsv1.Deployment)) ([]Autoscaler, error) {
	var found []Autoscaler
	err := kube.Each(
		ctx,
		client.AppsV1().Deployments(metav1.NamespaceAll).List,
		metav1.ListOptions{},
		func(d *appsv1.Deployment) {
			visit(d)
			if autoscaler, ok := recognise(d); ok {
				found = append(found, autoscaler)
			}
		},
	)
	if err != nil {
		return nil, fmt.Errorf("list Deployments: %w", err)
	}
	slices.SortFunc(found, func(a, b Autoscaler) int { return cmp.Compare(a.String(), b.String()) })
	return found, nil
}

func recognise(d *appsv1.Deployment) (Autoscaler, bool) {
	containers := d.Spec.Template.Spec.Containers
	ours := d.Labels[nameLabel] == Name || slices.ContainsFunc(allContainers(d), isOurs)

	candidates := slices.DeleteFunc(slices.Clone(containers), servesOnly)
	if len(candidates) == 0 {
		return Autoscaler{}, false
	}
	byImage := slices.IndexFunc(candidates, func(c corev1.Container) bool {
		name, _ := splitImage(c.Image)
		return stockName.MatchString(name) || isOurs(c)
	})
	if byImage >= 0 {
		return Autoscaler{Deployment: d, Container: candidates[byImage], Ours: ours}, true
	}
	names := []string{
		d.Name,
		d.Labels[nameLabel],
		d.Labels["k8s-app"],
		d.Spec.Template.Labels[nameLabel],
		d.Spec.Template.Labels["k8s-app"],
	}
	byName := max(
		0,
		slices.IndexFunc(candidates, func(c corev1.Container) bool { return stockName.MatchString(c.Name) }),
	)
	return Autoscaler{
			Deployment: d,
			Container:  candidates[byName],
			Ours:       ours,
		}, ours ||
			slices.ContainsFunc(names, stockName.MatchString)
}

// PodLabels returns the label that our chart and our manifests give their pods.
func PodLabels() map[string]string { return map[string]string{nameLabel: Name} }

// allContainers includes init containers, where a native sidecar lives.
func allContainers(d *appsv1.Deployment) []corev1.Container {
	return slices.Concat(d.Spec.Template.Spec.Containers, d.Spec.Template.Spec.InitContainers)
}

func isOurs(c corev1.Container) bool {
	name, _ := splitImage(c.Image)
	return name == Name || slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == CloudConfigEnv })
}

// servesOnly tells a container of ours that runs no autoscaler.
func servesOnly(c corev1.Container) bool {
	words := slices.Concat(c.Command, c.Args)
	return isOurs(c) && (slices.Contains(words, "serve") || slices.Contains(words, "simulator"))
}

// splitImage returns the last part of an image's repository, and its tag.
func splitImage(image string) (name, tag string) {
	image, _, _ = strings.Cut(image, "@")
	name, tag, _ = strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	return name, tag
}

func (a Autoscaler) String() string { return a.Deployment.Namespace + "/" + a.Deployment.Name }

// Replicas is the number of pods asked for.
func (a Autoscaler) Replicas() int {
	if a.Deployment.Spec.Replicas == nil {
		return 1
	}
	return int(*a.Deployment.Spec.Replicas)
}

// Running reports whether the Deployment asks for any pod.
func (a Autoscaler) Running() bool { return a.Replicas() > 0 }

// Selector selects the Deployment's pods.
func (a Autoscaler) Selector() string { return metav1.FormatLabelSelector(a.Deployment.Spec.Selector) }

// DownSince returns since when Kubernetes has counted the Deployment as unavailable, if it does.
func (a Autoscaler) DownSince() (since time.Time, down bool) {
	for _, c := range a.Deployment.Status.Conditions {
		if c.Type == appsv1.DeploymentAvailable && c.Status == corev1.ConditionFalse &&
			a.Deployment.Status.AvailableReplicas == 0 {
			return c.LastTransitionTime.Time, true
		}
	}
	return time.Time{}, false
}

// MayBeOurClient reports whether it is a stock autoscaler that may be calling a `serve` which runs elsewhere.
func (a Autoscaler) MayBeOurClient() bool {
	return !a.Ours && slices.Contains(a.Flag("cloud-provider"), "externalgrpc")
}

// CompiledIn reports whether it runs this provider without the daemon.
func (a Autoscaler) CompiledIn() bool {
	return !a.Ours && slices.Contains(a.Flag("cloud-provider"), "doks")
}

// StateNamespace is where our daemon keeps its ConfigMaps.
func (a Autoscaler) StateNamespace() string {
	flag := "namespace"
	if slices.ContainsFunc(allContainers(a.Deployment), servesOnly) {
		flag = "priorities-namespace"
	}
	// A variable in that place is all but sure to be the pod's own namespace.
	if values := a.Flag(flag); len(values) > 0 && !strings.Contains(values[len(values)-1], "$") {
		return cmp.Or(values[len(values)-1], a.Deployment.Namespace)
	}
	return a.Deployment.Namespace
}

// DryRun reports whether it is ours, and only watches.
func (a Autoscaler) DryRun() bool {
	return a.Ours &&
		(slices.Contains(a.Container.Args, "--dry-run") || slices.Contains(a.Container.Args, "--dry-run=true"))
}

// Version is the image tag, else the version label.
func (a Autoscaler) Version() string {
	_, tag := splitImage(a.Container.Image)
	return cmp.Or(tag, a.Deployment.Labels[versionLabel], a.Deployment.Spec.Template.Labels[versionLabel])
}

// Release is the Cluster Autoscaler's own version, such as 1.36.1 or 1.36, or "" when nothing tells it.
func (a Autoscaler) Release() string {
	return cmp.Or(ReleaseIn(a.Version()), ReleaseIn(a.Deployment.Labels[versionLabel]))
}

// ReleaseIn returns the Kubernetes-style version in a tag or a cluster's version, or "".
func ReleaseIn(text string) string {
	if match := release.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// Flag returns every value that the pod's containers give to a long flag.
func (a Autoscaler) Flag(name string) []string {
	var values []string
	for _, c := range allContainers(a.Deployment) {
		words := slices.Concat(c.Command, c.Args)
		for i, word := range words {
			key, value, joined := strings.Cut(word, "=")
			switch {
			case strings.ReplaceAll(key, "_", "-") != "--"+name:
			case joined:
				values = append(values, value)
			case i+1 < len(words):
				values = append(values, words[i+1])
			}
		}
	}
	return values
}

// HelmRelease is the name of the release that installed the Deployment, or "".
func (a Autoscaler) HelmRelease() string {
	return a.Deployment.Annotations["meta.helm.sh/release-name"]
}

// OurChart reports whether our Helm chart installed the Deployment.
func (a Autoscaler) OurChart() bool {
	return a.HelmRelease() != "" && a.Deployment.Labels[nameLabel] == Name
}

// GitOps reports whether our chart made the Deployment through a tool that reverts changes: Flux, or one that only
// renders it.
func (a Autoscaler) GitOps() bool {
	labels := a.Deployment.Labels
	return labels[nameLabel] == Name &&
		(labels["helm.toolkit.fluxcd.io/name"] != "" ||
			labels["app.kubernetes.io/managed-by"] == "Helm" && a.HelmRelease() == "")
}

// Secret is the name of the first Secret that the pod mounts or reads a variable from, or "".
func (a Autoscaler) Secret() string {
	for _, volume := range a.Deployment.Spec.Template.Spec.Volumes {
		if volume.Secret != nil {
			return volume.Secret.SecretName
		}
	}
	for _, c := range allContainers(a.Deployment) {
		for _, v := range c.Env {
			if v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil {
				return v.ValueFrom.SecretKeyRef.Name
			}
		}
	}
	return ""
}

// Own returns our Deployment. Of several, it prefers a running one, then one that is no dry run, then one in the
// namespace.
func Own(all []Autoscaler, namespace string) (Autoscaler, bool) {
	for _, fits := range []func(Autoscaler) bool{
		func(a Autoscaler) bool { return a.Running() && !a.DryRun() && a.Deployment.Namespace == namespace },
		func(a Autoscaler) bool { return a.Running() && !a.DryRun() },
		func(a Autoscaler) bool { return a.Running() && a.Deployment.Namespace == namespace },
		Autoscaler.Running,
		func(Autoscaler) bool { return true },
	} {
		if i := slices.IndexFunc(all, func(a Autoscaler) bool { return a.Ours && fits(a) }); i >= 0 {
			return all[i], true
		}
	}
	return Autoscaler{}, false
}

// MayRunUs reports whether it is ours, or runs an autoscaler that may be calling us.
func (a Autoscaler) MayRunUs() bool { return a.Ours || a.Running() && a.MayBeOurClient() }
