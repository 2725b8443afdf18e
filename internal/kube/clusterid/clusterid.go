// Package clusterid finds the DOKS cluster that a Kubernetes API belongs to, by its nodes' pool label.
package clusterid

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
)

// nodeVariable is set from the downward API.
const nodeVariable = "NODE_NAME"

// The errors of Verify.
var (
	ErrOtherCluster = errors.New("the kubeconfig points at another cluster")
	ErrCannotTell   = errors.New(
		"nothing shows that the kubeconfig is that of the configured cluster; pass --kubeconfig",
	)
)

// errNoCluster marks the failures that waiting will not mend.
var errNoCluster = errors.New("set cluster_id in the cloud config")

// Find tries once. It looks at the pod's own node, or at any DOKS node if NODE_NAME is not set.
func Find(ctx context.Context, client kubernetes.Interface, api *doks.Client) (string, error) {
	pool, err := poolOfNode(ctx, client)
	if err != nil {
		return "", err
	}
	clusters, err := api.Clusters(ctx)
	if err != nil {
		return "", err
	}
	for _, cluster := range clusters {
		if slices.ContainsFunc(cluster.Pools, func(p doks.Pool) bool { return p.ID == pool }) {
			return cluster.ID, nil
		}
	}
	return "", fmt.Errorf(
		"no cluster that the token can see has this node's pool %s: use a token of the cluster's team, or %w",
		pool,
		errNoCluster,
	)
}

func poolOfNode(ctx context.Context, client kubernetes.Interface) (string, error) {
	options := metav1.ListOptions{LabelSelector: doksnode.LabelPoolID, Limit: 1}
	subject := "no node"
	if name := os.Getenv(nodeVariable); name != "" {
		options.FieldSelector = "metadata.name=" + name
		subject = "no node named " + name
	}
	nodes, err := client.CoreV1().Nodes().List(ctx, options)
	switch {
	case apierrors.IsForbidden(err):
		return "", fmt.Errorf("%w: allow it, or %w", err, errNoCluster)
	case err != nil:
		return "", fmt.Errorf("list the nodes: %w", err)
	case len(nodes.Items) == 0:
		return "", fmt.Errorf(
			"%s has the label %s, so this may not be a DOKS cluster: %w",
			subject,
			doksnode.LabelPoolID,
			errNoCluster,
		)
	}
	return nodes.Items[0].Labels[doksnode.LabelPoolID], nil
}

// Await is Find for a daemon: it keeps trying while either API fails, as a restart would not help.
func Await(ctx context.Context, client kubernetes.Interface, api *doks.Client, log logr.Logger) (string, error) {
	retry := wait.Backoff{Duration: time.Second, Factor: 2, Cap: 30 * time.Second, Steps: math.MaxInt}
	for {
		id, err := Find(ctx, client, api)
		if err == nil {
			log.Info("Found the cluster by its node's pool", "cluster", id)
			return id, nil
		}
		if errors.Is(err, errNoCluster) || ctx.Err() != nil {
			return "", fmt.Errorf("find the cluster: %w", err)
		}
		delay := retry.Step()
		log.Info("Warning: cannot find the cluster yet", "cause", err.Error(), "retryIn", delay)
		if err := doks.Sleep(ctx, delay); err != nil {
			return "", err
		}
	}
}

// Verify returns nil if a connection leads to the DOKS cluster with that id and those pools.
func Verify(ctx context.Context, conn *kube.Connection, id string, pools []string) error {
	if named := conn.EndpointCluster(); strings.EqualFold(named, id) {
		return nil
	} else if named != "" {
		return fmt.Errorf("%w than %s: its server is that of cluster %s", ErrOtherCluster, id, named)
	}
	hasNode := func(selector string) (bool, error) {
		nodes, err := conn.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: selector, Limit: 1})
		return err == nil && len(nodes.Items) > 0, err
	}
	ours, err := hasNode(doksnode.LabelPoolID + " in (" + strings.Join(pools, ",") + ")")
	others := false
	if err == nil && !ours {
		others, err = hasNode("")
	}
	switch {
	case ours:
		return nil
	case others:
		return fmt.Errorf("%w than %s: none of its Nodes is in one of that cluster's pools", ErrOtherCluster, id)
	case err == nil, apierrors.IsForbidden(err):
		return ErrCannotTell
	}
	return fmt.Errorf("list the nodes: %w", err)
}
