package survey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/deployments"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/pause"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
)

// Installation is where a daemon keeps its state, whether or not it runs.
type Installation struct {
	Namespace  string
	ConfigMaps typedv1.ConfigMapInterface
	// Warning says why no daemon may be there to read that state, if there is a doubt.
	Warning string
}

// FindInstallation goes by our Deployment, or else by the status that a daemon has published.
// It asks DigitalOcean only to check a cluster that the user has named, so it works while that API is down.
func (s *Session) FindInstallation(ctx context.Context) (Installation, error) {
	if s.Cluster != "" || s.Config.ClusterID != "" && !kube.InPod() && s.Config.ClusterID != s.conn.EndpointCluster() {
		if err := s.Open(ctx); err != nil {
			return Installation{}, err
		}
		if err := s.Kubernetes(ctx).Err; err != nil {
			return Installation{}, err
		}
	}
	var found Installation
	all, listErr := deployments.Find(ctx, s.conn.Client)
	switch own, deployed := deployments.Own(all, s.conn.Namespace); {
	case deployed && !own.DryRun():
		found.Namespace = own.StateNamespace()
		if !own.Running() {
			found.Warning = "Deployment " + own.String() + " has no replicas; its daemon reads this when it starts"
		}
	case slices.ContainsFunc(all, deployments.Autoscaler.CompiledIn):
		return found, errors.New(
			"this cluster's autoscaler has the provider compiled in, and so no daemon to obey a pause; " +
				"restart it with --scale-down-enabled=false instead",
		)
	default:
		var err error
		if found.Namespace, err = s.statusNamespace(ctx); err != nil {
			return found, err
		}
		if listErr == nil && !slices.ContainsFunc(all, deployments.Autoscaler.MayBeOurClient) {
			found.Warning = "no Deployment runs the daemon, so its status in namespace " + found.Namespace +
				" may be left from an installation that is gone"
		}
	}
	found.ConfigMaps = s.conn.Client.CoreV1().ConfigMaps(found.Namespace)
	return found, nil
}

// statusNamespace returns the namespace in which a daemon has published its status.
func (s *Session) statusNamespace(ctx context.Context) (string, error) {
	all, err := kube.ConfigMapsNamed(ctx, s.conn.Client, s.homeNamespace(), status.Name)
	if err != nil {
		return "", fmt.Errorf("cannot find the daemon; name its namespace with --namespace: %w", err)
	}
	var namespaces []string
	for _, m := range all {
		namespaces = append(namespaces, m.Namespace)
	}
	switch {
	case len(namespaces) == 0:
		return "", errors.New("doks-autoscaler is not installed in this cluster, or only as a dry run; " +
			"choose another cluster with --context")
	case len(namespaces) == 1:
		return namespaces[0], nil
	case slices.Contains(namespaces, s.homeNamespace()):
		return s.homeNamespace(), nil
	}
	return "", fmt.Errorf("a daemon has run in each of the namespaces %s; choose one with --namespace",
		strings.Join(namespaces, ", "))
}

// readPause returns nil if there is no pause, or if Kubernetes cannot tell.
func (s *Session) readPause(ctx context.Context) *pause.Pause {
	if !s.kubeIsMeant() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, briefTimeout)
	defer cancel()
	namespace := s.ownNamespace
	if namespace == "" {
		var err error
		if namespace, err = s.statusNamespace(ctx); err != nil {
			return nil
		}
	}
	p, _ := pause.Read(ctx, s.conn.Client.CoreV1().ConfigMaps(namespace)) // a running daemon's status shows it too
	return p
}
