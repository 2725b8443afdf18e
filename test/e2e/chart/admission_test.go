//go:build e2e

package chart

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

func TestTheAccountCreatesAPodOnlyAsADryRun(t *testing.T) {
	c := startCluster(t, harness.ClusterOptions{})
	c.deploy()
	account, err := kube.Connect(kube.Options{Kubeconfig: c.ServiceAccountKubeconfig(name, name)})
	require.NoError(t, err)
	ours, admins := account.Client.CoreV1().Pods(name), c.Client.CoreV1().Pods(name)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "successor-"},
		Spec: corev1.PodSpec{
			ServiceAccountName: name,
			Containers:         []corev1.Container{{Name: "app", Image: "registry.invalid/app"}},
		},
	}
	dryRun := func() error {
		_, err := ours.Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	// The API server takes up a new role and a new policy a moment after they are stored.
	harness.WaitFor(t, "the right", func() bool { return dryRun() == nil })
	harness.WaitFor(t, "the policy", func() bool {
		_, err = ours.Create(t.Context(), pod, metav1.CreateOptions{})
		return err != nil
	})
	require.ErrorContains(t, err, "may create a pod only as a dry run")
	require.NoError(t, dryRun())

	created, err := admins.Create(t.Context(), pod, metav1.CreateOptions{})
	require.NoError(t, err, "the policy must hold for no other user")
	require.NoError(t, ours.EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: created.Name}}))

	objects := render(t)
	for _, value := range []string{"consolidation.checkSuccessors=false", "dryRun=true"} {
		c.deploy(value)
		harness.WaitFor(t, "the loss of the right", func() bool { return apierrors.IsForbidden(dryRun()) })
		assert.NotContains(t, c.existing(objects), "ValidatingAdmissionPolicy/"+name+"."+name, value)
	}
}
