package why

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Verdicts about a pod.
const (
	Scheduled  Verdict = "scheduled"
	Gated      Verdict = "gated"
	Expendable Verdict = "expendable"
	PerNode    Verdict = "daemonset"
	Preempting Verdict = "preempting"
	Unjudged   Verdict = "unjudged"
	Volume     Verdict = "volume"
	HasRoom    Verdict = "has_room"
	OnOrder    Verdict = "on_order"
	CanGrow    Verdict = "can_grow"
	BackOff    Verdict = "back_off"
	AtMax      Verdict = "at_max"
	NoFit      Verdict = "no_fit"
)

// Pod says why a pod is pending.
func (q Question) Pod(ctx context.Context, namespace, name string) (Answer, error) {
	pod, err := q.findPod(namespace, name)
	if err != nil {
		return Answer{}, err
	}
	a := Answer{Namespace: namespace, Name: name, Lines: []Line{}, Caveats: []string{}, Fix: []string{}}
	describe := q.Kubectl("describe", "pod", name, "--namespace="+namespace)
	if verdict, why := q.notOurMatter(pod); verdict != "" {
		a.decide(verdict, why, describe)
		return a, nil
	}
	if fault := q.ClaimFault(pod); fault != "" {
		a.decide(Volume, "no node would help: its "+fault, q.Kubectl("describe", "pvc", "--namespace="+namespace))
		return a, nil
	}
	common := q.addLines(ctx, &a, pod)
	if pod.Unmodelled != "" {
		a.Caveats = append(
			a.Caveats,
			"The pod has "+pod.Unmodelled+", which are not modelled, so a node that fits here may not.",
		)
	}
	if common == "" { // no pause matters to a pod that no pool would take
		a.Caveats = append(a.Caveats, q.Pools.Daemon.Summary(q.Now))
	}

	j := q.Judge(pod)
	usable := slices.DeleteFunc(slices.Clone(q.Nodes), func(n *cluster.Node) bool { return !n.Usable() })
	room := slices.IndexFunc(usable, j.Fits)
	if room >= 0 && pod.Unmodelled == "" {
		a.decide(
			HasRoom,
			"node "+usable[room].Name+" has room for it now, so the scheduler should place it shortly",
			describe,
		)
		return a, nil
	}
	if room < 0 && common == "" {
		why := nearMiss(j, slices.DeleteFunc(usable, func(n *cluster.Node) bool {
			return !n.CouldTake(pod) && j.Failed(n) != cluster.VolumeLimit
		}))
		if why != "" {
			a.Caveats = slices.Insert(a.Caveats, 0, "No node takes it now"+why+".")
		}
	}
	q.conclude(&a, pod, common, describe)
	return a, nil
}

func (q Question) findPod(namespace, name string) (*cluster.Pod, error) {
	i := slices.IndexFunc(q.Pending, func(p *cluster.Pod) bool { return p.Namespace == namespace && p.Name == name })
	if i >= 0 {
		return q.Pending[i], nil
	}
	var names []string
	var elsewhere string
	for _, pod := range q.Objects.Pods {
		switch {
		case pod.Namespace == namespace && pod.Name == name:
			return q.Parse(pod), nil
		case pod.Namespace == namespace:
			names = append(names, pod.Name)
		case pod.Name == name:
			elsewhere = pod.Namespace
		}
	}
	if elsewhere != "" {
		return nil, fmt.Errorf("there is no pod %q in namespace %s; did you mean -n %s?", name, namespace, elsewhere)
	}
	return nil, notFound("pod in namespace "+namespace+" named", name, names)
}

func (q Question) notOurMatter(pod *cluster.Pod) (Verdict, string) {
	switch {
	case pod.Spec.NodeName != "":
		return Scheduled, "it is already scheduled on node " + pod.Spec.NodeName + ", so it does not need a new node"
	case len(pod.Spec.SchedulingGates) > 0:
		return Gated, "it waits for its scheduling gate " + pod.Spec.SchedulingGates[0].Name +
			", and no node is bought until that is removed"
	case pod.PerNode:
		return PerNode, "it belongs to a DaemonSet and is bound to one node, so no new node would help"
	case q.Expendable(pod.Pod):
		return Expendable, fmt.Sprintf(
			"its priority of %d is below %d, so the autoscaler buys no node for it",
			*pod.Spec.Priority,
			q.ExpendableBelow,
		)
	case pod.Status.NominatedNodeName != "":
		return Preempting, "it waits for pods of lower priority to leave node " + pod.Status.NominatedNodeName
	case !objects.IsUnschedulable(pod.Pod):
		return Unjudged, "no scheduler has found it unschedulable, and only then is a node bought; check its " +
			"schedulerName"
	}
	return "", ""
}

// conclude takes the most hopeful line for the verdict. common is what keeps the pod from every pool, if anything does.
func (q Question) conclude(a *Answer, pod *cluster.Pod, common, describe string) {
	rank := func(l Line) int {
		if i := slices.Index([]Verdict{OnOrder, CanGrow, "", AtMax, NotOurs, NoFit}, l.Reason); i >= 0 {
			return i
		}
		return 2 // a pause, or a limit
	}
	slices.SortStableFunc(a.Lines, func(x, y Line) int { return rank(x) - rank(y) })
	best := a.Lines[0]
	stopped, isStopped := q.whyOnHold()
	switch {
	case best.Reason == NoFit && common != "":
		a.summedUp = true
		a.decide(NoFit, "no pool has nodes that it would fit, as it "+common, cmp.Or(q.addSize(pod), describe))
	case best.Reason == NoFit:
		a.decide(NoFit, "no pool has nodes that it would fit", cmp.Or(q.addSize(pod), describe))
	case best.Reason == NotOurs:
		a.decide(NotOurs, fmt.Sprintf("it fits only pools that we do not scale, such as %q", best.Pool), best.fix)
	case best.Reason == OnOrder:
		a.decide(OnOrder, fmt.Sprintf("a node for it is on order in pool %q", best.Pool), best.fix)
	case best.Reason != CanGrow:
		a.decide(best.Reason, fmt.Sprintf("it fits pool %q, which cannot grow: %s", best.Pool, best.Message), best.fix)
	case isStopped:
		a.decide(
			stopped.Reason,
			fmt.Sprintf("pool %q could grow for it, but %s", best.Pool, stopped.Message),
			stopped.fix,
		)
	case pod.Unmodelled != "":
		a.decide(
			Unmodelled,
			fmt.Sprintf(
				"pool %q can grow for it, unless its %s forbid that, which we cannot judge",
				best.Pool,
				pod.Unmodelled,
			),
			describe,
		)
	default:
		a.decide(CanGrow, "a pool can grow for it, so the autoscaler should order a node in its next loop", best.fix)
	}
}
