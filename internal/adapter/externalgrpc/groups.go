package externalgrpc

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

const outOfResources = 1 // the autoscaler's error class

func (s *service) group(ctx context.Context, id string) (*adapter.NodeGroup, error) {
	if err := s.ready(ctx); err != nil {
		return nil, err
	}
	if g := s.provider.NodeGroup(id); g != nil {
		return g, nil
	}
	return nil, status.Errorf(codes.NotFound, "there is no node group with the id %q", id)
}

func (s *service) change(ctx context.Context, id string, write func(context.Context, *adapter.NodeGroup) error) error {
	// A write reads its pool afresh, and has no time to spare for a reload.
	if err := s.admit(ctx, func() {
		ended, cancel := context.WithCancel(ctx)
		cancel()
		s.resume(ended)
	}); err != nil {
		return err
	}
	g, err := s.group(ctx, id)
	if err != nil {
		return err
	}
	if err := write(ctx, g); err != nil {
		// The autoscaler looks at no code but Unimplemented, so one serves for all.
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	return nil
}

func (s *service) NodeGroupTargetSize(
	ctx context.Context,
	req *protos.NodeGroupTargetSizeRequest,
) (*protos.NodeGroupTargetSizeResponse, error) {
	g, err := s.group(ctx, req.GetId())
	if err != nil {
		return nil, err
	}
	return &protos.NodeGroupTargetSizeResponse{TargetSize: int32(g.TargetSize())}, nil
}

func (s *service) NodeGroupIncreaseSize(
	ctx context.Context,
	req *protos.NodeGroupIncreaseSizeRequest,
) (*protos.NodeGroupIncreaseSizeResponse, error) {
	caller, _ := peer.FromContext(ctx)
	s.buyer.Store(caller)
	return &protos.NodeGroupIncreaseSizeResponse{}, s.change(
		ctx,
		req.GetId(),
		func(ctx context.Context, g *adapter.NodeGroup) error {
			return g.IncreaseSize(ctx, int(req.GetDelta()))
		},
	)
}

func (s *service) NodeGroupDecreaseTargetSize(
	ctx context.Context,
	req *protos.NodeGroupDecreaseTargetSizeRequest,
) (*protos.NodeGroupDecreaseTargetSizeResponse, error) {
	return &protos.NodeGroupDecreaseTargetSizeResponse{}, s.change(
		ctx,
		req.GetId(),
		func(ctx context.Context, g *adapter.NodeGroup) error {
			return g.DecreaseTargetSize(ctx, int(req.GetDelta()))
		},
	)
}

func (s *service) NodeGroupDeleteNodes(
	ctx context.Context,
	req *protos.NodeGroupDeleteNodesRequest,
) (*protos.NodeGroupDeleteNodesResponse, error) {
	nodes := make([]adapter.Node, len(req.GetNodes()))
	for i, n := range req.GetNodes() {
		nodes[i] = fromNode(n)
	}
	return &protos.NodeGroupDeleteNodesResponse{}, s.change(
		ctx,
		req.GetId(),
		func(ctx context.Context, g *adapter.NodeGroup) error {
			return g.DeleteNodes(ctx, nodes)
		},
	)
}

func (s *service) NodeGroupNodes(
	ctx context.Context,
	req *protos.NodeGroupNodesRequest,
) (*protos.NodeGroupNodesResponse, error) {
	g, err := s.group(ctx, req.GetId())
	if err != nil {
		return nil, err
	}
	reply := &protos.NodeGroupNodesResponse{}
	for _, in := range g.Nodes() {
		state := &protos.InstanceStatus{InstanceState: protos.InstanceStatus_InstanceState(in.State)}
		if in.Error != nil {
			state.ErrorInfo = &protos.InstanceErrorInfo{
				ErrorCode:          in.Error.Code,
				ErrorMessage:       in.Error.Message,
				InstanceErrorClass: outOfResources,
			}
		}
		reply.Instances = append(reply.Instances, &protos.Instance{Id: in.ID, Status: state})
	}
	return reply, nil
}

func (s *service) NodeGroupTemplateNodeInfo(
	ctx context.Context,
	req *protos.NodeGroupTemplateNodeInfoRequest,
) (*protos.NodeGroupTemplateNodeInfoResponse, error) {
	g, err := s.group(ctx, req.GetId())
	if err != nil {
		return nil, err
	}
	var encoded []byte
	node, err := g.TemplateNodeInfo()
	if err == nil {
		encoded, err = node.Marshal()
	}
	if err != nil {
		// The library has logged why. Any other code would be logged again on every loop.
		return nil, status.Error(codes.Unimplemented, err.Error())
	}
	return &protos.NodeGroupTemplateNodeInfoResponse{NodeBytes: encoded}, nil
}

func toGroup(g *adapter.NodeGroup) *protos.NodeGroup {
	if g == nil {
		return nil
	}
	return &protos.NodeGroup{Id: g.ID(), MinSize: int32(g.MinSize()), MaxSize: int32(g.MaxSize()), Debug: g.Debug()}
}

func fromNode(n *protos.ExternalGrpcNode) adapter.Node {
	return adapter.Node{ProviderID: n.GetProviderID(), Labels: n.GetLabels(), Annotations: n.GetAnnotations()}
}
