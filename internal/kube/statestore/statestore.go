// Package statestore keeps what the provider should not forget in a restart in a ConfigMap.
package statestore

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
)

const (
	// Name is that of the ConfigMap, whose other keys the store leaves alone.
	Name = "doks-autoscaler-state"
	// A new format gets a new key.
	key = "v1.json"
)

// Store is the ConfigMap in one namespace.
type Store struct{ ConfigMaps typedv1.ConfigMapInterface }

// Load returns nothing if the ConfigMap does not exist.
func (s Store) Load(ctx context.Context) ([]byte, error) {
	stored, err := s.ConfigMaps.Get(ctx, Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, kube.ExplainConfigMap(err, Name)
	}
	return []byte(stored.Data[key]), nil
}

// Save creates or updates the ConfigMap.
func (s Store) Save(ctx context.Context, data []byte) error {
	return kube.ExplainConfigMap(kube.EditConfigMap(ctx, s.ConfigMaps, Name, func(stored *corev1.ConfigMap) error {
		stored.Data[key] = string(data)
		return nil
	}), Name)
}
