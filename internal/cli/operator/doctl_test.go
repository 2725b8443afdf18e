package operator

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/doctl"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// useDoctl leaves the laptop with no token but those in doctl's config, and with a kubeconfig that runs doctl.
func (w *world) useDoctl(config string, args ...string) {
	dir, err := os.UserConfigDir()
	require.NoError(w.t, err)
	require.NoError(w.t, os.MkdirAll(filepath.Join(dir, "doctl"), 0o700))
	require.NoError(w.t, os.WriteFile(filepath.Join(dir, "doctl", "config.yaml"), []byte(config), 0o600))
	w.t.Setenv(doks.TokenVariables()[0], "")
	w.join()
	w.plugin = &clientcmdapi.ExecConfig{
		Command: "/usr/local/bin/doctl",
		Args: append(
			[]string{"kubernetes", "cluster", "kubeconfig", "exec-credential", "--version=v1beta1"},
			args...),
	}
}

func TestTheKubeconfigChoosesDoctlsContext(t *testing.T) {
	const head, token = "access-token: secret-0\ncontext: home\nauth-contexts:\n  home: secret-1\n", dokstest.Token
	for name, tc := range map[string]struct {
		contexts string
		args     []string
	}{
		"as doctl writes it":  {"  work: " + token, []string{"--context=work", dokstest.ClusterID}},
		"in two words":        {"  work: " + token, []string{"--context", "Work"}},
		"beside a nested one": {"  me@example:\n    com: secret-2\n  work: " + token, []string{"--context=work"}},
		"with a dot":          {"  me@example.com: " + token, []string{"--context=me@example.com"}},
		"nested at its dots": {"  a:\n    b@example:\n      org: secret-2\n      com: " + token,
			[]string{"--context=a.b@example.com"}},
		"with a number for one": {"  team:\n    2: " + token, []string{"--context=team.2"}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.useDoctl(head+tc.contexts, tc.args...)
				stderr := w.succeed("pools").stderr
				assert.Contains(t, stderr, "which the kubeconfig names")
				assert.NotContains(t, stderr, token)
			})
		})
	}
}

func TestWhenTheKubeconfigDoesNotChooseDoctlsContext(t *testing.T) {
	const config, used = "context: home\nauth-contexts:\n  work: secret-1\n  home: " + dokstest.Token,
		"Using the token of doctl's context \"home\".\n"
	inWorld(t, func(w *world) {
		w.useDoctl(config, "--context=work")
		w.t.Setenv(doctl.ContextEnv, "home")
		assert.Equal(t, used, w.succeed("pools").stderr)
		w.t.Setenv(doctl.ContextEnv, "")

		w.server = "https://" + w.AddCluster("staging") + ".k8s.ondigitalocean.com"
		assert.Equal(
			t,
			used,
			w.exec(w.t.Context(), "pools", "--cluster="+dokstest.ClusterID).stderr,
			"it is for another cluster",
		)

		w.plugin.Command = "kubelogin"
		assert.Equal(t, used, w.succeed("pools").stderr)
	})
}

func TestAContextThatDoctlLacksIsNamed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.useDoctl("access-token: "+dokstest.Token+"\nauth-contexts:\n  work:\n    old: secret-1", "--context=work")
		r := w.run("pools")
		assert.Contains(t, r.stderr, `doctl has no token for its context "work"`)
		assert.NotContains(t, r.stderr, "secret")
		assert.Equal(t, "doctl auth init --context=work", w.fixes("token"))
		assert.Empty(t, w.TakeRequests(), "no other context's token is tried")
	})
}

func TestAnExpiredTokenOfDoctlIsRenewedByDoctl(t *testing.T) {
	inWorld(t, func(w *world) {
		w.useDoctl("auth-contexts:\n  work: expired-token", "--context=work")
		const renew = "doctl account get --context=work || doctl auth init --context=work"
		refusal := w.run("pools").stderr
		assert.Contains(t, refusal, renew)
		assert.NotContains(t, refusal, "cloud config")
		assert.Equal(t, renew, w.fixes("token"))
	})
}
