package sim_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/pause"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// incidents returns all that can happen in a history.
func (h *history) incidents() []func() {
	return []func(){
		h.changeLoad, h.rollOut, h.runJob, h.requestReplacement,
		h.breakApp, h.breakRegistry, h.failProbes, h.refuseEvictions, h.refusePods,
		h.killNode, h.stallOrder, h.sellOut,
		h.lagWatches, h.breakWatches, h.spoilKubernetes, h.spoilOneNode,
		h.spoilCloud, h.slowCloud,
		h.kill, h.killAtAWrite, h.stop, h.isolate, h.pause,
		h.failProbesUnseen, h.breakAppAndKill, h.killInASurgeAndPause,
		h.runBuild, h.getStuck, h.reachMax,
	}
}

// anyNode prefers one that a move has marked.
func (h *history) anyNode() *corev1.Node {
	nodes := h.Nodes()
	moving := slices.DeleteFunc(slices.Clone(nodes), func(n *corev1.Node) bool {
		return n.Annotations[doksnode.Move] == ""
	})
	if len(moving) > 0 && h.oneIn(2) {
		return pick(h, moving...)
	}
	return pick(h, nodes...)
}

// anyApp prefers one with a pod on a node that a move has marked.
func (h *history) anyApp() sim.App {
	pods := h.PodsOn(h.anyNode().Name)
	there := slices.DeleteFunc(slices.Clone(h.apps), func(a sim.App) bool {
		return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return sim.AppOf(pod) == a.Name })
	})
	if len(there) > 0 {
		return pick(h, there...)
	}
	return pick(h, h.apps...)
}

// changeLoad often scales out only for a while, which leaves nodes to consolidate.
func (h *history) changeLoad() {
	a := pick(h, h.apps...)
	h.Scale(a.Name, h.number(0, 2*a.Replicas+4))
	if !h.oneIn(3) {
		h.later(15*time.Minute, func() { h.Scale(a.Name, a.Replicas) })
	}
}

// visit runs a large pod for a while, and rolls an app out meanwhile. That leaves a large node with a few small pods.
func (h *history) visit() {
	h.visitors++
	name := fmt.Sprint("visitor-", h.visitors)
	h.Deploy(sim.App{Name: name, Replicas: 1, MilliCPU: h.number(2000, 6000), MemoryMiB: pick(h, 4000, 10000, 20000)})
	app := pick(h, h.apps...)
	now := time.Now()
	h.agenda = append(h.agenda,
		appointment{now.Add(2 * time.Minute), func() { h.RollOut(app.Name, nil) }},
		appointment{now.Add(h.duration(3*time.Minute, 8*time.Minute)), func() { h.Delete(name) }},
	)
}

func (h *history) rollOut() { h.RollOut(h.anyApp().Name, nil) }

func (h *history) runJob() {
	h.visitors++
	h.Deploy(sim.App{
		Name:      fmt.Sprint("job-", h.visitors),
		Replicas:  h.number(1, 4),
		MilliCPU:  h.number(100, 2500),
		MemoryMiB: h.number(100, 2000),
		RunsFor:   h.duration(time.Minute, 20*time.Minute),
	})
}

func (h *history) runBuild() {
	h.visitors++
	runsFor := h.duration(time.Minute, 20*time.Minute)
	h.CreatePod(workloads.Runner(sim.AppNamespace, fmt.Sprint("build-", h.visitors), h.number(100, 2500), runsFor))
}

// getStuck leaves a Job that never starts, or a rollout that never ends. Healing mends neither.
func (h *history) getStuck() {
	if len(h.stuck) == 2 {
		return
	}
	a := sim.App{Name: fmt.Sprint("stuck-", len(h.stuck)), Replicas: h.number(1, 4), MilliCPU: 100, MemoryMiB: 100}
	h.stuck = append(h.stuck, a.Name)
	if h.oneIn(2) {
		a.RunsFor = time.Minute
		a.Edit = withMissingImage
	} else {
		h.agenda = append(h.agenda, appointment{
			time.Now().Add(5 * time.Minute),
			func() { h.RollOut(a.Name, withMissingImage) },
		})
	}
	h.Deploy(a)
}

func withMissingImage(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Image = sim.MissingImage }

