package sim

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

const (
	startupTaint = "readiness.k8s.io/DOKSCriticalComponentsReady"
	// monitorGrace is how long a kubelet may be silent before its Node is marked.
	monitorGrace = 50 * time.Second
)

// machine is a Droplet that has registered a Node.
type machine struct {
	id, pool  string
	orderedAt time.Time
	// bootedAt is when its kubelet is first ready, and downSince when that fell silent.
	bootedAt, downSince time.Time
	images              map[string]bool
	// bought is set unless it was there from the start, and used once it has had a pod that is no DaemonSet's.
	bought, used bool
	// gpu is what it has yet to offer.
	gpu dokstest.GPU
	// warned names the DaemonSets whose pods have been evicted from it, and excludedAt is since when it has had the
	// load balancers' label.
	warned     map[string]bool
	excludedAt time.Time
	// leaving is set once DOKS is removing it.
	leaving bool
}

func (m *machine) isDown() bool { return !m.downSince.IsZero() }

// KillNode silences a node's kubelet. Its pods neither start nor end until it is revived, or the Node goes.
func (w *World) KillNode(name string) {
	defer w.disturb("%s dies", name)()
	if m := w.machines[name]; m != nil && !m.isDown() {
		m.downSince = time.Now()
	}
}

// ReviveNode undoes [World.KillNode], unless the node has gone.
func (w *World) ReviveNode(name string) {
	defer w.disturb("%s comes back", name)()
	if m := w.machines[name]; m != nil {
		m.downSince = time.Time{}
	}
}

// TaintNewNodes gives each Node that registers from now on a taint that stays, as an agent would that never gets ready.
func (w *World) TaintNewNodes(key string) {
	defer w.disturb("new nodes get the taint %s", key)()
	w.newNodeTaint = key
}

// EditNode changes a Node, as kubectl would. The function must not call the world.
func (w *World) EditNode(name string, edit func(*corev1.Node)) {
	defer w.disturb("%s is edited", name)()
	node := w.nodes.get("", name)
	require.NotNil(w.t, node, "there is no Node %s", name)
	w.nodes.edit(node, edit)
}

// syncCloud registers a Node for each Droplet that runs, drains it when DOKS does, and deletes it with its Droplet.
func (w *World) syncCloud() {
	exists := map[string]bool{}
	for _, handle := range w.Cloud.Pools() {
		pool := handle.State()
		for _, n := range pool.Nodes {
			exists[n.Name] = true
			m := w.machines[n.Name]
			switch {
			case m == nil && n.State == dokstest.Running:
				w.register(pool, n)
			case m == nil || m.leaving:
			case n.State == dokstest.Draining || n.State == dokstest.Deleting:
				m.leaving = true
				w.drainAsDOKS(n.Name)
			}
		}
	}
	for _, node := range w.nodes.all() {
		if !exists[node.Name] {
			w.note("%s has gone", node.Name)
			w.judgeUse(node.Name)
			delete(w.machines, node.Name)
			w.nodes.remove(node)
			w.csiNodes.remove(workloads.CSINode(node.Name))
		}
	}
}

func (w *World) register(pool dokstest.PoolState, n dokstest.Node) {
	node := workloads.Node(pool, n)
	m := &machine{
		id:        n.ID,
		pool:      pool.Name,
		orderedAt: n.OrderedAt,
		images:    map[string]bool{},
		warned:    map[string]bool{},
	}
	m.bought = !n.OrderedAt.Before(w.began)
	if m.bought {
		m.bootedAt = time.Now().Add(w.options.NodeReadyIn)
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{
			Key:    startupTaint,
			Value:  "pending",
			Effect: corev1.TaintEffectNoSchedule,
		})
		if w.newNodeTaint != "" {
			addTaint(node, w.newNodeTaint, corev1.TaintEffectNoSchedule)
		}
		m.gpu = pool.Size.GPU
		delete(node.Status.Allocatable, corev1.ResourceName(m.gpu.Resource()))
		setReadiness(node, corev1.ConditionFalse)
		w.note("%s registers, of size %s", n.Name, pool.Size.Slug)
	} else {
		setReadiness(node, corev1.ConditionTrue)
		node.CreationTimestamp = metav1.NewTime(n.OrderedAt.Truncate(time.Second))
		node.Status.Conditions[0].LastTransitionTime = node.CreationTimestamp
	}
	w.machines[n.Name] = m
	w.csiNodes.put(workloads.CSINode(n.Name))
	w.nodes.put(node)
}

