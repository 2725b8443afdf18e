package advice

import (
	"encoding/json"
	"slices"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

// Remedy is the change that ends a blocker. `why` and `savings` both take theirs from here.
type Remedy struct {
	// Blocker names the workload in place of its pod, as a change to a pod ends with that pod.
	rules.Blocker
	// Change says what to do, and Command does it or shows the object. Risk is set if it can cause an outage or lose
	// data.
	Change, Command, Risk string
	// Fix says of which kind the change is. Tags or Edit holds it, if it is of that kind.
	Fix  Fix
	Tags map[pooltags.Key]string
	Edit Edit
}

// Fix is a kind of change.
type Fix int

// The kinds.
const (
	// ByHand is one that only the user can work out.
	ByHand Fix = iota
	ByTag
	ByEdit
	ByCommand
	// ByWaiting is for a pod that ends by itself, and NotTheUsers for what an operator, DOKS or our own chart decides.
	ByWaiting
	NotTheUsers
)

// VolumeRisk is what moving a pod with a volume claim means for it.
const VolumeRisk = "down from the eviction until the volume is attached to another node"

// Remedy returns the change that ends a blocker of a node.
func (i Invocation) Remedy(c *survey.Cluster, n *cluster.Node, b rules.Blocker) Remedy {
	r := Remedy{Blocker: b, Change: b.Remedy()}
	pod := podOf(c, n, b)
	if pod != nil && b.Kind == "pod" {
		r.Kind = pod.Workload.Kind
		r.Name = pod.Workload.Name
	}
	r.Command = i.describe(r.Blocker)
	switch {
	case b.Cause == rules.Disabled:
		r.run(i.Kubectl("annotate", "node", b.Name, doksnode.ScaleDownDisabled+"-"))
	case b.Cause == rules.DoNotDisrupt && b.Kind == "node":
		r.run(i.Kubectl("annotate", "node", b.Name, doksnode.DoNotDisrupt+"-"))
	case b.Cause == rules.Cordoned:
		r.run(i.Kubectl("uncordon", b.Name))
	case b.Cause == rules.AtMin, b.Cause == rules.AtMax:
		r.Command = i.Self("pools")
	case pod != nil:
		i.forPod(c, n, pod, &r)
	}
	return r
}

// Object names what the remedy is about, as in "shop/web".
func (r Remedy) Object() string { return strings.TrimPrefix(r.Namespace+"/", "/") + r.Name }

func (r *Remedy) run(command string) {
	r.Fix = ByCommand
	r.Command = command
}

// podOf returns the pod that a blocker is about, or nil. That of a budget is one that it covers, and a task only if it
// covers no other.
func podOf(c *survey.Cluster, n *cluster.Node, b rules.Blocker) (found *cluster.Pod) {
	for _, pod := range slices.Concat(n.Pods, n.Expendable) {
		switch {
		case pod.Namespace != b.Namespace:
		case b.Kind == "pod" && pod.Name == b.Name, b.Kind == pod.Workload.Kind && pod.Workload.Name == b.Name:
			return pod
		case budgetOf(pod, b) != nil && (found == nil || found.IsTask()):
			found = pod
		}
	}
	// A pod on another node can keep this one's pods from going there.
	for _, other := range c.Nodes {
		if found != nil || b.Cause != rules.NoRequest {
			break
		}
		at := slices.IndexFunc(other.Pods, func(pod *cluster.Pod) bool {
			return pod.Namespace == b.Namespace && pod.Name == b.Name
		})
		if at >= 0 {
			found = other.Pods[at]
		}
	}
	return found
}

func budgetOf(pod *cluster.Pod, b rules.Blocker) *policyv1.PodDisruptionBudget {
	for _, budget := range pod.Budgets() {
		if b.Kind == "poddisruptionbudget" && budget.Name == b.Name {
			return budget
		}
	}
	return nil
}

func (i Invocation) forPod(c *survey.Cluster, n *cluster.Node, pod *cluster.Pod, r *Remedy) {
	// No tag moves a pod whose controller the autoscaler does not know.
	tagApplies := c.Consolidates(n) && n.Offering < len(c.Pool) &&
		(objects.OperatorOf(pod.Pod) == nil || !c.SkipCustomPods)
	cover := rules.TagToEvict(pod)
	budget := budgetOf(pod, r.Blocker)
	switch operator := c.OperatorOf(pod); {
	case pod.IsTask():
		r.Fix = ByWaiting
		r.Change = "wait for it to end"
	case r.Cause == rules.Volume && tagApplies:
		i.tag(c, n, r, pooltags.ConsolidateVolumes, "true")
		r.Risk = "Each pod of " + pod.Workload.String() + " that moves is " + VolumeRisk + "."
	case r.Cause == rules.LocalStorage && tagApplies && cover != pooltags.EvictNone:
		i.tag(c, n, r, pooltags.EvictLocalStorage, string(cover))
		r.Change = "tag the pool evict-local-storage:" + string(cover) + " if such data may be lost"
		r.Risk = EmptyDirRisk(cover)
	case c.IsOwn(pod) && r.Cause == rules.NotSafe:
		r.Fix = NotTheUsers
		r.Change = "this is the autoscaler's own pod; to let it be moved, tag its pool with consolidate-after, and " +
			"either keep the chart's consolidation.surge on or run two replicas"
	case operator != "":
		r.Fix = NotTheUsers
		r.Change = "an operator manages this, so change it in the settings of its " + operator
	case budget != nil && metav1.GetControllerOfNoCopy(budget) != nil:
		r.Fix = NotTheUsers
		r.Change = "an operator manages this, so change it in the settings of its " + metav1.GetControllerOfNoCopy(
			budget,
		).Kind
	case budget != nil:
		r.Command = i.Kubectl("get", "poddisruptionbudgets", "--namespace="+r.Namespace)
		r.Risk = "Add a second replica first, because a workload with one is down while it moves."
		// A budget that is spent on pods that are down does its job.
		if pod.Workload.Whole() {
			r.Fix = ByEdit
			r.Edit = allowOneDisruption(budget)
		}
	default:
		i.letGo(c, r, pod)
	}
}

// EmptyDirRisk says what a value of the tag evict-local-storage can cost.
func EmptyDirRisk(value pooltags.LocalStorage) string {
	if value == pooltags.EvictTemporary {
		return "Any pod of the pool that moves loses what it has in an emptyDir under /tmp, /var/tmp, /run or /var/run."
	}
	return "Any pod of the pool that moves loses what it has in its emptyDirs. To protect a pod, annotate it with " +
		doksnode.SafeToEvict + "=false."
}

func (i Invocation) tag(c *survey.Cluster, n *cluster.Node, r *Remedy, key pooltags.Key, value string) {
	r.Fix = ByTag
	r.Tags = map[pooltags.Key]string{key: value}
	r.Command = i.Set(c.Pools, c.Head(n.Offering), pooledit.Request{Set: r.Tags})
}

// letGo is for the pods that keep their node by what they are or say.
func (i Invocation) letGo(c *survey.Cluster, r *Remedy, pod *cluster.Pod) {
	w := pod.Workload
	var spec templateSpec
	switch r.Cause {
	case rules.LocalStorage:
		volumes := strings.Join(drain.LocalVolumes(pod), ",")
		spec = annotationSpec(doksnode.SafeLocalVolumes, &volumes)
		r.Risk = w.String() + " is restarted by the change and at each move, and what it keeps in " + volumes +
			" is lost each time."
	case rules.NotSafe, rules.DoNotDisrupt:
		spec = annotationSpec(
			map[rules.Cause]string{rules.NotSafe: doksnode.SafeToEvict,
				rules.DoNotDisrupt: doksnode.DoNotDisrupt}[r.Cause],
			nil,
		)
		r.Risk = w.String() + " is restarted by the change and at each move. Whoever added the annotation wanted to " +
			"prevent that."
	case rules.Bare:
		r.run(i.Kubectl(
			"annotate",
			"pod",
			pod.Name,
			"--namespace="+pod.Namespace,
			"--overwrite",
			doksnode.SafeToEvict+"=true",
		))
		r.Risk = "Pod " + pod.String() + " may then be evicted, and may not come back."
		return
	default:
		return
	}
	if !c.IsEditable(pod) {
		return
	}
	r.Fix = ByEdit
	r.Edit = newEdit("apps/v1", usage.WorkloadOf(pod), spec)
	patch, _ := json.Marshal(spec) // strings cannot fail
	r.Command = i.Kubectl(
		"patch",
		strings.ToLower(w.Kind),
		w.Name,
		"--namespace="+w.Namespace,
		`--patch={"spec":`+string(patch)+`}`,
	)
}

func (i Invocation) describe(b rules.Blocker) string {
	if b.Namespace == "" {
		return i.Kubectl("describe", "node", b.Name)
	}
	return i.Kubectl("describe", strings.ToLower(b.Kind), b.Name, "--namespace="+b.Namespace)
}
