package kube_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
)

const twoContexts = `
apiVersion: v1
kind: Config
current-context: a
clusters:
- {name: a, cluster: {server: "https://127.0.0.1:1"}}
- {name: b, cluster: {server: "https://127.0.0.1:2"}}
contexts:
- {name: a, context: {cluster: a}}
- {name: b, context: {cluster: b, namespace: team}}
`

func TestFlagsChooseTheCluster(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(path, []byte(twoContexts), 0o600))
	t.Setenv("KUBECONFIG", path)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")

	for name, tc := range map[string]struct {
		args            []string
		host, namespace string
		timeout         time.Duration
	}{
		"defaults": {nil, "https://127.0.0.1:1", "default", kube.DefaultTimeout},
		"context":  {[]string{"--context=b"}, "https://127.0.0.1:2", "team", kube.DefaultTimeout},
		"overrides": {[]string{"-s", "https://127.0.0.1:3", "-n", "x", "--request-timeout=1s"}, "https://127.0.0.1:3",
			"x", time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			var options kube.Options
			flags := pflag.NewFlagSet("", pflag.ContinueOnError)
			options.AddFlags(flags)
			require.NoError(t, flags.Parse(tc.args))

			conn, err := kube.Connect(options)
			require.NoError(t, err)
			assert.Equal(t, tc.host, conn.Config.Host)
			assert.Equal(t, tc.namespace, conn.Namespace)
			assert.Equal(t, tc.timeout, conn.Config.Timeout)
		})
	}
}

func TestNoConfigDiffersFromAWrongPath(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	t.Setenv("KUBECONFIG", missing)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")

	_, err := kube.Connect(kube.Options{})
	require.ErrorIs(t, err, kube.ErrNoConfig)

	_, err = kube.Connect(kube.Options{Kubeconfig: missing})
	require.ErrorContains(t, err, missing)
	assert.NotErrorIs(t, err, kube.ErrNoConfig)
}

func TestAWriteThatTimesOutHasFailed(t *testing.T) {
	tries := 0
	err := kube.RetryOnRace(func() error {
		tries++
		if tries == 1 {
			return apierrors.NewConflict(corev1.Resource("nodes"), "web", nil)
		}
		return context.DeadlineExceeded
	})
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Equal(t, 2, tries)
	require.ErrorIs(t, kube.RetryOnRace(func() error { return context.DeadlineExceeded }), context.DeadlineExceeded)
}
