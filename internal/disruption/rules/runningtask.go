package rules

import "slices"

// RunningTask keeps a node on which a task has run for long. A move waits for a younger one to finish. A node that has
// only tasks is unneeded all the same, so that new pods avoid it and it runs empty.
const RunningTask Cause = "running_job"

func runningTask() Rule {
	return Rule{Cause: RunningTask, Remedy: "wait for it to end", Blocks: byMoves, Node: func(c Case) *Blocker {
		for _, pod := range slices.Concat(c.Node.Pods, c.Node.Expendable) {
			if !pod.IsTask() || !pod.Movable() || !c.Node.Ready() || c.Forces(pod) ||
				c.Now.Sub(pod.CreationTimestamp.Time) < c.Patience() {
				continue
			}
			b := byPod(pod, "is a task that nothing would restart, and is left to finish")
			if pod.Workload.Kind == "Job" {
				b.Detail = "belongs to a Job, which is left to finish"
			}
			b.Passing = c.Removal == AsUnneeded && len(c.Node.LongLived()) == 0
			return b
		}
		return nil
	}}
}
