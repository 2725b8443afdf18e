package compat

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/statestore"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
)

// The inputs in this file stand for what a released daemon has left in a cluster. Add to them, and never edit one.
// Their times are those of a synctest bubble, and firstPool is the id of a simulator's first pool.

const firstPool = "996ad860-2a9a-504f-8861-aeafd0b2ae29"

// siblingName spells version 1 of a sibling's name, for a parent's name that needs no shortening.
func siblingName(parent, parentID, size string) string {
	hash := sha256.Sum256([]byte(parentID + "-" + size))
	return fmt.Sprintf("%s-%s-%x", parent, size, hash[:2])
}

func load(t *testing.T, sim *dokstest.Simulator, options ...nodepools.Option) *adapter.Provider {
	t.Helper()
	provider, err := adapter.New(
		nodepools.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL},
		adapter.Options{},
		append(options, nodepools.WithTransport(sim.Transport()), nodepools.WithLogger(logr.Discard()))...)
	require.NoError(t, err)
	require.NoError(t, provider.Refresh(t.Context()))
	return provider
}

func configMap(name, document string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ours", Name: name},
		Data:       map[string]string{"v1.json": document},
	}
}

func TestSiblingsVersion1(t *testing.T) {
	for _, c := range []struct{ parent, size, sibling string }{
		{"web", "c-4", "web-c-4-3587"},
		{"Shop_Front.End (production)", "s-8vcpu-16gb-amd", "shop-front-end-prod-s-8vcpu-16gb-amd-7ad6"},
		{"a-name-of-twenty-chars", "gpu-mi350x8-2304gb-fabric-contracted",
			"a-name-of-twenty-cha-gpu-mi350x8-2304gb-fabri-f0c0"},
		{"日本", "c-4", "c-4-3587"},
	} {
		synctest.Test(t, func(t *testing.T) {
			sim := dokstest.New()
			sim.AddSize(dokstest.Size{Slug: c.size, VCPUs: 4, MemoryMiB: 8192, HourlyPrice: 0.125})
			parent := sim.AddPool(dokstest.PoolSpec{
				Name:  c.parent,
				Count: 1,
				Tags:  []string{"cluster-autoscaler-enabled:true", "cluster-autoscaler-size:" + c.size},
			})
			require.Equal(t, firstPool, parent.ID())
			assert.Equal(t, c.sibling, load(t, sim).Status().Uncreated[0].Name)

			sibling := sim.AddPool(dokstest.PoolSpec{
				Name:  c.sibling,
				Size:  c.size,
				Count: 1,
				Tags:  []string{"cluster-autoscaler-sibling-of:" + firstPool},
			})
			parent.Rename("renamed")
			g := load(t, sim).NodeGroup(firstPool + "-" + c.size)
			require.NotNil(t, g, c.sibling)
			require.NoError(t, g.IncreaseSize(t.Context(), 1))
			assert.Equal(t, 2, sibling.State().Count)
		})
	}
}

func TestStateConfigMapVersion1(t *testing.T) {
	const document = `{"pools":{"` + firstPool +
		`":{"labels":{"disk":"fast"},"allocatable":{"cpu":"1890m","example.com/fuse":"2","memory":"3074892Ki"},` +
		`"doubted":{"old":946684000,"resource:example.com/rare":946684000},"poolLabels":["team"]}},"creating":{"` +
		firstPool + `-c-4":946684790}}`
	synctest.Test(t, func(t *testing.T) {
		sim := dokstest.New()
		sim.AddPool(dokstest.PoolSpec{
			Name:   "web",
			Labels: map[string]string{"team": "a"},
			Tags:   []string{"cluster-autoscaler-enabled:true", "cluster-autoscaler-size:c-4"},
		})
		store := statestore.Store{
			ConfigMaps: fake.NewSimpleClientset(configMap("doks-autoscaler-state", document)).
				CoreV1().
				ConfigMaps("ours"),
		}
		provider := load(t, sim, nodepools.WithStore(store))
		require.NoError(t, provider.Refresh(t.Context()))

		node, err := provider.NodeGroup(firstPool).TemplateNodeInfo()
		require.NoError(t, err)
		assert.Equal(t, "fast", node.Labels["disk"])
		free := node.Status.Allocatable
		assert.Equal(t, [3]int64{1890, 3074892 << 10, 2}, [3]int64{
			free.Cpu().MilliValue(),
			free.Memory().Value(),
			free.Name("example.com/fuse", "").Value(),
		})
		require.ErrorContains(
			t,
			provider.NodeGroup(firstPool+"-c-4").Order(t.Context(), 1, "a test asked", nil),
			"may have been created",
		)

		saved, err := store.Load(t.Context())
		require.NoError(t, err)
		assertKeeps(t, document, saved)
	})
}

