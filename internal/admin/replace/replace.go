// Package replace asks the daemon to replace one node, and follows it there.
package replace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/suggest"
)

// Plan is what the daemon will do. Scripts rely on its JSON names.
type Plan struct {
	Node string `json:"node"`
	Pool string `json:"pool"`
	Size string `json:"size"`
	// Buys is false if a node has been ordered since this one broke down, and no other is needed.
	Buys bool `json:"buys"`
	// InPlace is set if the pool cannot grow, so that the new node comes only once this one has gone.
	InPlace bool `json:"inPlace"`
	// HourlyPrice is that of one node, in USD.
	HourlyPrice float64  `json:"hourlyPrice"`
	Pods        []string `json:"pods"`
	// Risks names the workloads that are down for a while, and what is lost.
	Risks []string `json:"risks"`
	// UnderWay is set if a move takes the node already, or a request waits.
	UnderWay bool `json:"underWay"`

	consent rules.Consent
}

// NewPlan plans the repair as the daemon will, and fails with what stops it.
func NewPlan(c *survey.Cluster, name string, consent rules.Consent, invocation advice.Invocation) (Plan, error) {
	n := c.Node(name)
	if err := check(c, n, name, invocation); err != nil {
		return Plan{}, err
	}
	pool := c.Pool[n.Offering]
	record := disruption.RecordOn(n.Node)
	_, requested := n.Annotations[doksnode.Replace]
	plan := Plan{
		Node:        name,
		Pool:        pool.Name,
		Size:        pool.Size,
		HourlyPrice: pool.HourlyPrice,
		Pods:        []string{},
		Risks:       []string{},
		UnderWay:    requested || isRemoving(record),
		consent:     consent,
	}
	pods := n.LongLived()
	var waiting []types.UID
	if !plan.UnderWay {
		move, causes := disruption.PlanRepair(c.State, n, consent)
		if move == nil {
			return Plan{}, refusal(c, n, causes, invocation)
		}
		plan.Buys = len(move.Buys) > 0
		plan.InPlace = move.InPlace
		waiting = move.Waiting()
	}
	for _, pod := range pods {
		plan.Pods = append(plan.Pods, pod.String())
	}
	for _, pod := range n.Movable() {
		for _, risk := range []string{outageOf(c, pod, waiting), lossOf(pod, consent)} {
			if risk != "" && !slices.Contains(plan.Risks, risk) {
				plan.Risks = append(plan.Risks, risk)
			}
		}
	}
	return plan, nil
}

// isRemoving reports whether a move is going to remove its node.
func isRemoving(r *disruption.Record) bool {
	return r != nil && r.Failure == nil && !r.YieldsToRequest()
}

func check(c *survey.Cluster, n *cluster.Node, name string, invocation advice.Invocation) error {
	switch daemon := c.Pools.Daemon; {
	case n == nil:
		var names []string
		for _, other := range c.Nodes {
			names = append(names, other.Name)
		}
		return fmt.Errorf("the cluster has no node %q; did you mean %q?", name, suggest.Nearest(name, names))
	case n.Offering == cluster.NoOffering || c.Pool[n.Offering].Owner != nodepools.OwnerThis:
		return fmt.Errorf(
			"node %s is in no pool that we scale; this shows how to opt one in:\n  %s",
			name,
			invocation.Self("why", "node", name),
		)
	case n.Deleted || doksnode.HasTaint(n.Node, doksnode.TaintToBeDeleted):
		return fmt.Errorf("node %s is being removed already", name)
	case daemon.Document == nil:
		return fmt.Errorf(
			"only a running daemon can replace a node, and %s; see:\n  %s",
			daemon.Unknown,
			invocation.Self("doctor"),
		)
	case daemon.Document.AutoscalerDrains:
		return fmt.Errorf("the daemon lacks the rights to move pods; see:\n  %s", invocation.Self("doctor"))
	}
	return nil
}

func outageOf(c *survey.Cluster, pod *cluster.Pod, waiting []types.UID) string {
	switch {
	case !pod.Ready(), pod.IsTask():
	case slices.Contains(waiting, pod.UID):
		return pod.Workload.String() + " may lack a replica until the new node has started."
	case pod.HasClaims():
		return "The pod of " + pod.Workload.String() + " is " + advice.VolumeRisk + "."
	case pod.Workload.Available() == 1 && pod.Workload.Kind != "Pod" && !rules.Surges(c.Flags, pod):
		return pod.Workload.String() + " has one replica, and may be down until its replacement pod is ready."
	}
	return ""
}

func lossOf(pod *cluster.Pod, consent rules.Consent) string {
	switch {
	case consent.Forces(pod):
		return "Pod " + pod.String() + " has no controller, and will not come back."
	case consent.DeleteEmptyDirData && !pod.IsTask() && len(drain.LocalVolumes(pod)) > 0:
		return "Pod " + pod.String() + " loses what it keeps in " + strings.Join(drain.LocalVolumes(pod), ", ") + "."
	}
	return ""
}

