package cluster_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// daemonSet returns the DaemonSet shop/agent at its second template, whose spec has some fields.
func daemonSet(spec string) string {
	return `daemonSets: [{metadata: {namespace: shop, name: agent, uid: agent, annotations: {deprecated.daemonset.template.generation: "2"}},
  spec: {template: {metadata: {labels: {app: agent, track: stable}}, spec: {` + spec + `}}}}], `
}

// daemonPod returns a pod of that DaemonSet on the node east, made from one of its templates.
func daemonPod(generation, spec string) string {
	return `pods: [{metadata: {name: agent-x, uid: x, labels: {app: agent, track: stable, pod-template-generation: "` +
		generation + `"},
  ownerReferences: [{kind: DaemonSet, uid: agent, controller: true}]}, spec: {nodeName: east, ` + spec + `}}], `
}

func cpu(name, amount string) string {
	return `{name: ` + name + `, resources: {requests: {cpu: ` + amount + `}}}`
}

func containers(all ...string) string { return "containers: [" + strings.Join(all, ", ") + "]" }

func TestTemplateIsNetOfItsDaemonSetPods(t *testing.T) {
	agent := containers(cpu("agent", "300m"))
	for name, c := range map[string]struct {
		objects, node string
		milliCPU      int64
	}{
		"a request":                 {daemonSet(agent), "", 300},
		"a limit without a request": {daemonSet(`containers: [{resources: {limits: {cpu: 400m}}}]`), "", 400},
		"a limit with a request": {daemonSet(`containers: [{resources: {requests: {cpu: 100m}, limits: {cpu: ` +
			`400m}}}]`), "", 100},
		"the whole pod's limit": {daemonSet(`resources: {limits: {cpu: 600m}}, containers: [{name: agent}]`), "",
			600},
		"the same with a request": {daemonSet(`resources: {limits: {cpu: 600m}}, ` + agent), "", 300},
		"another selector":        {daemonSet(`nodeSelector: {gpu: "true"}, ` + agent), "", 0},
		"a taint":                 {daemonSet(agent), `spec: {taints: [{key: only, effect: NoSchedule}]}`, 0},
		"a tolerated taint": {daemonSet(`tolerations: [{operator: Exists}], ` + agent),
			`spec: {taints: [{key: only, effect: NoSchedule}]}`, 300},
		"what admission added": {daemonSet(agent) +
			daemonPod("2", `overhead: {cpu: 10m}, `+containers(cpu("agent", "300m"), cpu("mesh", "50m"))), "", 360},
		"what admission lowered": {daemonSet(agent) + daemonPod("2", containers(cpu("agent", "200m"))), "", 200},
		"an outdated, smaller pod": {daemonSet(agent) +
			daemonPod("1", containers(cpu("agent", "200m"), cpu("mesh", "50m"))), "", 350},
		"an outdated pod that lacks a container": {
			daemonSet(containers(cpu("agent", "300m"), cpu("exporter", "20m"))) + daemonPod("1", agent), "", 320,
		},
		"an outdated pod with a default request": {daemonSet(`containers: [{name: agent}]`) +
			daemonPod("1", containers(cpu("agent", "100m"))), "", 100},
	} {
		n := templateOf(t, snapshotOf(t, twoZones+c.objects), c.node)
		assert.Equal(t, c.milliCPU, n.Allocatable.MilliCPU-n.Free.MilliCPU, name)
	}
}

func TestTemplateHoldsThePortsOfTheHostNetwork(t *testing.T) {
	for hostNetwork, want := range map[string][]string{"true": {"needs the host port 9100/TCP, which the pod of " +
		"DaemonSet shop/agent holds"}, "false": nil} {
		s := snapshotOf(t, daemonSet(`hostNetwork: `+hostNetwork+`, containers: [{ports: [{containerPort: 9100}]}]`))
		p := parse(t, s, "web", `containers: [{ports: [{hostPort: 9100}]}]`)
		assert.Equal(t, want, details(s.MismatchesOnNew(p, templateOf(t, s, ""))))
		assert.Empty(t, s.Nodes, "the trial node must not stay")
	}
}

