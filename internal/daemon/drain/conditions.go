package drain

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/buffers"
)

// conditions is what the controller last found out about its rights, upgrades and CapacityBuffers. It asks once in six
// loops.
type conditions struct {
	asking     bool
	answeredAt time.Time
	rights     rights
	// upgrading is the API's answer, unless upgradeErr is set.
	upgrading  bool
	upgradeErr error
	// buffers holds the pods of the CapacityBuffers, unless buffersErr is set.
	buffers    []*corev1.Pod
	buffersErr error
	// missing says which right to move pods, or to see them, the ServiceAccount lacks.
	missing string
}

// rights is what the ServiceAccount was last seen to be allowed.
type rights struct {
	lacking []kube.Right
	// skipsSuccessors is set if it may not create a pod as a dry run.
	skipsSuccessors bool
}

// checkConditions says why every move must be called off, and why none may begin. Where a right is missing, the
// autoscaler scales the consolidating pools down, as nothing else would.
func (c *Controller) checkConditions(viewErr error) (halt, unchecked string) {
	k := &c.conditions
	if !k.asking && time.Since(k.answeredAt) >= c.Flags.Loops(6) {
		c.askForConditions()
	}
	missing := ""
	if len(k.rights.lacking) > 0 {
		missing = "the ServiceAccount may not " + k.rights.lacking[0].String() + "; allow it, as the chart does"
	} else if apierrors.IsForbidden(viewErr) {
		missing = viewErr.Error()
	}
	if missing != k.missing && missing != "" {
		c.Log.Info(
			"Warning: scale-down is left to the autoscaler in the pools with consolidate-after, and no pod is moved",
			"why", missing,
		)
	}
	k.missing = missing
	c.Provider.SetConsolidating(missing == "")
	switch paused := c.Paused(); {
	case missing != "":
		return missing, ""
	case paused != nil:
		return paused.String(), ""
	case k.upgrading:
		return disruption.Upgrade, ""
	case k.upgradeErr != nil:
		return "", "it cannot tell whether the cluster is being upgraded: " + k.upgradeErr.Error()
	case k.buffersErr != nil:
		return "", "it " + k.buffersErr.Error()
	case time.Since(k.answeredAt) > c.Flags.Loops(12):
		return "", "it is checking its rights, and whether the cluster is being upgraded"
	}
	return "", ""
}

// allowsSpare reports whether a node that is bought for spare room would be left alone.
func (k conditions) allowsSpare() bool {
	return k.missing == "" && !k.answeredAt.IsZero() && !k.upgrading && k.upgradeErr == nil
}

func (c *Controller) askForConditions() {
	found := c.conditions
	c.conditions.asking = true
	c.tasks.start(func(ctx context.Context) func() {
		found.upgrading, found.upgradeErr = c.Upgrading(ctx)
		if c.Flags.Buffers {
			found.buffers, found.buffersErr = buffers.Pods(ctx, c.Client)
		}
		// Without an answer, the last one stands.
		if lacking, err := kube.Lacking(ctx, c.Client, "", kube.MoveRights()); err == nil {
			found.rights.lacking = lacking
		}
		createPods := []kube.Right{{Verb: "create", Resource: "pods"}}
		if lacking, err := kube.Lacking(ctx, c.Client, "", createPods); err == nil {
			found.rights.skipsSuccessors = len(lacking) > 0
		}
		return func() {
			found.answeredAt = time.Now()
			found.missing = c.conditions.missing
			c.conditions = found
		}
	})
}
