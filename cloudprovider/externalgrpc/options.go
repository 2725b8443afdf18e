package externalgrpc

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// errUseFlags is built once, as this is the reply to four calls in five.
var errUseFlags = status.Error(codes.Unimplemented, "")

func (s *service) NodeGroupGetOptions(ctx context.Context, req *protos.NodeGroupAutoscalingOptionsRequest) (*protos.NodeGroupAutoscalingOptionsResponse, error) {
	g, err := s.group(ctx, req.GetId())
	if err != nil {
		return nil, err
	}
	d := req.GetDefaults()
	if d == nil {
		// A reply replaces every flag, so none can be given without them.
		return nil, errUseFlags
	}
	provisionTime := duration(d.GetMaxNodeProvisionDuration(), d.GetMaxNodeProvisionTime())
	o, overridden := g.GetOptions(digitalocean.Defaults{
		ScaleDown: digitalocean.ScaleDownOptions{
			UtilizationThreshold:    d.GetScaleDownUtilizationThreshold(),
			GPUUtilizationThreshold: d.GetScaleDownGpuUtilizationThreshold(),
			UnneededTime:            duration(d.GetScaleDownUnneededDuration(), d.GetScaleDownUnneededTime()),
			UnreadyTime:             duration(d.GetScaleDownUnreadyDuration(), d.GetScaleDownUnreadyTime()),
		},
		MaxNodeProvisionTime: provisionTime,
		// The release that dropped the old fields, 1.35, also brought the start-up time, without a field for it.
		OptionsZeroStartupTime: d.GetMaxNodeProvisionTime() == nil,
	})
	if !overridden {
		return nil, errUseFlags
	}
	// Both generations are filled: a missing duration is zero to new clients, and crashes old ones.
	return &protos.NodeGroupAutoscalingOptionsResponse{NodeGroupAutoscalingOptions: &protos.NodeGroupAutoscalingOptions{
		ScaleDownUtilizationThreshold:    o.UtilizationThreshold,
		ScaleDownGpuUtilizationThreshold: o.GPUUtilizationThreshold,
		ZeroOrMaxNodeScaling:             d.GetZeroOrMaxNodeScaling(),
		IgnoreDaemonSetsUtilization:      d.GetIgnoreDaemonSetsUtilization(),

		ScaleDownUnneededTime: &protos.KubernetesDuration{Duration: int64(o.UnneededTime)},
		ScaleDownUnreadyTime:  &protos.KubernetesDuration{Duration: int64(o.UnreadyTime)},
		MaxNodeProvisionTime:  &protos.KubernetesDuration{Duration: int64(provisionTime)},

		ScaleDownUnneededDuration: durationpb.New(o.UnneededTime),
		ScaleDownUnreadyDuration:  durationpb.New(o.UnreadyTime),
		MaxNodeProvisionDuration:  durationpb.New(provisionTime),
	}}, nil
}

func duration(current *durationpb.Duration, old *protos.KubernetesDuration) time.Duration {
	if current != nil {
		return current.AsDuration()
	}
	return time.Duration(old.GetDuration())
}
