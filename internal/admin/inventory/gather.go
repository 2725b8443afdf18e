package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
)

// Gather reads the sources of a snapshot. With bestEffort, what cannot be read is a gap and no error.
// configured says whether the user gave a cloud config.
func Gather(ctx context.Context, session *survey.Session, configured, bestEffort bool) (Sources, error) {
	cloudErr := session.Open(ctx)
	k := session.Kubernetes(ctx)
	if k.Err != nil {
		return Sources{}, fmt.Errorf("the inventory needs the cluster's Kubernetes API: %w", k.Err)
	}
	var pools survey.Pools
	if cloudErr == nil {
		pools, cloudErr = session.Pools(ctx)
	}
	// Someone with a kubeconfig alone has not asked for DigitalOcean's side.
	unasked := errors.Is(cloudErr, survey.ErrNoToken) && !configured && session.Cluster == ""
	if !bestEffort && (k.AutoscalersErr != nil || cloudErr != nil && !unasked) {
		return Sources{}, fmt.Errorf(
			"%w\n--best-effort lists what can be read",
			errors.Join(cloudErr, k.AutoscalersErr),
		)
	}

	s := Sources{Cluster: session.DOKS, Pools: pools.All, Nodes: k.Nodes, Autoscalers: k.Autoscalers}
	s.Cluster.ID = cmp.Or(s.Cluster.ID, session.Config.ClusterID)
	if cloudErr == nil && pools.TagsHidden() {
		cloudErr = errors.New("the API token lacks the scope tag:read")
		s.Pools = nil
	}
	if cloudErr != nil {
		s.Gaps = append(s.Gaps, "the owners of pools are unknown: "+cloudErr.Error())
	}
	if k.AutoscalersErr != nil {
		s.Gaps = append(s.Gaps, "the autoscalers are unknown: "+k.AutoscalersErr.Error())
	}
	return s, nil
}
