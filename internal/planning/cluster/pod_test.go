package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

func TestUnmodelled(t *testing.T) {
	const unreadable = "volume claims that cannot be read"
	for spec, want := range map[string]struct{ withStorage, without string }{
		`resourceClaims: [{name: gpu}]`:          {"resource claims", "resource claims"},
		claims("data"):                           {"", unreadable},
		`volumes: [{name: data, ephemeral: {}}]`: {"", unreadable},
		`volumes: [{emptyDir: {}}, {hostPath: {path: /}}, {csi: {driver: secrets}}]`: {},
		`containers: [{ports: [{hostPort: 80}]}]`:                                    {},
		affinity("db", "zone"):     {},
		antiAffinity("db", "zone"): {},
		spread("web", "zone", ""):  {},
	} {
		assert.Equal(t, want.withStorage, parse(t, snapshotOf(t, "storage: {}"), "web", spec).Unmodelled, spec)
		assert.Equal(t, want.without, parse(t, snapshotOf(t, ""), "web", spec).Unmodelled, spec)
	}
}

func TestUnmodelledPodAffectsNoOther(t *testing.T) {
	s := snapshotOf(
		t,
		twoZones+`pods: [{metadata: {name: trainer}, spec: {nodeName: east, resourceClaims: [{name: gpu}], `+
			`containers: [{resources: {requests: {cpu: 1}}}]}}]`,
	)
	for cpu, want := range map[string][]string{"1": {"east", "west"}, "2": {"west"}} {
		p := parse(t, s, "web", `containers: [{resources: {requests: {cpu: `+cpu+`}}}]`)
		assert.Empty(t, p.Unmodelled)
		assert.Equal(t, want, fitting(s, p))
	}
}

func TestBlindSnapshotCannotJudgeRulesThatNeedNeighbours(t *testing.T) {
	s := cluster.New(objectsOf(t, ""), cluster.Options{Blind: true})
	const unknown = "rules about pods that cannot be read"
	for spec, want := range map[string]string{affinity("db", "zone"): unknown, spread("web", "zone", ""): unknown,
		antiAffinity("web", "HOSTNAME"): "", "": ""} {
		assert.Equal(t, want, parse(t, s, "web", spec).Unmodelled, spec)
	}
}
