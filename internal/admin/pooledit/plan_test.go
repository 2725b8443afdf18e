package pooledit_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

type (
	request = pooledit.Request
	values  = map[pooltags.Key]string
)

// tags expands "k/min:1 a/max:3" into tags under the main prefix and the alias.
func tags(short string) []string {
	return strings.Fields(strings.NewReplacer("k/", pooltags.Prefix, "a/", pooltags.AliasPrefix).Replace(short))
}

func fixed(short string) doks.Pool {
	return doks.Pool{Name: "web", Count: 3, Tags: tags("k8s team:a " + short)}
}

func managed(short string, least, most int) doks.Pool {
	pool := fixed(short)
	pool.AutoScale = true
	pool.MinNodes = least
	pool.MaxNodes = most
	return pool
}

func TestPlans(t *testing.T) {
	on := func(least, most int) pooledit.Managed { return pooledit.Managed{On: true, Min: least, Max: most} }
	var off pooledit.Managed
	for name, tc := range map[string]struct {
		pool    doks.Pool
		request request
		tags    string
		managed pooledit.Managed
	}{
		"opt in": {fixed(""), request{Set: values{"enabled": "true", "min": "1", "max": "5"}},
			"k/enabled:true k/min:1 k/max:5", off},
		"one key": {fixed("k/enabled:true k/max:5"), request{Set: values{"max": "8"}},
			"k/enabled:true k/max:8", off},
		"alias stays": {fixed("a/enabled:true"), request{Set: values{"max": "8"}}, "a/enabled:true a/max:8",
			off},
		"conflict": {fixed("k/max:5 a/max:6"), request{Set: values{"max": "5"}}, "k/max:5", off},
		"no dot in a tag": {fixed(""), request{Set: values{"provision-timeout": "1.5m"}},
			"k/provision-timeout:1m30s", off},
		"explicit default max": {fixed("k/enabled:true"), request{Set: values{"max": "200"}},
			"k/enabled:true k/max:200", off},
		"unset": {fixed("k/priority:1 a/priority:x k/max:4"), request{Unset: []pooltags.Key{"priority"}},
			"k/max:4", off},
		"remove": {fixed("k/MXA:4 k/max:4"), request{RemoveTags: tags("k/mxa:4")}, "k/max:4", off},
		"adopt": {managed("k/max:99 k/priority:2", 2, 6), request{Adopt: true},
			"k/enabled:true k/min:2 k/max:6 k/priority:2", off},
		"adopt from zero": {managed("", 0, 6), request{Adopt: true},
			"k/enabled:true k/min:0 k/max:6 k/scale-to-zero:true", off},
		"adopt with a limit": {managed("", 0, 6), request{Adopt: true, Set: values{"min": "2"}},
			"k/enabled:true k/min:2 k/max:6", off},
		"release": {fixed("k/enabled:true k/min:0 k/max:6 k/scale-to-zero:true k/typo"),
			request{Release: true}, "", on(0, 6)},
		"release with limits": {fixed("k/enabled:true k/max:ten"), request{Release: true, Set: values{"max": "4"}}, "",
			on(1, 4)},
		"release a conflict": {managed("k/enabled:true k/max:9", 2, 6), request{Release: true}, "", on(2, 6)},
	} {
		t.Run(name, func(t *testing.T) {
			plan, err := pooledit.NewPlan(tc.pool, tc.request)
			require.NoError(t, err)
			assert.True(t, plan.Changes())
			assert.ElementsMatch(t, tags(tc.tags), plan.After.Tags)
			assert.Equal(t, tc.managed, plan.After.Managed)
		})
	}
}

func TestTagsThatMeanTheSameAreNotWritten(t *testing.T) {
	pool := fixed("a/ENABLED:True k/max:010 a/provision-timeout:600s")
	for _, r := range []request{
		{Set: values{"enabled": "true", "min": "1", "max": "10", "scale-to-zero": "false", "provision-timeout": "10m"}},
		{Unset: []pooltags.Key{"priority"}, RemoveTags: tags("k/gone")},
		{Adopt: true},
	} {
		plan, err := pooledit.NewPlan(pool, r)
		require.NoError(t, err)
		assert.False(t, plan.Changes(), r.Flags())
	}
}

func TestRefusals(t *testing.T) {
	for want, tc := range map[string]struct {
		pool    doks.Pool
		request request
	}{
		"min 9 is above max 5":     {fixed("k/max:5"), request{Set: values{"min": "9"}}},
		"scale-to-zero:true":       {fixed(""), request{Set: values{"min": "0"}}},
		"from 0 to 1000":           {fixed(""), request{Set: values{"max": "-1"}}},
		"--remove-tag removes":     {fixed("k/mxa:4"), request{Set: values{"max": "4"}}},
		"takes only tags":          {fixed(""), request{RemoveTags: []string{"team:a"}}},
		"pass --adopt":             {managed("", 1, 5), request{Set: values{"enabled": "true"}}},
		"no limits to adopt":       {fixed(""), request{Adopt: true}},
		"adopt it first":           {managed("", 1, 5), request{Adopt: true, Set: values{"enabled": "false"}}},
		"--adopt and --release":    {fixed(""), request{Adopt: true, Release: true}},
		"--max and --unset=max":    {fixed(""), request{Set: values{"max": "4"}, Unset: []pooltags.Key{"max"}}},
		"no max to hand back":      {fixed(""), request{Release: true}},
		"its limits are invalid":   {fixed("k/enabled:true k/max:ten"), request{Release: true}},
		"count of 3 is outside":    {fixed("k/enabled:true k/max:2"), request{Release: true}},
		"--priority would have no": {fixed("k/max:5"), request{Release: true, Set: values{"priority": "1"}}},
	} {
		_, err := pooledit.NewPlan(tc.pool, tc.request)
		assert.ErrorContains(t, err, want)
	}
}

func TestMendKeepsWhatWasMeant(t *testing.T) {
	for broken, want := range map[string]string{
		"k/enabled:true k/maxx:7":    "k/enabled:true k/max:7",
		"k/enabled:yes k/max:ten":    "k/enabled:true k/max:3",
		"k/enabled:no":               "k/enabled:false",
		"k/min:5 k/max:2":            "k/min:2 k/max:2",
		"k/min:0":                    "k/min:0 k/scale-to-zero:true",
		"k/max:4 k/max:6 k/priority": "k/max:4",
	} {
		pool := fixed(broken)
		plan, err := pooledit.NewPlan(pool, pooledit.Mend(pool))
		require.NoError(t, err, broken)
		assert.ElementsMatch(t, tags(want), plan.After.Tags, broken)
	}
}

func TestMendMakesAnyTagsValid(t *testing.T) {
	tag := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"k/", "a/"}).Draw(t, "prefix") +
			rapid.SampledFrom([]string{"enabled", "min", "MAX", "max", "mni", "scale-to-zero", "priority",
				"provision-timeout", "x"}).
				Draw(t, "key") +
			rapid.SampledFrom([]string{"", ":", ":0", ":2", ":300", ":2000", ":-1", ":true", ":false", ":5m"}).
				Draw(t, "value")
	})
	rapid.Check(t, func(t *rapid.T) {
		pool := fixed(strings.Join(rapid.SliceOfN(tag, 0, 8).Draw(t, "tags"), " "))
		pool.AutoScale = rapid.Bool().Draw(t, "managed")
		pool.MaxNodes = 2
		plan, err := pooledit.NewPlan(pool, pooledit.Mend(pool))
		require.NoError(t, err)
		_, err = pooltags.Parse(plan.After.Tags)
		require.NoError(t, err)
	})
}
