// Package priorities keeps the priority expander's ConfigMap in step with the pools' priority tags.
package priorities

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
)

const (
	// The expander fixes the name and the key.
	configMapName = "cluster-autoscaler-priority-expander"
	dataKey       = "priorities"

	ownerLabel = "app.kubernetes.io/managed-by"
	owner      = "doks-autoscaler"

	// retryInterval paces requests after a failure.
	retryInterval = 10 * time.Second
)

// Keeper writes the ConfigMap. It is not safe for concurrent use.
type Keeper struct {
	// Check can stop a write.
	Check func(context.Context) error

	configMaps typedv1.ConfigMapInterface
	status     func() nodepools.Status
	log        logr.Logger

	applied time.Time // the listing that was last acted on
	retryAt time.Time
	warned  string
}

// New returns a Keeper for the autoscaler's namespace.
func New(
	client kubernetes.Interface,
	namespace string,
	status func() nodepools.Status,
	log logr.Logger,
) (*Keeper, error) {
	if namespace == metav1.NamespaceSystem {
		return nil, errors.New(
			"the priority ConfigMap in kube-system belongs to DOKS; run the autoscaler in a namespace of its own",
		)
	}
	return &Keeper{
		Check:      func(context.Context) error { return nil },
		configMaps: client.CoreV1().ConfigMaps(namespace),
		status:     status,
		log:        log.WithValues("configMap", namespace+"/"+configMapName),
	}, nil
}

// Sync acts once on each listing of the pools, and logs a failure once.
func (k *Keeper) Sync(ctx context.Context) {
	status := k.status()
	if status.ListedAt.Equal(k.applied) || time.Now().Before(k.retryAt) {
		return
	}
	err := kube.RetryOnRace(func() error {
		return k.write(ctx, rulesFor(slices.Concat(status.Pools, status.Uncreated)))
	})
	if err == nil {
		k.applied = status.ListedAt
		k.warned = ""
		return
	}
	k.retryAt = time.Now().Add(retryInterval)
	if ctx.Err() == nil && err.Error() != k.warned {
		k.warned = err.Error()
		k.log.Info("Warning: priority tags are not applied", "cause", k.warned)
	}
}

func (k *Keeper) write(ctx context.Context, want rules) error {
	encoded, err := want.encode()
	if err != nil {
		return err
	}
	current, err := k.configMaps.Get(ctx, configMapName, metav1.GetOptions{})
	ours := err == nil && current.Labels[ownerLabel] == owner
	data := map[string]string{dataKey: string(encoded)}
	switch {
	case ours && current.Data[dataKey] == data[dataKey]:
		return nil
	case ours:
		current.Data = data
		if err = k.Check(ctx); err == nil {
			_, err = k.configMaps.Update(ctx, current, metav1.UpdateOptions{FieldManager: owner})
		}
	case len(want) == 0 && (err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err)):
		// Without tags we need no ConfigMap and no rights, and a hand-kept one is the user's choice.
		return nil
	case err == nil:
		return errors.New("the ConfigMap was made by someone else and is left alone; delete it to let the tags decide")
	case apierrors.IsNotFound(err):
		if err := k.Check(ctx); err != nil {
			return err
		}
		_, err = k.configMaps.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: configMapName, Labels: map[string]string{ownerLabel: owner}},
			Data:       data,
		}, metav1.CreateOptions{FieldManager: owner})
	}
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%w; allow the ServiceAccount to get, create and update it", err)
	}
	if err == nil {
		k.log.Info("Updated the priorities", "pools", map[int][]string(want))
	}
	return err
}
