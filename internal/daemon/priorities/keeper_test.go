package priorities

import (
	"errors"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/logtest"
)

type replica struct {
	*Keeper
	t      *testing.T
	client *fake.Clientset
	seen   nodepools.Status
	log    logtest.Log
}

func newReplica(t *testing.T, client *fake.Clientset) *replica {
	t.Helper()
	r := &replica{t: t, client: client}
	var err error
	r.Keeper, err = New(client, "ns", func() nodepools.Status { return r.seen }, r.log.Logger(0))
	require.NoError(t, err)
	return r
}

// list gives the replica a new listing, and returns how many writes it makes of it.
func (r *replica) list(pools ...nodepools.PoolStatus) int {
	r.seen = nodepools.Status{Pools: pools, ListedAt: r.seen.ListedAt.Add(time.Minute)}
	r.client.ClearActions()
	r.Sync(r.t.Context())
	writes := 0
	for _, action := range r.client.Actions() {
		if action.GetVerb() != "get" {
			writes++
		}
	}
	return writes
}

func (r *replica) warnings() []string { return r.log.Lines("Warning") }

func (r *replica) stored() string {
	configMap, err := r.client.CoreV1().ConfigMaps("ns").Get(r.t.Context(), configMapName, metav1.GetOptions{})
	require.NoError(r.t, err)
	return configMap.Data[dataKey]
}

// priorityOf returns the highest rule that matches a pool.
func (r *replica) priorityOf(id string) int {
	var parsed map[int][]string
	require.NoError(r.t, yaml.Unmarshal([]byte(r.stored()), &parsed))
	best := lowest - 1
	for level, patterns := range parsed {
		if regexp.MustCompile(strings.Join(patterns, "|")).MatchString(id) {
			best = max(best, level)
		}
	}
	return best
}

func tagged(id string, priority int) nodepools.PoolStatus {
	return nodepools.PoolStatus{ID: id, Listed: true, Settings: pooltags.Settings{Priority: &priority}}
}

func TestTheConfigMapFollowsTheTags(t *testing.T) {
	r := newReplica(t, fake.NewSimpleClientset())
	untagged := nodepools.PoolStatus{ID: "aa", Listed: true}
	unlisted := tagged("off", 99)
	unlisted.Listed = false
	assert.Zero(t, r.list(untagged, unlisted), "nothing needs a ConfigMap yet")

	assert.Equal(t, 1, r.list(tagged("a", 10), tagged("b", 0), tagged("c", 10), untagged, unlisted))
	for id, want := range map[string]int{"a": 10, "b": 0, "c": 10, "aa": -1, "off": -1, "new": -1} {
		assert.Equal(t, want, r.priorityOf(id), id)
	}
	assert.Zero(t, r.list(tagged("c", 10), tagged("b", 0), tagged("a", 10)), "order and untagged pools are no change")

	assert.Equal(t, 1, r.list(untagged))
	assert.Equal(t, -1, r.priorityOf("a"))
	assert.Empty(t, r.warnings())
}

func TestAForeignConfigMapIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t, fake.NewSimpleClientset(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "ns",
				Name:      configMapName,
			},
			Data: map[string]string{dataKey: "by hand"},
		}))
		assert.Zero(t, r.list())
		assert.Empty(t, r.warnings(), "without tags there is no conflict")

		for range 3 {
			assert.Zero(t, r.list(tagged("a", 1)))
			time.Sleep(retryInterval)
		}
		assert.Equal(t, "by hand", r.stored())
		require.Len(t, r.warnings(), 1)
		assert.Contains(t, r.warnings()[0], "delete it")

		require.NoError(
			t,
			r.client.CoreV1().ConfigMaps("ns").Delete(t.Context(), configMapName, metav1.DeleteOptions{}),
		)
		r.Sync(t.Context())
		assert.Equal(t, 1, r.priorityOf("a"))
	})
}

func TestAStandbyDoesNotRestoreStaleTags(t *testing.T) {
	client := fake.NewSimpleClientset()
	leader := newReplica(t, client)
	standby := newReplica(t, client)
	standby.list(tagged("a", 1))
	leader.list(tagged("a", 2))

	standby.Sync(t.Context())
	assert.Equal(t, 2, leader.priorityOf("a"))
}

func TestMissingRightsMatterOnlyWithTags(t *testing.T) {
	r := newReplica(t, fake.NewSimpleClientset())
	r.client.PrependReactor("*", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(corev1.Resource("configmaps"), configMapName, errors.New("no rule"))
	})
	r.list()
	assert.Empty(t, r.warnings())

	r.list(tagged("a", 1))
	require.Len(t, r.warnings(), 1)
	assert.Contains(t, r.warnings()[0], "allow the ServiceAccount")
}

func TestKubeSystemIsRefused(t *testing.T) {
	_, err := New(fake.NewSimpleClientset(), "kube-system", nil, logr.Discard())
	assert.ErrorContains(t, err, "belongs to DOKS")
}
