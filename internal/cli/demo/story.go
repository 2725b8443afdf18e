package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/status"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

const loopInterval = 200 * time.Millisecond

// story plays the autoscaler's part, and prints what the provider answers.
type story struct {
	out      io.Writer
	client   protos.CloudProviderClient
	expander protos.ExpanderClient
	provider *adapter.Provider
	sim      *dokstest.Simulator
	pool     *dokstest.Pool
}

func (s story) tell(ctx context.Context) error {
	s.say("The real provider, called over gRPC, against a simulated DigitalOcean API.")
	s.say("\n1. Pools are found by their tags")
	if err := s.showPools(ctx); err != nil {
		return err
	}

	s.say("\n2. Scale-up: the autoscaler asks pool web for 2 more nodes, and placeholders stand in until they come")
	if err := s.increase(ctx, 2); err != nil {
		return err
	}
	nodes, err := s.watch(ctx, s.pool.ID())
	if err != nil {
		return err
	}

	s.say("\n3. Limits hold: it asks for 2 more")
	if err = s.increase(ctx, 2); err == nil {
		return errors.New("the provider let the pool grow past its max")
	}
	s.say("   refused: %s", status.Convert(err).Message())

	s.say("\n4. Scale-down: it no longer needs the 2 new nodes")
	request := &protos.NodeGroupDeleteNodesRequest{Id: s.pool.ID()}
	for _, n := range nodes[len(nodes)-2:] {
		request.Nodes = append(request.Nodes, &protos.ExternalGrpcNode{ProviderID: n.GetId()})
	}
	if _, err := s.client.NodeGroupDeleteNodes(ctx, request); err != nil {
		return err
	}
	if _, err := s.watch(ctx, s.pool.ID()); err != nil {
		return err
	}

	s.say("\n5. Sizes: a pod of 1 CPU and 2 GiB waits for pool apps, whose tag allows any size of the family s")
	if err := s.pickSize(ctx); err != nil {
		return err
	}

	o := s.sim.Outcomes()
	s.say(
		"\nThe simulator counted %d Droplets bought, %d nodes deleted by name and %d running nodes lost.",
		o.Bought.API,
		o.Deleted,
		o.Lost.API,
	)
	return nil
}

func (s story) say(format string, args ...any) { fmt.Fprintf(s.out, format+"\n", args...) }

func (s story) showPools(ctx context.Context) error {
	reply, err := s.client.NodeGroups(ctx, &protos.NodeGroupsRequest{})
	if err != nil {
		return err
	}
	groups := reply.GetNodeGroups()
	for _, pool := range s.provider.Status().Pools {
		if i := slices.IndexFunc(groups, func(g *protos.NodeGroup) bool { return g.GetId() == pool.ID }); i >= 0 {
			s.say(
				"   %-7s scaled from %d to %d nodes, by its tags %s",
				pool.Name,
				groups[i].GetMinSize(),
				groups[i].GetMaxSize(),
				strings.Join(pool.Settings.Tags(pooltags.Prefix), ", "),
			)
			continue
		}
		verdict := "left alone"
		if pool.Notes[0].Reason == nodepools.ReasonInvalidTags {
			verdict = "refused"
		}
		s.say("   %-7s %s: %s", pool.Name, verdict, pool.Notes[0].Message)
	}
	return nil
}

func (s story) increase(ctx context.Context, delta int32) error {
	_, err := s.client.NodeGroupIncreaseSize(ctx, &protos.NodeGroupIncreaseSizeRequest{Id: s.pool.ID(), Delta: delta})
	return err
}

// watch loops until every instance runs, printing each change, and returns the instances.
func (s story) watch(ctx context.Context, id string) ([]*protos.Instance, error) {
	start := time.Now()
	last := ""
	for {
		target, targetErr := s.client.NodeGroupTargetSize(ctx, &protos.NodeGroupTargetSizeRequest{Id: id})
		nodes, nodesErr := s.client.NodeGroupNodes(ctx, &protos.NodeGroupNodesRequest{Id: id})
		if err := errors.Join(targetErr, nodesErr); err != nil {
			return nil, err
		}
		line, settled := describe(nodes.GetInstances())
		if line != last {
			s.say("   %3.1fs  target %d  %s", time.Since(start).Seconds(), target.GetTargetSize(), line)
			last = line
		}
		if settled {
			return nodes.GetInstances(), nil
		}
		if err := doks.Sleep(ctx, loopInterval); err != nil {
			return nil, err
		}
		if _, err := s.client.Refresh(ctx, &protos.RefreshRequest{}); err != nil {
			return nil, err
		}
	}
}

func describe(instances []*protos.Instance) (line string, settled bool) {
	settled = true
	for _, in := range instances {
		state := in.GetStatus().GetInstanceState()
		settled = settled && state == protos.InstanceStatus_instanceRunning
		name := "droplet " + strings.TrimPrefix(in.GetId(), doksnode.ProviderID(""))
		if _, ok := doksnode.PlaceholderPool(in.GetId()); ok {
			name = "placeholder " + in.GetId()[len(in.GetId())-4:]
		}
		line += fmt.Sprintf("[%s %s] ", name, strings.ToLower(strings.TrimPrefix(state.String(), "instance")))
	}
	return strings.TrimSpace(line), settled
}
