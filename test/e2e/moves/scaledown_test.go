//go:build e2e

package moves

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// candidate is a pool with one node, which a test expects to go or to stay.
type candidate struct {
	goes bool
	tags []string
	// pods runs on the node, unless its count is zero. Its name and its memory are filled in.
	pods harness.Pods
	// create makes the pods; the default is a Deployment.
	create func(*harness.Cluster, harness.Pods)
	// then changes the scene once the pods run.
	then func(s *scene, set, node string)
}

func annotated(key string) func(*scene, string, string) {
	return func(s *scene, _, node string) { s.annotate(node, key, "true") }
}

func lost(s *scene, _, node string) { s.LoseNode(node) }

// No kubelet confirms the end of a pod on a lost node, so the daemon has to sit out its grace period.
func withBriefGrace(spec *corev1.PodSpec) { spec.TerminationGracePeriodSeconds = new(int64(1)) }

// playCandidates tries many cases in one cluster, as a control plane is slow to start. Each pool has a taint of its
// own, so that pods can only go to the spare node, and the cases do not meet.
func (s *scene) playCandidates(candidates map[string]candidate, flags ...string) {
	s.spareNode()
	nodes := map[string]string{}
	for name, c := range candidates {
		pool := s.pool(name, large, 1, c.tags...)
		pool.SetTaints(dokstest.Taint{Key: name, Effect: "NoSchedule"})
		nodes[name] = nodesOf(pool)[0]
	}
	s.join()
	for name, c := range candidates {
		if c.pods.Count == 0 {
			continue
		}
		c.pods.Name = name
		c.pods.CPU = cmp.Or(c.pods.CPU, "100m")
		c.pods.Memory = "256Mi"
		if c.create == nil {
			c.create = (*harness.Cluster).Deploy
		}
		c.create(s.Cluster, c.pods)
		s.place(c.pods, nodes[name])
	}
	var going []string
	for name, c := range candidates {
		s.waitForReady(name, c.pods.Count)
		if c.then != nil {
			c.then(s, name, nodes[name])
		}
		if c.goes {
			going = append(going, nodes[name])
		}
	}
	s.launch(flags...)
	s.waitUntilGone(going...)
	s.WaitLoops(settle)
	assert.ElementsMatch(s.t, going, s.deleted())
	assert.Zero(s.t, s.cloud.Outcomes().Ordered.API)
	for name, c := range candidates {
		if c.goes {
			s.waitForReady(name, c.pods.Count)
		} else {
			assert.False(s.t, hasTaint(s.node(nodes[name]), drainingTaint), name)
		}
	}
}

func TestPlainScaleDownFollowsTheTags(t *testing.T) {
	play(t, func(s *scene) {
		s.volumesMayMove = true
		one := harness.Pods{Count: 1}
		busy := harness.Pods{Count: 1, CPU: "2"}
		brief := harness.Pods{Count: 1, Edit: withBriefGrace}
		candidates := map[string]candidate{
			"empty":            {goes: true},
			"below-threshold":  {goes: true, pods: harness.Pods{Count: 2}},
			"volume":           {goes: true, pods: one, create: (*harness.Cluster).DeployStateful},
			"higher-threshold": {goes: true, pods: busy, tags: []string{"scale-down-utilization:80"}},
			"unready":          {goes: true, pods: brief, then: lost},
			"above-threshold":  {pods: busy},
			"lower-threshold":  {pods: one, tags: []string{"scale-down-utilization:10"}},
			"longer-unneeded":  {tags: []string{"scale-down-unneeded-time:1h"}},
			"longer-unready":   {pods: one, then: lost, tags: []string{"scale-down-unready-time:1h"}},
			"at-its-min":       {tags: []string{"min:1"}},
		}
		for name, c := range candidates {
			c.tags = append(c.tags, onlyScaleDown)
			candidates[name] = c
		}
		s.playCandidates(candidates, "--scale-down-unready-time=3s")
		assert.Equal(t, 5, int(
			harness.Metric(s.OurMetricsAddress, `doks_autoscaler_moves_total{kind="scale_down",result="finished"}`),
		))
	})
}