// reachMax lowers the max of a node's pool to its size for a while, and has that node replaced.
func (h *history) reachMax() {
	node := h.anyNode()
	for _, pool := range h.Cloud.Pools() {
		state := pool.State()
		isLimit := func(tag string) bool { return strings.HasPrefix(tag, pooltags.Prefix+"max:") }
		if state.ID != node.Labels[doksnode.LabelPoolID] || !strings.HasPrefix(state.Name, "pool-") ||
			slices.ContainsFunc(state.Tags, isLimit) {
			continue
		}
		pool.SetTags(append(slices.Clone(state.Tags), fmt.Sprint(pooltags.Prefix, "max:", max(state.Target, 1)))...)
		h.EditNode(node.Name, func(node *corev1.Node) {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, doksnode.Replace, "true")
		})
		h.later(30*time.Minute, func() {
			h.Note("%s may grow again", state.Name)
			pool.SetTags(state.Tags...)
		})
	}
}

func (h *history) requestReplacement() {
	h.EditNode(h.anyNode().Name, func(node *corev1.Node) {
		if node.Labels[doksnode.LabelPool] != "system" {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, doksnode.Replace, "true")
		}
	})
}

func (h *history) breakApp() {
	a := h.anyApp()
	broken := a.Behavior
	broken.Trouble = pick(h, sim.NoImage, sim.NeverReady, sim.Crashes)
	broken.CrashesAfter = pick(h, 0, 5*time.Second, 25*time.Second)
	if h.oneIn(2) {
		for _, pod := range h.Serving(a.Name) {
			broken.Except = append(broken.Except, pod.Spec.NodeName)
		}
	}
	h.SetBehavior(a.Name, broken)
	h.later(40*time.Minute, func() { h.SetBehavior(a.Name, a.Behavior) })
}

func (h *history) breakRegistry() {
	h.SetRegistryDown(true)
	h.later(40*time.Minute, func() { h.SetRegistryDown(false) })
}

func (h *history) failProbes() {
	pods := h.Serving(h.anyApp().Name)
	h.FailProbes(h.duration(5*time.Second, 4*time.Minute), pods[:min(len(pods), h.number(1, 3))]...)
}

// failProbesUnseen and the next two join two incidents that hurt together, and that chance seldom brings about at once.
func (h *history) failProbesUnseen() {
	h.SetWatchLag(15*time.Second, "pods")
	h.later(2*time.Minute, func() { h.SetWatchLag(200*time.Millisecond, "pods") })
	h.failProbes()
}

func (h *history) breakAppAndKill() {
	h.breakApp()
	h.later(pick(h, 2*time.Minute, 10*time.Minute), func() {
		if leader := h.Leader(); leader != nil {
			leader.Kill()
		}
	})
}

func (h *history) killInASurgeAndPause() {
	surging := func() bool {
		return slices.ContainsFunc(h.Marks(), func(mark string) bool { return strings.HasSuffix(mark, "surged") })
	}
	h.pass(5*time.Minute, surging)
	if leader := h.Leader(); leader != nil && surging() {
		leader.Kill()
		h.pause()
	}
}

func (h *history) refuseEvictions() {
	h.RefuseEvictions(isOf(h.anyApp().Name))
	h.later(30*time.Minute, func() { h.RefuseEvictions(nil) })
}

func (h *history) refusePods() {
	h.RefusePods(isOf(h.anyApp().Name))
	h.later(30*time.Minute, func() { h.RefusePods(nil) })
}

func isOf(app string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return sim.AppOf(pod) == app }
}

func (h *history) killNode() {
	name := h.anyNode().Name
	h.KillNode(name)
	h.later(pick(h, 3*time.Minute, 40*time.Minute), func() { h.ReviveNode(name) })
}

// buyInVain has spare room bought on nodes that take no pod. It comes at rest, as only then is each purchase the
// daemon's own idea.
func (h *history) buyInVain() {
	h.TaintNewNodes("agent-not-ready")
	for _, pool := range h.Cloud.Pools() {
		tags := slices.Clone(pool.State().Tags)
		at := slices.IndexFunc(tags, func(tag string) bool { return strings.HasPrefix(tag, pooltags.Prefix+"spare:") })
		if at >= 0 {
			tags[at] = pooltags.Prefix + "spare:100"
			pool.SetTags(tags...)
		}
	}
	h.Run(90 * time.Minute)
}

