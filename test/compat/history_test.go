package compat

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
)

// The inputs in this file stand for what a released daemon has left in a cluster. Add to them, and never edit one.

const usageVersion1 = `{"clusterID":"c1","at":"2000-01-02T12:00:00Z","moveSaving":0.25,
"months":{"2000-01":{
  "pools":{"a":{"id":"a","name":"web","size":"c-4","rate":{"hourly":0.125,"capHours":672},
    "seconds":{"2":86400,"3":43200},"earlier":1.5,"earlierNodeHours":12}},
  "days":[6,4.5],
  "costs":{"unrequested":2.5,"namespaces":{"shop":7,"(others)":1},"labels":{"team":{"web":7}},"keysLeftOut":true},
  "moves":{"count":2,"pods":9,"saved":0.75},
  "gaps":[{"from":"2000-01-01T03:00:00Z","to":"2000-01-01T04:00:00Z"}]}},
"latest":{"a":{"id":"a","name":"web","size":"c-4","rate":{"hourly":0.125,"capHours":672},
  "nodes":3,"scaled":true,"today":{"3":43200},"yesterday":{"2":86400}}},
"dryRun":{"from":"2000-01-01T00:00:00Z","to":"2000-01-01T02:00:00Z","seconds":7200,"advised":true,
  "actual":{"a":{"id":"a","name":"web","size":"c-4","rate":{"hourly":0.125,"capHours":672},"seconds":{"2":7200}}},
  "wouldBe":{"a-c-2":{"name":"web-c-2","size":"c-2","rate":{"hourly":0.0625,"capHours":672},"seconds":{"3":7200}}},
  "peakHourly":0.1875,"peakAt":"2000-01-01T01:00:00Z"},
"tagged":{"b":{"tags":["k8s-cluster-autoscaler-enabled:true"],"lost":true}}}`

const decisionsVersion1 = `{"clusterID":"c1","droppedUntil":"1999-12-31T00:00:00Z","decisions":[
{"at":"2000-01-01T00:00:00Z","kind":"choice","outcome":"planned","pool":"web","poolID":"a",
  "what":"Chose 1 node of pool web","why":"it is the cheapest","hourlyChange":0.125},
{"at":"2000-01-01T00:01:00Z","kind":"order","outcome":"applied","pool":"web","poolID":"a",
  "what":"Ordered 1 node","why":"the autoscaler asked for more nodes","hourlyChange":0.125},
{"at":"2000-01-01T00:02:00Z","kind":"sibling","outcome":"sold_out","pool":"web-c-2","poolID":"a-c-2",
  "what":"Could not create the pool","why":"its size is sold out","hourlyChange":0},
{"at":"2000-01-01T00:03:00Z","kind":"pause","outcome":"started","pool":"web-c-2","poolID":"a-c-2",
  "what":"Pool web-c-2 is held back (sold_out)","why":"size c-2 is sold out","hourlyChange":0},
{"at":"2000-01-01T00:04:00Z","kind":"move","outcome":"finished","nodes":["web-a","web-b"],
  "what":"A move has finished","why":"it saves money","hourlyChange":-0.25},
{"at":"2000-01-01T00:05:00Z","kind":"move","outcome":"called_off","nodes":["web-c"],
  "what":"A move was called off","why":"a pod waits","hourlyChange":0},
{"at":"2000-01-01T00:06:00Z","kind":"removal","outcome":"failed","pool":"web","poolID":"a","nodes":["web-c"],
  "what":"Could not delete a node","why":"the API refused","hourlyChange":0},
{"at":"2000-01-01T00:07:00Z","kind":"tags","outcome":"lost","pool":"db","poolID":"b",
  "what":"Pool db has lost its tags","why":"someone has removed them","hourlyChange":0},
{"at":"2000-01-01T00:08:00Z","kind":"move","outcome":"foreseen","nodes":["web-d"],
  "what":"A move would remove web-d","why":"it is empty","hourlyChange":-0.125}]}`

func TestUsageAndDecisionsConfigMapsVersion1(t *testing.T) {
	client := fake.NewSimpleClientset(
		configMap("doks-autoscaler-usage", usageVersion1),
		configMap("doks-autoscaler-decisions", decisionsVersion1),
	)
	found := history.Find(t.Context(), client, "ours", "c1")
	require.NoError(t, found.Err)
	assert.InDelta(t, 12, found.Usage.Invoice("2000-01")[0].SoFar, 1e-9)

	for released, record := range map[string]any{usageVersion1: found.Usage, decisionsVersion1: found.Decisions} {
		again, err := json.Marshal(record)
		require.NoError(t, err)
		assertKeeps(t, released, again)
	}
}
