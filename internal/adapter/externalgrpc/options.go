package externalgrpc

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
	"github.com/doks-autoscaler/doks-autoscaler/internal/version"
)

// errUseFlags is built once, as this is the reply to four calls in five.
var errUseFlags = status.Error(codes.Unimplemented, "")

// errOutdated answers all further calls of such an autoscaler, which then logs it and does nothing in every loop.
var errOutdated = status.Error(codes.FailedPrecondition, version.ErrOldAutoscaler.Error())

func (s *service) NodeGroupGetOptions(
	ctx context.Context,
	req *protos.NodeGroupAutoscalingOptionsRequest,
) (*protos.NodeGroupAutoscalingOptionsResponse, error) {
	g, err := s.group(ctx, req.GetId())
	if err != nil {
		return nil, err
	}
	d := req.GetDefaults()
	if d == nil {
		// A reply replaces every flag, so none can be given without them.
		return nil, errUseFlags
	}
	if isOutdated(d) {
		caller, _ := peer.FromContext(ctx)
		s.outdated.Store(caller)
		return nil, errOutdated
	}
	o, overridden := g.GetOptions(adapter.Flags{
		ScaleDown: adapter.ScaleDownOptions{
			UtilizationThreshold:    d.GetScaleDownUtilizationThreshold(),
			GPUUtilizationThreshold: d.GetScaleDownGpuUtilizationThreshold(),
			UnneededTime:            d.GetScaleDownUnneededDuration().AsDuration(),
			UnreadyTime:             d.GetScaleDownUnreadyDuration().AsDuration(),
		},
		MaxNodeProvisionTime: d.GetMaxNodeProvisionDuration().AsDuration(),
		// The protocol has no field for the start-up time.
		OptionsZeroStartupTime: true,
	})
	if !overridden {
		return nil, errUseFlags
	}
	return &protos.NodeGroupAutoscalingOptionsResponse{NodeGroupAutoscalingOptions: &protos.NodeGroupAutoscalingOptions{
		ScaleDownUtilizationThreshold:    o.UtilizationThreshold,
		ScaleDownGpuUtilizationThreshold: o.GPUUtilizationThreshold,
		ZeroOrMaxNodeScaling:             d.GetZeroOrMaxNodeScaling(),
		IgnoreDaemonSetsUtilization:      d.GetIgnoreDaemonSetsUtilization(),
		ScaleDownUnneededDuration:        durationpb.New(o.UnneededTime),
		ScaleDownUnreadyDuration:         durationpb.New(o.UnreadyTime),
		MaxNodeProvisionDuration:         d.GetMaxNodeProvisionDuration(),
	}}, nil
}

// isOutdated recognises an autoscaler from before 1.35 by a field that only those send. It is the first that we do not
// know.
func isOutdated(defaults *protos.NodeGroupAutoscalingOptions) bool {
	const oldUnneededTime = 3
	number, _, _ := protowire.ConsumeTag(defaults.ProtoReflect().GetUnknown())
	return number == oldUnneededTime
}
