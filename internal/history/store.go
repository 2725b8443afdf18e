package history

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/invoice"
)

// The names of the two ConfigMaps.
const (
	UsageName     = "doks-autoscaler-usage"
	DecisionsName = "doks-autoscaler-decisions"
)

// A new format gets a new key. A text that cannot be used is moved to the other key, and is not lost.
const key, setAsideKey = "v1.json", "set-aside.json"

// MostDecisions is how many are kept, unless they take more than mostBytes.
const MostDecisions, mostBytes = 500, 256 << 10

// Decisions holds the latest, the oldest first.
type Decisions struct {
	ClusterID string              `json:"clusterID"`
	All       []decision.Decision `json:"decisions"`
	// DroppedUntil is the time of the newest one that has had to make room.
	DroppedUntil time.Time `json:"droppedUntil,omitzero"`
}

// Store is the two ConfigMaps of one namespace.
type Store struct {
	ConfigMaps typedv1.ConfigMapInterface
	ClusterID  string
}

// ErrDamaged means that a record was found, and cannot be used.
var ErrDamaged = errors.New("is damaged")

var errOtherCluster = errors.New("it is that of another cluster")

// LoadUsage returns a new record if there is none. With [ErrDamaged] it returns one too.
func (s Store) LoadUsage(ctx context.Context) (*Usage, error) {
	m, err := s.ConfigMaps.Get(ctx, UsageName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &Usage{ClusterID: s.ClusterID}, nil
	}
	if err != nil {
		return nil, kube.ExplainConfigMap(err, UsageName)
	}
	return parseUsage(m, s.ClusterID)
}

// SaveUsage replaces the stored record.
func (s Store) SaveUsage(ctx context.Context, u *Usage) error {
	data, err := json.Marshal(u)
	if err != nil {
		return err
	}
	return kube.ExplainConfigMap(kube.EditConfigMap(ctx, s.ConfigMaps, UsageName, func(m *corev1.ConfigMap) error {
		if _, damage := parseUsage(m, s.ClusterID); damage != nil {
			m.Data[setAsideKey] = m.Data[key]
		}
		m.Data[key] = string(data)
		return nil
	}), UsageName)
}

// Append adds decisions to the stored ones, and drops the oldest that there is no room for. It returns the ConfigMap.
func (s Store) Append(ctx context.Context, more []decision.Decision) (stored *corev1.ConfigMap, err error) {
	err = kube.EditConfigMap(ctx, s.ConfigMaps, DecisionsName, func(m *corev1.ConfigMap) error {
		kept, damage := parseDecisions(m, s.ClusterID)
		if damage != nil {
			m.Data[setAsideKey] = m.Data[key]
		}
		for _, d := range more {
			// A write that seemed to fail may have been applied.
			d = storable(d)
			if !slices.ContainsFunc(kept.All, func(old decision.Decision) bool {
				return old.At.Equal(d.At) && old.What == d.What && slices.Equal(old.Nodes, d.Nodes)
			}) {
				kept.All = append(kept.All, d)
			}
		}
		data, err := kept.encode()
		stored = m
		m.Data[key] = string(data)
		return err
	})
	return stored, kube.ExplainConfigMap(err, DecisionsName)
}

// storable bounds the texts, which may quote the API.
func storable(d decision.Decision) decision.Decision {
	d.At = d.At.UTC()
	d.What = fmt.Sprintf("%.300s", doks.Redact(d.What))
	d.Why = fmt.Sprintf("%.600s", doks.Redact(d.Why))
	d.HourlyChange = math.Round(d.HourlyChange*1e5) / 1e5
	return d
}

func (d *Decisions) encode() ([]byte, error) {
	for drop := len(d.All) - MostDecisions; ; drop = 1 + len(d.All)/20 {
		if drop > 0 {
			d.DroppedUntil = d.All[drop-1].At
			d.All = d.All[drop:]
		}
		if data, err := json.Marshal(d); err != nil || len(data) <= mostBytes {
			return data, err
		}
	}
}

