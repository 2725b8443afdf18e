package safelog_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2/textlogger"

	"github.com/doks-autoscaler/doks-autoscaler/internal/text/safelog"
)

func TestAWarningHasItsSeverityAndItsCaller(t *testing.T) {
	var out strings.Builder
	log := safelog.Wrap(textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&out)))).WithValues("pool", "web")
	log.Info("Changed the pool")
	log.Info("Warning: a write failed, so the pool may not have the wanted size", "why", "two\nlines")
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	require.Len(t, lines, 2)
	assert.Regexp(t, `^I.* safelog_test.go:\d+\] "Changed the pool" pool="web"$`, lines[0])
	assert.Regexp(
		t,
		`^W.* safelog_test.go:\d+\] "Warning: a write failed, so the pool may not have the wanted size" pool="web" `+
			`why=`,
		lines[1],
	)
}
