package sim

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// callTimeout is the autoscaler's deadline for each call.
const callTimeout = 45 * time.Second

// inProcess stands in for the gRPC servers of one daemon. Its services are all registered before the first call.
type inProcess struct {
	methods map[string]func(ctx context.Context, request proto.Message) (any, error)
}

func newInProcess() *inProcess {
	return &inProcess{methods: map[string]func(context.Context, proto.Message) (any, error){}}
}

func (s *inProcess) serves(method string) bool { return s.methods[method] != nil }

func (s *inProcess) registrar(interceptors ...grpc.UnaryServerInterceptor) grpc.ServiceRegistrar {
	return registrar{s, interceptors}
}

type registrar struct {
	server       *inProcess
	interceptors []grpc.UnaryServerInterceptor
}

func (r registrar) RegisterService(service *grpc.ServiceDesc, implementation any) {
	for _, method := range service.Methods {
		name := "/" + service.ServiceName + "/" + method.MethodName
		r.server.methods[name] = func(ctx context.Context, request proto.Message) (any, error) {
			return method.Handler(implementation, ctx, func(into any) error {
				proto.Merge(into.(proto.Message), request)
				return nil
			}, r.intercept)
		}
	}
}

func (r registrar) intercept(
	ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler,
) (any, error) {
	for _, interceptor := range slices.Backward(r.interceptors) {
		next := handle
		handle = func(ctx context.Context, request any) (any, error) { return interceptor(ctx, request, info, next) }
	}
	return handle(ctx, request)
}

func (s *inProcess) dial() grpc.ClientConnInterface { return connection{s, &peer.Peer{}} }

// connection runs each call on its caller's goroutine. The provider tells callers apart by the pointer to the peer.
type connection struct {
	server *inProcess
	peer   *peer.Peer
}

func (c connection) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	if err := ctx.Err(); err != nil {
		return status.FromContextError(err).Err()
	}
	if !c.server.serves(method) {
		return status.Error(codes.Unimplemented, method)
	}
	ctx, cancel := context.WithTimeout(peer.NewContext(ctx, c.peer), callTimeout)
	defer cancel()
	answer, err := c.server.methods[method](ctx, request.(proto.Message))
	if err == nil {
		proto.Merge(reply.(proto.Message), answer.(proto.Message))
	}
	return err
}

func (connection) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, status.Error(codes.Unimplemented, "the protocols have no streams")
}
