// Package status is what the daemon and the autoscaler publish in ConfigMaps, for the commands to read.
package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/schedule"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
)

const (
	// Name is that of our ConfigMap.
	Name = "doks-autoscaler-status"
	// A new format gets a new key.
	key = "v1.json"
)

// Document is what only the daemon knows.
type Document struct {
	ClusterID string `json:"clusterID"`
	// ChangedAt is when the rest last changed.
	ChangedAt     time.Time `json:"changedAt"`
	MaxHourlyCost *float64  `json:"maxHourlyCost,omitempty"`
	TimeZone      string    `json:"timeZone,omitempty"`
	// Flags are the autoscaler's that bear on scale-down, where they differ from its defaults.
	Flags []string `json:"flags,omitempty"`
	disruption.Status
	// AutoscalerDrains is set if the daemon has left the pools with consolidate-after to the autoscaler, for want of a
	// right.
	AutoscalerDrains bool             `json:"autoscalerDrains,omitempty"`
	Groups           map[string]Group `json:"groups"`
	// Siblings holds the UUID in the tag sibling-of by that of each pool that the daemon made.
	Siblings map[string]string `json:"siblings,omitempty"`
	// Warnings are about the daemon, and not about one group.
	Warnings []Reason `json:"warnings,omitempty"`
}

// Group is one node group's part, under its id.
type Group struct {
	Min     int `json:"min"`
	Target  int `json:"target"`
	Max     int `json:"max"`
	Overdue int `json:"overdue,omitempty"`
	// Open counts the orders that were given up, which are in the pool's count and not in Target.
	Open      int       `json:"open,omitempty"`
	OrderedAt time.Time `json:"orderedAt,omitzero"`
	Reasons   []Reason  `json:"reasons,omitempty"`
}

// Reason is a restriction in force.
type Reason struct {
	Reason  nodepools.Reason `json:"reason"`
	Message string           `json:"message"`
	Until   time.Time        `json:"until,omitzero"`
	// Kind and the rest are those of [nodepools.Note].
	Kind           nodepools.NoteKind `json:"kind,omitempty"`
	StopsGrowth    bool               `json:"stopsGrowth,omitempty"`
	StopsShrinking bool               `json:"stopsShrinking,omitempty"`
	Remembered     bool               `json:"remembered,omitempty"`
}

// Note returns the reason as the provider had it.
func (r Reason) Note() nodepools.Note {
	return nodepools.Note{
		Reason:         r.Reason,
		Message:        r.Message,
		Kind:           r.Kind,
		Until:          r.Until,
		StopsGrowth:    r.StopsGrowth,
		StopsShrinking: r.StopsShrinking,
		Remembered:     r.Remembered,
	}
}

// Reasons returns notes as they are published.
func Reasons(notes []nodepools.Note) (all []Reason) {
	for _, n := range notes {
		all = append(all, Reason{
			Reason: n.Reason, Message: doks.Redact(n.Message), Until: n.Until.UTC().Truncate(time.Second),
			Kind: n.Kind, StopsGrowth: n.StopsGrowth, StopsShrinking: n.StopsShrinking, Remembered: n.Remembered,
		})
	}
	return all
}

// Groups returns the parts of the groups that we scale.
func Groups(all []nodepools.PoolStatus) map[string]Group {
	groups := map[string]Group{}
	for _, s := range all {
		if s.Owner != nodepools.OwnerThis {
			continue
		}
		groups[s.GroupID] = Group{
			Min:       s.Min,
			Target:    s.Target,
			Max:       s.Max,
			Overdue:   s.Failed,
			Open:      s.Open,
			OrderedAt: s.OrderedAt.UTC().Truncate(time.Second),
			Reasons:   Reasons(s.Notes),
		}
	}
	return groups
}

// Siblings returns the pools that we made.
func Siblings(pools []nodepools.PoolStatus) map[string]string {
	made := map[string]string{}
	for _, s := range pools {
		if s.Parent != "" && s.Settings.SiblingOf != nil {
			made[s.ID] = *s.Settings.SiblingOf
		}
	}
	return made
}

// Publish writes the document, and returns the ConfigMap, to which Events can refer.
func Publish(ctx context.Context, configMaps typedv1.ConfigMapInterface, d Document) (*corev1.ConfigMap, error) {
	data, err := json.Marshal(d)
	if err != nil {
		return nil, err
	}
	var stored *corev1.ConfigMap
	err = kube.EditConfigMap(ctx, configMaps, Name, func(m *corev1.ConfigMap) error {
		stored = m
		m.Data[key] = string(data)
		return nil
	})
	return stored, err
}

// Holds reports whether a ConfigMap still holds what [Publish] wrote to it.
func Holds(ctx context.Context, configMaps typedv1.ConfigMapInterface, published *corev1.ConfigMap) (bool, error) {
	found, err := configMaps.Get(ctx, Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && found.Data[key] == published.Data[key], err
}

// Read returns the document of one namespace, whichever cluster it is of.
func Read(ctx context.Context, configMaps typedv1.ConfigMapInterface) (*Document, error) {
	found, err := configMaps.Get(ctx, Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return parse(found.Data[key])
}

// ErrDamaged means that a status was found, and cannot be used.
var ErrDamaged = errors.New("ConfigMap " + Name + " is damaged")

// Find returns a cluster's newest document, or nil. It looks in namespace if it may not look everywhere.
func Find(ctx context.Context, client kubernetes.Interface, namespace, clusterID string) (newest *Document, err error) {
	all, err := kube.ConfigMapsNamed(ctx, client, namespace, Name)
	for _, m := range all {
		switch d, damage := parse(m.Data[key]); {
		case damage != nil:
			err = fmt.Errorf("%w in namespace %s: %w", ErrDamaged, m.Namespace, damage)
		case d.ClusterID == clusterID && (newest == nil || d.ChangedAt.After(newest.ChangedAt)):
			newest = d
		}
	}
	if newest != nil {
		return newest, nil
	}
	return nil, err
}

// parse checks a document like any input, as people can edit it.
func parse(text string) (*Document, error) {
	var d Document
	if err := json.Unmarshal([]byte(text), &d); err != nil {
		return nil, err
	}
	if d.ClusterID == "" || d.MaxHourlyCost != nil && *d.MaxHourlyCost < 0 {
		return nil, errors.New("its cluster or its budget is invalid")
	}
	if _, err := schedule.Zone(d.TimeZone); err != nil {
		return nil, errors.New("its time zone is invalid")
	}
	for id, g := range d.Groups {
		counts := []int{
			g.Min,
			g.Target,
			g.Max,
			g.Overdue,
			g.Open,
		}
		if slices.Min(counts) < 0 || slices.Max(counts) > math.MaxInt32 {
			return nil, fmt.Errorf("the counts of %.80q are invalid", id)
		}
		for i, r := range g.Reasons {
			if r.Kind == "" {
				g.Reasons[i] = g.withEffect(r)
			}
		}
	}
	return &d, nil
}

// withEffect migrates a reason that was stored without its effect, from what the group's limits show. Pauses had an
// end.
func (g Group) withEffect(r Reason) Reason {
	r.Kind = nodepools.NoteWait
	r.Remembered = true
	r.StopsGrowth = g.Max <= g.Target
	r.StopsShrinking = g.Min >= g.Target
	if !r.Until.IsZero() {
		r.Kind = nodepools.NotePause
	}
	return r
}
