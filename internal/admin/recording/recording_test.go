package recording

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/nodes"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/why"
)

const examplePath = "../../../examples/recording.json"

func example(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile(examplePath)
	require.NoError(t, err)
	return string(data)
}

func encoded(t *testing.T, r *Recording) string {
	t.Helper()
	var text bytes.Buffer
	require.NoError(t, r.Encode(&text))
	return text.String()
}

func TestTheExampleOpensWhole(t *testing.T) {
	r, err := Read(examplePath)
	require.NoError(t, err)
	again, err := Of(r.Open())
	require.NoError(t, err)
	assert.JSONEq(t, example(t), encoded(t, again))
}

func TestItOpensAsAShellOnWindowsSavesIt(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).
		NewEncoder().
		String(strings.ReplaceAll(example(t), "\n", "\r\n"))
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "wide.json")
	require.NoError(t, os.WriteFile(path, []byte(wide), 0o600))
	r, err := Read(path)
	require.NoError(t, err)
	assert.JSONEq(t, example(t), encoded(t, r))
}

func TestADamagedRecordingSaysWhatIsWrong(t *testing.T) {
	text := example(t)
	edited := func(old, replacement string) string {
		require.Contains(t, text, old)
		return strings.Replace(text, old, replacement, 1)
	}
	for want, damaged := range map[string]string{
		"its JSON is broken at byte 5000":       text[:5000],
		"its JSON is broken at byte 0":          "",
		"is not a recording; make a new one":    `{"kind":"List","items":[]}`,
		"has version 2 of the format":           edited(`"version":1,`, `"version":2,"pools":7,`),
		"cannot unmarshal string":               edited(`"target":9`, `"target":"nine"`),
		`the counts or the prices of pool "app`: edited(`"target":9`, `"target":999999999`),
		"one of its objects is null":            edited(`"pods":[`, `"pods":[null,`),
		"it lacks the Nodes or the pods":        edited(`"pods":[`, `"dops":[`),
		"the usage of a container":              edited(`"peakMiB":`, `"peakMiB":-`),
	} {
		_, err := Parse([]byte(damaged))
		require.ErrorContains(t, err, want)
	}

	huge := filepath.Join(t.TempDir(), "huge.json")
	require.NoError(t, os.WriteFile(huge, nil, 0o600))
	require.NoError(t, os.Truncate(huge, mostBytes+1))
	_, err := Read(huge)
	assert.ErrorContains(t, err, "is larger than the limit")
}

func TestAnAnonymizedRecordingHasNoNameAndGivesTheSameFigures(t *testing.T) {
	// Real Droplets have longer ids than simulated ones.
	original := strings.NewReplacer("digitalocean://", "digitalocean://481516", `"dropletID":"`, `"dropletID":"481516`).
		Replace(example(t))
	plain, err := Parse([]byte(original))
	require.NoError(t, err)
	hidden, err := plain.Anonymize()
	require.NoError(t, err)
	text := encoded(t, hidden)
	for _, name := range []string{"example", "shop", "storefront", "postgres", "gitops", "product", "scratch", "apps-",
		"batch-", "c1a57e40", "a002u", "481516"} {
		assert.Contains(t, original, name)
		assert.NotContains(t, text, name)
	}
	hidden, err = Parse([]byte(text))
	require.NoError(t, err)

	figures := func(r *Recording) (all []float64, verdicts []why.Verdict) {
		for _, n := range nodes.Make(t.Context(), why.Question{Cluster: r.Open()}).Nodes {
			verdicts = append(verdicts, n.Verdict)
		}
		report, err := savings.Make(t.Context(), r.Open(), savings.Options{SearchTime: time.Hour})
		require.NoError(t, err)
		all = []float64{report.Monthly, report.Saves, float64(len(report.Requests))}
		for _, pin := range report.Pins {
			all = append(all, pin.Monthly)
		}
		return all, verdicts
	}
	wantFigures, wantVerdicts := figures(plain)
	gotFigures, gotVerdicts := figures(hidden)
	assert.Equal(t, wantFigures, gotFigures)
	assert.Equal(t, wantVerdicts, gotVerdicts)
}

func TestWhatAPseudonymKeeps(t *testing.T) {
	r, err := Read(examplePath)
	require.NoError(t, err)
	want := map[string]string{
		"kubernetes.io/hostname":               "kubernetes.io/hostname",
		"k8s-cluster-autoscaler-min:0":         "k8s-cluster-autoscaler-min:0",
		"s-2vcpu-4gb":                          "s-2vcpu-4gb",
		"/var/run/acme":                        "/var/run/n1",
		"Deployment kube-system/acme-2":        "Deployment kube-system/n1-2",
		"acme-48213,default":                   "n1-10000,default",
		"pod acme/api has failed":              leftOut,
		"acme.example/team":                    "n1.n2/n7",
		"node-role.kubernetes.io/acme":         "n5-n6.n4.n3/n1",
		"3f0c1a2e-1111-4222-8333-444455556666": "00000000-0000-4000-8000-000000000001",
	}
	p := newPseudonyms(r.Open())
	for text := range want {
		p.learn(text)
	}
	p.assign()
	for text, pseudonym := range want {
		assert.Equal(t, pseudonym, p.replace(text))
	}
}

// FuzzARecordingThatOpensCanBeAsked replaces a part of the example.
func FuzzARecordingThatOpensCanBeAsked(f *testing.F) {
	text := example(f)
	f.Add(uint(1000), "null")
	f.Add(uint(7), `""`)
	f.Fuzz(func(t *testing.T, nth uint, value string) {
		// It takes the place of a whole value, so that most inputs are JSON.
		parts := strings.SplitAfter(text, `":`)
		at := 1 + nth%uint(len(parts)-1)
		parts[at] = value + `,"was":` + parts[at]
		r, err := Parse([]byte(strings.Join(parts, "")))
		if err != nil {
			assert.Contains(t, err.Error(), "doks-autoscaler")
			return
		}
		assert.Len(t, nodes.Make(t.Context(), why.Question{Cluster: r.Open()}).Nodes, len(r.Kubernetes.Nodes))
		_, err = savings.Make(t.Context(), r.Open(), savings.Options{SearchTime: 100 * time.Millisecond})
		assert.NoError(t, err)
	})
}
