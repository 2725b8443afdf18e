// Package pause stores what the commands `pause` and `resume` ask of the daemon, beside its state.
package pause

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/statestore"
)

// A new format gets a new key.
const key = "pause-v1.json"

// Pause is a time in which no node is drained or removed.
type Pause struct {
	// Since is zero if the stored text is damaged. That counts as a pause, as someone may have meant one.
	Since time.Time `json:"since,omitzero"`
	// Until is zero for a pause that lasts until `resume`.
	Until time.Time `json:"until,omitzero"`
}

// InForce reports whether there is a pause, and its time is not up.
func (p *Pause) InForce(now time.Time) bool {
	return p != nil && (p.Until.IsZero() || now.Before(p.Until))
}

// String returns a clause that says what holds, and how to end it.
func (p *Pause) String() string {
	const remedy = "; doks-autoscaler resume ends that"
	switch {
	case p == nil:
		return "scale-down is not paused"
	case p.Since.IsZero():
		return "scale-down counts as paused, as " + key + " in ConfigMap " + statestore.Name + " is damaged" + remedy
	case p.Until.IsZero():
		return "scale-down has been paused since " + p.Since.UTC().Format(time.RFC3339) + remedy
	}
	return "scale-down is paused until " + p.Until.UTC().Format(time.RFC3339) + remedy
}

// Read returns the pause that is in force, or nil.
func Read(ctx context.Context, configMaps typedv1.ConfigMapInterface) (*Pause, error) {
	stored, err := configMaps.Get(ctx, statestore.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	text, found := stored.Data[key]
	if !found {
		return nil, nil
	}
	var p Pause
	if json.Unmarshal([]byte(text), &p) != nil || p.Since.IsZero() {
		return &Pause{}, nil
	}
	if !p.InForce(time.Now()) {
		return nil, nil
	}
	return &p, nil
}

// Write stores a pause, or with nil removes it. It leaves the rest of the ConfigMap as it is.
func Write(ctx context.Context, configMaps typedv1.ConfigMapInterface, p *Pause) error {
	return kube.EditConfigMap(ctx, configMaps, statestore.Name, func(stored *corev1.ConfigMap) error {
		if p == nil {
			delete(stored.Data, key)
			return nil
		}
		text, err := json.Marshal(p)
		stored.Data[key] = string(text)
		return err
	})
}
