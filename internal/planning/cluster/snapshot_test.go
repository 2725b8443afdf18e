package cluster_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// kindsOfPod returns pods that between them use every count that a snapshot keeps.
func kindsOfPod(t *testing.T) (kinds []*corev1.Pod) {
	t.Helper()
	const replica, terminating = `ownerReferences: [{kind: ReplicaSet, uid: web, controller: true}]`,
		`deletionTimestamp: "2026-01-01T00:00:00Z"`
	for i, kind := range []struct{ app, meta, spec string }{
		{"web", replica, containers(cpu("main", "700m"))},
		{"web", terminating, `containers: [{name: main}]`},
		{"web", "", spread("web", "HOSTNAME", "nodeTaintsPolicy: Honor")},
		{"web", "", spread("web", "zone", "minDomains: 3")},
		{"proxy", "", `containers: [{ports: [{hostPort: 80}]}]`},
		{"db", "", antiAffinity("db", "zone") + ", " + claims("own")},
		{"db", "", claims("shared")},
		{"cache", "", affinity("cache", "zone") + ", " + claims("shared", "other")},
		{"cache", "", affinity("db", "HOSTNAME")},
		{"batch", "", antiAffinity("web", "HOSTNAME") + ", " + claims("attached")},
		{"batch", "", antiAffinity("agent", "zone")},
		{"batch", "", `affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 9, ` +
			`podAffinityTerm: {topologyKey: zone, labelSelector: {}}}]}}`},
	} {
		kinds = append(kinds, decode[corev1.Pod](t, fmt.Sprintf(
			`{metadata: {namespace: shop, name: kind-%d, labels: {app: %s}, %s}, spec: {%s}}`,
			i,
			kind.app,
			kind.meta,
			kind.spec,
		)))
	}
	return kinds
}

func objectsToChange(t *testing.T) objects.Set {
	t.Helper()
	var claims, volumes, limits string
	for name, mode := range map[string]string{"own": "ReadWriteOncePod", "shared": "ReadWriteOnce",
		"other": "ReadWriteOnce", "attached": "ReadWriteOnce"} {
		claims += `{metadata: {name: ` + name + `, ` + bound + `}, spec: {volumeName: ` + name + `, accessModes: [` +
			mode + `]}}, `
		volumes += `{metadata: {name: ` + name + `}, spec: {csi: {driver: dobs, volumeHandle: ` + name + `}}}, `
	}
	for _, name := range []string{"a", "b", "c", "d"} {
		limits += `{metadata: {name: ` + name + `}, spec: {drivers: [{name: dobs, allocatable: {count: 2}}]}}, `
	}
	return objectsOf(t, daemonSet(containers(cpu("agent", "300m")))+`
  nodes: [{metadata: {name: a, labels: {zone: east}}}, {metadata: {name: b, labels: {zone: east}}}, {metadata: {name: c, labels: {zone: west}}}, {metadata: {name: d}}],
  storage: {persistentVolumeClaims: [`+claims+`], persistentVolumes: [`+volumes+`], csiNodes: [`+limits+`],
    volumeAttachments: [{spec: {attacher: dobs, nodeName: a, source: {persistentVolumeName: attached}}}]}`)
}

// nodeState is all that a snapshot shows of a node.
type nodeState struct {
	Pods     []string
	Free     map[corev1.ResourceName]int64
	Draining bool
	// Failed and Scores are by kind of pod.
	Failed []cluster.Filter
	Scores []int64
}

func stateOf(s *cluster.Snapshot, kinds []*corev1.Pod) map[string]*nodeState {
	state := map[string]*nodeState{}
	for _, n := range s.Nodes {
		state[n.Name] = &nodeState{Free: maps.Collect(n.Free.All()), Draining: n.Draining()}
		for _, p := range n.Pods {
			state[n.Name].Pods = append(state[n.Name].Pods, p.Name)
		}
		slices.Sort(state[n.Name].Pods)
	}
	for _, kind := range kinds {
		judge := s.Judge(s.Parse(kind))
		for i, score := range judge.Scores(s.Nodes) {
			of := state[s.Nodes[i].Name]
			of.Failed = append(of.Failed, judge.Failed(s.Nodes[i]))
			of.Scores = append(of.Scores, score)
		}
	}
	return state
}

