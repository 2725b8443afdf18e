package disruption

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/dump"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/clustertest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// The offerings of a world.
const expensive, cheap = 0, 1

const idPrefix = "digitalocean://"

// world carries decisions out at once, on a cluster in which an app that fits a small node is on an expensive one.
type world struct {
	*clustertest.Cluster
	now   time.Time
	wait  time.Duration
	spare *pooltags.SpareRoom
	in    Input
	// ids holds the provider ids of each offering's nodes.
	ids [2][]string
}

func newWorld() *world {
	w := &world{Cluster: clustertest.New("g-8vcpu-32gb", "s-2vcpu-4gb"), wait: 5 * time.Minute}
	w.now = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	w.addNode(expensive, w.Pod("web", 400, 256), w.Pod("web", 400, 256))
	return w
}

func (w *world) addNode(offering int, pods ...*corev1.Pod) *corev1.Node {
	node := w.Node(offering, pods...)
	node.Spec.ProviderID = idPrefix + node.Name
	w.ids[offering] = append(w.ids[offering], node.Spec.ProviderID)
	return node
}

func (w *world) state() *state.State {
	var groups []state.Group
	for i, o := range w.Offerings {
		g := state.Group{Template: w.Templates[i], PoolStatus: nodepools.PoolStatus{
			ID:            o.ID,
			GroupID:       o.ID,
			Name:          o.Name,
			Size:          o.Size,
			Owner:         nodepools.OwnerThis,
			OptedIn:       true,
			Listed:        true,
			ConfiguredMax: len(w.ids[i]) + 10,
			Max:           len(w.ids[i]) + 10,
			Target:        len(w.ids[i]),
			Running:       len(w.ids[i]),
			HourlyPrice:   o.Price,
			MonthlyPrice:  o.Monthly,
		}}
		g.Settings.ConsolidateAfter = &w.wait
		g.Settings.Spare = w.spare
		for _, id := range w.ids[i] {
			g.Instances = append(g.Instances, nodepools.Instance{ID: id, State: nodepools.InstanceRunning})
		}
		groups = append(groups, g)
	}
	s := state.Build(&w.Set, groups, nil, drain.ParseFlags(nil), time.Now())
	s.Now = w.now
	return s
}

func (w *world) step(ctx context.Context) Decision {
	d := Decide(ctx, w.state(), w.in)
	w.now = w.now.Add(5 * time.Second)
	w.in.Memory = d.Memory
	w.in.Results = nil
	w.in.Marked = map[string]Marked{}
	for _, node := range w.Nodes {
		if marks := d.Marks[node.Name]; marks != (Marks{}) || node.Annotations[doksnode.Move] != "" {
			w.in.Marked[node.Name] = Marked{Marks: marks}
			mark(node, marks)
		}
	}
	for _, c := range d.Commands {
		w.in.Results = append(w.in.Results, w.carryOut(c))
	}
	return d
}

func mark(node *corev1.Node, marks Marks) {
	delete(node.Annotations, doksnode.Move)
	node.Spec.Taints = nil
	if marks.Record != "" {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, doksnode.Move, marks.Record)
	}
	if marks.Draining {
		node.Spec.Taints = []corev1.Taint{{Key: doksnode.TaintDraining, Effect: corev1.TaintEffectNoSchedule}}
	}
}

func (w *world) carryOut(c Command) Result {
	r := Result{Command: c, Replicas: sets.New[types.UID]()}
	switch c.Action {
	case Order:
		for len(w.ids[cheap]) < c.Size {
			w.addNode(cheap)
		}
	case Evict:
		for i, pod := range w.Pods {
			r.Replicas.Insert(pod.UID)
			if pod.UID == c.Pods[0].UID {
				w.Pods[i] = pod.DeepCopy()
				w.Pods[i].UID += "-next"
				w.Pods[i].Spec.NodeName = strings.TrimPrefix(w.ids[cheap][0], idPrefix)
			}
		}
	case Delete:
		w.Nodes = slices.DeleteFunc(w.Nodes, func(node *corev1.Node) bool { return node.Name == c.Node.Name })
		w.ids[expensive] = slices.DeleteFunc(w.ids[expensive], func(id string) bool {
			return id == c.Node.Spec.ProviderID
		})
	case Clear:
		r.Cleared = c.Pods
		w.Pods = slices.DeleteFunc(w.Pods, func(pod *corev1.Pod) bool {
			return slices.ContainsFunc(c.Pods, func(cleared Pod) bool { return cleared.UID == pod.UID })
		})
	case Check, Restore:
	}
	return r
}

