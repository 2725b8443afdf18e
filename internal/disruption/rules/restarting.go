package rules

// Restarting holds a move back while a pod of its node is ending, and its controller has yet to make the successor. A
// StatefulSet does that only once the pod has gone, so a plan made meanwhile would leave no room for it.
const Restarting Cause = "pod_restarting"

func restarting() Rule {
	return Rule{
		Cause:      Restarting,
		Remedy:     "wait for its replacement pod",
		Blocks:     AsUnneeded | ForSaving,
		DrainWaits: true,
		Node: func(c Case) *Blocker {
			for _, pod := range c.Node.Pods {
				w := pod.Workload
				if pod.DeletionTimestamp != nil && !pod.PerNode && w.Wanted != nil && w.AwaitsPods() &&
					c.Node.Ready() &&
					c.Counts(pod.Pod) {
					b := byPod(pod, "is terminating, and its replacement has not been created yet")
					b.Passing = true
					return b
				}
			}
			return nil
		},
	}
}