func TestTemplateFoldsLabelKeysIntoTheSelector(t *testing.T) {
	for _, c := range []struct {
		keys, labels string
		fits         bool
	}{
		{`matchLabelKeys: [track]`, `track: stable`, false},
		{`matchLabelKeys: [track]`, `track: canary`, true},
		{`mismatchLabelKeys: [track]`, `track: stable`, true},
		{`mismatchLabelKeys: [track]`, `track: canary`, false},
		{`matchLabelKeys: [absent]`, `absent: "no"`, false},
		// The controller adds this label, so only a running pod shows it.
		{`matchLabelKeys: [pod-template-generation]`, `pod-template-generation: "2"`, false},
		{`matchLabelKeys: [pod-template-generation]`, `pod-template-generation: "7"`, true},
	} {
		s := snapshotOf(
			t,
			twoZones+daemonPod("2", "")+daemonSet(
				`affinity: {podAntiAffinity: {REQUIRED: [{topologyKey: HOSTNAME, labelSelector: {}, `+c.keys+`}]}}`,
			),
		)
		p := s.Parse(decode[corev1.Pod](t, `metadata: {namespace: shop, labels: {`+c.labels+`}}`))
		assert.Equal(t, c.fits, s.FitsNew(p, templateOf(t, s, "")), "%s, %s", c.keys, c.labels)
	}
}

// Cilium's chart gives its DaemonSet such a rule.
func TestDaemonSetsAntiAffinityToItselfChangesNothing(t *testing.T) {
	for _, rule := range []string{"", antiAffinity("agent", "HOSTNAME")} {
		spec := containers(cpu("agent", "300m")) + ", " + rule
		s := snapshotOf(t, twoZones+daemonSet(spec)+daemonPod("2", spec))
		template := templateOf(t, s, "metadata: {name: pool}")
		s.Add(template)
		assert.EqualValues(t, 1700, s.Add(template).Free.MilliCPU, rule)

		p := parse(t, s, "web", containers(cpu("web", "1700m")))
		assert.Empty(t, p.Unmodelled, rule)
		assert.Equal(t, []string{"east", "west", "pool-new-1", "pool-new-2"}, fitting(s, p), rule)
		rules, _ := s.Sharing([]*cluster.Pod{p}, false)
		assert.Equal(t, []cluster.Sharing{{}}, rules, rule)
	}
}

func TestSuccessorsSize(t *testing.T) {
	controllers := `replicaSets: [{metadata: {uid: replicas}, spec: {template: {spec: {` + containers(
		cpu("main", "500m"),
	) + `}}}}],
  statefulSets: [{metadata: {uid: stateful}, status: {updateRevision: new}, spec: {template: {spec: {containers: [{name: main, resources: {limits: {cpu: 800m}}}]}}}}], `
	pod := func(name, owner, meta string, all ...string) string {
		return `{metadata: {name: ` + name + `, ownerReferences: [{uid: ` + owner + `, controller: true}], ` + meta +
			`}, spec: {nodeName: east, ` + containers(
			all...) + `}}, `
	}
	const resized, old, current = `generation: 2`, `labels: {controller-revision-hash: old}`,
		`labels: {controller-revision-hash: new}`
	for name, c := range map[string]struct {
		pods     string
		milliCPU int64
	}{
		"shrunk in place": {pod("a", "replicas", resized, cpu("main", "100m")), 500},
		"grown in place":  {pod("a", "replicas", resized, cpu("main", "900m")), 900},
		"shrunk, with an injected sidecar": {pod("a", "replicas", resized, cpu("main", "100m"), cpu("mesh", "50m")),
			550},
		"shrunk, where admission enlarges": {pod("a", "replicas", resized, cpu("main", "100m")) +
			pod("b", "replicas", "", cpu("main", "700m")), 700},
		"shrunk, with an unknown template": {pod("a", "other", resized, cpu("main", "100m")) +
			pod("b", "other", "", cpu("main", "300m")), 300},
		"of an older revision":    {pod("a", "stateful", old, cpu("main", "200m")), 800},
		"of the current revision": {pod("a", "stateful", current, cpu("main", "200m")), 200},
		"unchanged, beside a larger sibling": {pod("a", "replicas", "", cpu("main", "100m")) +
			pod("b", "replicas", "", cpu("main", "700m")), 100},
	} {
		s := snapshotOf(t, twoZones+controllers+`pods: [`+c.pods+`]`)
		p := s.Node("east").Pods[0]
		before := p.Requests
		next := s.Successor(p)
		assert.Equal(t, cluster.Resources{MilliCPU: c.milliCPU, Pods: 1}, next.Requests, name)
		assert.Equal(t, before, p.Requests, "%s: the pod itself must not change", name)
		assert.Same(t, next, s.Successor(next), name)
	}
}

