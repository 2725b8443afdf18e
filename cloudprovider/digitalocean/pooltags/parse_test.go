package pooltags_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
)

func tags(settings string) []string {
	all := []string{"k8s", "k8s:worker", "min:7"}
	for s := range strings.FieldsSeq(settings) {
		all = append(all, pooltags.Prefix+s)
	}
	return all
}

const everyKey = "enabled:true min:0 max:1000 scale-to-zero:true priority:7 provision-timeout:1m30s " +
	"scale-down-unneeded-time:0s scale-down-unready-time:1h scale-down-utilization:0 scale-down-gpu-utilization:100"

func TestEveryKeyBothWays(t *testing.T) {
	s, err := pooltags.Parse(tags(everyKey))
	require.NoError(t, err)
	assert.Equal(t, pooltags.Settings{
		Enabled:                 new(true),
		Min:                     new(0),
		Max:                     new(1000),
		ScaleToZero:             new(true),
		Priority:                new(7),
		ProvisionTimeout:        new(90 * time.Second),
		ScaleDownUnneededTime:   new(time.Duration(0)),
		ScaleDownUnreadyTime:    new(time.Hour),
		ScaleDownUtilization:    new(0),
		ScaleDownGPUUtilization: new(100),
	}, s)
	assert.Equal(t, tags(everyKey)[3:], s.Tags(pooltags.Prefix))
}

func TestCaseAliasAndRepeatsMeanTheSame(t *testing.T) {
	s, err := pooltags.Parse([]string{
		"K8S-Cluster-Autoscaler-Enabled:TRUE",
		"cluster-autoscaler-max:05",
		"k8s-cluster-autoscaler-max:5",
	})
	require.NoError(t, err)
	assert.Equal(t, pooltags.Settings{Enabled: new(true), Max: new(5)}, s)
}

func TestNothingIsRepaired(t *testing.T) {
	for settings, want := range map[string]string{
		"min:-1":                           "min must be a whole number from 0 to 1000",
		"max:ten":                          "such as k8s-cluster-autoscaler-max:10",
		"max:":                             "whole number",
		"max:1001":                         "from 0 to 1000",
		"max:99999999999999999999":         "from 0 to 1000",
		"min:5 max:2":                      "min 5 is above max 2",
		"min:201":                          "above the default max of 200",
		"max:0":                            "below the default min of 1",
		"min:0":                            "k8s-cluster-autoscaler-scale-to-zero:true",
		"min:0 scale-to-zero:false":        "scale-to-zero:true",
		"min:1 min:3 max:2":                `conflicts with tag "k8s-cluster-autoscaler-min:1"`,
		"enabled:true enabled:false":       "remove one of the two",
		"enabled:yes":                      "true or false",
		"enabled":                          "true or false",
		"mxa:3":                            "did you mean k8s-cluster-autoscaler-max?",
		"maximum:3":                        "did you mean k8s-cluster-autoscaler-max?",
		"scale_to_zero:true":               "did you mean k8s-cluster-autoscaler-scale-to-zero?",
		"scale-down-utilization:101":       "from 0 to 100",
		"scale-down-unneeded-time:10":      "with its unit",
		"provision-timeout:0s":             "at least 1s",
		"scale-down-gpu-utilisation:50":    "scale-down-gpu-utilization?",
		"scale-down-unready-time:-1m min:": "",
	} {
		_, err := pooltags.Parse(tags(settings))
		var problems pooltags.Problems
		require.ErrorAs(t, err, &problems, settings)
		if want == "" {
			assert.Len(t, problems, 2, "all of a pool's errors come together")
			continue
		}
		require.Len(t, problems, 1, settings)
		require.ErrorContains(t, err, want)
		assert.Contains(t, tags(settings), problems[0].Tag)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{everyKey, "min:0", "min:1 min:2 min:1", "enabled", ":",
		"provision-timeout:2562047h"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, settings string) {
		all := tags(settings)
		s, err := pooltags.Parse(all)
		slices.Reverse(all)
		reversed, reversedErr := pooltags.Parse(all)
		assert.Equal(t, s, reversed)
		assert.Equal(t, err, reversedErr)
		if err != nil {
			return
		}
		least, most := s.Limits()
		assert.True(t, 0 <= least && least <= most && most <= pooltags.MaxNodes)
		assert.True(t, least > 0 || *s.ScaleToZero)
		again, err := pooltags.Parse(s.Tags(pooltags.AliasPrefix))
		require.NoError(t, err)
		assert.Equal(t, s, again)
	})
}

func ExampleParse() {
	settings, err := pooltags.Parse([]string{"k8s-cluster-autoscaler-enabled:true", "k8s-cluster-autoscaler-min:2"})
	least, most := settings.Limits()
	fmt.Println(least, most, err)
	// Output: 2 200 <nil>
}
