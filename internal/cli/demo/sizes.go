package demo

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// pickSize offers the expander every size that a pod fits, and orders what it picks.
func (s story) pickSize(ctx context.Context) error {
	requests := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("1"),
		corev1.ResourceMemory: resource.MustParse("2Gi"),
	}
	pod := &corev1.Pod{
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}},
		},
	}
	snapshot := state.New(nil, drain.ParseFlags(nil), time.Now())
	encoded, err := pod.Marshal()
	if err != nil {
		return err
	}
	request := &protos.BestOptionsRequest{NodeBytesMap: map[string][]byte{}}
	status := s.provider.Status()
	groups := slices.DeleteFunc(slices.Concat(status.Pools, status.Uncreated), func(g nodepools.PoolStatus) bool {
		return g.Parent == "" && g.Name != "apps"
	})
	slices.SortFunc(groups, func(a, b nodepools.PoolStatus) int { return cmp.Compare(a.HourlyPrice, b.HourlyPrice) })
	for _, group := range groups {
		node, err := s.provider.NodeGroup(group.GroupID).TemplateNodeInfo()
		if err == nil {
			request.NodeBytesMap[group.GroupID], err = node.Marshal()
		}
		if err != nil {
			return err
		}
		why := snapshot.MismatchesOnNew(snapshot.Parse(pod), snapshot.Template(node, cluster.NoOffering))
		if len(why) > 0 {
			s.say("   %-17s $%.3f an hour, too small: the pod %s", group.Size, group.HourlyPrice, why[0].Detail)
			continue
		}
		s.say("   %-17s $%.3f an hour", group.Size, group.HourlyPrice)
		request.Options = append(request.Options, &protos.Option{
			NodeGroupId: group.GroupID,
			NodeCount:   1,
			PodBytes:    [][]byte{encoded},
		})
	}
	reply, err := s.expander.BestOptions(ctx, request)
	if err != nil {
		return err
	}
	id := reply.GetOptions()[0].GetNodeGroupId()
	if _, err := s.client.NodeGroupIncreaseSize(ctx, &protos.NodeGroupIncreaseSizeRequest{
		Id:    id,
		Delta: 1,
	}); err != nil {
		return err
	}
	s.pool = s.sim.Pools()[len(s.sim.Pools())-1]
	s.say("   the expander picks %s, and the order creates the pool %s", s.pool.State().Size.Slug, s.pool.State().Name)
	_, err = s.watch(ctx, id)
	return err
}