// describe spells out all of a snapshot that a planner may change on its way.
func describe(s *state.State) string {
	lines := []string{fmt.Sprint(s.Pending), dump.ForHash(s.Allowances), dump.ForHash(s.Status)}
	for _, o := range s.Offerings {
		o.Template = nil
		lines = append(lines, fmt.Sprintf("%+v", o))
	}
	for _, n := range s.Nodes {
		lines = append(lines, fmt.Sprint(n.Offering, n.Deleted, n.Pods, n.Expendable), dump.ForHash(n.Node))
		for _, pod := range n.Pods {
			lines = append(lines, dump.ForHash(pod.Pod), fmt.Sprint(pod.Workload != nil && pod.Workload.Whole()))
		}
	}
	return strings.Join(lines, "\n")
}

func TestALiveDecisionChangesNeitherItsMemoryNorItsSnapshot(t *testing.T) {
	for name, c := range map[string]struct {
		successorsStart bool
		phases          []Phase
	}{
		"a move that works": {true, []Phase{Planned, Buying, Draining, Deleting}},
		"a move that fails": {false, []Phase{Planned, Buying, Draining, RollingBack}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			seen := sets.New[Phase]()
			for step := 0; !seen.HasAll(c.phases...); step++ {
				require.Less(t, step, 300, "the phases so far are %v", sets.List(seen))
				s := w.state()
				snapshot := describe(s)
				input := dump.ForHash(w.in)
				first := dump.ForHash(Decide(t.Context(), s, w.in))
				require.Equal(t, snapshot, describe(s))
				require.Equal(t, input, dump.ForHash(w.in))
				require.Equal(t, first, dump.ForHash(Decide(t.Context(), s, w.in)))

				for _, mv := range w.step(t.Context()).Memory.moves {
					seen.Insert(mv.record.Phase)
				}
				for _, pod := range w.Pods {
					if !c.successorsStart && strings.HasSuffix(string(pod.UID), "-next") {
						pod.Status.Conditions = nil
					}
				}
			}
		})
	}
}

// poison gives a node a blocker, and makes the planner panic when it meets that.
func (w *world) poison(node *corev1.Node) {
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, doksnode.ScaleDownDisabled, "true")
	w.in.Overlooks = func(b rules.Blocker) bool {
		if b.Name == node.Name {
			panic("poisoned")
		}
		return false
	}
}

// stepUntil returns the records of the decisions up to one that meets a condition.
func (w *world) stepUntil(t *testing.T, done func(Decision) bool) (records []decision.Decision) {
	t.Helper()
	for range 300 {
		d := w.step(t.Context())
		records = append(records, d.Records...)
		if done(d) {
			return records
		}
	}
	require.FailNow(t, "the condition has not come true", "the records are %v", records)
	return nil
}

func nodesWith(outcome decision.Outcome, records []decision.Decision) (nodes []string) {
	for _, r := range records {
		if r.Outcome == outcome {
			nodes = append(nodes, r.Nodes...)
		}
	}
	return nodes
}

func TestAPanicInTheSearchStopsOnlyTheSearch(t *testing.T) {
	w := newWorld()
	moved := w.Nodes[0].Name
	w.stepUntil(t, func(Decision) bool { return len(w.ids[cheap]) > 0 })
	w.poison(w.addNode(expensive))

	var notes []Note
	records := w.stepUntil(t, func(d Decision) bool {
		notes = append(notes, d.Notes...)
		return d.Memory.IsIdle()
	})
	assert.Equal(t, []string{moved}, nodesWith(decision.Finished, records))
	assert.Empty(t, nodesWith(decision.Failed, records))
	require.NotEmpty(t, notes)
	assert.Contains(t, notes[0].Message, "the planner failed")
	assert.Contains(t, w.step(t.Context()).Status.Consolidation, "no move begins, as the planner failed: poisoned")
}

