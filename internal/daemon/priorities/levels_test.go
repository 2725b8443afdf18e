package priorities_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/priorities"
)

func TestLevelsAreThoseOfThePriorityExpander(t *testing.T) {
	for rules, want := range map[string]string{
		`{-1: [".*"], 5: ["^b$"], 9: ["x"]}`: "b | a c",
		`{10: [c], 20: [a, "a|b"]}`:          "a b | c",
		"\uFEFF10:\r\n  - a\r\n":             "a",
		`{-2: [a], 1: [b]}`:                  "b",
		`{1: [x]}`:                           "a b c",
		`{1: [a], 2: ["("]}`:                 "a b c",
		`not rules`:                          "a b c",
		``:                                   "a b c",
	} {
		client := fake.NewSimpleClientset(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{
				Name:      "cluster-autoscaler-priority-expander",
				Namespace: "own",
			},
			Data: map[string]string{"priorities": rules},
		})
		levels, err := priorities.Reader{
			ConfigMaps: client.CoreV1().ConfigMaps("own"),
		}.Levels(t.Context(), []string{"a", "b", "c"})
		require.NoError(t, err)
		var got []string
		for _, level := range levels {
			got = append(got, strings.Join(level, " "))
		}
		assert.Equal(t, want, strings.Join(got, " | "), rules)
	}
}
