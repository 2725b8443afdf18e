//go:build e2e

package scheduler_test

import (
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// setting returns the number in an environment variable, or the usual one without it.
func setting(t *testing.T, name string, usual int) int {
	t.Helper()
	text := os.Getenv(name)
	if text == "" {
		return usual
	}
	number, err := strconv.Atoi(text)
	require.NoError(t, err, name)
	require.Positive(t, number, name)
	return number
}

func firstSeed(t *testing.T) int {
	t.Helper()
	return setting(t, "E2E_SEED", 1)
}
