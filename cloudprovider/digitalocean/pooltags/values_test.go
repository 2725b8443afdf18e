package pooltags

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSpareAndLocalStorageAreReadAndWrittenBack(t *testing.T) {
	for _, setting := range []string{"spare:auto", "spare:0", "spare:100", "evict-local-storage:none",
		"evict-local-storage:tmp", "evict-local-storage:all"} {
		tags := []string{AliasPrefix + "consolidate-after:5m", AliasPrefix + setting}
		settings, err := Parse(tags)
		require.NoError(t, err)
		assert.Equal(t, tags, settings.Tags(AliasPrefix))
		assert.Empty(t, settings.Ineffective())
	}
}

func TestAWrongSpareOrLocalStorageSaysWhatItTakes(t *testing.T) {
	for setting, want := range map[string]string{
		"spare:101":                "from 0 to 100",
		"spare:-1":                 "auto, or a percent",
		"spare":                    "auto, or a percent",
		"evict-local-storage:true": "none, tmp or all",
	} {
		_, err := Parse([]string{Prefix + setting})
		assert.ErrorContains(t, err, want, setting)
	}
}

func TestBothNeedConsolidateAfter(t *testing.T) {
	settings, err := Parse([]string{Prefix + "spare:10", Prefix + "evict-local-storage:tmp"})
	require.NoError(t, err, "the pool goes on scaling")
	assert.Equal(t, []Key{EvictLocalStorage, Spare}, settings.Ineffective())
}
