package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFreeVolumesServeWaitingClaims(t *testing.T) {
	free := func(name, size, spec string) string {
		return `{metadata: {name: ` + name + `}, status: {phase: Available}, spec: {storageClassName: local, ` +
			`capacity: {storage: ` + size + `}, ` + spec + `}}, `
	}
	for name, c := range map[string]struct {
		volumes      string
		claims, fits []string
	}{
		"a volume must be large enough": {free("a", "1Gi", onlyIn("east")) + free("b", "5Gi", onlyIn("west")),
			[]string{"large"}, []string{"west"}},
		"a volume serves one claim": {
			free("a", "5Gi", "") + free("b", "5Gi", onlyIn("west")), []string{"small", "large"}, []string{"west"},
		},
		"the smaller claim takes the smaller volume": {free("a", "5Gi", "") + free("b", "1Gi", ""),
			[]string{"large", "small"}, []string{"east", "west"}},
		"a reserved volume is the only choice": {
			free("a", "1Gi", "") + free("b", "5Gi", "claimRef: {namespace: shop, name: small}, "+onlyIn("west")),
			[]string{"small"}, []string{"west"},
		},
		"a reserved volume need not match the selector": {free("a", "1Gi",
			"claimRef: {namespace: shop, name: selective}"), []string{"selective"}, []string{"east", "west"}},
		"any other must": {free("a", "1Gi", ""), []string{"selective"}, nil},
		"a volume is reserved for an earlier claim's name": {free("a", "1Gi",
			"claimRef: {namespace: shop, name: small, uid: earlier}"), []string{"small"}, nil},
	} {
		s := snapshotOf(t, twoZones+`storage: {persistentVolumes: [`+c.volumes+`],
  storageClasses: [{metadata: {name: local}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}],
  persistentVolumeClaims: [
    {metadata: {name: small}, spec: {storageClassName: local, resources: {requests: {storage: 1Gi}}}},
    {metadata: {name: large}, spec: {storageClassName: local, resources: {requests: {storage: 5Gi}}}},
    {metadata: {name: selective}, spec: {storageClassName: local, selector: {matchLabels: {disk: fast}}}}]}`)
		assert.Equal(t, c.fits, fitting(s, parse(t, s, "db", claims(c.claims...))), name)
	}
}

func TestZoneLabelOfAVolume(t *testing.T) {
	for _, c := range []struct {
		zones, spec string
		fits        []string
	}{
		{`west`, claims("new-data"), []string{"west"}},
		{`north__east`, claims("new-data"), []string{"east"}},
		{`""`, claims("new-data"), []string{"east", "west"}},
		{`west`, `volumes: [{name: data, ephemeral: {}}]`, []string{"east", "west"}},
	} {
		s := snapshotOf(
			t,
			twoZones+`storage: {persistentVolumes: [{metadata: {name: pv, labels: {topology.kubernetes.io/zone: `+
				c.zones+`}}}],
  persistentVolumeClaims: [{metadata: {name: new-data, ownerReferences: [{uid: new, controller: true}], `+bound+`}, spec: {volumeName: pv}}]}`,
		)
		assert.Equal(t, c.fits, fitting(s, parse(t, s, "db", c.spec)), "%s, %s", c.zones, c.spec)
	}
}

func TestVolumeSlots(t *testing.T) {
	s := snapshotOf(t, twoZones+`storage: {
  csiNodes: [{metadata: {name: east}, spec: {drivers: [{name: dobs, allocatable: {count: 0}}]}}, {metadata: {name: west}, spec: {drivers: [{name: dobs, allocatable: {count: 1}}]}}],
  persistentVolumeClaims: [
    {metadata: {name: first, `+bound+`}, spec: {volumeName: first}}, {metadata: {name: alias, `+bound+`}, spec: {volumeName: alias}},
    {metadata: {name: second, `+bound+`}, spec: {volumeName: second}}],
  persistentVolumes: [
    {metadata: {name: first}, spec: {csi: {driver: dobs, volumeHandle: one}}}, {metadata: {name: alias}, spec: {csi: {driver: dobs, volumeHandle: one}}},
    {metadata: {name: second}, spec: {csi: {driver: dobs, volumeHandle: two}}}]}`)
	first := parse(t, s, "db", claims("first"))
	assert.Equal(
		t,
		[]string{"west"},
		fitting(s, parse(t, s, "db", claims("first", "alias"))),
		"two claims of one disk take one slot",
	)
	assert.Empty(t, fitting(s, parse(t, s, "db", claims("first", "second"))))
	assert.False(t, s.FitsNew(first, templateOf(t, s, "")), "a new node has the lowest limit, even if that is zero")

	s.Place(first, s.Node("west"))
	assert.Equal(
		t,
		[]string{"west"},
		fitting(s, parse(t, s, "db", claims("first"))),
		"a volume that is there takes no second slot",
	)
	assert.Empty(t, fitting(s, parse(t, s, "db", claims("second"))))
}

func TestVolumeThatIsAttachedWithoutAPodCountsTwice(t *testing.T) {
	s := snapshotOf(t, twoZones+`storage: {
  csiNodes: [{metadata: {name: east}, spec: {drivers: [{name: dobs, allocatable: {count: 1}}]}}],
  persistentVolumeClaims: [{metadata: {name: data, `+bound+`}, spec: {volumeName: pv}}], persistentVolumes: [{metadata: {name: pv}, spec: {csi: {driver: dobs, volumeHandle: one}}}],
  volumeAttachments: [{spec: {attacher: dobs, nodeName: east, source: {persistentVolumeName: pv}}}]}`)
	p := parse(t, s, "db", claims("data"))
	east := s.Node("east")
	assert.Equal(
		t,
		[]string{"needs 1 more of the volumes of dobs, and the node takes 1 and has 0 left"},
		details(s.Judge(p).Mismatches(east)),
	)
	s.Place(parse(t, s, "backup", claims("data")), east)
	assert.True(t, s.Judge(p).Fits(east), "a pod that uses the volume explains its attachment")
}