func TestUnchangedPodIsItsOwnSuccessor(t *testing.T) {
	s := snapshotOf(
		t,
		twoZones+`replicaSets: [{metadata: {uid: replicas}, spec: {template: {spec: {`+containers(
			cpu("main", "500m"),
		)+`}}}}],
  pods: [{metadata: {generation: 1, ownerReferences: [{uid: replicas, controller: true}]}, spec: {nodeName: east, `+containers(
			cpu("main", "100m"),
		)+`}}]`,
	)
	p := s.Node("east").Pods[0]
	assert.Same(t, p, s.Successor(p))
}

func TestSuccessorGetsANewEphemeralVolume(t *testing.T) {
	const ephemeral, waits = `volumes: [{name: data, ephemeral: {}}]`, `volumeBindingMode: WaitForFirstConsumer, `
	for name, c := range map[string]struct {
		volumes, class string
		// why is the reason against the other zone, if there is one.
		why []string
	}{
		"an immediate class": {ephemeral, `provisioner: dobs`, nil},
		"a class that waits": {ephemeral, waits + `provisioner: dobs`, nil},
		"a class of one zone": {
			ephemeral, waits + `provisioner: dobs, allowedTopologies: [{matchLabelExpressions: [{key: zone, values: ` +
				`[east]}]}]`,
			[]string{"has the volume claim job-data, for which the storage class disks has no volume on the node"},
		},
		"a persistent claim": {claims("job-data"), `provisioner: dobs`,
			[]string{"has the volume pv, whose node affinity on zone or whose zone the node does not meet"}},
	} {
		s := snapshotOf(t, twoZones+`pods: [{metadata: {name: job, uid: job}, spec: {nodeName: east, `+c.volumes+`}}],
  storage: {storageClasses: [{metadata: {name: disks}, `+c.class+`}], persistentVolumes: [{metadata: {name: pv}, spec: {csi: {driver: dobs, volumeHandle: one}, `+onlyIn("east")+`}}],
    csiNodes: [{metadata: {name: east}, spec: {drivers: [{name: dobs, allocatable: {count: 1}}]}}],
    persistentVolumeClaims: [{spec: {volumeName: pv, storageClassName: disks}, metadata: {name: job-data, ownerReferences: [{uid: job, controller: true}],
      annotations: {pv.kubernetes.io/bind-completed: "yes", volume.kubernetes.io/selected-node: east}}}]}`)
		p := s.Node("east").Pods[0]
		next := s.Successor(p)
		assert.Equal(
			t,
			c.volumes != ephemeral,
			s.Judge(next).Fits(s.Node("east")),
			"%s: only the same volume shares the old one's slot",
			name,
		)
		s.Remove(p, s.Node("east"))
		require.Equal(t, []string{"east"}, fitting(s, p), name)
		assert.True(t, s.Judge(next).Fits(s.Node("east")), name)
		assert.Equal(t, c.why, details(s.Judge(next).Mismatches(s.Node("west"))), name)
	}
}
