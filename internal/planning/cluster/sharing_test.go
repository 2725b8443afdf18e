package cluster_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// mayShare reports whether some pods are within their rules on one node.
func mayShare(t *testing.T, s *cluster.Snapshot, pods []*cluster.Pod) bool {
	t.Helper()
	all, marks := s.Sharing(pods, false)
	require.Len(t, all, len(pods))
	carriers := make([]int, marks)
	for _, rules := range all {
		for _, mark := range rules.Marks {
			carriers[mark]++
		}
	}
	return !slices.ContainsFunc(all, func(rules cluster.Sharing) bool {
		return slices.ContainsFunc(rules.Caps, func(c cluster.Cap) bool { return carriers[c.Mark] > c.Most })
	})
}

func TestSharingAgreesWithTheJudge(t *testing.T) {
	type pod struct{ app, spec string }
	port := func(fields string) pod { return pod{"web", `containers: [{ports: [{` + fields + `}]}]`} }
	plain := pod{"web", ""}
	alone := pod{"web", antiAffinity("web", "HOSTNAME")}
	spreading := pod{"web", spread("web", "HOSTNAME", "")}
	for name, c := range map[string]struct {
		pods []pod
		want bool
	}{
		"no rules":            {[]pod{plain, plain}, true},
		"one port":            {[]pod{port("hostPort: 80"), port("hostPort: 80, protocol: TCP")}, false},
		"two ports":           {[]pod{port("hostPort: 80"), port("hostPort: 443")}, true},
		"two protocols":       {[]pod{port("hostPort: 53"), port("hostPort: 53, protocol: UDP")}, true},
		"one address and all": {[]pod{port("hostPort: 80, hostIP: 192.0.2.1"), port("hostPort: 80")}, false},
		"a pod with two addresses": {[]pod{port("hostPort: 80, hostIP: 192.0.2.1}, {hostPort: 80, hostIP: " +
			"192.0.2.2")}, true},
		"a port and an anti-affinity": {[]pod{alone, {"db", port("hostPort: 80").spec}}, true},
		"two that avoid their kind":   {[]pod{alone, alone}, false},
		"one that avoids its kind":    {[]pod{plain, alone}, false},
		"one that avoids another":     {[]pod{{"db", alone.spec}, plain}, false},
		"two that avoid a third":      {[]pod{{"db", alone.spec}, {"db", alone.spec}}, true},
		"a spread within its skew":    {[]pod{spreading, {"db", ""}}, true},
		"a spread beyond its skew":    {[]pod{spreading, spreading}, false},
	} {
		s := snapshotOf(t, twoZones)
		var pods []*cluster.Pod
		for _, p := range c.pods {
			pods = append(pods, parse(t, s, p.app, p.spec))
		}
		assert.Equal(t, c.want, mayShare(t, s, pods), name)
		added := []*cluster.Node{s.Add(templateOf(t, s, ""))}
		assert.Equal(
			t,
			c.want,
			!slices.ContainsFunc(pods, func(p *cluster.Pod) bool { return s.Schedule(p, added) == nil }),
			name,
		)
	}
}

func TestSharingLeavesWiderDomainsToTheJudge(t *testing.T) {
	s := snapshotOf(t, twoZones)
	all, marks := s.Sharing(
		[]*cluster.Pod{parse(t, s, "web", antiAffinity("web", "zone")), parse(t, s, "web", spread("web", "zone", ""))},
		false,
	)
	assert.Equal(t, []cluster.Sharing{{}, {}}, all)
	assert.Zero(t, marks)
}

func TestHopefulSpreadCountsFromTheEmptiestNode(t *testing.T) {
	web := func(node string) string { return `{metadata: {labels: {app: web}}, spec: {nodeName: ` + node + `}}, ` }
	for name, c := range map[string]struct {
		objects, more string
		most          int
	}{
		"a node has none": {twoZones + `pods: [` + web("east") + `]`, "", 1},
		"each node has two": {twoZones + `pods: [` + web("east") + web("east") + web("west") + web("west") + `]`, "",
			3},
		"there are too few":    {twoZones + `pods: [` + web("east") + web("west") + `]`, "minDomains: 5", 1},
		"there is no node yet": {"", "", math.MaxInt32},
	} {
		s := snapshotOf(t, c.objects)
		pods := []*cluster.Pod{parse(t, s, "web", spread("web", "HOSTNAME", c.more))}
		hopeful, _ := s.Sharing(pods, true)
		assert.Equal(t, []cluster.Cap{{Most: c.most}}, hopeful[0].Caps, name)
		careful, _ := s.Sharing(pods, false)
		assert.Equal(t, []cluster.Cap{{Most: 1}}, careful[0].Caps, name)
	}
}

func TestFollows(t *testing.T) {
	s := snapshotOf(t, "")
	db := parse(t, s, "db", "")
	cache := parse(t, s, "cache", "")
	beside := parse(t, s, "web", affinity("db", "HOSTNAME"))
	near := parse(t, s, "web", affinity("db", "zone"))
	assert.True(t, beside.Follows(db))
	assert.False(t, beside.Follows(cache))
	assert.False(t, db.Follows(beside))
	assert.True(t, near.NeedsCompany())
	assert.False(t, near.Follows(db), "another node of the zone will do")
}
