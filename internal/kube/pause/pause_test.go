package pause_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/pause"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/statestore"
)

func TestThePauseAndTheStateLeaveEachOtherAlone(t *testing.T) {
	configMaps := fake.NewSimpleClientset().CoreV1().ConfigMaps("ours")
	store := statestore.Store{ConfigMaps: configMaps}
	written := &pause.Pause{Since: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
	require.NoError(t, pause.Write(t.Context(), configMaps, written))
	state, err := store.Load(t.Context())
	require.NoError(t, err)
	assert.Empty(t, state)

	require.NoError(t, store.Save(t.Context(), []byte("{}")))
	read, err := pause.Read(t.Context(), configMaps)
	require.NoError(t, err)
	assert.Equal(t, written, read)

	require.NoError(t, pause.Write(t.Context(), configMaps, nil))
	state, err = store.Load(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "{}", string(state))
}

func TestStoredTexts(t *testing.T) {
	for text, want := range map[string]string{
		`{"since":"2000-01-01T00:00:00Z"}`:                                "has been paused since 2000-01-01T00:00:00Z",
		`{"since":"2000-01-01T00:00:00Z","until":"2999-01-01T00:00:00Z"}`: "is paused until 2999-01-01T00:00:00Z",
		`{"since":"2000-01-01T00:00:00Z","until":"2000-01-02T00:00:00Z"}`: "is not paused",
		`{"since":"2000-01-01T00:00:00Z","until":"soon"}`:                 "is damaged",
		`{"until":"2000-01-02T00:00:00Z"}`:                                "is damaged",
		`null`:                                                            "is damaged",
		``:                                                                "is damaged",
	} {
		client := fake.NewSimpleClientset(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ours", Name: "doks-autoscaler-state"},
			Data:       map[string]string{"pause-v1.json": text},
		})
		p, err := pause.Read(t.Context(), client.CoreV1().ConfigMaps("ours"))
		require.NoError(t, err)
		assert.Contains(t, p.String(), want, text)
		assert.Equal(t, want != "is not paused", p.InForce(time.Now()), text)
	}
}