// rebuild returns a new snapshot with the nodes and pods that one has now.
func rebuild(s *cluster.Snapshot, o objects.Set) *cluster.Snapshot {
	storage := *o.Storage
	limits := o.Storage.CSINodes[0].Spec
	o.Nodes = nil
	o.Storage = &storage
	storage.CSINodes = nil
	for _, n := range s.Nodes {
		node := *n.Node
		node.Name, node.Labels = n.Name, labels.Merge(n.Labels, labels.Set{corev1.LabelHostname: n.Name})
		o.Nodes = append(o.Nodes, &node)
		storage.CSINodes = append(storage.CSINodes, &storagev1.CSINode{
			ObjectMeta: metav1.ObjectMeta{Name: n.Name},
			Spec:       limits,
		})
		for _, p := range n.Pods {
			pod := *p.Pod
			pod.Spec.NodeName = n.Name
			o.Pods = append(o.Pods, &pod)
		}
	}
	return cluster.New(o, cluster.Options{})
}

// change makes one random change, and leaves at least one node.
func change(t *rapid.T, s *cluster.Snapshot, kinds []*corev1.Pod, template *cluster.Node) {
	n := s.Nodes[rapid.IntRange(0, len(s.Nodes)-1).Draw(t, "node")]
	switch action := rapid.SampledFrom([]string{"place", "place", "place", "place", "remove", "add", "drain",
		"delete"}).Draw(t, "action"); {
	case action == "remove" && len(n.Pods) > 0:
		s.Remove(n.Pods[rapid.IntRange(0, len(n.Pods)-1).Draw(t, "pod")], n)
	case action == "add":
		s.Add(template)
	case action == "drain":
		s.Drain(n, n.Movable())
	case action == "delete" && len(s.Nodes) > 1:
		s.Delete(n)
	default:
		s.Place(s.Parse(kinds[rapid.IntRange(0, len(kinds)-1).Draw(t, "kind")]), n)
	}
}

// layoutOf returns the nodes and their pods in order, as a plan's result depends on that.
func layoutOf(s *cluster.Snapshot) (layout []string) {
	for _, n := range s.Nodes {
		layout = append(layout, fmt.Sprint(n.Name, n.Pods))
	}
	return layout
}

func TestRevertRestoresEveryVerdict(t *testing.T) {
	o := objectsToChange(t)
	kinds := kindsOfPod(t)
	like := equip(decode[corev1.Node](t, `metadata: {name: pool, labels: {zone: north}}`))
	rapid.Check(t, func(t *rapid.T) {
		s := cluster.New(o, cluster.Options{})
		template := s.Template(like, cluster.NoOffering)
		changeSome := func() {
			for range rapid.IntRange(0, 10).Draw(t, "changes") {
				change(t, s, kinds, template)
			}
		}
		var fork func(depth int)
		fork = func(depth int) {
			state := stateOf(s, kinds)
			layout := layoutOf(s)
			revert := s.Fork()
			changeSome()
			if depth > 0 {
				fork(depth - 1)
				changeSome()
			}
			revert()
			require.Equal(t, layout, layoutOf(s))
			require.Equal(t, state, stateOf(s, kinds))
		}
		for range 2 {
			changeSome()
			fork(2)
		}
	})
}

func TestKeptCountsEqualThoseOfANewSnapshot(t *testing.T) {
	o := objectsToChange(t)
	kinds := kindsOfPod(t)
	like := equip(decode[corev1.Node](t, `metadata: {name: pool, labels: {zone: north}}`))
	rapid.Check(t, func(t *rapid.T) {
		s := cluster.New(o, cluster.Options{})
		template := s.Template(like, cluster.NoOffering)
		// The first round leaves some kinds unparsed until there are pods, so that their counts start from those.
		for range 3 {
			revert := s.Fork()
			keep := rapid.Bool().Draw(t, "keep")
			for range rapid.IntRange(1, 20).Draw(t, "changes") {
				change(t, s, kinds, template)
			}
			require.Equal(t, stateOf(rebuild(s, o), kinds), stateOf(s, kinds))
			if !keep {
				revert()
			}
		}
	})
}
