package nodepools_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

const (
	secret    = "dop_v1_0123456789abcdef"
	cleanYAML = "cluster_id: 123456\ntoken: " + secret +
		"\nurl: https://api.example.com/\nrefresh_interval: 0s\nmax_hourly_cost: 2.50\n"
	cleanJSON = `{"cluster_id":"123456","token":"` + secret +
		`","url":"https://api.example.com/","refresh_interval":"0s","max_hourly_cost":2.5}`
)

func TestConfigAsPeopleSaveIt(t *testing.T) {
	utf16 := func(order unicode.Endianness, text string) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		return encoded
	}
	want := nodepools.Config{
		ClusterID:       "123456",
		Token:           secret,
		URL:             "https://api.example.com/",
		RefreshInterval: new(time.Duration(0)),
		MaxHourlyCost:   new(2.5),
	}
	for name, text := range map[string]string{
		"YAML":              cleanYAML,
		"JSON":              cleanJSON,
		"byte-order mark":   "\ufeff" + cleanJSON,
		"UTF-16LE, CRLF":    utf16(unicode.LittleEndian, strings.ReplaceAll(cleanYAML, "\n", "\r\n")),
		"UTF-16BE":          utf16(unicode.BigEndian, cleanJSON),
		"comments":          "# ours\n---\n" + strings.ReplaceAll(cleanYAML, "\n", " # why\n"),
		"JSON, # comment":   "# ours\n" + cleanJSON,
		"JSON, // comments": "// ours\n" + strings.ReplaceAll(cleanJSON, ",", ", // \"why\"\n\t/* and\nhow */ "),
		"tabs and escapes":  "\t" + strings.NewReplacer(",", ",\n\t", "/", `\/`).Replace(cleanJSON),
		"key case":          strings.NewReplacer("cluster_id", "Cluster_ID", "token", "TOKEN").Replace(cleanJSON),
		"token and newline": strings.Replace(cleanJSON, secret, secret+`\n`, 1),
		"empty keys":        strings.Replace(cleanJSON, "{", `{"token_file":"","url":null,`, 1),
		"no-break spaces":   strings.ReplaceAll(cleanYAML, " ", "\u00a0"),
		"two documents":     strings.Replace(cleanYAML, "max_", "---\nmax_", 1) + "---\n",
	} {
		got, warnings, err := nodepools.ParseConfig([]byte(text))
		require.NoError(t, err, name)
		assert.Empty(t, warnings, name)
		assert.Equal(t, want, got, name)
	}
}

func TestConfigErrorsNameTheCauseAndNeverTheToken(t *testing.T) {
	for text, want := range map[string]string{
		secret:                                   "not a set of keys and values",
		`{"token": "` + secret:                   "neither JSON nor YAML",
		"```yaml\ntoken: " + secret + "\n```":    "Markdown code fence",
		"token: *" + secret:                      "neither JSON nor YAML",
		"token: [" + secret + "]":                "token on line 1 must be a single value",
		"token: a\ntoken_file: b":                "keep one",
		"token: a\nToken: " + secret:             "set again, to another value, on line 2",
		"cluster_id: " + secret:                  "cluster_id holds an API token",
		"refresh_interval: 30":                   "with its unit",
		"refresh_interval: -1s":                  "negative",
		"max_hourly_cost: " + secret:             "plain number",
		"max_hourly_cost: 1,50":                  "plain number",
		"max_hourly_cost: 0":                     "above zero",
		"max_hourly_cost: NaN":                   "above zero",
		"url: http://api.example.com":            "plain HTTP",
		"url: api.example.com":                   "not an HTTP address",
		"address: unix:///run/x.sock\ncert: a":   "the autoscaler's gRPC client config",
		strings.Repeat("#", 64<<10+1):            "limit of 64 KiB",
		"url: ftp://x\nrefresh_interval: always": "such as 30s\nurl is not",
	} {
		_, _, err := nodepools.ParseConfig([]byte(text))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), secret)
	}
}

