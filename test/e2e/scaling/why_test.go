//go:build e2e

package scaling

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/why"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

func (s *scene) laptop() harness.Laptop { return s.Laptop(s.cloud, harness.Binary(s.t)) }

// waitForVerdict asks until the answer is the wanted one, and shows the last if it never is.
func (s *scene) waitForVerdict(kind, name string, want why.Verdict) (a why.Answer) {
	s.t.Helper()
	for end := time.Now().Add(time.Minute); a.Verdict != want && time.Now().Before(end); time.Sleep(time.Second / 2) {
		a = harness.Ask[why.Answer](s.laptop(), "why", kind, name)
	}
	require.Equal(s.t, want, a.Verdict, "%s: %+v", name, a)
	s.t.Log(s.laptop().Run("doks-autoscaler why " + kind + " " + name))
	return a
}

func (s *scene) podOf(set string) string {
	list, err := s.Client.CoreV1().
		Pods(metav1.NamespaceDefault).
		List(s.t.Context(), metav1.ListOptions{LabelSelector: "app=" + set})
	require.NoError(s.t, err)
	return list.Items[0].Name
}

// TestWhyPodAgreesWithTheAutoscaler gives each case a pool of its own.
func TestWhyPodAgreesWithTheAutoscaler(t *testing.T) {
	edit := func(change func(*corev1.PodSpec)) harness.Pods { return harness.Pods{Edit: change} }
	cases := map[string]struct {
		pod     harness.Pods
		arrange func(*scene, *dokstest.Pool)
		want    why.Verdict
		says    string
		buys    int
	}{
		"large": {pod: harness.Pods{CPU: "3"}, want: why.NoFit, says: "requests 3 cpu, and the node has 1373m left"},
		"tainted": {
			arrange: func(_ *scene, p *dokstest.Pool) { p.SetTaints(dokstest.Taint{Key: "db", Effect: "NoSchedule"}) },
			want:    why.NoFit,
			says:    "taint db",
		},
		"selector": {
			pod:  edit(func(s *corev1.PodSpec) { s.NodeSelector["disk"] = "ssd" }),
			want: why.NoFit,
			says: "disk=ssd",
		},
		"claim": {pod: harness.Pods{Claim: "data"}, want: why.Volume, says: "data does not exist"},
		"gated": {
			pod:  edit(func(s *corev1.PodSpec) { s.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}} }),
			want: why.Gated,
			says: "quota",
		},
		"spare": {
			pod:  edit(func(s *corev1.PodSpec) { s.PriorityClassName = "spare" }),
			want: why.Expendable,
			says: "-20",
		},
		"untagged": {
			arrange: func(_ *scene, p *dokstest.Pool) { p.SetTags() },
			want:    why.NotOurs,
			says:    "pools set untagged --enabled=true",
		},
		"full": {arrange: func(_ *scene, p *dokstest.Pool) {
			p.SetTags(harness.Tags("enabled:true", "min:0", "max:1", "scale-to-zero:true")...)
			p.Resize(1)
		}, pod: harness.Pods{Count: 2}, want: why.AtMax, says: "--max=2"},
		"slow": {
			arrange: func(_ *scene, p *dokstest.Pool) { p.Stall(1, dokstest.StuckProvisioning) },
			want:    why.OnOrder,
			says:    "1 node on order",
			buys:    1,
		},
		"soldout": {
			arrange: func(s *scene, _ *dokstest.Pool) { s.cloud.SetSoldOut("c-4", true) },
			want:    "sold_out",
			says:    "until",
		},
		"refused": {arrange: func(s *scene, p *dokstest.Pool) {
			s.cloud.Inject(dokstest.Fault{Method: "PUT", PoolID: p.ID(), Status: 422})
		}, want: why.BackOff, says: "backs off"},
		"served": {want: why.Scheduled, says: "it is already scheduled on node", buys: 1},
	}
	play(t, func(s *scene) {
		_, err := s.Client.SchedulingV1().
			PriorityClasses().
			Create(t.Context(), &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "spare"}, Value: -20},
				metav1.CreateOptions{})
		require.NoError(t, err)
		pools := map[string]*dokstest.Pool{}
		for name, c := range cases {
			pools[name] = s.pool(name, map[bool]string{false: small, true: "c-4"}[name == "soldout"], 0)
			if c.arrange != nil {
				c.arrange(s, pools[name])
			}
		}
		s.join()
		for name, c := range cases {
			pod := c.pod
			pod.Name = name
			pod.Pool = name
			pod.Count = max(pod.Count, 1)
			pod.CPU = cmp.Or(pod.CPU, "1")
			s.CreatePods(pod)
		}
		s.waitForVerdict("pod", s.podOf("served"), why.NoAutoscaler)
		s.launch()
		s.WaitForPods("served", 1)
		s.WaitForPods("full", 1)
		s.WaitLoops(settle)
		for name, c := range cases {
			pod := s.podOf(name)
			if name == "full" {
				list, err := s.Client.CoreV1().
					Pods("").
					List(t.Context(), metav1.ListOptions{LabelSelector: "app=full", FieldSelector: "spec.nodeName="})
				require.NoError(t, err)
				pod = list.Items[0].Name
			}
			s.waitForVerdict("pod", pod, c.want)
			assert.Contains(t, s.laptop().Run("doks-autoscaler why pod "+pod), c.says)
			assert.Equal(t, c.buys, ordered(pools[name]), name)
		}

		assert.Contains(t, s.laptop().Run("doks-autoscaler pools --kubeconfig $KUBECONFIG"), "sold_out")
		s.WaitFor("an Event on the pod", func() bool {
			events, err := s.Client.CoreV1().
				Events("").
				List(t.Context(), metav1.ListOptions{FieldSelector: "reason=SizeSoldOut"})
			require.NoError(t, err)
			return len(events.Items) == 2 &&
				slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
					return e.InvolvedObject.Name == s.podOf("soldout")
				})
		})
	})
}

