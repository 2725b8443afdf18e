package usage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
)

const (
	// Name is that of the ConfigMap.
	Name = "doks-autoscaler-peaks"
	// A new format gets a new key.
	key = "v1.json"
)

// ErrDamaged means that a record was found, and cannot be used.
var ErrDamaged = errors.New("is damaged")

// Store is the ConfigMap of one namespace.
type Store struct {
	ConfigMaps typedv1.ConfigMapInterface
	ClusterID  string
}

// Load returns a new record if there is none of this cluster. With [ErrDamaged] it returns one too.
func (s Store) Load(ctx context.Context) (*Record, error) {
	m, err := s.ConfigMaps.Get(ctx, Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &Record{ClusterID: s.ClusterID}, nil
	}
	if err != nil {
		return nil, kube.ExplainConfigMap(err, Name)
	}
	return parse(m, s.ClusterID)
}

// Save replaces the stored record.
func (s Store) Save(ctx context.Context, r *Record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	err = kube.EditConfigMap(ctx, s.ConfigMaps, Name, func(m *corev1.ConfigMap) error {
		m.Data[key] = string(data)
		return nil
	})
	return kube.ExplainConfigMap(err, Name)
}

// Find returns the record of a cluster that was written last, or a new one. It looks in namespace if it may not look
// everywhere.
func Find(ctx context.Context, client kubernetes.Interface, namespace, clusterID string) (*Record, error) {
	newest := &Record{ClusterID: clusterID}
	// Whoever may not read our ConfigMaps is told so by each command that depends on the daemon.
	all, _ := kube.ConfigMapsNamed(ctx, client, namespace, Name)
	var damage error
	for _, m := range all {
		r, err := parse(&m, clusterID)
		damage = errors.Join(damage, err)
		if r.At.After(newest.At) {
			newest = r
		}
	}
	if len(newest.Series) > 0 {
		return newest, nil
	}
	return newest, damage
}

// parse checks a record like any input, as people can edit it.
func parse(m *corev1.ConfigMap, clusterID string) (*Record, error) {
	blank := &Record{ClusterID: clusterID}
	if m.Data[key] == "" {
		return blank, nil
	}
	var r Record
	err := json.Unmarshal([]byte(m.Data[key]), &r)
	if err == nil && (r.At.After(time.Now().Add(day)) || slices.ContainsFunc(r.Series, isUnsound)) {
		err = errors.New("its time or its figures are invalid")
	}
	if err != nil {
		return blank, fmt.Errorf("ConfigMap %s/%s %w: %w", m.Namespace, m.Name, ErrDamaged, err)
	}
	if r.ClusterID != clusterID {
		return blank, nil
	}
	return &r, nil
}

func isUnsound(s *Series) bool {
	if s == nil || len(s.Seconds) == 0 || len(s.Seconds) > Days || len(s.PeakMiB) != len(s.Seconds) ||
		len(s.MilliCPU) != len(s.Seconds) {
		return true
	}
	figures := slices.Concat(s.Seconds, s.PeakMiB, s.MilliCPU, []int64{s.KilledAtMiB})
	return slices.Min(figures) < 0 || slices.Max(figures) > MostPlausible
}

// MostPlausible is above any figure of usage, in each of its units.
const MostPlausible = 1e8
