// Package listeners opens the daemon's gRPC and HTTP addresses, and closes them together.
package listeners

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

const (
	drainPoll = 20 * time.Millisecond
	// A fixed window turns off gRPC's bandwidth probes, which add a ping to most calls.
	window = 1 << 20
	// Standing workers keep their grown stacks; a goroutine per call grows a new one each time.
	workers = 4
)

// Group is the servers of one process. Only Failed may be called concurrently.
type Group struct {
	log  logr.Logger
	grpc []*grpc.Server
	http []*http.Server

	failed  chan error
	running sync.WaitGroup
	calls   atomic.Int32 // under way
}

// NewGroup returns a group without servers.
func NewGroup(log logr.Logger) *Group { return &Group{log: log, failed: make(chan error, 1)} }

// GRPC serves what register adds, on host:port or unix:///path.
func (g *Group) GRPC(
	address string,
	security Security,
	register func(*grpc.Server),
	options ...grpc.ServerOption,
) (net.Addr, error) {
	options = append(options, grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window),
		grpc.NumStreamWorkers(workers), grpc.UnaryInterceptor(g.count))
	if security.mutualTLS() {
		config, err := security.tlsConfig(g.log)
		if err != nil {
			return nil, err
		}
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	}
	listener, err := listen(address, security)
	if err != nil {
		return nil, err
	}
	server := grpc.NewServer(options...)
	register(server)
	g.grpc = append(g.grpc, server)
	g.serve(server.Serve, listener)
	return listener.Addr(), nil
}

// HTTP serves a handler on host:port.
func (g *Group) HTTP(address string, handler http.Handler) (net.Addr, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	g.http = append(g.http, server)
	g.serve(server.Serve, listener)
	return listener.Addr(), nil
}

func (g *Group) count(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	g.calls.Add(1)
	defer g.calls.Add(-1)
	return handle(ctx, req)
}

func (g *Group) serve(serve func(net.Listener) error, listener net.Listener) {
	g.running.Go(func() {
		err := serve(listener)
		if err != nil && !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, grpc.ErrServerStopped) {
			select {
			case g.failed <- err:
			default: // the first failure ends the process
			}
		}
	})
}

// Failed delivers the error that ends a listener.
func (g *Group) Failed() <-chan error { return g.failed }

// Stop lets the calls under way finish, so that no write is left in doubt, and closes every listener.
func (g *Group) Stop() {
	for _, server := range g.grpc {
		g.running.Go(server.GracefulStop)
	}
	// Streams, such as a health watch, never end by themselves, so only the other calls are awaited.
	for time.Sleep(drainPoll); g.calls.Load() > 0; {
		time.Sleep(drainPoll)
	}
	time.Sleep(drainPoll) // for the last reply to be flushed
	for _, server := range g.grpc {
		server.Stop()
	}
	for _, server := range g.http {
		_ = server.Close() // nothing is lost with a scrape
	}
	g.running.Wait()
}
