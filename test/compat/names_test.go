package compat

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

var record = flag.Bool("record", false, "add today's names to the released ones")

// keeps fails for each released name that is not among today's.
func keeps(t *testing.T, list string, today []string) {
	t.Helper()
	path := filepath.Join("testdata", list+".txt")
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	released := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
	for _, name := range released {
		assert.True(t, slices.Contains(today, name), "released, and now gone: %s", name)
	}
	if *record {
		released = slices.Compact(slices.Sorted(slices.Values(append(released, today...))))
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(released, "\n")+"\n"), 0o600))
	}
	require.NotEmpty(t, released)
}

func TestCommandsAndFlags(t *testing.T) {
	subcommand := regexp.MustCompile(`(?m)^  ([a-z-]+) `)
	option := regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S+)?  `)
	var names []string
	var visit func(path ...string)
	visit = func(path ...string) {
		command := strings.Join(append([]string{"doks-autoscaler"}, path...), " ")
		help := output(t, append(slices.Clone(path), "--help")...)
		names = append(names, command)
		for _, m := range option.FindAllStringSubmatch(help, -1) {
			value := ""
			if m[3] != "" {
				value = " VALUE"
			}
			names = append(names, command+" "+m[2]+value)
			if m[1] != "" {
				names = append(names, command+" "+m[1]+value)
			}
		}
		_, rest, _ := strings.Cut(help, "Available Commands:")
		rest, _, _ = strings.Cut(rest, "\n\n")
		for _, m := range subcommand.FindAllStringSubmatch(rest, -1) {
			visit(append(slices.Clone(path), m[1])...)
		}
	}
	visit()
	keeps(t, "commands", names)
}

func TestJSONKeys(t *testing.T) {
	node := newWorld(t).web.State().Nodes[0].Name
	var names []string
	for command, args := range map[string][]string{
		"pools":     {"pools"},
		"pools set": {"pools", "set", "managed", "--adopt"},
		"doctor":    {"doctor"},
		"inventory": {"inventory", "--saved"},
		"why pod":   {"why", "pod", "waiting"},
		"why node":  {"why", "node", node},
		"savings":   {"savings"},
		"report":    {"report"},
	} {
		var document any
		require.NoError(
			t,
			json.Unmarshal([]byte(output(t, append(args, newWorld(t).flags("-o", "json")...)...)), &document),
		)
		names = append(names, paths(command+" ", document)...)
	}
	keeps(t, "json", names)
}

// paths lists the leaves of a decoded document, each with its type.
func paths(prefix string, value any) []string { return leaves(prefix, value, "%s %T") }

// leaves formats the path and the value of each leaf.
func leaves(prefix string, value any, format string) []string {
	var all []string
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			all = append(all, leaves(prefix+"."+key, member, format)...)
		}
	case []any:
		for _, item := range value {
			all = append(all, leaves(prefix+"[]", item, format)...)
		}
	case nil:
	default:
		all = append(all, fmt.Sprintf(format, prefix, value))
	}
	return all
}

func TestMetrics(t *testing.T) {
	w := newWorld(t)
	client, scrape := w.serve()
	require.Eventually(t, func() bool {
		// This gives the counters their first samples.
		_, err := client.NodeGroupDeleteNodes(t.Context(), &protos.NodeGroupDeleteNodesRequest{
			Id: w.web.ID(),
			Nodes: []*protos.ExternalGrpcNode{{
				ProviderID:  w.web.State().Nodes[0].ProviderID(),
				Annotations: map[string]string{"k8s.io/cluster-autoscaler/fake-node-reason": "unregistered"},
			}},
		})
		return err == nil
	}, time.Minute, 10*time.Millisecond)
	// The leader takes its first sample of the costs within a second.
	require.Eventually(
		t,
		func() bool { return strings.Contains(scrape(), "doks_autoscaler_unrequested_hourly_cost_dollars") },
		time.Minute,
		10*time.Millisecond,
	)

	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(scrape()))
	require.NoError(t, err)
	var names []string
	for name, family := range families {
		if strings.HasPrefix(name, "doks_autoscaler_") {
			names = append(names, name+" "+family.GetType().String())
			for _, label := range family.GetMetric()[0].GetLabel() {
				names = append(names, name+"{"+label.GetName()+"}")
			}
		}
	}
	keeps(t, "metrics", names)
}

// A value works only if the schema admits it and a template reads it.
func TestChartValues(t *testing.T) {
	const chart = "../../charts/doks-autoscaler/"
	type schema struct{ Properties map[string]json.RawMessage }
	files, err := filepath.Glob(chart + "templates/*")
	require.NoError(t, err)
	var templates strings.Builder
	for _, file := range files {
		templates.WriteString(read(t, file))
	}

	var names []string
	var visit func(prefix string, node []byte)
	visit = func(prefix string, node []byte) {
		var s schema
		require.NoError(t, json.Unmarshal(node, &s))
		for _, key := range slices.Sorted(maps.Keys(s.Properties)) {
			names = append(names, "accepts "+prefix+"."+key)
			if regexp.MustCompile(`\.` + key + `\b`).MatchString(templates.String()) {
				names = append(names, "reads "+prefix+"."+key)
			}
			visit(prefix+"."+key, s.Properties[key])
		}
	}
	visit("", []byte(read(t, chart+"values.schema.json")))

	var defaults any
	require.NoError(t, yaml.Unmarshal([]byte(read(t, chart+"values.yaml")), &defaults))
	keeps(t, "values", append(names, paths("has a default for ", defaults)...))
}
