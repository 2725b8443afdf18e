package harness

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
)

// Laptop is a shell with our binary, a token and a kubeconfig, and nothing else.
type Laptop struct {
	t   testing.TB
	Env []string
}

// Laptop finds doks-autoscaler in a directory.
func (c *Cluster) Laptop(cloud *Cloud, binary string) Laptop {
	return Laptop{t: c.t, Env: []string{
		"PATH=" + filepath.Dir(binary) + string(os.PathListSeparator) + os.Getenv("PATH"),
		"HOME=" + c.t.TempDir(),
		"KUBECONFIG=" + c.Kubeconfig,
		"DIGITALOCEAN_ACCESS_TOKEN=" + dokstest.Token,
		"DIGITALOCEAN_API_URL=" + cloud.URL,
	}}
}

// Run runs a script in the repository's directory, and returns its standard output. It must succeed.
func (l Laptop) Run(script string) string {
	l.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(l.t.Context(), "bash", "-ec", script)
	cmd.Dir = Root()
	cmd.Env = l.Env
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(l.t, err, "%s\n%s%s", script, out, &stderr)
	return string(out)
}

// Ask runs one of our commands, and decodes its JSON.
func Ask[T any](l Laptop, args ...string) (answer T) {
	l.t.Helper()
	require.NoError(l.t, json.Unmarshal([]byte(l.Run("doks-autoscaler "+strings.Join(args, " ")+" -o json")), &answer))
	return answer
}
