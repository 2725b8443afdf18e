package rules

import "slices"

// RunningJob keeps a node on which a Job has run for long. A move waits for a younger one to finish.
const RunningJob Cause = "running_job"

func runningJob() Rule {
	return Rule{Cause: RunningJob, Remedy: "wait for the Job to end", Blocks: byMoves, Node: func(c Case) *Blocker {
		for _, pod := range slices.Concat(c.Node.Pods, c.Node.Expendable) {
			if pod.IsJob() && pod.Movable() && c.Node.Ready() && c.Now.Sub(pod.CreationTimestamp.Time) >= c.Patience() {
				return byPod(pod, "belongs to a Job, which is left to finish")
			}
		}
		return nil
	}}
}
