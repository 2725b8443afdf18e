package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// worker carries out one command. It shares no state with the controller.
type worker struct {
	Options
	rights rights
}

// writeWithin is how long a write may follow the check that this process leads. The Lease outlasts it.
const writeWithin = 5 * time.Second

func (w worker) do(ctx context.Context, c disruption.Command) disruption.Result {
	r := disruption.Result{Command: c}
	r.Err = safely(func() error {
		switch c.Action {
		case disruption.Check:
			return w.check(ctx, &r)
		case disruption.Order:
			return w.order(ctx, c, w.Confirm)
		case disruption.OrderSpare:
			return w.order(ctx, c, w.ConfirmLeading)
		case disruption.Evict:
			return about("the eviction of pod "+nameOf(c.Pods[0].Pod), w.evictAfresh(ctx, &r))
		case disruption.Clear:
			return w.clear(ctx, &r)
		case disruption.Delete:
			return about("the deletion of node "+c.Node.Name, w.deleteIfEmpty(ctx, c))
		case disruption.Restore:
			for _, pod := range c.Pods {
				w.restore(ctx, pod.Pod)
			}
		}
		return nil
	})
	return r
}

// about names what has failed, which is then what the move waits for.
func about(what string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func (w worker) order(ctx context.Context, c disruption.Command, confirm func(context.Context) error) error {
	group := w.Provider.NodeGroup(c.Group)
	if group == nil {
		return errors.New("its pool is no longer opted in")
	}
	if err := confirm(ctx); err != nil {
		return err
	}
	if c.Ahead {
		return group.GrowAheadTo(ctx, c.Size, c.Why)
	}
	return group.GrowTo(ctx, c.Size, c.Why)
}

// evictAfresh reads the pod's workload from the API server itself, as the last thing before it evicts.
func (w worker) evictAfresh(ctx context.Context, r *disruption.Result) error {
	pod := r.Pods[0]
	owner, err := w.controllerOf(ctx, pod.Pod)
	if err == nil && pod.Serving {
		err = w.trySuccessor(ctx, pod.Pod, owner)
	}
	if err == nil && r.FitsBeside {
		r.Surged, err = w.surges(ctx, pod, owner)
	}
	if err == nil {
		err = w.Confirm(ctx)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writeWithin)
	defer cancel()
	s, err := w.readWorkload(ctx, pod.Namespace, owner)
	if err != nil {
		return err
	}
	workload, err := disruption.Confirm(s, r.Command)
	if err != nil {
		return err
	}
	r.Replicas = sets.New[types.UID]()
	for _, replica := range workload.Replicas {
		r.Replicas.Insert(replica.UID)
	}
	r.OutcomeUnknown = true // also after a panic
	if r.Surged {
		err = w.surge(ctx, pod.Pod, *owner.deployment, r.Why)
	} else {
		err = w.evict(ctx, pod.Pod, r.Why)
	}
	r.OutcomeUnknown = err != nil && !isRefusal(err)
	return err
}

// isRefusal reports whether an error shows that a write has not been applied.
func isRefusal(err error) bool {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && refusal.Status().Code < http.StatusInternalServerError
}

// isGone reports whether an eviction has found no pod, or another of that name.
func isGone(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsConflict(err) }

func (w worker) clear(ctx context.Context, r *disruption.Result) error {
	var all []error
	for _, pod := range r.Pods {
		err := w.Confirm(ctx)
		if err == nil {
			err = w.evict(ctx, pod.Pod, r.Why)
		}
		if err == nil || isGone(err) {
			r.Cleared = append(r.Cleared, pod)
		} else {
			all = append(all, about("the eviction of pod "+nameOf(pod.Pod), err))
		}
	}
	return cmp.Or(all...)
}

func (w worker) evict(ctx context.Context, pod *corev1.Pod, why string) error {
	err := w.postEviction(ctx, pod, nil)
	if err == nil {
		w.reportPod(pod, "MoveEvicted", "Evicted, as "+why)
	}
	return err
}

// postEviction leaves the pod its own grace period. The typed client would sit out a budget that asks it to come back
// later, and cannot put a dry run in the query, which is where admission webhooks learn of one.
func (w worker) postEviction(ctx context.Context, pod *corev1.Pod, dryRun []string) error {
	eviction := &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{
			Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
			DryRun:        dryRun,
		},
	}
	return w.Client.CoreV1().
		RESTClient().
		Post().
		Namespace(pod.Namespace).
		Resource("pods").
		Name(pod.Name).
		SubResource("eviction").
		VersionedParams(&metav1.CreateOptions{DryRun: dryRun}, scheme.ParameterCodec).
		Body(eviction).
		MaxRetries(0).
		Do(ctx).
		Error()
}

func (w worker) reportPod(pod *corev1.Pod, reason, message string) {
	w.Log.V(2).Info("Moving a pod", "pod", nameOf(pod), "node", pod.Spec.NodeName, "step", reason)
	w.Events.Event(pod, corev1.EventTypeNormal, reason, message)
}

// deleteIfEmpty asks the API server itself, as the view may be behind.
func (w worker) deleteIfEmpty(ctx context.Context, c disruption.Command) error {
	if err := w.Confirm(ctx); err != nil {
		return err
	}
	node, err := w.Client.CoreV1().Nodes().Get(ctx, c.Node.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	pods, err := w.podsOn(ctx, node.Name)
	if err != nil {
		return err
	}
	o, err := w.View.Objects(ctx)
	if err != nil {
		return err
	}
	s := state.New(&objects.Set{Nodes: []*corev1.Node{node}, Pods: pods, Budgets: o.Budgets}, w.Flags, time.Now())
	group := w.Provider.NodeGroupForNode(node.Spec.ProviderID)
	switch left := disruption.Remaining(s.Rules, s.Nodes[0]); {
	case len(left) > 0:
		return fmt.Errorf("pod %s is still on it", left[0])
	case !doksnode.IsDraining(node):
		return errors.New("someone has removed its taint")
	case group == nil:
		return errors.New("its pool no longer lists it")
	}
	return group.Delete(ctx, []adapter.Node{{ProviderID: node.Spec.ProviderID}}, nodepools.Removal{
		Why:       "it has been drained, as " + c.Why,
		Replace:   c.InPlace,
		SkipDrain: disruption.IsCutShort(s.Rules, s.Nodes[0]),
	})
}

func (w worker) podsOn(ctx context.Context, node string) (pods []*corev1.Pod, err error) {
	err = kube.Each(
		ctx,
		w.Client.CoreV1().Pods(metav1.NamespaceAll).List,
		metav1.ListOptions{FieldSelector: "spec.nodeName=" + node},
		func(pod *corev1.Pod) {
			pods = append(pods, pod)
		},
	)
	return pods, err
}