func TestWhatPinsANodeHoldsForEveryKindOfMove(t *testing.T) {
	play(t, func(s *scene) {
		with := func(key, value string) harness.Pods {
			return harness.Pods{Count: 1, Annotations: map[string]string{key: value}}
		}
		released := with(safeToEvict, "true")
		released.Edit = withEmptyDir
		s.playCandidates(map[string]candidate{
			"local-storage-released": {goes: true, pods: released},
			"budget-with-room": {
				goes: true,
				pods: harness.Pods{Count: 2},
				then: func(s *scene, set, _ string) { s.Protect(set, 1) },
			},
			"budget-without-room": {
				pods: harness.Pods{Count: 2},
				then: func(s *scene, set, _ string) { s.Protect(set, 0) },
			},
			"local-storage":        {pods: harness.Pods{Count: 1, Edit: withEmptyDir}},
			"not-safe-to-evict":    {pods: with(safeToEvict, "false")},
			"no-controller":        {pods: with("note", "bare"), create: (*harness.Cluster).CreatePods},
			"do-not-disrupt-pod":   {pods: with(doNotDisrupt, "true")},
			"do-not-disrupt-empty": {then: annotated(doNotDisrupt)},
			"scale-down-disabled":  {then: annotated(scaleDownDisabled)},
		})
		assert.Equal(t, 3, s.Evictions())
	})
}

func TestPlainScaleDownFollowsTheFlags(t *testing.T) {
	t.Parallel()
	only := []string{onlyScaleDown}
	playAs(t, "that allow more", func(_ *testing.T, s *scene) {
		s.playCandidates(map[string]candidate{
			"local-storage": {goes: true, tags: only, pods: harness.Pods{Count: 1, Edit: withEmptyDir}},
			"busy":          {goes: true, tags: only, pods: harness.Pods{Count: 1, CPU: "2"}},
			"full":          {tags: only, pods: harness.Pods{Count: 1, CPU: "3"}},
		}, "--skip-nodes-with-local-storage=false", "--scale-down-utilization-threshold=0.8")
	})
	for _, flag := range []string{"--scale-down-enabled=false", "--scale-down-delay-after-add=1h"} {
		playAs(t, flag, func(_ *testing.T, s *scene) {
			s.playCandidates(map[string]candidate{"empty": {tags: only}}, flag)
		})
	}
}

func TestWhoScalesDownDependsOnTheTagAndTheRightToEvict(t *testing.T) {
	t.Parallel()
	playAs(t, "without the right", func(t *testing.T, s *scene) {
		s.standIn = true
		expensive := s.pool("dear", huge, 3, "min:1")
		s.pool("cheap", small, 0)
		s.deploy(harness.Pods{Name: "app", Count: 2, CPU: "400m", Memory: "256Mi"}, nodesOf(expensive)[0])
		s.launch(s.asAccount())
		s.WaitLoops(settle)
		s.assertUntouched()
		assert.Empty(t, s.marks())
		assert.Equal(t, 1, s.MinSize(expensive.ID()), "the autoscaler may remove nodes")
		assert.Regexp(t, "Warning.*evict", s.Log())
		assert.Contains(t, s.status(), "evict")
	})
	playAs(t, "with the right", func(t *testing.T, s *scene) {
		s.standIn = true
		tagged := s.pool("tagged", small, 3, "min:1")
		untagged := s.cloud.AddPool(dokstest.PoolSpec{
			Name:  "untagged",
			Count: 2,
			Tags:  harness.Tags("enabled:true", "min:1"),
		})
		nodes := nodesOf(tagged)
		s.annotate(nodes[0], doNotDisrupt, "true")
		s.annotate(nodes[1], doNotDisrupt, "true")
		s.launch(s.asAccount(right("pods/eviction", "create")))
		s.waitUntilGone(nodes[2])
		s.WaitLoops(settle)
		assert.Equal(t, 2, s.MinSize(tagged.ID()), "a pool at its min loses no node to the autoscaler")
		assert.Equal(t, 1, s.MinSize(untagged.ID()))
		assert.Equal(t, nodes[2:], s.deleted())
	})
}
