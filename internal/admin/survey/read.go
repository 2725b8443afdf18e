package survey

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/buffers"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

// ReadCluster opens the session, and reads both APIs. A further call costs two requests to DigitalOcean.
func (s *Session) ReadCluster(ctx context.Context) (*Cluster, error) {
	if err := s.openOrRefresh(ctx); err != nil {
		return nil, err
	}
	k := s.Kubernetes(ctx)
	if k.Err != nil {
		return nil, k.Err
	}
	f := Facts{DOKS: s.DOKS, Operators: k.Operators}
	var listErr error
	var listing sync.WaitGroup
	listing.Go(func() { f.Objects, listErr = view.Once(s.conn.Client).Objects(ctx) })
	pools, err := s.Pools(ctx)
	if err == nil && len(s.market.Sizes) == 0 {
		s.market = readMarket(ctx, s.API, s.DOKS)
	}
	listing.Wait()
	if err != nil {
		return nil, err
	}
	if listErr != nil {
		return nil, listErr
	}
	f.Pools = pools
	f.Market = s.market
	flags := f.noteInstallation(k)
	if flags.Buffers {
		if f.Objects.Buffers, err = buffers.Pods(ctx, s.conn.Client); err != nil {
			return nil, err
		}
	}
	s.refine(ctx, &f.Objects, pools)
	c := NewCluster(f, flags, time.Now())
	c.Kube = k
	return c, ctx.Err()
}

func (s *Session) openOrRefresh(ctx context.Context) error {
	if s.DOKS.ID == "" {
		return s.Open(ctx)
	}
	fresh, err := s.API.Cluster(ctx, s.DOKS.ID)
	if err == nil {
		s.DOKS = fresh
	}
	return err
}

// noteInstallation notes how we are installed, and returns the autoscaler's flags.
func (f *Facts) noteInstallation(k *Kubernetes) drain.Flags {
	var argv []string
	document := f.Pools.Daemon.Document
	if document != nil {
		argv = document.Flags
	}
	own, deployed := k.Own()
	if deployed {
		f.OwnDeployment = own.Deployment.UID
	}
	f.FlagsAssumed = document == nil && !deployed
	f.Installed = document != nil || deployed && own.Running() && !own.DryRun()
	return drain.ParseFlags(slices.Concat(argv, own.Container.Command, own.Container.Args))
}

// refine adds what the daemon's moves go by where it can be had. They do without it too, so a failure is no error.
func (s *Session) refine(ctx context.Context, o *objects.Set, pools Pools) {
	ctx, cancel := context.WithTimeout(ctx, briefTimeout)
	defer cancel()
	o.Use.Nodes, _ = s.conn.NodeUse(ctx)
	s.record, s.recordErr = usage.Find(ctx, s.conn.Client, s.homeNamespace(), s.DOKS.ID)
	o.Use.Peaks = s.record.Peaks()
	if slices.ContainsFunc(pools.All, func(pool Pool) bool { return state.NeedsAutoscalers(pool.PoolStatus) }) {
		o.Autoscalers, _ = view.Once(s.conn.Client).Autoscalers(ctx)
	}
}
