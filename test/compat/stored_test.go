package compat

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// The inputs in this file stand for what users have stored. Add to them, and never edit one.

func TestTagsVersion1(t *testing.T) {
	want := pooltags.Settings{
		Enabled:                 new(true),
		Min:                     new(0),
		Max:                     new(1000),
		ScaleToZero:             new(true),
		Priority:                new(7),
		ProvisionTimeout:        new(90 * time.Second),
		ScaleDownUnneededTime:   new(90 * time.Minute),
		ScaleDownUnreadyTime:    new(10 * time.Minute),
		ScaleDownUtilization:    new(100),
		ScaleDownGPUUtilization: new(0),
	}
	for _, prefix := range []string{"k8s-cluster-autoscaler-", "cluster-autoscaler-", "K8S-Cluster-Autoscaler-"} {
		tags := []string{"k8s", "k8s:worker", "team:web"}
		for _, setting := range []string{
			"enabled:true", "min:0", "max:1000", "scale-to-zero:TRUE", "priority:7", "provision-timeout:90s",
			"scale-down-unneeded-time:1h30m", "scale-down-unready-time:10m", "scale-down-utilization:100",
			"scale-down-gpu-utilization:0",
		} {
			tags = append(tags, prefix+setting)
		}
		got, err := pooltags.Parse(tags)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	least, most := pooltags.Settings{}.Limits()
	assert.Equal(t, [2]int{1, 200}, [2]int{least, most})
}

func TestSizeAndConsolidationTagsVersion1(t *testing.T) {
	const parent = "6f1b0c52-3d0e-5a57-9c1e-7a4f0d9b2e11"
	for _, prefix := range []string{"k8s-cluster-autoscaler-", "cluster-autoscaler-"} {
		got, err := pooltags.Parse([]string{
			prefix + "size:m-2vcpu-16gb",
			prefix + "size:C-4",
			prefix + "size-family:s",
			prefix + "size-family:g",
			prefix + "consolidate-after:30m",
			prefix + "sibling-of:" + parent,
		})
		require.NoError(t, err)
		assert.Equal(
			t,
			pooltags.Settings{
				Sizes:            "c-4,m-2vcpu-16gb",
				SizeFamilies:     "g,s",
				ConsolidateAfter: new(30 * time.Minute),
				SiblingOf:        new(parent),
			},
			got,
		)
	}
}

func TestScheduleAndRepairTagsVersion1(t *testing.T) {
	want := pooltags.Settings{
		ConsolidateAfter:   new(30 * time.Minute),
		ConsolidateVolumes: new(true),
		ConsolidateDuring:  "fri-mon_2200-0600,sat_0000-2400",
		MinDuring:          "daily_0800-1800:3,mon-fri_0900-1200:5",
		RepairAfter:        new(15 * time.Minute),
		FamilyMin:          new(2),
	}
	for _, prefix := range []string{"k8s-cluster-autoscaler-", "cluster-autoscaler-"} {
		var tags []string
		for _, setting := range []string{
			"consolidate-after:30m", "consolidate-volumes:true", "repair-after:15m", "family-min:2",
			"consolidate-during:sat_0000-2400", "consolidate-during:fri-mon_2200-0600",
			"min-during:mon-fri_0900-1200:5", "min-during:daily_0800-1800:3",
		} {
			tags = append(tags, prefix+setting)
		}
		got, err := pooltags.Parse(tags)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestCloudConfigWithATimeZoneVersion1(t *testing.T) {
	got, warnings, err := nodepools.ParseConfig([]byte("time_zone: Europe/Amsterdam\n"))
	require.NoError(t, err)
	assert.Empty(t, warnings)
	assert.Equal(t, "Europe/Amsterdam", got.TimeZone)
}

func TestCloudConfigVersion1(t *testing.T) {
	const (
		block = "cluster_id: 0123\ntoken_file: /run/a b/token\nurl: https://api.example.com/\nrefresh_interval: 1m\n" +
			"max_hourly_cost: 2.50\n"
		flow = `{cluster_id: 0123, token_file: /run/a b/token, url: https://api.example.com/, refresh_interval: ` +
			`'1m', max_hourly_cost: 2.50}`
		json = `{"cluster_id":"0123","token_file":"/run/a ` +
			`b/token","url":"https://api.example.com/","refresh_interval":"1m","max_hourly_cost":2.5}`
	)
	edit := func(text string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }
	indented := edit(json, "{", "{\n  ", ",", ",\n  ", `":`, `": `, "}", "\n}\n")
	spellings := map[string]string{
		"YAML":                   block,
		"YAML, comments":         "# ours\n---\n" + edit(block, "\n", " # it's \"why\n"),
		"YAML, quoted cost":      edit(block, "2.50", `"2.50"`),
		"YAML, quoted keys":      edit(block, "cluster_id", `"cluster_id"`),
		"YAML, key case":         edit(block, "cluster_id", "Cluster_ID", "url", "URL"),
		"YAML, documents":        "---\n" + edit(block, "max_", "---\nmax_") + "---\n",
		"YAML, repeated key":     block + "cluster_id: 0123\ntoken:\n",
		"YAML, alias":            edit(block, "0123", "&id 0123") + "cluster_id: *id\n",
		"YAML, folded value":     edit(block, "token_file: ", "token_file: >\n  "),
		"flow YAML":              flow,
		"flow YAML, comments":    "# it's ours\n" + edit(flow, ", ", ", # why\n ", "}", ",}"),
		"JSON":                   json,
		"JSON, indented":         indented,
		"JSON, tabs and escapes": "\t" + edit(indented, "  ", "\t", "/", `\/`, "api", `\u0061pi`),
		"JSON, # comments":       "# ours\n" + edit(json, ",", ",# it's \"why\n"),
		"JSON, // comments": "// ours: all\n" + edit(json, ",", ",// it's \"why\n", "2.5", "2.5// cap\n") +
			" // end",
		"JSON, /* comments": "/* ours\n * all */" + edit(json, ",", "/* a, \"b */,", `":`, `"/**/:`) +
			"/* end */",
		"JSON, colon on next line": edit(json, `":`, "\"\n:\n"),
		"JSON, quoted cost":        edit(json, "2.5", `"2.5"`),
		"JSON, exponent":           edit(json, "2.5", "25e-1"),
		"JSON, key case":           edit(json, "cluster_id", "CLUSTER_ID"),
		"JSON, empty values":       edit(json, "{", `{"token":null,"url":"",`),
		"JSON, trailing comma":     edit(indented, "2.5", "2.5,"),
		"JSON, documents":          edit(json, `,"max_`, "}\n---\n{\"max_"),
		"JSON, then YAML": edit(
			json,
			`,"url":"https://api.example.com/"`,
			"",
		) + "\n---\nurl: https://api.example.com/\n",
	}
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
			require.NoError(t, err)
			return encoded
		}
	}
	savings := map[string]func(string) string{
		"as it is":        func(text string) string { return text },
		"byte order mark": func(text string) string { return "\ufeff" + text },
		"CRLF":            func(text string) string { return edit(text, "\n", "\r\n") },
		"no-break spaces": func(text string) string { return edit(text, " ", "\u00a0") },
		"UTF-16LE":        utf16(unicode.LittleEndian),
		"UTF-16BE":        utf16(unicode.BigEndian),
	}
	want := nodepools.Config{
		ClusterID:       "0123",
		TokenFile:       "/run/a b/token",
		URL:             "https://api.example.com/",
		RefreshInterval: new(time.Minute),
		MaxHourlyCost:   new(2.5),
	}
	for spelling, text := range spellings {
		for saving, save := range savings {
			got, warnings, err := nodepools.ParseConfig([]byte(save(text)))
			require.NoError(t, err, "%s, %s", spelling, saving)
			assert.Empty(t, warnings, "%s, %s", spelling, saving)
			assert.Equal(t, want, got, "%s, %s", spelling, saving)
		}
	}
}

// What looks like a comment inside a value is part of the value.
func TestCloudConfigVersion1Values(t *testing.T) {
	for text, want := range map[string]string{
		"token: a#b//c/*d*/":              "a#b//c/*d*/",
		"token: /*a*/":                    "/*a*/",
		"{token: 'a #b //c'}":             "a #b //c",
		"{token: a#b//c}":                 "a#b//c",
		"{token: it's}":                   "it's",
		`{"token": "a #b //c /* d */"}`:   "a #b //c /* d */",
		`{"token": "a\"b\\\ud83d\ude00"}`: "a\"b\\\U0001F600",
		`{token: "a\x41"}`:                "aA",
		`{"token": 123}`:                  "123",
		"# nothing\n":                     "",
	} {
		got, warnings, err := nodepools.ParseConfig([]byte(text))
		require.NoError(t, err, text)
		assert.Empty(t, warnings, text)
		assert.Equal(t, want, string(got.Token), text)
	}
}

func TestInventoryVersion1(t *testing.T) {
	assert.YAMLEq(
		t,
		read(t, "testdata/inventory-v1.yaml"),
		output(t, newWorld(t).flags("inventory", "--saved", "-o", "yaml")...),
	)
}