func refusal(c *survey.Cluster, n *cluster.Node, causes []rules.Blocker, invocation advice.Invocation) error {
	lines := []string{"node " + n.Name + " cannot be replaced now:"}
	for _, b := range causes {
		r := invocation.Remedy(c, n, b)
		head := c.Head(n.Offering)
		_, stopped := state.StopsGrowth(c.Pool[n.Offering].PoolStatus)
		if b.Cause == rules.AtMax && !stopped && !head.FromFlag {
			r.Command = invocation.Set(
				c.Pools,
				head,
				advice.Limit(pooltags.Max, max(head.ConfiguredMax, head.Target)+1),
			)
		}
		if flag := flagThatLifts(c, n, b); flag != "" {
			r.Change = "pass " + flag + " to accept that loss"
			r.Risk = ""
			r.Command = invocation.Self("replace", n.Name, flag)
		}
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%s; %s. %s", b, r.Change, r.Risk), " "), "  "+r.Command)
	}
	return errors.New(strings.Join(lines, "\n"))
}

// flagThatLifts returns the flag of the command that would end a blocker, or "".
func flagThatLifts(c *survey.Cluster, n *cluster.Node, b rules.Blocker) string {
	isBlockedWith := func(consent rules.Consent) bool {
		judged := rules.Case{Rules: c.Rules, Removal: rules.ForRepair, Node: n, Consent: consent}
		return slices.ContainsFunc(rules.All().Blockers(judged), func(other rules.Blocker) bool {
			return other.Cause == b.Cause && other.Namespace == b.Namespace && other.Name == b.Name
		})
	}
	if !isBlockedWith(rules.Consent{}) {
		return ""
	}
	for _, consent := range []rules.Consent{{DeleteEmptyDirData: true}, {Force: true}} {
		if !isBlockedWith(consent) {
			return "--" + consent.Request()
		}
	}
	return ""
}

const (
	poll = 2 * time.Second
	// takeUpWithin is how long a request may be gone from its Node with no move in its place.
	takeUpWithin = time.Minute
)

// Run makes the request unless one is under way, and says what happens until the Node is gone. Ending ctx does not end
// the move.
func Run(ctx context.Context, c *survey.Cluster, plan Plan, say func(string)) error {
	nodes := c.Kube.Client.CoreV1().Nodes()
	f := follower{Cluster: c, seenAt: time.Now()}
	if !plan.UnderWay {
		err := kube.EditNode(ctx, nodes, plan.Node, func(node *corev1.Node) {
			f.earlier = node.Annotations[doksnode.Move]
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, doksnode.Replace, plan.consent.Request())
		})
		if err != nil {
			return fmt.Errorf("the request needs get and patch on the Node: %w", err)
		}
	}
	for said := ""; ; {
		node, err := nodes.Get(ctx, plan.Node, metav1.GetOptions{})
		if apierrors.IsNotFound(err) && !f.begun {
			return fmt.Errorf(
				"node %s has gone before the daemon began to replace it; the autoscaler buys another if its pods "+
					"need one",
				plan.Node,
			)
		}
		if apierrors.IsNotFound(err) {
			return nil
		}
		// The move goes on while Kubernetes cannot be reached.
		progress := "Waiting for Kubernetes to answer."
		if err == nil {
			if progress, err = f.progress(ctx, node); err != nil {
				return err
			}
		}
		if progress != said && ctx.Err() == nil {
			said = progress
			say(progress)
		}
		if doks.Sleep(ctx, poll) != nil {
			return fmt.Errorf(
				"this command has stopped waiting, but the daemon continues the replacement; run the command again "+
					"to follow it: %w",
				ctx.Err(),
			)
		}
	}
}

type follower struct {
	*survey.Cluster
	// earlier is the record of a move from before the request, and seenAt when the request or its move last showed.
	earlier string
	seenAt  time.Time
	// begun is set once a move has been seen to take the node.
	begun bool
}

func (f *follower) progress(ctx context.Context, node *corev1.Node) (string, error) {
	record := disruption.RecordOn(node)
	document, _ := status.Find(ctx, f.Kube.Client, f.Kube.Namespace, f.DOKS.ID) // it only adds detail
	told := cmp.Or(document, &status.Document{}).Nodes[node.Name]
	switch _, requested := node.Annotations[doksnode.Replace]; {
	case requested && !isRemoving(record):
		f.seenAt = time.Now()
		f.earlier = node.Annotations[doksnode.Move]
		return strings.TrimSuffix("Waiting for the daemon to begin, as "+told.Repair, ", as ") + ".", nil
	case record == nil || node.Annotations[doksnode.Move] == f.earlier:
		if time.Since(f.seenAt) > takeUpWithin {
			return "", errors.New(
				"the daemon has dropped the request, as it does if it is stopped before it has ordered the node; run " +
					"the command again",
			)
		}
		return "Waiting for the daemon to begin.", nil
	case record.Failure != nil:
		return "", errors.New("the node was not replaced: " + record.Failure.Why)
	}
	f.seenAt = time.Now()
	f.begun = true
	if told.Move == "" && record.Left > 0 {
		return "Waiting for the drained node to go.", nil
	}
	return "The move is under way, and " + cmp.Or(told.Move, "it waits for its first step") + ".", nil
}
