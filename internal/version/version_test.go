package version_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/internal/version"
)

func TestAnAutoscalerBefore135IsRefused(t *testing.T) {
	for _, accepted := range []string{"", "1.35", "v1.36.1", "1.37.0"} {
		require.NoError(t, version.CheckAutoscaler(accepted))
	}
	for _, refused := range []string{"1.30.7", "1.34.5"} {
		require.ErrorContains(t, version.CheckAutoscaler(refused), "AUTOSCALER_VERSION")
	}
	require.ErrorContains(t, version.CheckAutoscaler("latest"), `"latest" is not a version`)
}