func TestStatusConfigMapVersion1(t *testing.T) {
	const document = `{"clusterID":"c1","changedAt":"2000-01-01T00:00:00Z","maxHourlyCost":2.5,"flags":["--scan-interval=5s"],"consolidation":"no move is worth making",` +
		`"groups":{"a":{"min":1,"target":3,"max":3,"overdue":1,"orderedAt":"1999-12-31T23:40:00Z",` +
		`"reasons":[{"reason":"sold_out","message":"size c-4 is sold ` +
		`out","until":"2000-01-01T00:05:00Z"},{"reason":"budget","message":"it is spent"}]}}}`
	found, err := status.Find(
		t.Context(),
		fake.NewSimpleClientset(configMap("doks-autoscaler-status", document)),
		"ours",
		"c1",
	)
	require.NoError(t, err)
	again, err := json.Marshal(found)
	require.NoError(t, err)
	assertKeeps(t, document, again)
}

func TestMoveAnnotationVersion1(t *testing.T) {
	const move = `{"version":1,"kind":"replace","started":"1999-12-31T23:50:00Z","nodes":["web-a","web-b"],"pods":7,"hourlySaving":0.25,` +
		`"gain":{"a-c-4":2},"lose":{"a":1},"left":2,"deadline":"2000-01-01T00:20:00Z"`
	for _, annotation := range []string{move + "}",
		move + `,"failure":{"why":"a pod found no room","inARow":2,"groups":["a"],"until":"2000-01-01T02:00:00Z"}}`} {
		synctest.Test(t, func(t *testing.T) {
			node := &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{
					Name:        "web-a",
					Annotations: map[string]string{"doks-autoscaler/move": annotation},
				},
			}
			record := disruption.RecordOn(node)
			require.NotNil(t, record)
			assert.True(t, record.Deadline.After(time.Now()))
			again, err := json.Marshal(record)
			require.NoError(t, err)
			assertKeeps(t, annotation, again)
		})
	}
}

func TestStatusConfigMapWithNodesAndEffectsVersion1(t *testing.T) {
	const document = `{"clusterID":"c1","changedAt":"2000-01-01T00:00:00Z","timeZone":"Europe/Amsterdam",
		"autoscalerDrains":true,"siblings":{"b":"a"},
		"nodes":{"web-a":{"unneededSince":"1999-12-31T23:55:00Z","podLeft":"1999-12-31T23:50:00Z",
			"move":"it waits for a new node","repair":"its pool is at its max"}},
		"groups":{"a":{"min":3,"target":3,"max":3,"open":2,"reasons":[
			{"reason":"sold_out","message":"size c-4 is sold out","kind":"pause","stopsGrowth":true,"remembered":true},
			{"reason":"schedule","message":"a window is open","kind":"limit","stopsShrinking":true}]}},
		"warnings":[{"reason":"state_not_stored","message":"it is forbidden","kind":"problem","remembered":true}]}`
	client := fake.NewSimpleClientset(configMap("doks-autoscaler-status", document))
	found, err := status.Find(t.Context(), client, "ours", "c1")
	require.NoError(t, err)
	again, err := json.Marshal(found)
	require.NoError(t, err)
	assertKeeps(t, document, again)
}

