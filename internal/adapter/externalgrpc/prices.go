package externalgrpc

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

func (s *service) PricingNodePrice(
	ctx context.Context,
	req *protos.PricingNodePriceRequest,
) (*protos.PricingNodePriceResponse, error) {
	start, end, err := s.period(ctx, req)
	if err != nil {
		return nil, err
	}
	return &protos.PricingNodePriceResponse{Price: s.provider.NodePrice(fromNode(req.GetNode()), start, end)}, nil
}

func (s *service) PricingPodPrice(
	ctx context.Context,
	req *protos.PricingPodPriceRequest,
) (*protos.PricingPodPriceResponse, error) {
	start, end, err := s.period(ctx, req)
	if err != nil {
		return nil, err
	}
	var pod corev1.Pod
	if pod.Unmarshal(req.GetPodBytes()) != nil {
		return nil, status.Error(codes.InvalidArgument, "the pod is not a core/v1 Pod in protobuf")
	}
	return &protos.PricingPodPriceResponse{Price: s.provider.PodPrice(&pod, start, end)}, nil
}

// priceRequest has a period.
type priceRequest interface {
	GetStartTimestamp() *timestamppb.Timestamp
	GetEndTimestamp() *timestamppb.Timestamp
}

func (s *service) period(ctx context.Context, req priceRequest) (start, end time.Time, err error) {
	from := req.GetStartTimestamp()
	to := req.GetEndTimestamp()
	if from == nil || to == nil {
		return start, end, status.Error(codes.InvalidArgument, "a price needs a start time and an end time")
	}
	return from.AsTime(), to.AsTime(), s.ready(ctx)
}
