package expander

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/clustertest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// fixedView shows a cluster that the test changes by hand.
type fixedView struct {
	nodepools.ClusterView
	cluster *clustertest.Cluster
}

func (v fixedView) Objects(context.Context) (objects.Set, error) { return v.cluster.Set, nil }

func (w *world) startOn() *clustertest.Cluster {
	c := clustertest.New()
	w.start(fixedView{cluster: c})
	w.MayRaise = true
	return c
}

// ask offers every group, but those with too little memory for a lone pod, for some pods, with one count for all, and
// places the order. It returns the chosen group's status and its new nodes.
func (w *world) ask(count int, pods ...*corev1.Pod) (chosen nodepools.PoolStatus, nodes int) {
	w.beginLoop()
	require.NoError(w, w.Provider.Refresh(w.Context()))
	request := &protos.BestOptionsRequest{NodeBytesMap: map[string][]byte{}}
	for _, g := range w.Provider.NodeGroups() {
		template, _ := g.TemplateNodeInfo()
		if g.TargetSize() == g.MaxSize() ||
			template.Status.Allocatable.Memory().Cmp(*pods[0].Spec.Containers[0].Resources.Requests.Memory()) < 0 &&
				len(pods) == 1 {
			continue
		}
		option := &protos.Option{NodeGroupId: g.ID(), NodeCount: int32(count)}
		for _, pod := range pods {
			encoded, err := pod.Marshal()
			require.NoError(w, err)
			option.PodBytes = append(option.PodBytes, encoded)
		}
		request.NodeBytesMap[g.ID()], _ = template.Marshal()
		request.Options = append(request.Options, option)
	}
	reply, err := w.BestOptions(w.Context(), request)
	require.NoError(w, err)
	if len(reply.GetOptions()) == 0 {
		return chosen, 0
	}
	id := reply.GetOptions()[0].GetNodeGroupId()
	groups := state.Groups(w.Provider.Status())
	nodes = w.trimmed(id, count)
	if !w.ordersBuyNothing {
		require.NoError(w, w.Provider.NodeGroup(id).IncreaseSize(w.Context(), nodes))
	}
	return groups[slices.IndexFunc(groups, func(g nodepools.PoolStatus) bool { return g.GroupID == id })], nodes
}

// boot lets the first node of a pool register, five minutes from now.
func (w *world) boot(cluster *clustertest.Cluster, pool *dokstest.Pool) *corev1.Node {
	time.Sleep(5 * time.Minute)
	node, err := w.Provider.NodeGroup(pool.ID()).TemplateNodeInfo()
	require.NoError(w, err)
	node.Spec.ProviderID, node.CreationTimestamp, cluster.Nodes = pool.State().Nodes[0].ProviderID(), metav1.Now(),
		[]*corev1.Node{
			node,
		}
	return node
}

func TestOneMorePodWithAConstraintAddsOneSmallNodeAtMost(t *testing.T) {
	for _, constraint := range []func(*corev1.Pod){clustertest.HostPort, clustertest.SpreadOver(corev1.LabelHostname),
		clustertest.ResourceClaim} {
		inWorld(t, func(w *world) {
			w.pool("web", "s-4vcpu-8gb", "min:0", "max:50", "size-family:s")
			c := w.startOn()
			c.Wait("web", 30, 300, 500)
			c.Wait("worker", 10, 1500, 3000)
			for nodes := 1; nodes > 0; {
				_, nodes = w.ask(40, c.Pods...)
			}

			// The autoscaler finds no room for some of the first pods either.
			c.Wait("odd", 1, 50, 50, constraint)
			chosen, nodes := w.ask(5, c.Pods[35:]...)
			assert.LessOrEqual(w, float64(nodes)*chosen.HourlyPrice, 0.018)
		})
	}
}

func TestADaemonSetsLimitCountsAsItsRequest(t *testing.T) {
	inWorld(t, func(w *world) {
		w.pool("web", "s-2vcpu-4gb", "min:0", "size:s-4vcpu-8gb")
		c := w.startOn()
		agent := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "agent", UID: "agent"}}
		agent.Spec.Template.Spec.Containers = []corev1.Container{
			{Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("700m")}}},
		}
		c.DaemonSets = append(c.DaemonSets, agent)

		_, nodes := w.ask(1, c.Pod("huge", 3000, 100))
		assert.Zero(w, nodes, "no option can work")
		chosen, _ := w.ask(1, c.Pod("app", 1000, 100))
		assert.Equal(w, "s-4vcpu-8gb", chosen.Size)
	})
}