func TestMoveAnnotationOfEveryKindVersion1(t *testing.T) {
	const (
		move = `{"version":1,"kind":%q,"started":"1999-12-31T23:50:00Z","nodes":["web-a"],"pods":3,"hourlySaving":0.125,` +
			`"gain":{"a":4},"lose":{"a":2},"left":%d,"deadline":"2000-01-01T00:20:00Z",%s}`
		baseline = `"baseline":{"nodes":{"workload-uid":1},"memory":{"pod-uid":1073741824}}`
		failure  = `"failure":{"why":"a pod did not become ` +
			`ready","inARow":1,"groups":null,"until":"2000-01-01T01:00:00Z"}`
	)
	for _, kind := range []string{"scale_down", "repack", "replace", "return", "repair"} {
		for _, annotation := range []string{
			fmt.Sprintf(move, kind, 0, baseline),
			fmt.Sprintf(move, kind, 1, baseline),
			fmt.Sprintf(move, kind, 1, failure),
		} {
			node := &corev1.Node{}
			node.Name = "web-a"
			node.Annotations = map[string]string{"doks-autoscaler/move": annotation}
			record := disruption.RecordOn(node)
			require.NotNil(t, record, annotation)
			again, err := json.Marshal(record)
			require.NoError(t, err)
			assertKeeps(t, annotation, again)
		}
	}
}

// The daemon sees these marks only through its view, which trims what it does not know.
func TestMarksOnNodesVersion1(t *testing.T) {
	const document = `{"metadata":{"name":"web-a",
		"annotations":{"doks-autoscaler/replace":"true","doks-autoscaler/replacement":"web-b"},
		"labels":{"node.kubernetes.io/exclude-from-external-load-balancers":"doks-autoscaler"}},
		"spec":{"taints":[
			{"key":"status-taint.cluster-autoscaler.kubernetes.io/doks-autoscaler-draining","value":"a1","effect":"NoSchedule"},
			{"key":"status-taint.cluster-autoscaler.kubernetes.io/doks-autoscaler-avoid","value":"a1","effect":"PreferNoSchedule"}]}}`
	var node corev1.Node
	require.NoError(t, json.Unmarshal([]byte(document), &node))
	seen, err := view.Once(fake.NewSimpleClientset(&node)).Nodes(t.Context())
	require.NoError(t, err)
	require.Len(t, seen, 1)
	assert.Contains(t, seen[0].Annotations, doksnode.Replace)
	assert.Equal(t, "web-b", seen[0].Annotations[doksnode.Replacement])
	assert.Equal(t, doksnode.ExcludedByMove, seen[0].Labels[corev1.LabelNodeExcludeBalancers])
	assert.True(t, doksnode.HasTaint(seen[0], doksnode.TaintDraining))
	assert.True(t, doksnode.HasTaint(seen[0], doksnode.TaintAvoid))
}

func TestSurgedPodVersion1(t *testing.T) {
	const document = `{"metadata":{"namespace":"shop","name":"api-5d9c7b6f4-x2x7k","labels":{"app":"api"},
		"annotations":{"doks-autoscaler/replaced":"5d9c7b6f4"},
		"ownerReferences":[{"apiVersion":"apps/v1","kind":"Deployment","name":"api","uid":"deployment-uid"}]},
		"spec":{"nodeName":"web-a"}}`
	var pod corev1.Pod
	require.NoError(t, json.Unmarshal([]byte(document), &pod))
	seen, err := view.Once(fake.NewSimpleClientset(&pod)).Pods(t.Context())
	require.NoError(t, err)
	require.Len(t, seen, 1)
	assert.True(t, cluster.IsReplaced(seen[0]))
	assert.Equal(t, "5d9c7b6f4", seen[0].Annotations[doksnode.Replaced])
	require.Len(t, seen[0].OwnerReferences, 1)
	assert.EqualValues(t, "deployment-uid", seen[0].OwnerReferences[0].UID)
}

// assertKeeps demands that a document which was read and written again still has every released value.
func assertKeeps(t *testing.T, released string, today []byte) {
	t.Helper()
	values := func(document []byte) []string {
		var decoded any
		require.NoError(t, json.Unmarshal(document, &decoded))
		return leaves("", decoded, "%s=%v")
	}
	assert.Subset(t, values(today), values([]byte(released)))
}
