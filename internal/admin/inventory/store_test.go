package inventory_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/inventory"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
)

// testdata/v1.yaml stands for the records in users' clusters. Never edit or regenerate it.
func TestOpensTheFirstStoredFormat(t *testing.T) {
	stored, err := os.ReadFile("testdata/v1.yaml")
	require.NoError(t, err)

	for _, data := range []string{string(stored), string(stored) + "addedLater: true\n"} {
		snapshot, err := inventory.Decode([]byte(data))
		require.NoError(t, err)
		assert.Equal(t, "sample", snapshot.ClusterName)
		assert.Equal(t, &inventory.Limits{Min: 2, Max: 10}, snapshot.Groups[0].Limits)

		managers := map[inventory.Manager]bool{}
		for _, group := range snapshot.Groups {
			managers[group.Manager] = true
		}
		assert.Equal(t, map[inventory.Manager]bool{
			inventory.ThisAutoscaler: true, inventory.DOKSAutoscaler: true, inventory.FixedPool: true,
			inventory.Karpenter: true, inventory.Standalone: true, inventory.Unknown: true,
		}, managers)

		again, err := inventory.Encode(snapshot)
		require.NoError(t, err)
		assert.Equal(t, string(stored), string(again), "no field is lost")
	}
}

func save(t *testing.T, client *fake.Clientset, snapshot inventory.Snapshot) (map[string]string, error) {
	t.Helper()
	configMaps := client.CoreV1().ConfigMaps("ns")
	saveErr := inventory.Save(t.Context(), configMaps, "record", snapshot)
	stored, err := configMaps.Get(t.Context(), "record", metav1.GetOptions{})
	if err != nil {
		return nil, saveErr
	}
	return stored.Data, saveErr
}

func holding(data map[string]string) *fake.Clientset {
	return fake.NewSimpleClientset(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "record"},
		Data:       data,
	})
}

func TestSaveKeepsOtherEntriesAndSurvivesARace(t *testing.T) {
	client := holding(map[string]string{"notes": "mine"})
	raced := false
	client.PrependReactor("update", "configmaps", func(clienttesting.Action) (bool, runtime.Object, error) {
		raced = !raced
		return raced, nil, apierrors.NewConflict(corev1.Resource("configmaps"), "record", errors.New("changed"))
	})
	data, err := save(t, client, inventory.Take(inventory.Sources{}, time.Now()))
	require.NoError(t, err)
	assert.Equal(t, "mine", data["notes"])
	assert.Contains(t, data[inventory.Key], "apiVersion: v1")
}

func TestSaveReplacesNothingThatItCannotRead(t *testing.T) {
	for _, text := range []string{"apiVersion: v2", "- a list"} {
		data, err := save(
			t,
			holding(map[string]string{inventory.Key: text}),
			inventory.Take(inventory.Sources{}, time.Now()),
		)
		require.ErrorContains(t, err, "--configmap")
		assert.Equal(t, text, data[inventory.Key])
	}
}

func TestAThousandNodesFitAtTheirWorst(t *testing.T) {
	// Each has the longest name that Kubernetes allows, and is a group of its own.
	snapshot := func(n int) inventory.Snapshot {
		nodes := make([]kube.Node, n)
		for i := range nodes {
			nodes[i] = kube.Node{
				Name:       fmt.Sprintf("n%0252d", i),
				ProviderID: fmt.Sprintf("other://%s/%d", strings.Repeat("x", 250), i),
			}
		}
		return inventory.Take(inventory.Sources{Nodes: nodes}, time.Now())
	}
	_, err := save(t, fake.NewSimpleClientset(), snapshot(1000))
	require.NoError(t, err)

	_, err = save(t, fake.NewSimpleClientset(), snapshot(2000))
	require.ErrorContains(t, err, "more than a ConfigMap holds")
}
