package status

import (
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"

	"context"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/kubernetes"
)

// Autoscaler is what the autoscaler says of itself in every loop.
type Autoscaler struct {
	LoopedAt time.Time
	// Unhealthy is set while too many nodes are unready for it to scale at all.
	Unhealthy bool
	// BackOff holds the cause, by the id of each group that it leaves alone after a failure.
	BackOff map[string]string
}

type wireAutoscaler struct {
	Time        string
	ClusterWide struct{ Health struct{ Status string } } `yaml:"clusterWide"`
	NodeGroups  []wireGroup                              `yaml:"nodeGroups"`
}

type wireGroup struct {
	Name    string
	ScaleUp struct {
		Status  string
		BackOff struct {
			Message string `yaml:"errorMessage"`
		} `yaml:"backoffInfo"`
	} `yaml:"scaleUp"`
}

// FindAutoscaler returns the status of the autoscaler that has one of the groups, or nil. DOKS's own has other groups.
func FindAutoscaler(
	ctx context.Context,
	client kubernetes.Interface,
	namespace string,
	groups []string,
) (newest *Autoscaler, err error) {
	all, err := kube.ConfigMapsNamed(ctx, client, namespace, "cluster-autoscaler-status")
	for _, m := range all {
		var wire wireAutoscaler
		if yaml.Unmarshal([]byte(m.Data["status"]), &wire) != nil ||
			!slices.ContainsFunc(wire.NodeGroups, func(g wireGroup) bool { return slices.Contains(groups, g.Name) }) {
			continue
		}
		a := &Autoscaler{Unhealthy: wire.ClusterWide.Health.Status == "Unhealthy", BackOff: map[string]string{}}
		a.LoopedAt, _ = time.Parse(
			"2006-01-02 15:04:05.999999999 -0700 MST",
			wire.Time,
		) // without it, the status counts as old
		for _, g := range wire.NodeGroups {
			if g.ScaleUp.Status == "Backoff" {
				a.BackOff[g.Name] = g.ScaleUp.BackOff.Message
			}
		}
		if newest == nil || a.LoopedAt.After(newest.LoopedAt) {
			newest = a
		}
	}
	return newest, err
}