func TestUnknownKeysAreWarnings(t *testing.T) {
	_, warnings, err := nodepools.ParseConfig([]byte("clusterId: a\nmax_hourly_costs: {a: 1}\n" + secret + ": 1"))
	require.NoError(t, err)
	require.Len(t, warnings, 3)
	assert.Contains(t, warnings[0], `did you mean "cluster_id"`)
	assert.Contains(t, warnings[1], `did you mean "max_hourly_cost"`)
	assert.Contains(t, warnings[2], "the unknown key on line 3")
}

func TestTokenDoesNotPrint(t *testing.T) {
	cfg := nodepools.Config{Token: secret}
	encoded, err := json.Marshal(cfg)
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprintf("%v %+v %#v %s %s", cfg, cfg, &cfg, cfg.Token, encoded), secret)
}

func TestLoadConfig(t *testing.T) {
	examples, err := filepath.Glob("../../../examples/cloud-config*")
	require.NoError(t, err)
	require.NotEmpty(t, examples)
	for _, path := range examples {
		cfg, warnings, err := nodepools.LoadConfig(path)
		require.NoError(t, err)
		assert.Empty(t, warnings)
		assert.NotEmpty(t, cfg.ClusterID)
	}
	_, _, err = nodepools.LoadConfig(filepath.Join(t.TempDir(), "absent"))
	require.ErrorContains(t, err, "cannot read the cloud config")

	huge := filepath.Join(t.TempDir(), "huge")
	require.NoError(t, os.WriteFile(huge, make([]byte, 1<<20), 0o600))
	_, _, err = nodepools.LoadConfig(huge)
	require.ErrorContains(t, err, "limit of 64 KiB")
}

func FuzzParseConfig(f *testing.F) {
	for _, seed := range []string{cleanYAML, cleanJSON, "", "---", "a: &x 1\nurl: *x", "\xff\xfea\x00",
		"// a\n{/* b */}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cfg, warnings, err := nodepools.ParseConfig([]byte(text))
		assert.NotContains(t, fmt.Sprint(warnings, err), secret)
		if err != nil {
			assert.Zero(t, cfg)
			return
		}
		assert.False(t, cfg.Token != "" && cfg.TokenFile != "")
		assert.True(t, cfg.MaxHourlyCost == nil || *cfg.MaxHourlyCost > 0)
	})
}

func TestNoSlipLosesTheBudgetSilently(t *testing.T) {
	for _, text := range []string{
		"{\n\"cluster_id\": \"a\",\n/* cap */ \"max_hourly_cost\": 5,\n}",
		"{\"cluster_id\": \"a\", // cap\n\"max_hourly_cost\": 5,}",
		"{cluster_id: a, /* cap */ max_hourly_cost: 5}",
	} {
		cfg, warnings, err := nodepools.ParseConfig([]byte(text))
		require.NoError(t, err, text)
		assert.Empty(t, warnings, text)
		assert.Equal(t, nodepools.Config{ClusterID: "a", MaxHourlyCost: new(5.0)}, cfg, text)
	}
	for text, want := range map[string]string{
		"/* cap */ max_hourly_cost: 5":                     "comment on line 1",
		`{"max_hourly_cost": }`:                            "without a value",
		`{"max_hourly_cost": 1,50}`:                        "without a value",
		`{"cluster_id": "a" "max_hourly_cost": 5}`:         "neither JSON nor YAML",
		`{"cluster_id": "a", /* cap "max_hourly_cost": 5}`: "comment on line 1",
	} {
		_, _, err := nodepools.ParseConfig([]byte(text))
		require.ErrorContains(t, err, want, text)
	}
}

func BenchmarkParseUnclosedComments(b *testing.B) {
	text := []byte("{" + strings.Repeat(`/*""`, 16_000))
	for b.Loop() {
		_, _, err := nodepools.ParseConfig(text)
		require.Error(b, err)
	}
}