// TestWhyNodeAgreesWithTheAutoscaler gives each case a pool of one node. Their pods may all go to a fixed pool.
func TestWhyNodeAgreesWithTheAutoscaler(t *testing.T) {
	cases := map[string]struct {
		pod  harness.Pods
		tags []string
		want why.Verdict
		says string
	}{
		"min": {tags: []string{"min:1"}, want: why.AtMin, says: "--min=0"},
		"busy": {
			pod:  harness.Pods{CPU: "1"},
			want: why.Busy,
			says: "80% of its cpu, and the threshold in force is 50%",
		},
		"strict": {tags: []string{"scale-down-utilization:20"}, want: why.Busy, says: "threshold in force is 20%"},
		"bare":   {pod: harness.Pods{Annotations: map[string]string{}}, want: "bare_pod", says: "pod default/bare-"},
		"unsafe": {
			pod:  harness.Pods{Annotations: map[string]string{doksnode.SafeToEvict: "false"}},
			want: "not_safe_to_evict",
			says: "pod default/unsafe-",
		},
		"budget":   {want: "disruption_budget", says: "poddisruptionbudget default/budget"},
		"disabled": {want: "scale_down_disabled", says: "scale-down-disabled-"},
		"pinned": {
			pod:  harness.Pods{Pool: "pinned"},
			want: why.NoRoom,
			says: "no other node has room for pod default/pinned-",
		},
		"idle": {want: why.WillGo},
	}
	play(t, func(s *scene) {
		s.cloud.AddPool(dokstest.PoolSpec{Name: "fixed", Size: huge, Count: 1})
		nodes := map[string]string{}
		for name, c := range cases {
			if !slices.Contains(c.tags, "min:1") {
				c.tags = append(c.tags, "min:0", "scale-to-zero:true")
			}
			nodes[name] = s.pool(name, small, 1, c.tags...).State().Nodes[0].Name
		}
		s.join()
		for name, c := range cases {
			pod := c.pod
			pod.Name = name
			pod.Count = 1
			pod.CPU = cmp.Or(pod.CPU, "100m")
			pod.Node = nodes[name]
			s.CreatePods(pod)
			s.WaitForPods(name, 1)
		}
		s.Protect("budget", 0)
		_, err := s.Client.CoreV1().Nodes().Patch(t.Context(), nodes["disabled"], types.MergePatchType,
			[]byte(`{"metadata":{"annotations":{"`+doksnode.ScaleDownDisabled+`":"true"}}}`), metav1.PatchOptions{})
		require.NoError(t, err)
		// The autoscaler takes this pod for safe to evict, and would try in vain.
		_, err = s.Client.CoreV1().
			Pods(metav1.NamespaceDefault).
			Patch(t.Context(), s.podOf("budget"), types.MergePatchType, []byte(`{"metadata":{"annotations":null}}`),
				metav1.PatchOptions{})
		require.NoError(t, err)
		s.waitForVerdict("node", nodes["busy"], why.Busy)
		s.waitForVerdict("node", nodes["idle"], why.NoAutoscaler)

		s.launch("--scale-down-unneeded-time=30s")
		s.WaitLoops(3)
		goesAt := s.waitForVerdict("node", nodes["idle"], why.WillGo).GoesAt
		for name, c := range cases {
			if name != "idle" {
				s.waitForVerdict("node", nodes[name], c.want)
				assert.Contains(t, s.laptop().Run("doks-autoscaler why node "+nodes[name]), c.says)
			}
		}
		s.WaitFor("a node to go", func() bool { return len(s.cloud.Writes()) > 0 })
		s.WaitLoops(settle)
		require.Len(t, s.cloud.Writes(), 1)
		assert.Equal(t, "idle", s.cloud.Writes()[0].Before.Name)
		assert.WithinDuration(t, goesAt, s.cloud.Writes()[0].Time, 20*time.Second)
	})
}

func TestWhyNodeKnowsTheWaitAfterAScaleUp(t *testing.T) {
	play(t, func(s *scene) {
		web := s.pool("web", small, 0)
		s.join()
		s.launch("--scale-down-delay-after-add=45s")
		s.demand("app", 1)
		s.WaitForPods("app", 1)
		s.DeletePods("app")
		goesAt := s.waitForVerdict("node", web.State().Nodes[0].Name, why.AfterScaleUp).GoesAt
		s.waitForTarget(web, 0)
		assert.WithinDuration(t, goesAt, time.Now(), 15*time.Second)
	})
}
