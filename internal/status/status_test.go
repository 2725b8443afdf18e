package status

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// Whatever the two ConfigMaps hold, the commands get a sound document, or none.
func FuzzFind(f *testing.F) {
	for _, seed := range []string{
		`{"clusterID":"c","maxHourlyCost":2,"flags":["--scan-interval=5s"],"groups":{"a":{"min":1,"target":3,"max":3,"open":1,"reasons":[{"reason":"sold_out"}]}}}`,
		`{"clusterID":"c","groups":{"a":{"overdue":-1}}}`, `{"clusterID":"c","maxHourlyCost":-1}`,
		`{"clusterID":"c","flags":["--help","-"]}`, "", "null",
		"time: now\nnodeGroups: [{name: a, scaleUp: {status: Backoff}}]",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		client := fake.NewSimpleClientset(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ours", Name: Name},
			Data:       map[string]string{key: text, "status": text},
		})
		_, err := FindAutoscaler(t.Context(), client, "ours", []string{"a"})
		require.NoError(t, err)
		d, err := Find(t.Context(), client, "ours", "c")
		if d == nil {
			return
		}
		require.NoError(t, err)
		drain.ParseFlags(d.Flags)
		require.True(t, d.MaxHourlyCost == nil || *d.MaxHourlyCost >= 0)
		for _, g := range d.Groups {
			require.GreaterOrEqual(t, min(g.Min, g.Target, g.Max, g.Overdue, g.Open), 0)
			for _, r := range g.Reasons {
				require.NotEmpty(t, r.Kind)
			}
		}
	})
}