func TestPodsWithVolumesGetTheirNodesInOneOrder(t *testing.T) {
	inWorld(t, func(w *world) {
		w.pool("web", "s-4vcpu-8gb", "min:0", "size-family:s")
		c := w.startOn()
		c.Wait("db", 28, 10, 10, c.Volume)
		_, nodes := w.ask(1, c.Pods...)
		assert.Equal(w, 2, nodes)
	})
}

func TestAnExistingPoolComesBeforeANewSiblingOfItsSize(t *testing.T) {
	// The ids decide a tie, so each pool is made first once.
	for _, order := range [][]int{{0, 1}, {1, 0}} {
		inWorld(t, func(w *world) {
			for _, i := range order {
				w.pool(
					[]string{"web", "other"}[i],
					[]string{"s-8vcpu-16gb", "s-2vcpu-4gb"}[i],
					[]string{"min:0", "size:s-2vcpu-4gb"}[:2-i]...)
			}
			c := w.startOn()
			chosen, _ := w.ask(1, c.Pod("app", 1000, 2000))
			assert.Equal(w, "other", chosen.Name)
		})
	}
}

func TestAnOrderIsPutOffOnlyForANodeThatIsComing(t *testing.T) {
	starting := corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}
	for name, c := range map[string]struct {
		change func(*clustertest.Cluster, *corev1.Node)
		after  time.Duration
		want   int
	}{
		"it is starting": {func(_ *clustertest.Cluster,
			n *corev1.Node) {
			n.Spec.Taints = []corev1.Taint{starting}
		}, time.Minute, 0},
		"it is overdue": {func(_ *clustertest.Cluster,
			n *corev1.Node) {
			n.Spec.Taints = []corev1.Taint{starting}
		}, 15 * time.Minute, 1},
		"it has just come":              {func(*clustertest.Cluster, *corev1.Node) {}, time.Second, 0},
		"the scheduler has had its try": {func(*clustertest.Cluster, *corev1.Node) {}, schedulerBackoff, 1},
		"it is cordoned": {func(_ *clustertest.Cluster, n *corev1.Node) { n.Spec.Unschedulable = true },
			0, 1},
		"it has had a pod, and failed": {func(c *clustertest.Cluster, n *corev1.Node) {
			n.Spec.Taints = []corev1.Taint{starting}
			c.Wait("first", 1, 1, 1, func(pod *corev1.Pod) { pod.Spec.NodeName = n.Name })
		}, 0, 1},
	} {
		inWorld(t, func(w *world) {
			pool := w.pool("web", "s-2vcpu-4gb", "min:0")
			cluster := w.startOn()
			cluster.Wait("app", 1, 1000, 100)
			w.ask(1, cluster.Pods[0])
			node := w.boot(cluster, pool)
			c.change(cluster, node)
			_, nodes := w.ask(1, cluster.Pods[0])
			if c.after > 0 {
				require.Zero(w, nodes, name)
				time.Sleep(c.after)
				_, nodes = w.ask(1, cluster.Pods[0])
			}
			assert.Equal(w, c.want, nodes, name)
		})
	}
}

func TestANodeFromAnEarlierOrderDoesNotPassForTheOneThatIsComing(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.pool("web", "s-2vcpu-4gb", "min:0")
		cluster := w.startOn()
		cluster.Wait("first", 1, 1000, 100)
		w.ask(1, cluster.Pods[0])
		node := w.boot(cluster, pool)
		cluster.Pods[0].Spec.NodeName = node.Name

		// The order is now older than the provision time, and the Node is not.
		time.Sleep(11 * time.Minute)
		cluster.Wait("second", 1, 1000, 100)
		for _, want := range []int{1, 0} {
			_, nodes := w.ask(1, cluster.Pods[1])
			assert.Equal(w, want, nodes)
		}
	})
}

func TestANodeThatFillsBeforeThePoolsListItIsNoLongerComing(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.pool("web", "s-2vcpu-4gb", "min:0")
		cluster := w.startOn()
		w.sim.SetTimings(dokstest.Timings{Droplet: 5 * time.Minute, Running: 5 * time.Minute})
		w.sim.SetLag(dokstest.Lag{List: 20 * time.Second})
		cluster.Wait("first", 1, 1000, 100)
		w.ask(1, cluster.Pods[0])
		cluster.Pods[0].Spec.NodeName = w.boot(cluster, pool).Name

		cluster.Wait("second", 1, 1000, 100)
		for _, want := range []int{1, 0} {
			_, nodes := w.ask(1, cluster.Pods[1])
			assert.Equal(w, want, nodes)
		}
	})
}