func TestAPanicInOneMoveStopsOnlyThatMove(t *testing.T) {
	w := newWorld()
	// Two empty nodes go side by side, as no trial holds them up.
	w.wait = 24 * time.Hour
	w.Nodes[0].Annotations = map[string]string{doksnode.ScaleDownDisabled: "true"}
	doomed := w.addNode(expensive)
	other := w.addNode(expensive)
	w.stepUntil(t, func(d Decision) bool { return len(d.Memory.moves) == 2 })
	w.poison(doomed)

	records := w.stepUntil(t, func(d Decision) bool { return !d.Memory.hasWork() })
	assert.Equal(t, []string{doomed.Name}, nodesWith(decision.Failed, records))
	assert.Equal(t, []string{other.Name}, nodesWith(decision.Finished, records))
	require.NotNil(t, RecordOn(doomed))
	assert.Contains(t, RecordOn(doomed).Failure.Why, "poisoned")
	assert.Empty(t, doomed.Spec.Taints)
}

// FuzzAnnotation demands that no text on a Node makes a decision panic, buy, or evict a pod that has no other place.
func FuzzAnnotation(f *testing.F) {
	const sound = `{"version":1,"kind":"replace","started":"2000-01-01T00:00:00Z","nodes":["NODE"],"pods":1,` +
		`"hourlySaving":0.3,"gain":{"CHEAP":1},"lose":{"DEAR":0},"left":0,"deadline":"2000-01-01T00:20:00Z"}`
	const failure = `"failure":{"inARow":1,"until":"2000-01-01T01:00:00Z"},`
	f.Add(sound)
	f.Add("{")
	for _, edit := range [][]string{
		{`"pods":1`, `"pods":-1`, `"DEAR":0`, `"DEAR":1`},
		{`"CHEAP":1`, `"CHEAP":150`},
		{`"CHEAP":1`, `"CHEAP":0,"DEAR":1`},
		{`"CHEAP":1`, `"another":1`},
		{`["NODE"]`, `[]`},
		{`["NODE"]`, `["NODE","NODE","another"]`},
		{"replace", "teleport"},
		{"replace", "repair"},
		{"replace", "repair", `"CHEAP":1`, `"another":0`},
		{"2000-01-01T00:00", "2999-01-01T00:00"},
		{"2000-01-01T00:20", "2999-01-01T00:20"},
		{"2000-01-01T", "1999-01-01T"},
		{`"left"`, `"baseline":{"memory":{"a":-1}},"left"`},
		{`"left"`, `"failure":{"inARow":-5,"until":"2000-01-01T01:00:00Z"},"left"`},
		{`"left"`, `"phase":"planned","left"`},
		{`"left"`, `"phase":"buying","left"`},
		{`"left"`, `"phase":"draining","workloads":["web","another"],"left"`},
		{`"left"`, `"phase":"deleting","left"`},
		{`"left"`, `"phase":"rolling_back","workloads":["web"],` + failure + `"left"`},
		{`"left"`, `"phase":"back_off","outage":{"workloads":["another"],"inARow":1},` + failure + `"left"`},
	} {
		f.Add(strings.NewReplacer(edit...).Replace(sound))
	}
	f.Fuzz(func(t *testing.T, text string) {
		w := newWorld()
		// The node is too young for a move of our own.
		node := w.Nodes[0]
		node.CreationTimestamp = metav1.NewTime(w.now)
		w.wait = 24 * time.Hour
		names := strings.NewReplacer(
			"NODE",
			node.Name,
			"CHEAP",
			w.Offerings[cheap].ID,
			"DEAR",
			w.Offerings[expensive].ID,
		)
		node.Annotations = map[string]string{doksnode.Move: names.Replace(text)}
		for range 2 {
			for range 12 {
				d := w.step(t.Context())
				for _, c := range d.Commands {
					require.Equal(t, Check, c.Action)
				}
				for _, note := range d.Notes {
					require.NotContains(t, note.Message, "the planner failed", note.Why)
				}
			}
			w.now = w.now.Add(time.Hour)
		}
	})
}

func TestAnEvictionIsDecidedAnewOnceItsPodHasBecomeTheOnlyReplica(t *testing.T) {
	w := newWorld()
	s := w.state()
	pod := s.Nodes[0].Movable()[0]
	evict := Command{Action: Evict, Pods: (&decider{s: s}).podsOf(pod)}
	_, err := Confirm(s, evict)
	require.NoError(t, err)

	w.Pods = slices.DeleteFunc(w.Pods, func(other *corev1.Pod) bool { return other.UID != pod.UID })
	_, err = Confirm(w.state(), evict)
	assert.EqualError(t, err, "its workload has just changed")
}
