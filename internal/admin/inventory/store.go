package inventory

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

const (
	// ConfigMapName is the default name of the record.
	ConfigMapName = "doks-autoscaler-inventory"
	// Key is the entry of the ConfigMap that holds the snapshot.
	Key = "inventory.yaml"
)

// Encode returns the stored form of a snapshot.
func Encode(s Snapshot) ([]byte, error) { return output.MarshalYAML(s) }

// Decode opens a stored snapshot. It ignores fields that a later release has added.
func Decode(data []byte) (Snapshot, error) {
	var s Snapshot
	if err := yaml.Unmarshal(data, &s); err != nil {
		return Snapshot{}, fmt.Errorf("it is not an inventory: %w", err)
	}
	if s.APIVersion != APIVersion {
		return Snapshot{}, fmt.Errorf("it has apiVersion %q, and this release knows only %s", s.APIVersion, APIVersion)
	}
	return s, nil
}

// Load reads the snapshot in a ConfigMap.
func Load(ctx context.Context, configMaps corev1client.ConfigMapInterface, name string) (Snapshot, error) {
	stored, err := configMaps.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return Snapshot{}, err
	}
	return open(stored)
}

func open(stored *corev1.ConfigMap) (Snapshot, error) {
	text, ok := stored.Data[Key]
	if !ok {
		return Snapshot{}, errors.New("it has no entry " + Key)
	}
	return Decode([]byte(text))
}

// Save creates or updates the ConfigMap. It replaces nothing that it cannot read,
// and no complete snapshot with one that has gaps.
func Save(ctx context.Context, configMaps corev1client.ConfigMapInterface, name string, s Snapshot) error {
	return save(ctx, configMaps, name, s, false)
}

// ErrKept means that there is a snapshot already.
var ErrKept = errors.New("an earlier snapshot exists")

// SaveFirst is Save, but returns [ErrKept] in place of replacing anything.
func SaveFirst(ctx context.Context, configMaps corev1client.ConfigMapInterface, name string, s Snapshot) error {
	return save(ctx, configMaps, name, s, true)
}

func save(ctx context.Context, configMaps corev1client.ConfigMapInterface, name string, s Snapshot, keep bool) error {
	data, err := Encode(s)
	if err != nil {
		return err
	}
	if len(data) > corev1.MaxSecretSize {
		return fmt.Errorf(
			"the snapshot takes %d KiB, more than a ConfigMap holds; keep the output of -o yaml in a file instead",
			len(data)>>10,
		)
	}
	return kube.EditConfigMap(ctx, configMaps, name, func(stored *corev1.ConfigMap) error {
		if _, taken := stored.Data[Key]; taken && keep {
			return ErrKept
		}
		if err := replace(stored, s, data); err != nil {
			return fmt.Errorf("it was left as it is: %w; delete it, or choose another name with --configmap", err)
		}
		return nil
	})
}

func replace(stored *corev1.ConfigMap, s Snapshot, data []byte) error {
	if _, taken := stored.Data[Key]; taken {
		old, err := open(stored)
		if err != nil {
			return err
		}
		if len(s.Gaps) > 0 && len(old.Gaps) == 0 {
			return errors.New("it holds a complete snapshot, and the new one has gaps")
		}
	}
	stored.Data[Key] = string(data)
	return nil
}