func TestALowerPriorityServesOnlyThePodsThatAHigherOneCannot(t *testing.T) {
	inWorld(t, func(w *world) {
		preferred := w.pool("preferred", "c-4", "min:0")
		other := w.pool("other", "s-8vcpu-16gb", "min:0")
		cheap := w.pool("cheap", "s-2vcpu-4gb", "min:0")
		c := w.startOn()
		w.Levels = func(context.Context, []string) ([][]string, error) {
			return [][]string{{preferred.ID()}, {other.ID(), cheap.ID()}}, nil
		}
		chosen, _ := w.ask(1, c.Pod("huge", 6000, 100))
		assert.Equal(w, "other", chosen.Name)
		chosen, _ = w.ask(1, c.Pod("app", 1300, 100, clustertest.Shuns("huge")), c.Pod("second", 7300, 100))
		assert.Equal(w, "preferred", chosen.Name)
	})
}

func TestAMixIsOrderedAsItWasPlanned(t *testing.T) {
	for seed := range uint64(20) {
		inWorld(t, func(w *world) {
			w.pool("web", "s-4vcpu-8gb", "min:0", "max:100", "size-family:s", "size:m-2vcpu-16gb")
			c := w.startOn()
			random := rand.New(rand.NewPCG(seed, 0))
			for app := range 5 {
				c.Wait(fmt.Sprint("app-", app), 1+random.IntN(8), 100+random.IntN(2500), 100+random.IntN(9000))
			}
			w.ask(40, c.Pods...)
			planned := map[string]int{}
			for _, n := range slices.Concat(w.mix.ordered, w.mix.rest) {
				planned[n.group]++
			}
			// The autoscaler goes on asking for whichever pods it finds no room for.
			for range 6 {
				w.ask(40, c.Pods[random.IntN(len(c.Pods)):]...)
			}
			for _, g := range w.Provider.NodeGroups() {
				assert.Equal(w, planned[g.ID()], g.TargetSize(), "seed %d", seed)
			}
		})
	}
}

func TestAPodIsBoughtForThoughOurPackingWouldGiveItTheComingNode(t *testing.T) {
	inWorld(t, func(w *world) {
		w.pool("only", "s-2vcpu-4gb", "min:0", "max:1")
		w.pool("other", "s-4vcpu-8gb", "min:0")
		c := w.startOn()
		c.Wait("picky", 1, 500, 100, func(pod *corev1.Pod) {
			pod.Spec.NodeSelector = map[string]string{doksnode.LabelPool: "only"}
		})
		w.ask(1, c.Pods[0])
		c.Wait("app", 1, 1200, 100)
		chosen, _ := w.ask(1, c.Pods[1])
		assert.Equal(w, "other", chosen.Name)
	})
}

func TestAMixBeginsAgainIfItsFirstOrderBoughtNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.pool("web", "s-2vcpu-4gb", "min:0", "size:m-2vcpu-16gb")
		c := w.startOn()
		c.Wait("api", 1, 1000, 2048)
		c.Wait("cache", 1, 1000, 12<<10)
		var sizes []string
		for _, w.ordersBuyNothing = range []bool{true, false, false} {
			chosen, _ := w.ask(2, c.Pods...)
			sizes = append(sizes, chosen.Size)
		}
		assert.Equal(w, []string{"s-2vcpu-4gb", "s-2vcpu-4gb", "m-2vcpu-16gb"}, sizes)
	})
}

func TestASmallPodGetsNoLargeNodeBecauseTheAutoscalerGaveItALargePodsRoom(t *testing.T) {
	for loops, want := range map[int]string{2: "s-2vcpu-4gb", 6: "m-2vcpu-16gb"} {
		inWorld(t, func(w *world) {
			w.pool("web", "s-2vcpu-4gb", "min:0", "size:m-2vcpu-16gb")
			c := w.startOn()
			c.Wait("cache", 1, 1000, 12<<10)
			w.ask(1, c.Pods[0])
			c.Wait("api", 1, 1000, 2048)
			var bought strings.Builder
			for _, pod := range append(slices.Repeat(c.Pods[:1], loops), c.Pods[1]) {
				chosen, _ := w.ask(1, pod)
				bought.WriteString(chosen.Size)
			}
			assert.Equal(w, want, bought.String(), "after %d loops", loops)
		})
	}
}
