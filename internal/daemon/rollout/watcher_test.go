package rollout

import (
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"
)

// The races between replicas, RBAC and Helm need a real API server: see test/e2e/chart.

const (
	configA = "max_hourly_cost: 1"
	configB = "max_hourly_cost: 2"
	configC = "max_hourly_cost: 3"
)

func podSpec(t *testing.T) *corev1.PodSpec {
	t.Helper()
	var spec corev1.PodSpec
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
containers:
- envFrom: [{configMapRef: {name: variables}}, {secretRef: {name: secret}}]
  env: [{name: A, value: a}, {name: B, valueFrom: {configMapKeyRef: {name: variable, key: b}}}]
  volumeMounts:
  - {name: plain, mountPath: /config/}
  - {name: plain, mountPath: /etc/single.yaml, subPath: cloud}
  - {name: projected, mountPath: /projected}
volumes:
- {name: plain, configMap: {name: config}}
- {name: projected, projected: {sources: [{configMap: {name: other, items: [{key: k, path: dir/renamed}]}}]}}
`), &spec))
	return &spec
}

func TestReferences(t *testing.T) {
	spec := podSpec(t)
	assert.Equal(t, []string{"config", "other", "variable", "variables"}, configMapsOf(spec))
	for file, want := range map[string][]entry{
		"/config/cloud":          {{"config", "cloud"}},
		"./config/cloud":         {{"config", "cloud"}},
		"/etc/single.yaml":       {{"config", "cloud"}},
		"/projected/dir/renamed": {{"other", "k"}},
		"/projected/k":           nil,
		"/configuration/cloud":   nil,
		"":                       nil,
	} {
		assert.Equal(t, want, entriesAt(spec, file), file)
	}
}

type fixture struct {
	t      *testing.T
	client *fake.Clientset
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "us"}}
	deployment.Spec.Template.Spec = *podSpec(t)
	return fixture{t: t, client: fake.NewSimpleClientset(deployment, configMap("cloud", configA))}
}

func configMap(key, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "config"},
		Data:       map[string]string{key: value},
	}
}

func (f fixture) set(key, value string) {
	_, err := f.client.CoreV1().ConfigMaps("ns").Update(f.t.Context(), configMap(key, value), metav1.UpdateOptions{})
	require.NoError(f.t, err)
}

func (f fixture) pod(mounted string) *Watcher {
	return New(Options{
		Client:          f.client,
		Namespace:       "ns",
		Deployment:      "us",
		CloudConfigPath: "/config/cloud",
		CloudConfig:     []byte(mounted),
		Log:             logr.Discard(),
	})
}

// rolls checks twice, and returns the number of patches.
func (f fixture) rolls(w *Watcher) int {
	f.client.ClearActions()
	require.NoError(f.t, w.Check(f.t.Context()))
	require.NoError(f.t, w.Check(f.t.Context()))
	patches := 0
	for _, action := range f.client.Actions() {
		if action.GetVerb() == "patch" {
			patches++
		}
	}
	return patches
}

func TestARevertRollsThePodThatStartedOnTheEdit(t *testing.T) {
	f := newFixture(t)
	old := f.pod(configA)
	require.Zero(t, f.rolls(old))
	f.set("cloud", configB)
	require.Equal(t, 1, f.rolls(old))
	replacement := f.pod(configB)
	require.Zero(t, f.rolls(replacement))

	f.set("cloud", configA)
	assert.Zero(t, f.rolls(old))
	assert.Equal(t, 1, f.rolls(replacement))
}

func TestAnOldAnnotationDoesNotHideAnEdit(t *testing.T) {
	f := newFixture(t)
	first := f.pod(configA)
	require.Zero(t, f.rolls(first))
	f.set("cloud", configB)
	require.Equal(t, 1, f.rolls(first))

	f.set("cloud", configC) // while no pod runs
	later := f.pod(configC)
	require.Zero(t, f.rolls(later))
	f.set("cloud", configB)
	assert.Equal(t, 1, f.rolls(later))
}

func TestAnEditBetweenMountAndStartRollsOnce(t *testing.T) {
	f := newFixture(t)
	f.set("cloud", configB)

	assert.Equal(t, 1, f.rolls(f.pod(configA)))
	assert.Zero(t, f.rolls(f.pod(configA)), "a mount that stays stale must not cause a loop")
}

func TestNoRolloutOntoAPodThatCannotStart(t *testing.T) {
	f := newFixture(t)
	pod := f.pod(configA)
	require.Zero(t, f.rolls(pod))

	f.set("cloud", "max_hourly_cost: much")
	require.ErrorContains(t, pod.Check(t.Context()), "cloud config is invalid")
	f.set("renamed", configA)
	require.ErrorContains(t, pod.Check(t.Context()), "key is gone")
	require.NoError(t, f.client.CoreV1().ConfigMaps("ns").Delete(t.Context(), "config", metav1.DeleteOptions{}))
	require.ErrorContains(t, pod.Check(t.Context()), "ConfigMap config is gone")

	deployment, err := pod.deployment(t.Context())
	require.NoError(t, err)
	assert.Empty(t, deployment.Spec.Template.Annotations)
}
