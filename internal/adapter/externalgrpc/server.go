// Package externalgrpc serves a provider to a stock Cluster Autoscaler, from 1.35 on, that
// runs with --cloud-provider=externalgrpc. It only translates.
//
// Whoever can call the service can delete nodes: keep its listener private, or use mutual TLS.
package externalgrpc

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// refreshWithin bounds a Refresh together with the activation that it may have to wait for.
const refreshWithin = 20 * time.Second

// Server is the protocol's service for one provider.
type Server struct{ service *service }

// Register adds the service to a gRPC server. Calls fail as Unavailable until the
// caller has loaded the provider; see [nodepools.Provider.Load].
func Register(registrar grpc.ServiceRegistrar, provider *adapter.Provider) *Server {
	s := &service{provider: provider}
	protos.RegisterCloudProviderServer(registrar, s)
	return &Server{service: s}
}

// Active reports whether an autoscaler leads: it has called, and has neither said that it exits nor
// been silent for three of its loops and at least 45 seconds. One that is a standby never calls.
func (s *Server) Active() bool { return s.service.leader.active() }

type service struct {
	protos.UnimplementedCloudProviderServer
	provider *adapter.Provider
	leader   leader
	// buyer is the connection that placed the last order.
	buyer atomic.Pointer[peer.Peer]
	// outdated is the connection of an autoscaler that has shown itself to be older than 1.35.
	outdated atomic.Pointer[peer.Peer]
}

// ready lets a call through. The first one may come hours after the state was loaded, from
// a standby that has become the leader and asks for groups before it asks for a Refresh.
func (s *service) ready(ctx context.Context) error {
	// The reload should finish even if this caller gives up.
	return s.admit(ctx, func() { s.resume(context.WithoutCancel(ctx)) })
}

func (s *service) admit(ctx context.Context, takeOver func()) error {
	if !s.provider.Loaded() {
		return status.Error(codes.Unavailable, "the node pools have not been loaded yet; the provider's log says why")
	}
	if caller, ok := peer.FromContext(ctx); ok && caller == s.outdated.Load() {
		return errOutdated
	}
	s.leader.called(ctx, takeOver)
	return nil
}

// resume cannot fail once the pools are loaded.
func (s *service) resume(ctx context.Context) { _ = s.provider.Resume(ctx) }

func (s *service) Refresh(ctx context.Context, _ *protos.RefreshRequest) (*protos.RefreshResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, refreshWithin)
	defer cancel()
	if err := s.ready(ctx); err != nil {
		return nil, err
	}
	s.leader.looped()
	return &protos.RefreshResponse{}, s.provider.Refresh(ctx)
}

func (s *service) Cleanup(context.Context, *protos.CleanupRequest) (*protos.CleanupResponse, error) {
	s.leader.exited()
	s.provider.Cleanup()
	return &protos.CleanupResponse{}, nil
}

func (s *service) NodeGroups(ctx context.Context, _ *protos.NodeGroupsRequest) (*protos.NodeGroupsResponse, error) {
	if err := s.ready(ctx); err != nil {
		return nil, err
	}
	reply := &protos.NodeGroupsResponse{}
	for _, g := range s.provider.NodeGroups() {
		reply.NodeGroups = append(reply.NodeGroups, toGroup(g))
	}
	return reply, nil
}

func (s *service) NodeGroupForNode(
	ctx context.Context,
	req *protos.NodeGroupForNodeRequest,
) (*protos.NodeGroupForNodeResponse, error) {
	if err := s.ready(ctx); err != nil {
		return nil, err
	}
	return &protos.NodeGroupForNodeResponse{
		NodeGroup: toGroup(s.provider.NodeGroupForNode(req.GetNode().GetProviderID())),
	}, nil
}

// GPULabel also tells when an autoscaler has restarted beside a provider that has not: each
// process asks once, before its first loop, whereas one that only reconnects does not.
func (s *service) GPULabel(ctx context.Context, _ *protos.GPULabelRequest) (*protos.GPULabelResponse, error) {
	caller, _ := peer.FromContext(ctx)
	if buyer := s.buyer.Load(); buyer != nil && buyer != caller && s.buyer.CompareAndSwap(buyer, nil) {
		s.resume(context.WithoutCancel(ctx))
	}
	return &protos.GPULabelResponse{Label: s.provider.GPULabel()}, nil
}

func (s *service) GetAvailableGPUTypes(
	ctx context.Context,
	_ *protos.GetAvailableGPUTypesRequest,
) (*protos.GetAvailableGPUTypesResponse, error) {
	if err := s.ready(ctx); err != nil {
		return nil, err
	}
	reply := &protos.GetAvailableGPUTypesResponse{GpuTypes: map[string]*anypb.Any{}}
	for name := range s.provider.GetAvailableGPUTypes() {
		reply.GpuTypes[name] = &anypb.Any{}
	}
	return reply, nil
}