func (h *history) stallOrder() {
	pool := pick(h, h.Cloud.Pools()...)
	stall := pick(h, dokstest.NeverListed, dokstest.StuckProvisioning, dokstest.StuckWithDroplet)
	h.Note("the next order of %s stalls at step %d", pool.State().Name, stall)
	pool.Stall(1, stall)
	h.later(40*time.Minute, func() {
		h.Note("orders of %s go on", pool.State().Name)
		pool.Unstall()
	})
}

func (h *history) sellOut() {
	size := pick(h, h.sizes...)
	h.Note("%s is sold out", size)
	h.Cloud.SetSoldOut(size, true)
	h.later(30*time.Minute, func() {
		h.Note("%s is in stock", size)
		h.Cloud.SetSoldOut(size, false)
	})
}

func (h *history) watchedResources() []string {
	return pick(h, nil, []string{"pods"}, []string{"nodes"}, []string{"replicasets", "statefulsets"},
		[]string{"volumeattachments"})
}

func (h *history) lagWatches() {
	resources := h.watchedResources()
	h.SetWatchLag(h.duration(time.Second, 15*time.Second), resources...)
	h.later(30*time.Minute, func() { h.SetWatchLag(200*time.Millisecond, resources...) })
}

func (h *history) breakWatches() { h.later(5*time.Minute, h.BreakWatches(h.watchedResources()...)) }

func (h *history) spoilKubernetes() {
	f := sim.Fault{
		Resource: pick(h, "", "nodes", "pods/eviction", "pods", "configmaps"),
		Times:    pick(h, 0, 1, 3),
		Applied:  h.oneIn(2),
	}
	if h.oneIn(2) {
		f.Delay = h.duration(time.Second, 28*time.Second)
	} else {
		f.Status = pick(h, http.StatusInternalServerError, http.StatusGatewayTimeout, http.StatusServiceUnavailable)
	}
	h.later(10*time.Minute, h.Inject(f))
}

func (h *history) spoilOneNode() {
	h.later(30*time.Minute, h.Inject(sim.Fault{
		Resource: "nodes",
		Name:     h.anyNode().Name,
		Status:   http.StatusInternalServerError,
	}))
}

func (h *history) spoilCloud() {
	f := dokstest.Fault{
		Method: pick(h, "", http.MethodPut, http.MethodDelete, http.MethodPost),
		Times:  pick(h, 1, 3, 10),
		Effect: pick(h, dokstest.ErrorStatus, dokstest.ConnectionReset, dokstest.Hang),
	}
	switch h.random.IntN(3) {
	case 0:
		f.Applied = true
	case 1:
		f.AppliedAfter = h.duration(time.Second, 10*time.Second)
	}
	h.Note("DigitalOcean has the fault %+v", f)
	h.later(20*time.Minute, h.Cloud.Inject(f))
}

func (h *history) slowCloud() {
	lag := dokstest.Lag{List: h.duration(0, 20*time.Second), Pool: h.duration(0, 10*time.Second), Flicker: h.oneIn(2)}
	latency := h.duration(0, 4*time.Second)
	h.Note("DigitalOcean takes %v, and lags by %+v", latency, lag)
	h.Cloud.SetLag(lag)
	h.Cloud.SetLatency(latency)
	h.later(30*time.Minute, func() {
		h.Note("DigitalOcean is quick again")
		h.Cloud.SetLag(dokstest.Lag{})
		h.Cloud.SetLatency(0)
	})
}

func (h *history) kill() {
	h.Run(h.duration(0, time.Second))
	pick(h, h.replicas...).Kill()
}

func (h *history) killAtAWrite() { h.fatalWrite.Store(h.writes.Load() + int64(h.number(1, 6))) }

func (h *history) stop() { pick(h, h.replicas...).Stop() }

func (h *history) isolate() { h.later(2*time.Minute, pick(h, h.replicas...).Isolate()) }

func (h *history) pause() {
	write := func(p *pause.Pause) {
		h.Note("%s", p)
		assert.NoError(h.t, pause.Write(h.t.Context(), h.Admin().Client.CoreV1().ConfigMaps(sim.Namespace), p))
	}
	write(&pause.Pause{Since: time.Now()})
	h.later(20*time.Minute, func() { write(nil) })
}
