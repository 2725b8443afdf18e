package launcher

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFindBinaryNeverReturnsThisProgram(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	program, err := os.ReadFile(self)
	require.NoError(t, err)
	dir := t.TempDir()
	link := filepath.Join(dir, "cluster-autoscaler")
	duplicate := filepath.Join(dir, "copy")
	require.NoError(t, os.Symlink(self, link))
	require.NoError(t, os.WriteFile(duplicate, program, 0o700))

	for _, path := range []string{self, link, duplicate} {
		_, err := FindBinary(path)
		require.ErrorContains(t, err, "is doks-autoscaler itself")
	}
	t.Setenv("PATH", dir)
	_, err = FindBinary("")
	assert.ErrorContains(t, err, "pass --autoscaler-binary")
}

func TestFindBinaryLooksInPath(t *testing.T) {
	dir := t.TempDir()
	script := filepath.Join(dir, "cluster-autoscaler")
	require.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\n"), 0o700))
	t.Setenv("PATH", dir)

	binary, err := FindBinary("")
	require.NoError(t, err)
	assert.Equal(t, Binary{Path: script}, binary)

	_, err = FindBinary(filepath.Join(dir, "missing"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestVersionOf(t *testing.T) {
	for want, dep := range map[string]debug.Module{
		"1.36.0": {Path: "k8s.io/client-go", Version: "v0.36.2"},
		"1.30.0": {Path: "k8s.io/client-go", Version: "v0.0.0", Replace: &debug.Module{Version: "v0.30.0-alpha.3"}},
		"":       {Path: "k8s.io/client-go", Version: "v0.36.2", Replace: &debug.Module{Version: "(devel)"}},
	} {
		assert.Equal(
			t,
			want,
			versionOf(&debug.BuildInfo{Deps: []*debug.Module{{Path: "other", Version: "v0.99.0"}, &dep}}),
		)
	}
}
