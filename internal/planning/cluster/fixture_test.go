package cluster_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// twoZones is the nodes of a set.
const twoZones = `nodes: [{metadata: {name: east, labels: {zone: east, topology.kubernetes.io/zone: east}}}, ` +
	`{metadata: {name: west, labels: {zone: west, topology.kubernetes.io/zone: west}}}], `

// decode reads YAML in which REQUIRED and HOSTNAME stand for two long names.
func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	text = strings.NewReplacer("REQUIRED", "requiredDuringSchedulingIgnoredDuringExecution", "HOSTNAME",
		corev1.LabelHostname).
		Replace(text)
	var value T
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &value), text)
	return &value
}

// objectsOf reads the fields of a set. Each node gets its hostname label, 2 CPUs, 4 GiB and room for 10 pods.
func objectsOf(t *testing.T, fields string) objects.Set {
	t.Helper()
	o := decode[objects.Set](t, "{"+fields+"}")
	for _, n := range o.Nodes {
		equip(n)
	}
	for _, p := range o.Pods {
		p.Namespace = "shop"
	}
	if o.Storage != nil {
		for _, claim := range o.Storage.Claims {
			claim.Namespace = "shop"
		}
	}
	return *o
}

func equip(n *corev1.Node) *corev1.Node {
	n.Labels = labels.Merge(n.Labels, labels.Set{corev1.LabelHostname: n.Name})
	n.Status.Allocatable = corev1.ResourceList{
		"cpu":    resource.MustParse("2"),
		"memory": resource.MustParse("4Gi"),
		"pods":   resource.MustParse("10"),
	}
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	return n
}

func snapshotOf(t *testing.T, fields string) *cluster.Snapshot {
	t.Helper()
	return cluster.New(objectsOf(t, fields), cluster.Options{})
}

// parse returns the pod shop/new, which has a label app and the fields of a spec.
func parse(t *testing.T, s *cluster.Snapshot, app, spec string) *cluster.Pod {
	t.Helper()
	return s.Parse(decode[corev1.Pod](
		t,
		"{metadata: {namespace: shop, name: new, uid: new, labels: {app: "+app+"}}, spec: {"+spec+"}}",
	))
}

// templateOf returns a template for nodes with the fields of a Node.
func templateOf(t *testing.T, s *cluster.Snapshot, fields string) *cluster.Node {
	t.Helper()
	return s.Template(equip(decode[corev1.Node](t, "{"+fields+"}")), cluster.NoOffering)
}

// fitting returns the names of the nodes that a pod fits.
func fitting(s *cluster.Snapshot, p *cluster.Pod) (names []string) {
	for _, n := range s.Nodes {
		if s.Judge(p).Fits(n) {
			names = append(names, n.Name)
		}
	}
	return names
}

func details(all []cluster.Mismatch) (texts []string) {
	for _, m := range all {
		texts = append(texts, m.Detail)
	}
	return texts
}

// The functions below return fields of a spec.

func affinity(app, key string) string { return "affinity: {podAffinity: " + required(app, key) + "}" }

func antiAffinity(app, key string) string {
	return "affinity: {podAntiAffinity: " + required(app, key) + "}"
}

func required(app, key string) string {
	return "{REQUIRED: [{topologyKey: " + key + ", labelSelector: {matchLabels: {app: " + app + "}}}]}"
}

func spread(app, key, more string) string {
	return "topologySpreadConstraints: [{topologyKey: " + key + ", maxSkew: 1, whenUnsatisfiable: DoNotSchedule, " +
		"labelSelector: {matchLabels: {app: " + app + "}}, " + more + "}]"
}

func claims(names ...string) string {
	var volumes []string
	for _, name := range names {
		volumes = append(volumes, "{name: "+name+", persistentVolumeClaim: {claimName: "+name+"}}")
	}
	return "volumes: [" + strings.Join(volumes, ", ") + "]"
}

// bound is the annotation of a claim whose binding is complete.
const bound = `annotations: {pv.kubernetes.io/bind-completed: "yes"}`

// onlyIn returns the node affinity of a volume.
func onlyIn(zone string) string {
	return "nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [" +
		zone + "]}]}]}}"
}
