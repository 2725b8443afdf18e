package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
)

// RetryOnRace repeats a write that another writer got ahead of.
func RetryOnRace(write func() error) (err error) {
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	// OnError takes a write's timeout for the end of its own tries, and would report it as a success.
	_ = retry.OnError(retry.DefaultRetry, raced, func() error {
		err = write()
		return err
	})
	return err
}

// EditConfigMap changes a ConfigMap, or creates it as ours. edit gets one whose Data is not nil.
func EditConfigMap(
	ctx context.Context,
	configMaps typedv1.ConfigMapInterface,
	name string,
	edit func(*corev1.ConfigMap) error,
) error {
	return RetryOnRace(func() error {
		stored, err := configMaps.Get(ctx, name, metav1.GetOptions{})
		missing := apierrors.IsNotFound(err)
		if missing {
			stored = &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{
					Name:   name,
					Labels: map[string]string{"app.kubernetes.io/managed-by": "doks-autoscaler"},
				},
			}
		} else if err != nil {
			return err
		}
		if stored.Data == nil {
			stored.Data = map[string]string{}
		}
		if err := edit(stored); err != nil {
			return err
		}
		if !missing {
			_, err = configMaps.Update(ctx, stored, metav1.UpdateOptions{})
			return err
		}
		created, err := configMaps.Create(ctx, stored, metav1.CreateOptions{})
		if err == nil {
			stored.UID = created.UID // for the caller's Events
		}
		return err
	})
}

// ExplainConfigMap adds to a refusal the rights that keeping a ConfigMap takes.
func ExplainConfigMap(err error, name string) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%w; allow the ServiceAccount to get, create and update ConfigMap %s", err, name)
	}
	return err
}

// ConfigMapsNamed returns the ConfigMaps of a name in all namespaces, or in one if it may not look everywhere.
func ConfigMapsNamed(
	ctx context.Context,
	client kubernetes.Interface,
	namespace, name string,
) ([]corev1.ConfigMap, error) {
	list, err := client.CoreV1().
		ConfigMaps(metav1.NamespaceAll).
		List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
	if err == nil {
		return slices.DeleteFunc(list.Items, func(m corev1.ConfigMap) bool { return m.Name != name }), nil
	}
	if one, getErr := client.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{}); getErr == nil {
		return []corev1.ConfigMap{*one}, nil
	}
	return nil, err
}
