package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

func TestScoresOfResources(t *testing.T) {
	const untainted = 300
	for spec, want := range map[string]struct{ room, balance int64 }{
		`containers: [{resources: {requests: {cpu: 1, memory: 2Gi}}}]`: {50, 75},
		`containers: [{resources: {requests: {cpu: 2, memory: 0}}}]`:   {50, 50},
		// A container without requests counts 100m and 200Mi against the room, and nothing in the balance.
		`containers: [{name: main}]`:                                  {95, 0},
		`containers: [{name: main}], resources: {requests: {cpu: 2}}`: {95, 50},
	} {
		s := snapshotOf(t, twoZones)
		assert.Equal(
			t,
			[]int64{untainted + want.room + want.balance},
			s.Judge(parse(t, s, "web", spec)).Scores([]*cluster.Node{s.Node("east")}),
			spec,
		)
	}
}
