package operator

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

const repository = "../../../"

// offline runs a command line without a token and without a kubeconfig.
func (w *world) offline(line string) result {
	w.t.Setenv(doks.TokenVariables()[0], "")
	w.kube = nil
	before := w.RequestCount()
	r := w.exec(w.t.Context(), strings.Fields(line)...)
	assert.Equal(w.t, before, w.RequestCount())
	return r
}

func TestARecordingAnswersAsTheClusterDid(t *testing.T) {
	const secret = "hunter2"
	inWorld(t, func(w *world) {
		nodes := w.fixed(4)
		w.web.SetTags(tags("enabled:true min:1 max:10 consolidate-after:30m size:s-2vcpu-4gb")...)
		w.install(w.system, "--api-key="+secret, "--scale-down-unneeded-time=20m")
		own, err := w.kube.AppsV1().
			Deployments("doks-autoscaler").
			Get(t.Context(), "doks-autoscaler", metav1.GetOptions{})
		require.NoError(t, err)
		w.join()
		w.add(&appsv1.Deployment{ObjectMeta: own.ObjectMeta, Spec: own.Spec})
		w.daemon()
		w.database("postgres-0", nodes[0].Name)
		w.pod("api", "ReplicaSet", "3", nodes[1].Name)
		w.pod("huge", "ReplicaSet", "64", "")
		w.editPod("api", func(pod *corev1.Pod) {
			pod.Annotations = map[string]string{"kubectl.kubernetes.io/last-applied-configuration": secret}
			c := &pod.Spec.Containers[0]
			c.Image = secret
			c.Args = []string{secret}
			c.Env = []corev1.EnvVar{{Name: "PASSWORD", Value: secret}}
		})

		file := filepath.Join(t.TempDir(), "cluster.json")
		questions := []string{
			"savings",
			"nodes",
			"why pod huge -n shop",
			"why node " + nodes[0].Name,
			"why node " + nodes[3].Name,
		}
		var live []string
		for _, question := range questions {
			live = append(live, w.succeed(question).stdout)
		}
		assert.Contains(
			t,
			w.succeed("record --file "+file).stdout,
			"Recorded 5 nodes and 3 pods, without their real usage.",
		)
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.NotContains(t, string(text), secret)
		assert.NotContains(t, string(text), dokstest.Token)
		assert.Empty(t, w.Writes())

		time.Sleep(30 * 24 * time.Hour)
		where := regexp.MustCompile(` --(cluster|from|namespace)=\S+`)
		for i, question := range questions {
			r := w.offline(question + " --from " + file)
			assert.Equal(t, where.ReplaceAllString(live[i], ""), where.ReplaceAllString(r.stdout, ""), r.stderr)
		}
		assert.Contains(t, w.offline("savings --from "+file+" --context prod").stderr, "so leave out --context")
		assert.Contains(t, w.offline("nodes --watch --from "+file).stderr, "so leave out --watch")
	})
}

func TestRecordReplacesOnlyARecording(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join()
		file := filepath.Join(t.TempDir(), "cluster.json")
		w.succeed("record --file " + file)
		w.succeed("record --anonymize --file " + file)
		require.NoError(t, os.WriteFile(file, []byte("notes"), 0o600))
		assert.Contains(t, w.run("record --file "+file).stderr, "exists and is not a recording")
		assert.Contains(t, w.run("record").stderr, "pass --file")
		kept, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.Equal(t, "notes", string(kept))
	})
}

// TestTheManualShowsTrueOutput runs each command of the example's recording. A line of three dots stands for any lines.
func TestTheManualShowsTrueOutput(t *testing.T) {
	shown := regexp.MustCompile("(?s)```console\n\\$ (?:bin/)?doks-autoscaler ([^\n]*--from[^\n]*)\n(.*?)```")
	t.Chdir(repository)
	inWorld(t, func(w *world) {
		for _, page := range []string{"README.md", "docs/commands.md", "docs/questions.md", "docs/walkthrough.md",
			"docs/guides/lower-the-bill.md"} {
			text, err := os.ReadFile(page)
			require.NoError(t, err)
			examples := shown.FindAllStringSubmatch(string(text), -1)
			require.NotEmpty(t, examples, page)
			for _, m := range examples {
				rest := w.offline(m[1]).stdout
				for part := range strings.SplitSeq(m[2], "...\n") {
					require.Contains(t, rest, part, "%s: %s", page, m[1])
					_, rest, _ = strings.Cut(rest, part)
				}
			}
		}
	})
}

func TestTheExample(t *testing.T) {
	inWorld(t, func(w *world) {
		const from = " --from " + repository + "examples/recording.json"
		w.golden("example-savings.txt", w.offline("savings"+from).stdout)
		w.golden("example-edits.yaml", w.offline("savings --edits"+from).stdout)
		w.golden("example-nodes.txt", w.offline("nodes"+from).stdout)
	})
}