func (w *World) drainAsDOKS(name string) {
	w.nodes.edit(w.nodes.get("", name), func(node *corev1.Node) { node.Spec.Unschedulable = true })
	for _, pod := range filter(w.podsOn(name), occupies) {
		w.deletePod(pod)
	}
}

// syncNodes is the kubelets' reports, and the node lifecycle controller.
func (w *World) syncNodes() {
	for _, node := range w.nodes.all() {
		m := w.machines[node.Name]
		status := readiness(node).Status
		switch {
		case m.isDown() && w.reached(m.downSince.Add(monitorGrace)):
			status = corev1.ConditionUnknown
		case !m.isDown() && w.reached(m.bootedAt):
			status = corev1.ConditionTrue
		}
		if status != readiness(node).Status {
			w.note("%s is ready: %s", node.Name, status)
			node = w.nodes.edit(node, func(node *corev1.Node) { setReadiness(node, status) })
		}
		w.syncCordon(node)
		if m.gpu.Count > 0 && w.reached(m.bootedAt.Add(w.options.GPUsIn)) {
			w.nodes.edit(node, func(node *corev1.Node) { workloads.Offer(node, m.gpu.Resource(), m.gpu.Count) })
			m.gpu = dokstest.GPU{}
		}
		if status == corev1.ConditionUnknown {
			w.abandonPods(node)
		}
		if status == corev1.ConditionTrue && doksnode.HasTaint(node, startupTaint) &&
			slices.ContainsFunc(w.podsOn(node.Name), isReady) {
			w.nodes.edit(node, func(node *corev1.Node) { removeTaints(node, startupTaint) })
		}
	}
}

// syncCordon gives a cordoned Node its taint, which so comes and goes a moment after the cordon.
func (w *World) syncCordon(node *corev1.Node) {
	switch tainted := doksnode.HasTaint(node, corev1.TaintNodeUnschedulable); {
	case node.Spec.Unschedulable && !tainted:
		w.nodes.edit(node, func(node *corev1.Node) {
			addTaint(node, corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule)
		})
	case !node.Spec.Unschedulable && tainted:
		w.nodes.edit(node, func(node *corev1.Node) { removeTaints(node, corev1.TaintNodeUnschedulable) })
	}
}

// abandonPods marks the pods of an unreachable node, and deletes each once its toleration has run out.
func (w *World) abandonPods(node *corev1.Node) {
	for _, pod := range w.podsOn(node.Name) {
		if isReady(pod) {
			pod = w.pods.edit(pod, func(pod *corev1.Pod) { setCondition(pod, corev1.PodReady, false, "") })
		}
		seconds := toleration(pod, corev1.Taint{
			Key:    corev1.TaintNodeUnreachable,
			Effect: corev1.TaintEffectNoExecute,
		}).TolerationSeconds
		if seconds != nil && w.reached(readiness(node).LastTransitionTime.Add(time.Duration(*seconds)*time.Second)) {
			w.deletePod(pod)
		}
	}
}

// readiness returns the one condition that a Node has here.
func readiness(node *corev1.Node) corev1.NodeCondition { return node.Status.Conditions[0] }

func setReadiness(node *corev1.Node, status corev1.ConditionStatus) {
	condition := corev1.NodeCondition{
		Type:               corev1.NodeReady,
		Status:             status,
		LastHeartbeatTime:  stamp(),
		LastTransitionTime: stamp(),
	}
	removeTaints(node, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	switch status {
	case corev1.ConditionTrue:
		condition.Reason = "KubeletReady"
	case corev1.ConditionFalse:
		condition.Reason = "KubeletNotReady"
		addTaint(node, corev1.TaintNodeNotReady, corev1.TaintEffectNoSchedule)
	case corev1.ConditionUnknown:
		condition.Reason = "NodeStatusUnknown"
		addTaint(node, corev1.TaintNodeUnreachable, corev1.TaintEffectNoSchedule)
		addTaint(node, corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute)
	}
	node.Status.Conditions = []corev1.NodeCondition{condition}
}

func addTaint(node *corev1.Node, key string, effect corev1.TaintEffect) {
	node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: effect, TimeAdded: new(stamp())})
}

func removeTaints(node *corev1.Node, keys ...string) {
	node.Spec.Taints = filter(node.Spec.Taints, func(t corev1.Taint) bool { return !slices.Contains(keys, t.Key) })
}