// Found is what a command finds of a cluster's history. Without one, Namespace is empty and both records are new.
type Found struct {
	Namespace string
	Usage     *Usage
	Decisions *Decisions
	// Err says what could not be read, if anything.
	Err error
}

// Find returns the history that was written last. It looks in namespace if it may not look everywhere.
func Find(ctx context.Context, client kubernetes.Interface, namespace, clusterID string) Found {
	f := Found{Usage: &Usage{ClusterID: clusterID}, Decisions: &Decisions{ClusterID: clusterID}}
	all, err := kube.ConfigMapsNamed(ctx, client, namespace, UsageName)
	for _, m := range all {
		switch u, damage := parseUsage(&m, clusterID); {
		case damage != nil:
			err = damage
		case u.At.After(f.Usage.At):
			f.Namespace = m.Namespace
			f.Usage = u
		}
	}
	if f.Namespace == "" {
		f.Err = err
	}
	m, err := client.CoreV1().ConfigMaps(cmp.Or(f.Namespace, namespace)).Get(ctx, DecisionsName, metav1.GetOptions{})
	if err == nil {
		f.Decisions, err = parseDecisions(m, clusterID)
	}
	if !apierrors.IsNotFound(err) {
		f.Err = cmp.Or(f.Err, err)
	}
	return f
}

func parseUsage(m *corev1.ConfigMap, clusterID string) (*Usage, error) {
	return parse(m, Usage{ClusterID: clusterID}, func(u *Usage) error {
		if u.ClusterID != clusterID {
			return errOtherCluster
		}
		return u.check()
	})
}

func parseDecisions(m *corev1.ConfigMap, clusterID string) (*Decisions, error) {
	return parse(m, Decisions{ClusterID: clusterID}, func(d *Decisions) error {
		if d.ClusterID != clusterID {
			return errOtherCluster
		}
		return nil
	})
}

// parse checks a record like any input, as people can edit it. It returns the blank one in place of one that is missing
// or damaged.
func parse[T any](m *corev1.ConfigMap, blank T, check func(*T) error) (*T, error) {
	if m.Data[key] == "" {
		return &blank, nil
	}
	var record T
	err := json.Unmarshal([]byte(m.Data[key]), &record)
	if err == nil {
		err = check(&record)
	}
	if err != nil {
		return &blank, fmt.Errorf("ConfigMap %s/%s %w: %w", m.Namespace, m.Name, ErrDamaged, err)
	}
	return &record, nil
}

func (u *Usage) check() error {
	if u.At.After(time.Now().Add(day)) {
		return errors.New("its time is in the future")
	}
	var pools []*PoolUsage
	for _, m := range u.Months {
		if m == nil || !plausibleDays(m.Days) || !plausibleDays(m.Waits.Days) {
			return errors.New("a month is invalid")
		}
		pools = slices.AppendSeq(pools, maps.Values(m.Pools))
	}
	if r := u.DryRun; r != nil {
		pools = slices.AppendSeq(slices.AppendSeq(pools, maps.Values(r.Actual)), maps.Values(r.WouldBe))
	}
	if slices.ContainsFunc(pools, func(p *PoolUsage) bool {
		return p == nil || !plausible(p.Earlier) || !plausibleUsage(p.Rate, p.Seconds)
	}) ||
		slices.ContainsFunc(slices.Collect(maps.Values(u.Latest)), func(l *Latest) bool {
			return l == nil || !plausibleUsage(l.Rate, invoice.Usage{l.Nodes: 0}, l.Today, l.Yesterday)
		}) {
		return errors.New("a pool's usage is invalid")
	}
	return nil
}

func plausible(figure float64) bool { return figure >= 0 && figure < 1e9 }

func plausibleDays(days []float64) bool {
	return len(days) <= 31 && !slices.ContainsFunc(days, func(figure float64) bool { return !plausible(figure) })
}

func plausibleUsage(rate invoice.Rate, all ...invoice.Usage) bool {
	for _, u := range all {
		for nodes, seconds := range u {
			if !plausible(float64(nodes)) || !plausible(seconds) {
				return false
			}
		}
	}
	return plausible(rate.Hourly) && plausible(rate.CapHours)
}
