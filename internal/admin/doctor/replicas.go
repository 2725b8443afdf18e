package doctor

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

func (e *examination) checkReplicas() Check {
	crowds, err := e.crowds()
	if err != nil {
		first, _, _ := strings.Cut(err.Error(), "\n") // there is a line for each kind that may not be listed
		return skip(first)
	}
	var findings []Finding
	for _, c := range crowds {
		w := c.pod.Workload
		f := Finding{
			Message: fmt.Sprintf(
				"all %d replicas of %s are on node %q, so it is down if that node fails. ",
				c.replicas,
				w,
				c.node.Name,
			),
		}
		if c.needsNode {
			pool, _, ok := e.find(c.node.Node)
			if !ok {
				continue
			}
			f.Message += "No other node can take one, so the fix adds a node to the bill. "
			f.Fix = e.makeRoom(e.pools.Head(pool))
		}
		f.Message += riskOfMoving(c.pod)
		f.Fix = append(f.Fix, e.moveAway(c)...)
		findings = append(findings, f)
	}
	return verdict("no workload has all its replicas on one node", findings...)
}

func riskOfMoving(pod *cluster.Pod) string {
	risk := fmt.Sprintf(
		"The commands delete pod %q, whatever a disruption budget says, so there is one replica less until it has "+
			"started elsewhere",
		pod.Name,
	)
	if pod.HasClaims() {
		risk += ". It is " + advice.VolumeRisk
	}
	if volumes := drain.LocalVolumes(pod); len(volumes) > 0 {
		risk += ". What it keeps in " + strings.Join(volumes, ",") + " is lost"
	}
	if pod.Annotations[doksnode.SafeToEvict] == "false" ||
		cmp.Or(pod.Annotations[doksnode.DoNotDisrupt], "false") != "false" {
		risk += ". It has an annotation that asks not to be evicted"
	}
	return risk + ":"
}

// moveAway cordons the node meanwhile, as the scheduler may otherwise put the successor on it.
func (e *examination) moveAway(c crowd) []string {
	w := c.pod.Workload
	namespace := "--namespace=" + c.pod.Namespace
	move := []string{
		e.Kubectl("delete", "pod", c.pod.Name, namespace),
		e.Kubectl("rollout", "status", strings.ToLower(w.Kind)+"/"+w.Name, namespace, "--timeout=10m"),
	}
	if c.node.Spec.Unschedulable {
		return move
	}
	return slices.Concat([]string{e.Kubectl("cordon", c.node.Name)}, move, []string{e.Kubectl("uncordon", c.node.Name)})
}

// makeRoom lets a pool get one more node, and keep two, which is the floor that `savings` and `why` leave such
// replicas.
func (e *examination) makeRoom(pool survey.Pool) []string {
	const floor = 2
	switch {
	case pool.Owner == nodepools.OwnerNone:
		return []string{doctl("node-pool", "update", e.DOKS.ID, pool.ID, "--count="+strconv.Itoa(pool.API.Count+1))}
	case pool.Least() >= floor && pool.Used+1 <= float64(pool.ConfiguredMax):
		return nil
	case pool.FromFlag:
		return []string{e.editFlags()}
	}
	most := max(int(math.Ceil(pool.Used+1-limits.Rounding)), floor)
	if pool.Owner == nodepools.OwnerManaged {
		return []string{
			doctl(
				"node-pool",
				"update",
				e.DOKS.ID,
				pool.ID,
				"--auto-scale",
				"--min-nodes="+strconv.Itoa(max(pool.ConfiguredMin, floor)),
				"--max-nodes="+strconv.Itoa(max(pool.ConfiguredMax, most)),
			),
		}
	}
	r := pooledit.Request{Set: map[pooltags.Key]string{}}
	if key := pooltags.Min; pool.Least() < floor {
		if len(pool.OtherSizes) > 0 {
			key = pooltags.FamilyMin
		}
		r.Set[key] = strconv.Itoa(floor)
	}
	if most > pool.ConfiguredMax {
		r.Set[pooltags.Max] = strconv.Itoa(most)
	}
	return []string{e.set(pool, r)}
}
