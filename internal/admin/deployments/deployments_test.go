package deployments_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/deployments"
)

const stock = "registry.k8s.io/autoscaling/cluster-autoscaler:v1.36.1"

func find(
	t *testing.T,
	name string,
	labels map[string]string,
	containers ...corev1.Container,
) []deployments.Autoscaler {
	t.Helper()
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, Labels: labels}}
	d.Spec.Template.Spec.Containers = containers
	found, err := deployments.Find(t.Context(), fake.NewClientset(d))
	require.NoError(t, err)
	return found
}

func TestRecognisesAutoscalers(t *testing.T) {
	type labels = map[string]string
	type pod = []corev1.Container
	for name, tc := range map[string]struct {
		labels           labels
		pod              pod
		ours             bool
		version, release string
	}{
		"cluster-autoscaler": {nil, pod{{Image: "localhost:5000/ca"}}, false, "", ""},
		"by-name-label": {labels{"app.kubernetes.io/name": "aws-cluster-autoscaler"}, pod{{Image: "ca:1.33.0"}},
			false, "1.33.0", "1.33.0"},
		"by-k8s-app": {labels{"k8s-app": "cluster-autoscaler", "app.kubernetes.io/version": "1.35.0"},
			pod{{Image: "ca@sha256:ab"}}, false, "1.35.0", "1.35.0"},
		"by-image": {nil, pod{{Image: "proxy:2"}, {Image: stock + "@sha256:ab"}}, false, "v1.36.1", "1.36.1"},
		"our-chart": {labels{"app.kubernetes.io/name": "doks-autoscaler",
			"app.kubernetes.io/version": "1.36.1"}, pod{{Image: "me/x:1.2.0"}}, true, "1.2.0", "1.36.1"},
		"our-image": {nil, pod{{Image: "me/doks-autoscaler:0.1.10-ca1.36"}}, true, "0.1.10-ca1.36", "1.36"},
		"our-variable": {nil, pod{{Image: "me/x:latest",
			Env: []corev1.EnvVar{{Name: deployments.CloudConfigEnv}}}}, true, "latest", ""},
		"our-sidecar": {nil, pod{{Image: "me/doks-autoscaler:0.1.0", Args: []string{"serve"}}, {Image: stock}},
			true, "v1.36.1", "1.36.1"},
	} {
		t.Run(name, func(t *testing.T) {
			found := find(t, name, tc.labels, tc.pod...)
			require.Len(t, found, 1)
			assert.Equal(t, tc.ours, found[0].Ours)
			assert.Equal(t, tc.version, found[0].Version())
			assert.Equal(t, tc.release, found[0].Release())
			assert.True(t, found[0].Running(), "an unset replica count means one")
		})
	}
}

func TestIgnoresLookalikes(t *testing.T) {
	assert.Empty(t, find(t, "cluster-autoscaler-overprovisioning", nil, corev1.Container{Image: "pause:3.10"}))
	assert.Empty(
		t,
		find(t, "dns-autoscaler", nil, corev1.Container{Image: "cpa/cluster-proportional-autoscaler:v1.9.0"}),
	)
	assert.Empty(t, find(t, "provider", nil, corev1.Container{Image: "me/doks-autoscaler:1", Args: []string{"serve"}}))
}

func TestFlagReadsEverySpelling(t *testing.T) {
	found := find(t, "x", nil, corev1.Container{
		Image:   stock,
		Command: []string{"./cluster-autoscaler", "--nodes=1:2:a", "--cloud_provider=externalgrpc"},
		Args:    []string{"--nodes", "0:3:b", "--nodes-x=1", "--nodes"},
	})
	require.Len(t, found, 1)
	assert.Equal(t, []string{"1:2:a", "0:3:b"}, found[0].Flag("nodes"))
	assert.Equal(t, []string{"externalgrpc"}, found[0].Flag("cloud-provider"))
}
