package cluster_test

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

func TestMismatchNamesTheCause(t *testing.T) {
	s := snapshotOf(t, `
  nodes: [
    {metadata: {name: a, labels: {zone: east, topology.kubernetes.io/region: ams}}}, {metadata: {name: b, labels: {zone: east}}}, {metadata: {name: c, labels: {zone: west}}},
    {metadata: {name: tainted}, spec: {taints: [{key: soft, effect: PreferNoSchedule}, {key: only, value: gpu, effect: NoSchedule}]}},
    {metadata: {name: cordoned}, spec: {unschedulable: true}}],
  pods: [
    {metadata: {name: proxy, labels: {app: proxy}}, spec: {nodeName: a, containers: [{ports: [{hostPort: 443}], resources: {requests: {cpu: 500m, memory: 1Gi}}}]}},
    {metadata: {name: db-0, labels: {app: db}}, spec: {nodeName: a, `+claims("own")+`}},
    {metadata: {name: loner}, spec: {nodeName: b, `+antiAffinity("noisy", "zone")+`}}],
  storage: {
    csiNodes: [{metadata: {name: a}, spec: {drivers: [{name: dobs, allocatable: {count: 1}}]}}],
    storageClasses: [{metadata: {name: local}, volumeBindingMode: WaitForFirstConsumer}, {metadata: {name: late}, provisioner: other, volumeBindingMode: WaitForFirstConsumer}],
    persistentVolumeClaims: [
      {metadata: {name: own, `+bound+`}, spec: {volumeName: pv-own, accessModes: [ReadWriteOncePod]}},
      {metadata: {name: second, `+bound+`}, spec: {volumeName: pv-second}},
      {metadata: {name: western, `+bound+`}, spec: {volumeName: pv-western}},
      {metadata: {name: abroad, `+bound+`}, spec: {volumeName: pv-abroad}},
      {metadata: {name: lost, `+bound+`}, spec: {volumeName: pv-lost}},
      {metadata: {name: leaving, deletionTimestamp: "2026-01-01T00:00:00Z"}},
      {metadata: {name: unbound}}, {metadata: {name: new-scratch}},
      {metadata: {name: local}, spec: {storageClassName: local}},
      {metadata: {name: promised, annotations: {volume.kubernetes.io/selected-node: c}}, spec: {storageClassName: late}}],
    persistentVolumes: [
      {metadata: {name: pv-own}, spec: {csi: {driver: dobs, volumeHandle: one}}}, {metadata: {name: pv-second}, spec: {csi: {driver: dobs, volumeHandle: two}}},
      {metadata: {name: pv-western}, spec: {`+onlyIn("west")+`}}, {metadata: {name: pv-abroad, labels: {topology.kubernetes.io/region: nyc}}}]}`)

	for _, c := range []struct {
		node, app, spec string
		filter          cluster.Filter
		detail, gist    string
	}{
		{
			"a", "web", `containers: [{resources: {requests: {cpu: 1600m}}}]`, cluster.Requests,
			"requests 1600m cpu, and the node has 1500m left",
			"requests 1600m cpu, which is more than the node has left",
		},
		{
			"a", "web", `initContainers: [{resources: {requests: {memory: 4Gi}}}]`, cluster.Requests,
			"requests 4Gi memory, and the node has 3Gi left",
			"requests 4Gi memory, which is more than the node has left",
		},
		{
			"a", "web", claims("second"), cluster.VolumeLimit,
			"needs 1 more of the volumes of dobs, and the node takes 1 and has 0 left",
			"needs 1 more of the volumes of dobs than the node takes",
		},
		{"a", "web", `nodeSelector: {zone: east, team: b, disk: ssd}`, cluster.NodeSelector,
			"selects the label disk=ssd and team=b, which the node lacks", ""},
		{
			"a", "web", `affinity: {nodeAffinity: {REQUIRED: {nodeSelectorTerms: [{matchExpressions: [{key: disk, ` +
				`operator: Exists}]}]}}}`, cluster.NodeAffinity,
			"has a node affinity on disk, which the node does not meet", "",
		},
		{"tainted", "web", ``, cluster.Taints, "does not tolerate the taint only=gpu:NoSchedule", ""},
		{"cordoned", "web", ``, cluster.Cordon, "may not go to a node that is cordoned", ""},
		{
			"a", "web", `containers: [{restartPolicy: Never, restartPolicyRules: [{action: RestartAllContainers}]}]`,
			cluster.Features,
			"needs the feature RestartAllContainersOnContainerExits, which the node does not declare", "",
		},
		{"a", "web", `containers: [{ports: [{hostPort: 80}, {hostPort: 443}]}]`, cluster.HostPorts,
			"needs the host port 443/TCP, which pod shop/proxy holds", ""},
		{"a", "web", claims("absent"), cluster.Claims, "cannot start, because its volume claim absent does not exist",
			""},
		{"a", "web", claims("unbound"), cluster.Claims,
			"cannot start, because its volume claim unbound is not bound to a volume", ""},
		{"a", "web", claims("leaving"), cluster.Claims,
			"cannot start, because its volume claim leaving is being deleted", ""},
		{"a", "web", claims("lost"), cluster.Claims,
			"cannot start, because its volume claim lost names the volume pv-lost, which does not exist", ""},
		{"a", "web", `volumes: [{name: scratch, ephemeral: {}}]`, cluster.Claims,
			"cannot start, because its volume claim new-scratch does not belong to the pod", ""},
		{"c", "web", claims("own"), cluster.Claims,
			"cannot start, because its volume claim own is ReadWriteOncePod, and pod shop/db-0 uses it", ""},
		{"a", "web", claims("western"), cluster.VolumeTopology,
			"has the volume pv-western, whose node affinity on zone or whose zone the node does not meet", ""},
		{"a", "web", claims("abroad"), cluster.VolumeTopology,
			"has the volume pv-abroad, which is in another zone or region", ""},
		{"a", "web", claims("promised"), cluster.VolumeTopology,
			"has the volume claim promised, whose volume is being made for node c", ""},
		{"a", "web", claims("local"), cluster.VolumeTopology,
			"has the volume claim local, for which the storage class local has no volume on the node", ""},
		{"c", "web", affinity("db", "zone"), cluster.PodAffinity,
			"has an affinity to pods with app=db, such as pod shop/db-0 on node a, and none has the node's zone", ""},
		{"a", "web", affinity("cache", "zone"), cluster.PodAffinity,
			"has an affinity to pods with app=cache, and none runs", ""},
		{"a", "web", affinity("db", "rack"), cluster.PodAffinity,
			"has a pod affinity by the label rack, which the node lacks", ""},
		{"a", "web", antiAffinity("db", "HOSTNAME"), cluster.PodAntiAffinity,
			"has an anti-affinity to pod shop/db-0, which has the same kubernetes.io/hostname", ""},
		{"b", "web", antiAffinity("db", "zone"), cluster.PodAntiAffinity,
			"has an anti-affinity to pod shop/db-0, which has the same zone", ""},
		{"a", "noisy", ``, cluster.OthersAntiAffinity,
			"is kept away by the anti-affinity of pod shop/loner, which has the same zone", ""},
		{"b", "db", spread("db", "zone", ""), cluster.Spread,
			"wants a spread over the label zone with a skew of 1 at most, and zone=west has only 0 such pods", ""},
		{"a", "db", spread("db", "rack", ""), cluster.Spread,
			"wants a spread over the label rack, which the node lacks", ""},
		{
			"a", "db", spread("db", "topology.kubernetes.io/region", "minDomains: 2"), cluster.Spread,
			"wants a spread over the label topology.kubernetes.io/region with at least 2 values, and there are fewer",
			"",
		},
	} {
		want := cluster.Mismatch{Filter: c.filter, Detail: c.detail, Gist: cmp.Or(c.gist, c.detail)}
		judge := s.Judge(parse(t, s, c.app, c.spec))
		assert.Equal(t, []cluster.Mismatch{want}, judge.Mismatches(s.Node(c.node)), c.spec)
		judge.Ignore = c.filter
		assert.Empty(t, judge.Mismatches(s.Node(c.node)), c.spec)
	}
}

func TestMismatchesGiveEveryCause(t *testing.T) {
	s := snapshotOf(t, `nodes: [{metadata: {name: a}, spec: {taints: [{key: only, effect: NoExecute}]}}]`)
	p := parse(
		t,
		s,
		"web",
		`nodeSelector: {team: b}, containers: [{resources: {requests: {cpu: 3, memory: 1Gi, nvidia.com/gpu: 1}}}]`,
	)
	assert.Equal(t, []string{
		"selects the label team=b, which the node lacks", "does not tolerate the taint only:NoExecute",
		"requests 3 cpu, and the node has 2 left", "requests 1 nvidia.com/gpu, and the node has 0 left",
	}, details(s.Judge(p).Mismatches(s.Node("a"))))
}
