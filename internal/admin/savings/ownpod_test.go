package savings

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

func TestOurOwnPodIsThatOfTheChart(t *testing.T) {
	text, err := os.ReadFile("../../../charts/doks-autoscaler/values.yaml")
	require.NoError(t, err)
	var values struct {
		Resources      corev1.ResourceRequirements
		PodAnnotations map[string]string
	}
	require.NoError(t, yaml.Unmarshal(text, &values))
	assert.Equal(t, ownCPU, values.Resources.Requests.Cpu().String())
	assert.Equal(t, ownMemory, values.Resources.Requests.Memory().String())
	assert.Equal(t, "false", values.PodAnnotations[doksnode.SafeToEvict])
}
