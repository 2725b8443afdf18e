//go:build e2e

package release

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return strings.TrimSpace(string(out))
}

func checkProgram(t *testing.T, dir, version string) {
	t.Helper()
	assert.Contains(t, run(t, dir, "./doks-autoscaler", "version"), version)
	assert.Contains(t, run(t, dir, "./doks-autoscaler", "demo"), "placeholder")

	cluster := harness.StartCluster(t, harness.ClusterOptions{})
	cloud := harness.StartCloud(t)
	cloud.AddPool(dokstest.PoolSpec{Name: "web", Count: 2})
	cluster.JoinNodes(cloud, harness.NodeOptions{})
	laptop := cluster.Laptop(cloud, filepath.Join(dir, "doks-autoscaler"))
	assert.Contains(t, laptop.Run("doks-autoscaler savings"), "saves $24")
	assert.Contains(t, laptop.Run("doks-autoscaler probe --yes --kubeconfig $KUBECONFIG -o json"), `"reading": "holds"`)
}

func TestArchive(t *testing.T) {
	dist := t.TempDir()
	elsewhere := t.TempDir()
	run(t, harness.Root(), "hack/release.sh", "9.8.7", dist, runtime.GOOS+"/"+runtime.GOARCH)

	archive := fmt.Sprintf("doks-autoscaler_9.8.7_%s_%s.tar.gz", runtime.GOOS, runtime.GOARCH)
	data, err := os.ReadFile(filepath.Join(dist, archive))
	require.NoError(t, err)
	checksums, err := os.ReadFile(filepath.Join(dist, "checksums.txt"))
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("%x  %s\n", sha256.Sum256(data), archive), string(checksums))

	run(t, elsewhere, "tar", "-xzf", filepath.Join(dist, archive))
	assert.FileExists(t, filepath.Join(elsewhere, "LICENSE"))
	assert.FileExists(t, filepath.Join(elsewhere, "charts", "doks-autoscaler", "Chart.yaml"))
	checkProgram(t, elsewhere, "9.8.7")
}

// TestGoInstall installs the last commit, with git standing in for the hosting and the module cache for the proxy.
func TestGoInstall(t *testing.T) {
	const owner, version = "github.com/doks-autoscaler", "v0.99.0"
	root := harness.Root()
	repository := t.TempDir()
	bin := t.TempDir()
	run(t, root, "git", "clone", "--quiet", "--bare", ".", repository)
	run(t, repository, "git", "update-ref", "refs/tags/"+version, "HEAD")
	run(t, root, "go", "mod", "download")

	for name, value := range map[string]string{
		"GIT_CONFIG_COUNT":   "1",
		"GIT_CONFIG_KEY_0":   "url.file://" + repository + ".insteadOf",
		"GIT_CONFIG_VALUE_0": "https://" + owner + "/doks-autoscaler",
		"GIT_ALLOW_PROTOCOL": "file",
		"GONOPROXY":          owner,
		"GOPROXY":            "file://" + run(t, root, "go", "env", "GOMODCACHE") + "/cache/download",
		"GOSUMDB":            "off",
		"GOMODCACHE":         t.TempDir(),
		"GOBIN":              bin,
		// As in a release build, whose compiled packages are then reused.
		"GOFLAGS":     "-modcacherw -trimpath",
		"CGO_ENABLED": "0",
	} {
		t.Setenv(name, value)
	}
	run(t, bin, "go", "install", owner+"/doks-autoscaler/cmd/doks-autoscaler@"+version)
	checkProgram(t, bin, version)
}
