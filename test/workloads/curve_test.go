package workloads

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACurveIsScaledToItsRange(t *testing.T) {
	curve, err := ReadCurve(strings.NewReader("minute,requests\r\n0,10\r\n1,30\r\n2,20\r\n"))
	require.NoError(t, err)
	assert.Equal(t, Curve{0, 1, 0.5}, curve)
}

func TestABadCurveIsRefused(t *testing.T) {
	for text, want := range map[string]string{"minute,requests\n": "no values", "minute,requests\n0,many\n": "line 2",
		"one\n": "wrong number of fields"} {
		_, err := ReadCurve(strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestAWorkingDayHasTwoToThreeTimesThePodsAtItsPeak(t *testing.T) {
	stages := NewCharts(0, 1).Follow(Plain(1)[0].All().WithoutJobs(), WorkingDay())
	require.Len(t, stages, 42)
	assert.InDelta(t, 2.5, float64(stages[15].PodCount())/float64(stages[0].PodCount()), 0.6)
	for i, stage := range stages {
		assert.Equal(t, i%3 == 2, stage.RollOut != nil, "stage %d", i)
	}
}
