package advice

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// Remedy is the change that ends a blocker. `why` and `savings` both take theirs from here.
type Remedy struct {
	// Blocker names the workload in place of its pod, as a change to a pod ends with that pod.
	rules.Blocker
	// Change says what to do, and Command does it or shows the object. Risk is set if it can cause an outage or lose data.
	Change, Command, Risk string
}

// VolumeRisk is what moving a pod with a volume claim means for it.
const VolumeRisk = "down from the eviction until the volume is attached to another node"

// Remedy returns the change that ends a blocker of a node.
func (i Invocation) Remedy(c *survey.Cluster, n *cluster.Node, b rules.Blocker) Remedy {
	r := Remedy{Blocker: b, Change: b.Remedy()}
	pods := slices.Concat(n.Pods, n.Expendable)
	at := slices.IndexFunc(pods, func(pod *cluster.Pod) bool {
		return b.Kind == "pod" && pod.Namespace == b.Namespace && pod.Name == b.Name
	})
	if at >= 0 {
		r.Kind, r.Name = pods[at].Workload.Kind, pods[at].Workload.Name
	}
	switch r.Command = i.describe(r.Blocker); {
	case b.Cause == rules.Disabled:
		r.Command = i.Kubectl("annotate", "node", b.Name, doksnode.ScaleDownDisabled+"-")
	case b.Cause == rules.Budget:
		r.Command, r.Risk = i.Kubectl("get", "poddisruptionbudgets", "--namespace="+b.Namespace), "Add a replica first, as one that is alone is down while it moves."
	case b.Cause == rules.Cordoned:
		r.Command = i.Kubectl("uncordon", b.Name)
	case b.Cause == rules.AtMin, b.Cause == rules.AtMax:
		r.Command = i.Self("pools")
	case b.Cause == rules.Volume && at >= 0 && n.Offering < len(c.Pool):
		r.Command = i.Set(c.Pools, c.Head(n.Offering), pooledit.Request{Set: map[pooltags.Key]string{pooltags.ConsolidateVolumes: "true"}})
		r.Risk = "Each pod of " + pods[at].Workload.String() + " that moves is " + VolumeRisk + "."
	case b.Cause == rules.LocalStorage && at >= 0 && c.Consolidates(n) && n.Offering < len(c.Pool) && rules.HasOnlyTemporaryFiles(pods[at]):
		r.Change = "tag the pool evict-local-storage:tmp, as it keeps only temporary files there"
		set := map[pooltags.Key]string{pooltags.EvictLocalStorage: string(pooltags.EvictTemporary)}
		r.Command = i.Set(c.Pools, c.Head(n.Offering), pooledit.Request{Set: set})
		r.Risk = "A pod of that pool that moves loses what it has in an emptyDir under /tmp, /var/tmp, /run or /var/run."
	case at >= 0 && c.IsOwn(pods[at]) && b.Cause == rules.NotSafe:
		r.Change = "leave consolidation.surge on or run two replicas, in a pool with consolidate-after, as only a move takes the autoscaler's own pod"
	case at >= 0:
		i.letGo(&r, pods[at])
	}
	return r
}

// letGo is for the pods that keep their node by what they are or say.
func (i Invocation) letGo(r *Remedy, pod *cluster.Pod) {
	w := pod.Workload
	switch r.Cause {
	case rules.LocalStorage:
		volumes := strings.Join(drain.LocalVolumes(pod), ",")
		r.Command = cmp.Or(i.annotate(w, doksnode.SafeLocalVolumes, &volumes), r.Command)
		r.Risk = w.String() + " is restarted by the change and at each move, and what it keeps in " + volumes + " is lost each time."
	case rules.NotSafe, rules.DoNotDisrupt:
		key := map[rules.Cause]string{rules.NotSafe: doksnode.SafeToEvict, rules.DoNotDisrupt: doksnode.DoNotDisrupt}[r.Cause]
		r.Command = cmp.Or(i.annotate(w, key, nil), r.Command)
		r.Risk = w.String() + " is restarted by the change and at each move, which its owner has asked to spare it."
	case rules.Bare:
		r.Command = i.Kubectl("annotate", "pod", pod.Name, "--namespace="+pod.Namespace, "--overwrite", doksnode.SafeToEvict+"=true")
		r.Risk = "Pod " + pod.String() + " may then be evicted, and may not come back."
	}
}

// annotate returns the command that sets an annotation on all of a workload's pods, or removes it for a nil value. It is empty
// for a workload that has no template, or whose owner would undo the change.
func (i Invocation) annotate(w *cluster.Workload, key string, value *string) string {
	if w.Kind != "Deployment" && w.Kind != "StatefulSet" || w.Namespace == metav1.NamespaceSystem {
		return ""
	}
	annotations, _ := json.Marshal(map[string]*string{key: value}) // strings cannot fail
	return i.Kubectl("patch", strings.ToLower(w.Kind), w.Name, "--namespace="+w.Namespace, `--patch={"spec":{"template":{"metadata":{"annotations":`+string(annotations)+`}}}}`)
}

func (i Invocation) describe(b rules.Blocker) string {
	if b.Namespace == "" {
		return i.Kubectl("describe", "node", b.Name)
	}
	return i.Kubectl("describe", strings.ToLower(b.Kind), b.Name, "--namespace="+b.Namespace)
}
