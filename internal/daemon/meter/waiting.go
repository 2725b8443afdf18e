package meter

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
)

// waiting is the pods that the scheduler has found no node for.
type waiting struct {
	uids       sets.Set[types.UID]
	byWorkload map[string]float64
	// longest is the age of the oldest.
	longest time.Duration
}

// waitingAmong leaves out the pods whose priority is too low for a node to be bought, such as those of headroom.
func waitingAmong(pods []*corev1.Pod, expendableBelow int32) waiting {
	w := waiting{uids: sets.New[types.UID](), byWorkload: map[string]float64{}}
	for _, pod := range pods {
		if objects.IsUnschedulable(pod) && (pod.Spec.Priority == nil || *pod.Spec.Priority >= expendableBelow) {
			w.uids.Insert(pod.UID)
			w.byWorkload[history.WorkloadOf(pod)]++
			w.longest = max(w.longest, time.Since(pod.CreationTimestamp.Time))
		}
	}
	return w
}
