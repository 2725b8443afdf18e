//go:build e2e

package scheduler_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// usualVerdicts is enough for each filter to decide some verdicts alone.
const usualVerdicts = 4000

// verdicts counts the comparisons so far.
type verdicts struct {
	all, fitting, wrong int
	// wrongWithout counts, for each filter, the right verdicts that are wrong once it is ignored.
	wrongWithout map[cluster.Filter]int
}

func TestVerdictsEqualTheSchedulers(t *testing.T) {
	wanted := setting(t, "E2E_VERDICTS", usualVerdicts)
	first := firstSeed(t)
	server := startServer(t)
	v := verdicts{wrongWithout: map[cluster.Filter]int{}}
	seed := first
	for ; v.all < wanted; seed++ {
		before := v.all
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { v.compare(t, server, seed) })
		require.Greater(
			t,
			v.all,
			before,
			"seed %d gave no verdict; choose seeds with E2E_SEED, and not with -run",
			seed,
		)
	}
	t.Logf(
		"Kubernetes %s, seeds %d to %d: %d verdicts, %d wrong, and the pod fits in %.1f%%",
		server.version,
		first,
		seed-1,
		v.all,
		v.wrong,
		percent(v.fitting, v.all),
	)
	if wanted < usualVerdicts {
		t.Log("There are too few verdicts to show that each filter is needed.")
		return
	}
	for f := cluster.Filter(1); f <= cluster.AllFilters; f <<= 1 {
		if f == cluster.Features && !server.features {
			t.Logf("Declared features are not covered, because Kubernetes %s does not keep them.", server.version)
			continue
		}
		t.Logf("Without %s, %d verdicts are wrong.", nameOf(f), v.wrongWithout[f])
		assert.Positive(t, v.wrongWithout[f], "the test would pass without %s", nameOf(f))
	}
}

func (v *verdicts) compare(t *testing.T, server *server, seed int) {
	t.Helper()
	c := filterScenario(seed, server.features)
	server.load(t, c)
	snapshot, newcomers := server.snapshot(t, c)
	scheduler := server.startScheduler(t)
	for _, p := range newcomers {
		scheduler.release(t, p.Pod)
	}
	for _, p := range newcomers {
		theirs := scheduler.await(t, p.Pod)
		require.Equal(t, corev1.PodReasonUnschedulable, theirs.reason, "seed %d, pod %s: %s", seed, p, theirs.message)
		for _, n := range snapshot.Nodes {
			fits := slices.Contains(theirs.passed, n.Name)
			judge := snapshot.Judge(p)
			v.all++
			if fits {
				v.fitting++
			}
			if judge.Fits(n) != fits {
				v.wrong++
				t.Errorf("seed %d, pod %s, node %s: %s", seed, p, n.Name, disagreement(t, judge, p, n, theirs))
				continue
			}
			assert.Equal(
				t,
				fits,
				len(judge.Mismatches(n)) == 0,
				"seed %d, pod %s, node %s: the reasons do not go with the verdict",
				seed,
				p,
				n.Name,
			)
			for judge.Ignore = 1; judge.Ignore <= cluster.AllFilters; judge.Ignore <<= 1 {
				if judge.Fits(n) != fits {
					v.wrongWithout[judge.Ignore]++
				}
			}
		}
	}
}

// disagreement gives both sides' reasons. The scheduler gives its own for all nodes together.
func disagreement(t *testing.T, judge *cluster.Judge, p *cluster.Pod, n *cluster.Node, theirs decision) string {
	t.Helper()
	ours := "fits"
	if !judge.Fits(n) {
		var details []string
		for _, m := range judge.Mismatches(n) {
			details = append(details, m.Detail)
		}
		ours = strings.Join(details, "; ")
	}
	spec, err := yaml.Marshal(p.Spec)
	require.NoError(t, err)
	return fmt.Sprintf(
		"we say that the pod %s\nthe scheduler passes %v, and says: %s\nthe node's labels: %v\n"+
			"the pod's labels: %v\n%s",
		ours,
		theirs.passed,
		theirs.message,
		n.Labels,
		p.Labels,
		spec,
	)
}

func nameOf(f cluster.Filter) string {
	name, known := map[cluster.Filter]string{
		cluster.Requests: "Requests", cluster.NodeSelector: "NodeSelector", cluster.NodeAffinity: "NodeAffinity",
		cluster.Taints: "Taints",
		cluster.Cordon: "Cordon", cluster.Features: "Features", cluster.HostPorts: "HostPorts",
		cluster.Claims:         "Claims",
		cluster.VolumeTopology: "VolumeTopology", cluster.VolumeLimit: "VolumeLimit",
		cluster.PodAffinity:     "PodAffinity",
		cluster.PodAntiAffinity: "PodAntiAffinity", cluster.OthersAntiAffinity: "OthersAntiAffinity",
		cluster.Spread: "Spread",
	}[f]
	if !known {
		return fmt.Sprintf("filter %#x", f)
	}
	return name
}

func percent(part, whole int) float64 { return 100 * float64(part) / float64(whole) }
