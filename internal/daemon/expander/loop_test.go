package expander

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// world plays the autoscaler's loop in virtual time, for pods of 1 CPU. A node holds one for each core but its first.
type world struct {
	*testing.T
	*Expander
	sim  *dokstest.Simulator
	kube *fake.Clientset
	pods int
	// ordersBuyNothing plays an order that the provider cuts to nothing.
	ordersBuyNothing bool
	// backOff holds when each group may be tried again.
	backOff map[string]time.Time
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		test(&world{T: t, sim: dokstest.New(), kube: fake.NewSimpleClientset(), backOff: map[string]time.Time{}})
	})
}

func (w *world) pool(name, size string, settings ...string) *dokstest.Pool {
	tags := []string{pooltags.Prefix + "enabled:true", pooltags.Prefix + "scale-to-zero:true"}
	for _, s := range settings {
		tags = append(tags, pooltags.Prefix+s)
	}
	return w.sim.AddPool(dokstest.PoolSpec{Name: name, Size: size, Tags: tags})
}

func (w *world) start(v state.View) {
	provider, err := adapter.New(
		nodepools.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL},
		adapter.Options{},
		nodepools.WithTransport(w.sim.Transport()),
		nodepools.WithLogger(logr.Discard()),
	)
	require.NoError(w, err)
	require.NoError(w, provider.Refresh(w.Context()))
	provider.NodeGroups()[0].GetOptions(adapter.Flags{})
	w.Expander = New(Options{
		Provider:   provider,
		Flags:      drain.ParseFlags(nil),
		View:       v,
		Record:     func(decision.Decision) {},
		Registerer: prometheus.NewRegistry(),
	})
	time.Sleep(time.Minute)
}

func (w *world) holds(g *adapter.NodeGroup) int {
	template, err := g.TemplateNodeInfo()
	require.NoError(w, err)
	return int(template.Status.Capacity.Cpu().Value()) - 1
}

// waiting counts the pods that have no room on a node that runs or, unless the pool is backed off or at its min, is on
// order.
func (w *world) waiting() int {
	room := 0
	for _, g := range w.Provider.NodeGroups() {
		for _, in := range g.Nodes() {
			if in.State == nodepools.InstanceRunning ||
				in.State == nodepools.InstanceCreating && g.TargetSize() > g.MinSize() {
				room += w.holds(g)
			}
		}
	}
	return max(w.pods-room, 0)
}

func waitingPod(i int) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("app-", i), Namespace: "shop"},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{
				{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1")}}},
			},
		},
		Status: corev1.PodStatus{
			Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}},
		},
	}
}

func (w *world) request() *protos.BestOptionsRequest {
	request := &protos.BestOptionsRequest{NodeBytesMap: map[string][]byte{}}
	waiting := w.waiting()
	for _, g := range w.Provider.NodeGroups() {
		each := w.holds(g)
		room := g.MaxSize() - g.TargetSize()
		if waiting == 0 || each == 0 || room <= 0 || time.Now().Before(w.backOff[g.ID()]) {
			continue
		}
		option := &protos.Option{NodeGroupId: g.ID(), NodeCount: int32(min((waiting+each-1)/each, room))}
		for i := range min(waiting, each*room) {
			encoded, err := waitingPod(i).Marshal()
			require.NoError(w, err)
			option.PodBytes = append(option.PodBytes, encoded)
		}
		template, _ := g.TemplateNodeInfo()
		request.NodeBytesMap[g.ID()], _ = template.Marshal()
		request.Options = append(request.Options, option)
	}
	return request
}

func (w *world) loop() {
	time.Sleep(10 * time.Second)
	w.beginLoop()
	require.NoError(w, w.Provider.Refresh(w.Context()))
	for _, g := range w.Provider.NodeGroups() {
		for _, in := range g.Nodes() {
			if in.Error != nil {
				require.NoError(w, g.DeleteNodes(w.Context(), []adapter.Node{{ProviderID: in.ID}}))
			}
		}
		if short := g.MinSize() - g.TargetSize(); short > 0 {
			require.NoError(w, g.IncreaseSize(w.Context(), short))
		}
	}
	request := w.request()
	if len(request.GetOptions()) == 0 {
		return
	}
	reply, err := w.BestOptions(w.Context(), request)
	require.NoError(w, err)
	for _, option := range request.GetOptions() {
		id := option.GetNodeGroupId()
		if len(reply.GetOptions()) > 0 && reply.GetOptions()[0].GetNodeGroupId() == id &&
			w.Provider.NodeGroup(id).
				IncreaseSize(context.Background(), w.trimmed(id, int(option.GetNodeCount()))) !=
				nil {
			w.backOff[id] = time.Now().Add(5 * time.Minute)
		}
	}
}

func (w *world) run(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		w.loop()
	}
}

func TestASizeTagLeavesNoPodWaitingThatTheParentAloneWouldRun(t *testing.T) {
	for _, c := range []struct {
		pods, atOnce, droplets int
		scopes                 bool
	}{
		{12, 1, 100, true}, {22, 1, 100, true}, {28, 28, 100, true},
		{12, 1, 3, true}, {20, 1, 10, true}, {12, 12, 3, true}, {16, 4, 4, true},
		{9, 9, 2, false},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.pool("web", "s-8vcpu-16gb", "min:0", "max:4", "size-family:s")
				w.sim.SetDropletLimit(c.droplets+5, 5)
				if !c.scopes {
					w.sim.DenyScopes(dokstest.ScopeAccountRead, dokstest.ScopeDropletRead)
				}
				w.start(nil)
				for w.pods < c.pods {
					w.pods += c.atOnce
					w.run(2 * time.Minute)
				}
				assert.Zero(w, w.waiting())
			})
		})
	}
}

func TestWithRoomToSpareAPodGetsTheCheapestSize(t *testing.T) {
	inWorld(t, func(w *world) {
		w.pool("web", "s-8vcpu-16gb", "min:0", "max:10", "size-family:s")
		w.sim.SetDropletLimit(25, 0)
		w.start(nil)
		w.pods = 1
		w.run(time.Minute)
		assert.Equal(w, "s-2vcpu-2gb", w.sim.Pools()[1].State().Size.Slug)
	})
}

func TestAPodGetsAnotherPoolAtOnceWhenOneAtItsMinFailsToDeliver(t *testing.T) {
	for _, stall := range []dokstest.Stall{dokstest.NeverListed, dokstest.StuckProvisioning} {
		inWorld(t, func(w *world) {
			w.pool("failing", "s-2vcpu-4gb", "min:1").Stall(dokstest.All, stall)
			other := w.pool("other", "s-4vcpu-8gb", "min:0")
			w.start(view.Once(w.kube))
			w.run(16 * time.Minute)

			w.pods = 1
			require.NoError(w, w.kube.Tracker().Add(waitingPod(0)))
			w.loop()
			assert.Equal(w, 1, other.State().Count)
		})
	}
}
